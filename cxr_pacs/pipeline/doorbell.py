"""Wakes a process of this machine at once, so that it can poll slowly. A missed ring costs only time."""

import os
import select
from contextlib import suppress
from pathlib import Path


class Doorbell:
    def __init__(self, path: Path) -> None:
        try:
            with suppress(FileExistsError):
                os.mkfifo(path, 0o600)
            # Open for both, a FIFO neither blocks here nor reports an end of file.
            self._pipe = os.fdopen(os.open(path, os.O_RDWR | os.O_NONBLOCK), "r+b", buffering=0)
        except OSError:
            # Some network file systems have no FIFOs. This one is never readable.
            reader, self._writer = os.pipe()
            self._pipe = os.fdopen(reader, "rb", buffering=0)

    def ring(self) -> None:
        with suppress(OSError):
            self._pipe.write(b"!")

    def wait(self, timeout: float) -> None:
        if select.select([self._pipe], [], [], timeout)[0]:
            self._pipe.read(65536)

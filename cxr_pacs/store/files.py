"""The stored files: received images, pictures and result objects, under names of our own."""

import errno
import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

from cxr_pacs.errors import UserError
from cxr_pacs.settings import Settings

_FOLDERS = [f"{number:02x}" for number in range(256)]
_LEAST_HEADROOM = 512 * 2**20


class FileStore:
    def __init__(self, settings: Settings) -> None:
        self.data_dir = settings.data_dir.resolve()
        self.reserve = settings.disk_reserve_mb * 2**20
        #: Below this a backfill gives way, so that the room above the reserve stays for live images.
        self.low_water = self.reserve + max(self.reserve, _LEAST_HEADROOM)
        self._root = self.data_dir / "files"
        self._markers = self.data_dir / "unsettled"

    def create(self) -> None:
        try:
            self.data_dir.mkdir(parents=True, exist_ok=True)
            # A folder with other things in it is not ours to lock. What we put there is private anyway.
            if self.data_dir.stat().st_uid == os.getuid() and not any(self.data_dir.iterdir()):
                self.data_dir.chmod(0o700)
            for folder in (self._markers, self._root, *(self._root / name for name in _FOLDERS)):
                folder.mkdir(0o700, exist_ok=True)
            _sync_folder(self._root)
            _sync_folder(self.data_dir)
        except OSError as error:
            raise UserError(f"The data folder {self.data_dir} cannot be used: {error.strerror}.") from None

    def check_exists(self) -> None:
        """With PostgreSQL, nothing else tells a command that it has the wrong folder."""
        if not self._root.is_dir():
            raise UserError(f"{self.data_dir} is not the service's data folder. Give its --data-dir.")

    def path(self, name: str) -> Path:
        return self._root / name[:2] / name

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.data_dir).free

    def is_nearly_full(self) -> bool:
        return self.free_bytes() < self.low_water

    def check_reserve(self) -> None:
        if self.free_bytes() < self.reserve:
            raise OSError(errno.ENOSPC, "Less than disk_reserve_mb is free in the data folder")

    def new(self, suffix: str) -> "NewFile":
        name = secrets.token_hex(16) + suffix
        return NewFile(self.path(name), self._markers / name)

    def delete(self, names: Iterable[str | None]) -> None:
        for name in filter(None, names):
            self.path(name).unlink(missing_ok=True)

    def settle(self, is_recorded: Callable[[str], bool]) -> None:
        """Finish what killed writers left: keep each file that got its row, and delete the others."""
        for marker in self._markers.iterdir():
            try:
                with marker.open("r+b") as file:
                    # Its writer locks a marker just after making it.
                    if time.time() - os.fstat(file.fileno()).st_mtime < 2:
                        continue
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if not is_recorded(marker.name):
                        self.delete([marker.name])
                    marker.unlink()
            except (BlockingIOError, FileNotFoundError):
                continue


class NewFile:
    """A file that is deleted again unless a row comes to name it.

    A locked marker stands beside it until that is known, so a crash at any step leaves nothing for long.
    """

    def __init__(self, path: Path, marker: Path) -> None:
        self.path = path
        self._marker = marker
        self._recorded = False
        self._lock = marker.open("xb", buffering=0)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            self.stream = path.open("x+b", buffering=0)
        except OSError:
            self._lock.close()
            marker.unlink()
            raise

    def write(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        while view:
            view = view[self.stream.write(view) :]

    def sync(self) -> None:
        os.fsync(self.stream.fileno())
        _sync_folder(self.path.parent)

    def record(self) -> str:
        """The name, for a row in the transaction that is about to commit."""
        self._recorded = True
        return self.path.name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close(in_doubt=error_type is not None)

    def close(self, *, in_doubt: bool = False) -> None:
        """A commit that raised may have taken effect, so then the marker stays for `FileStore.settle`."""
        with self._lock, self.stream:
            if not self._recorded:
                self.path.unlink(missing_ok=True)
            if not (self._recorded and in_doubt):
                self._marker.unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

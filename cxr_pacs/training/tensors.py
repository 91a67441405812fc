"""Images as tensors: read by the service's own function, and cached on disk so that memory stays flat."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cxr_pacs.errors import UserError
from cxr_pacs.imaging.errors import UnreadableImage
from cxr_pacs.imaging.reader import read_tensor
from cxr_pacs.training.progress import track

BATCH = 32
_WHITE = np.float32(65535)


def read_batches(paths: Sequence[Path], size: int, threads: int) -> Iterator[NDArray[np.float32]]:
    def read(path: Path) -> NDArray[np.float32]:
        try:
            return read_tensor(path, size)
        except UnreadableImage as error:
            raise UserError(f"{path} can't be used. {error}") from error

    with ThreadPoolExecutor(threads) as pool:
        for start in track(range(0, len(paths), BATCH), "Reading images"):
            yield np.stack(list(pool.map(read, paths[start : start + BATCH])))


class TensorCache:
    """Every image decoded once, at 16 bits, in one file that is named after what it holds."""

    def __init__(self, paths: Sequence[Path], size: int, folder: Path, threads: int) -> None:
        self.size = size
        self.file = folder / f"tensors-{_fingerprint(paths, size)}.u16"
        if not self.file.exists():
            self._fill(paths, threads)

    def _fill(self, paths: Sequence[Path], threads: int) -> None:
        partial = self.file.with_name("tensors.partial")
        with partial.open("wb") as stream:
            for batch in read_batches(paths, self.size, threads):
                stream.write(np.rint(batch * _WHITE).astype(np.uint16).tobytes())
        partial.replace(self.file)

    def read(self, indices: NDArray[np.intp]) -> NDArray[np.float32]:
        length = 2 * self.size**2
        with self.file.open("rb") as stream:
            data = b"".join(os.pread(stream.fileno(), length, int(index) * length) for index in indices)
        return np.frombuffer(data, np.uint16).reshape(-1, self.size, self.size).astype(np.float32) / _WHITE


def _fingerprint(paths: Sequence[Path], size: int) -> str:
    digest = hashlib.sha256(str(size).encode())
    for path in paths:
        status = path.stat()
        digest.update(os.fsencode(f"{path.absolute()} {status.st_size} {status.st_mtime_ns}"))
    return digest.hexdigest()[:16]

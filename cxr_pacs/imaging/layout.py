"""The shape of an image and the place of its values in each word, checked before anything is allocated."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from cxr_pacs.imaging.errors import Fault, UnreadableImage, corrupt, unsupported
from cxr_pacs.imaging.header import number, text

MAX_PIXELS = 50_000_000
MAX_SIDE = 20_000


class Shape(NamedTuple):
    rows: int
    columns: int
    samples: int

    def __str__(self) -> str:
        return f"{self.columns} x {self.rows}" + (f" x {self.samples}" if self.samples != 1 else "")

    def checked(self, declared: "Shape | None" = None) -> Self:
        """Refuses a shape that is past the limits, or that is not the one in the DICOM header."""
        if max(self.rows, self.columns) > MAX_SIDE or self.rows * self.columns * self.samples > MAX_PIXELS:
            limits = f"{MAX_PIXELS // 10**6} million values and {MAX_SIDE:,} pixels a side"
            raise UnreadableImage(
                Fault.TOO_LARGE, f"The image is too large: {self}, past the limit of {limits}."
            )
        if declared not in (None, self):
            raise corrupt(f"it holds a {self} image where the header declares {declared}")
        if min(self) < 1:
            raise corrupt(f"it holds a {self} image")
        return self


@dataclass(frozen=True)
class Layout:
    """The Image Pixel module (PS3.3 C.7.6.3)."""

    shape: Shape
    photometric: str
    bits_allocated: int
    bits_stored: int
    #: The unused bits below the stored ones.
    low_bits: int
    signed: bool

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        rows, columns, allocated = (_required(dataset, key) for key in ("Rows", "Columns", "BitsAllocated"))
        shape = Shape(rows, columns, int(number(dataset, "SamplesPerPixel", 1)) or 1).checked()
        if allocated not in (8, 16):
            raise unsupported(f"{allocated} bits per sample")
        if shape.samples not in (1, 3):
            raise unsupported(f"{shape.samples} samples per pixel")
        stored = min(int(number(dataset, "BitsStored", allocated)), allocated) or allocated
        high_bit = int(number(dataset, "HighBit", stored - 1))
        return cls(
            shape,
            photometric=text(dataset, "PhotometricInterpretation").upper(),
            bits_allocated=allocated,
            bits_stored=stored,
            # A high bit equal to the bits stored is a common slip of counting from one.
            low_bits=high_bit + 1 - stored if stored < high_bit < allocated else 0,
            signed=number(dataset, "PixelRepresentation", 0) == 1,
        )

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(f"{'i' if self.signed else 'u'}{self.bits_allocated // 8}")

    def stored_values(self, words: NDArray[np.int32]) -> NDArray[np.int32]:
        """Words without the overlays or junk in their unused bits, and with their sign."""
        values = (words >> self.low_bits) & (2**self.bits_stored - 1)
        sign = 2 ** (self.bits_stored - 1) if self.signed else 0
        return (values ^ sign) - sign

    def is_plain(self, lowest: int, highest: int) -> bool:
        """Whether every word in a range is its own stored value."""
        ends = np.array([lowest, highest], np.int32)
        return self.low_bits == 0 and bool((self.stored_values(ends) == ends).all())


def _required(dataset: Dataset, keyword: str) -> int:
    value = int(number(dataset, keyword, 0))
    if value < 1:
        raise UnreadableImage(Fault.BAD_HEADER, f"The DICOM header gives no usable {keyword}.")
    return value

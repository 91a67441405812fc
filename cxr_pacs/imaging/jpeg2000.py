"""JPEG 2000 and HTJ2K on OpenJPEG, which, unlike OpenJPH, refuses a stream that was cut short."""

import io
import struct
from dataclasses import dataclass
from typing import Self

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from cxr_pacs.imaging.errors import corrupt, decoder_errors, truncated, unsupported
from cxr_pacs.imaging.layout import Shape

_START = b"\xff\x4f\xff\x51"
_END = b"\xff\xd9"
_SIZ = struct.Struct(">8x8IHB")
_MAX_TILES = 10_000


@dataclass(frozen=True)
class Codestream:
    """A stream with its image and tile size segment (ITU-T T.800 A.5.1) checked."""

    data: bytes
    shape: Shape
    precision: int
    signed: bool

    @classmethod
    def of(cls, stream: bytes, declared: Shape) -> Self:
        # Some devices wrap the codestream in the JP2 boxes that DICOM forbids.
        start = stream.find(_START)
        if start < 0 or len(stream) < start + _SIZ.size:
            raise corrupt("it does not start as a JPEG 2000 stream does")
        right, bottom, left, top, tile_width, tile_height, _, _, samples, depth = _SIZ.unpack_from(
            stream, start
        )
        shape = Shape(bottom - top, right - left, samples).checked(declared)
        precision = (depth & 0x7F) + 1
        if precision > 16:
            raise unsupported(f"{precision} bits per sample")
        if shape.rows * shape.columns > _MAX_TILES * tile_width * tile_height:
            raise unsupported(f"more than {_MAX_TILES:,} JPEG 2000 tiles")
        if stream.rfind(_END) < start:
            raise truncated("the JPEG 2000 stream has no end marker")
        return cls(stream[start:], shape, precision, signed=depth > 0x7F)

    def decode(self) -> NDArray:
        with decoder_errors("JPEG 2000"):
            return imagecodecs.jpeg2k_decode(self.data, planar=False)

    def decode_reduced(self, halvings: int) -> NDArray | None:
        """The wavelet's low band, at a fraction of the cost; None if the stream doesn't offer it."""
        try:
            image = _Reducible(self.data, halvings)
            words = np.array(image)
        except (OSError, SyntaxError, ValueError):
            return None
        # Pillow moves the values to the top of the word, and makes signed ones unsigned.
        words >>= 8 * words.itemsize - self.precision
        if not self.signed:
            return words
        words -= 2 ** (self.precision - 1)
        return words.view(f"i{words.itemsize}")


class _Reducible(Jpeg2KImageFile):
    def __init__(self, data: bytes, halvings: int) -> None:
        super().__init__(io.BytesIO(data))
        # Pillow rounds the reduced size to the nearest, where the standard rounds it up.
        step = 2**halvings
        self._size = (-(-self.width // step) * step, -(-self.height // step) * step)
        self.reduce = halvings
        self.load()
        self.reduce = 0

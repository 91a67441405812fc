"""PNG at its full depth, on libpng."""

import logging
import struct

import imagecodecs
from numpy.typing import NDArray

from cxr_pacs.imaging.errors import decoder_errors, truncated
from cxr_pacs.imaging.layout import Shape

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"

_IHDR = struct.Struct(">16xIIxB")
_SAMPLES = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}

# libpng remarks on colour profiles, which we don't use.
logging.getLogger("imagecodecs").setLevel(logging.ERROR)


def decode_png(data: bytes) -> NDArray:
    """One sample or three; transparency is dropped."""
    if len(data) < _IHDR.size:
        raise truncated("the PNG file ends within its header")
    columns, rows, colour_type = _IHDR.unpack_from(data)
    Shape(rows, columns, _SAMPLES.get(colour_type, 1)).checked()
    if data.rfind(b"IEND") < 0:
        raise truncated("the PNG file has no end chunk")
    with decoder_errors("PNG"):
        pixels = imagecodecs.png_decode(data)
    if pixels.ndim == 2:
        return pixels
    return pixels[..., 0] if pixels.shape[2] == 2 else pixels[..., :3]

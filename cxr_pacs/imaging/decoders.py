"""From a DICOM file's pixel data to its words, by one fixed decoder for each transfer syntax."""

import io
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid

from cxr_pacs.imaging.errors import corrupt, decoder_errors, truncated, unsupported
from cxr_pacs.imaging.header import Header, meta_text, number
from cxr_pacs.imaging.jpeg import decode_jpeg, decode_jpeg_ls
from cxr_pacs.imaging.jpeg2000 import Codestream
from cxr_pacs.imaging.layout import Layout

_UNDEFINED_LENGTH = 0xFFFFFFFF
_ITEM_TAG = b"\xfe\xff\x00\xe0"
_MAX_FRAGMENTS = 100_000
# "" is a file without a meta header, whose encoding the parser has worked out.
_NATIVE = frozenset({"", *uid.UncompressedTransferSyntaxes})
_JPEG_2000 = frozenset(
    {uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K}
)


@dataclass(frozen=True)
class Decoded:
    #: Rows by columns, by three where there are three samples. The caller may overwrite them.
    words: NDArray
    layout: Layout
    #: The distance between neighbouring words, in pixels of the full image.
    step: int = 1


def decode(header: Header, layout: Layout, least_side: int | None = None) -> Decoded:
    """With `least_side`, a decoder that can save time by it may give a smaller image, down to that size."""
    syntax = meta_text(header.dataset, "TransferSyntaxUID")
    if header.pixel_length is None:
        raise truncated("the file ends without any")
    if syntax in _NATIVE:
        return Decoded(_read_native(header, layout, header.pixel_length), layout)
    if syntax in _JPEG_2000:
        return _decode_jpeg_2000(Codestream.of(_frame(header), layout.shape), layout, least_side)
    if syntax not in _DECODERS:
        name = uid.UID(syntax).name
        raise unsupported("a private transfer syntax" if name == syntax else f"the transfer syntax {name}")
    return _as_words(_DECODERS[syntax](_frame(header), layout), layout)


def _read_native(header: Header, layout: Layout, length: int) -> NDArray:
    if length == _UNDEFINED_LENGTH:
        raise corrupt("it is compressed, but the transfer syntax says that it is not")
    rows, columns, samples = layout.shape
    subsampled = samples == 3 and layout.photometric.endswith("422") and length < math.prod(layout.shape)
    size = rows * columns * (2 if subsampled else samples) * layout.dtype.itemsize
    data = np.empty(size + size % 2, np.uint8)
    present = min(length, header.stream.readinto(data))  # type: ignore[attr-defined]
    if present < size:
        raise truncated(f"{present:,} of {size:,} bytes are there")
    if not _is_padding(length - len(data), rows, size // rows):
        raise corrupt(f"it has {length:,} bytes where the header declares {size:,}")
    if not header.dataset.original_encoding[1] and (layout.bits_allocated == 16 or header.pixel_vr == "OW"):
        data.view(np.uint16).byteswap(inplace=True)
    words = data[:size].view(layout.dtype)
    if samples == 1:
        return words.reshape(rows, columns)
    if subsampled and columns % 2 == 0:
        return words.reshape(-1, 4)[:, [0, 2, 3, 1, 2, 3]].reshape(layout.shape)
    if subsampled:
        raise unsupported("subsampled colour in an odd number of columns")
    if number(header.dataset, "PlanarConfiguration", 0) == 1:
        return words.reshape(3, rows, columns).transpose(1, 2, 0)
    return words.reshape(layout.shape)


def _is_padding(surplus: int, rows: int, row_bytes: int) -> bool:
    """As opposed to another frame, or to columns that the header omits, which would shear the picture."""
    shears = surplus % rows == 0 and surplus % row_bytes != 0
    return surplus <= 1 or (surplus <= rows * row_bytes // 50 and not shears)


def _frame(header: Header) -> bytes:
    """The fragments after the offset table, joined (PS3.5 A.4)."""
    stream, start = header.stream, header.stream.tell()
    end = stream.seek(0, io.SEEK_END)
    stream.seek(start)
    fragments: list[bytes] = []
    while (item := stream.read(8)).startswith(_ITEM_TAG) and len(fragments) < _MAX_FRAGMENTS:
        length = int.from_bytes(item[4:], "little")
        if length > end - stream.tell():
            raise truncated("the file ends within a fragment")
        fragments.append(stream.read(length))
    if len(fragments) < 2:
        raise corrupt("it is not in the fragments that the transfer syntax requires")
    return b"".join(fragments[1:])


def _decode_rle(stream: bytes, layout: Layout) -> NDArray:
    """One PackBits segment for each byte of each sample, the most significant first (PS3.5 G)."""
    rows, columns, samples = layout.shape
    width = layout.dtype.itemsize
    count, *offsets = struct.unpack("<16I", stream[:64].ljust(64, b"\0"))
    if count != samples * width:
        raise corrupt(f"it has {count} RLE segments where the header calls for {samples * width}")
    planes = np.zeros((samples, rows * columns), f"u{width}")
    # Two bytes more, for encoders that pad a segment before packing it.
    buffer = np.empty(rows * columns + 2, np.uint8)
    for index, (start, end) in enumerate(pairwise([*offsets[:count], len(stream)])):
        packed: Any = memoryview(stream)[start:end]
        with decoder_errors("RLE"):
            if len(imagecodecs.packbits_decode(packed, out=buffer.data)) < rows * columns:
                raise truncated("an RLE segment ends before the image does")
        planes[index // width] <<= 8
        planes[index // width] |= buffer[:-2]
    return planes.reshape(rows, columns) if samples == 1 else planes.T.reshape(layout.shape)


def _decode_jpeg_2000(stream: Codestream, layout: Layout, least_side: int | None) -> Decoded:
    halvings = (min(layout.shape[:2]) // least_side).bit_length() - 1 if least_side else 0
    averages_well = layout.shape.samples == 1 and layout.low_bits == 0 and stream.signed == layout.signed
    if halvings > 0 and averages_well and (words := stream.decode_reduced(halvings)) is not None:
        reduced = _as_words(words, layout)
        # Anything in the unused bits has been blended with the picture, and can't be masked off again.
        if reduced.layout.is_plain(words.min(), words.max()):
            return replace(reduced, step=2**halvings)
    return _as_words(stream.decode(), layout)


def _as_words(pixels: NDArray, layout: Layout) -> Decoded:
    """A codec's own word size wins over the header's, and the header's sign over the codec's."""
    bits = 8 * pixels.itemsize
    if bits != layout.bits_allocated:
        layout = replace(layout, bits_allocated=bits, bits_stored=min(bits, layout.bits_stored), low_bits=0)
    return Decoded(pixels.view(layout.dtype), layout)


_DECODERS: dict[str, Callable[[bytes, Layout], NDArray]] = {
    uid.RLELossless: _decode_rle,
    **dict.fromkeys(uid.JPEGTransferSyntaxes, lambda stream, layout: decode_jpeg(stream, layout.shape)),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, lambda stream, layout: decode_jpeg_ls(stream, layout.shape)),
}

"""JPEG (baseline, 12-bit, lossless) on libjpeg-turbo and JPEG-LS on CharLS, with added checks."""

import struct
from dataclasses import dataclass

import imagecodecs
from numpy.typing import NDArray

from cxr_pacs.imaging.errors import corrupt, decoder_errors, truncated, unsupported
from cxr_pacs.imaging.layout import Shape

START_OF_IMAGE = b"\xff\xd8"
END_OF_IMAGE = b"\xff\xd9"

_BASELINE, _EXTENDED, _PROGRESSIVE, _LOSSLESS, _JPEG_LS = 0xC0, 0xC1, 0xC2, 0xC3, 0xF7
_FRAME_MARKERS = {*range(0xC0, 0xD0), _JPEG_LS} - {0xC4, 0xC8, 0xCC}
_START_OF_SCAN = b"\xff\xda"
_MAX_SEGMENTS = 1000
_MAX_SCANS = 100
# The rows that are coded together, in the processes that code an image from top to bottom.
_BAND_ROWS = {_BASELINE: 8, _EXTENDED: 8, _LOSSLESS: 1}


@dataclass(frozen=True)
class _Frame:
    """The frame header (ITU-T T.81 B.2.2)."""

    offset: int
    marker: int
    precision: int
    shape: Shape


def decode_jpeg(stream: bytes, declared: Shape | None = None) -> NDArray:
    """Three samples come back as they were coded, RGB or YCbCr, since headers often mistake which."""
    frame = _checked_frame(stream, declared)
    rows, _, samples = frame.shape
    if frame.marker not in (*_BAND_ROWS, _PROGRESSIVE) or samples not in (1, 3):
        raise unsupported("a rare kind of JPEG")
    if frame.marker == _PROGRESSIVE and stream.count(_START_OF_SCAN) > _MAX_SCANS:
        raise unsupported(f"a progressive JPEG of more than {_MAX_SCANS} scans")
    band = _BAND_ROWS.get(frame.marker, 0) if samples == 1 else 0
    extra = -rows % band + 2 * band if band else 0
    space = "RGB" if samples == 3 else None
    with decoder_errors("JPEG"):
        taller = _with_rows(stream, frame, rows + extra)
        pixels = imagecodecs.jpeg8_decode(taller, colorspace=space, outcolorspace=space)
    _check_decoded(pixels[:rows], pixels[len(pixels) - 2 * band :], frame)
    return pixels[:rows]


def decode_jpeg_ls(stream: bytes, declared: Shape) -> NDArray:
    frame = _checked_frame(stream, declared)
    if frame.marker != _JPEG_LS:
        raise corrupt("it is not the JPEG-LS that the transfer syntax declares")
    with decoder_errors("JPEG-LS"):
        pixels = imagecodecs.jpegls_decode(stream)
    in_planes = pixels.ndim == 3 and pixels.shape != declared
    return pixels.transpose(1, 2, 0) if in_planes else pixels


def _checked_frame(stream: bytes, declared: Shape | None) -> _Frame:
    frame = _find_frame(stream)
    frame.shape.checked(declared)
    if stream.rfind(END_OF_IMAGE) < frame.offset:
        raise truncated("the JPEG stream has no end marker")
    return frame


def _find_frame(stream: bytes) -> _Frame:
    if not stream.startswith(START_OF_IMAGE):
        raise corrupt("it does not start as a JPEG stream does")
    offset = 0
    for _ in range(_MAX_SEGMENTS):
        if len(stream) < offset + 10:
            raise truncated("the JPEG stream ends before its frame header")
        lead, marker, length, precision, *shape = struct.unpack_from(">BBHBHHB", stream, offset)
        if lead != 0xFF or marker in (0x00, 0xFF):
            offset += 1
        elif marker in _FRAME_MARKERS:
            return _Frame(offset, marker, precision, Shape(*shape))
        else:
            offset += 2 if marker == 0x01 or 0xD0 <= marker <= 0xD8 else 2 + length
    raise corrupt("the JPEG stream has no frame header")


def _with_rows(stream: bytes, frame: _Frame, rows: int) -> bytes:
    view, at = memoryview(stream), frame.offset + 5
    return b"".join((view[:at], struct.pack(">H", rows), view[at + 2 :]))


def _check_decoded(pixels: NDArray, beyond: NDArray, frame: _Frame) -> None:
    """libjpeg reports no damage: it ignores data that is left over, and paints mid-grey once data runs out.

    So it is asked for two bands `beyond` the image. In a sound stream, the grey starts within the first.
    """
    filler = 2 ** (frame.precision - 1)
    ending = (pixels[-1, -16:], beyond[0]) if len(beyond) else (pixels[-1],)
    if all((part == filler).all() for part in ending) and (pixels[0] != filler).any():
        raise truncated("the JPEG stream ends before the image does")
    if (beyond[-1:] != filler).any():
        raise corrupt("the JPEG stream goes on after the image ends")
    if frame.marker == _LOSSLESS and int(pixels.max()).bit_length() > frame.precision:
        raise corrupt(f"the JPEG stream gives values beyond its {frame.precision} bits")

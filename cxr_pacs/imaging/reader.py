"""The one way from a file to a tensor."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from cxr_pacs.imaging.colour import colour_image, grey_channel
from cxr_pacs.imaging.decoders import decode
from cxr_pacs.imaging.errors import Fault, UnreadableImage, file_errors, unsupported
from cxr_pacs.imaging.grey import dicom_grey, plain_grey, tolerates_blending
from cxr_pacs.imaging.header import SNIFFED_BYTES, Header, is_dicom, number, parse_header
from cxr_pacs.imaging.jpeg import START_OF_IMAGE, decode_jpeg
from cxr_pacs.imaging.layout import Layout
from cxr_pacs.imaging.png import PNG_SIGNATURE, decode_png
from cxr_pacs.imaging.radiograph import Radiograph
from cxr_pacs.imaging.shutter import hidden_pixels

MAX_FILE_BYTES = 256_000_000

# The least that a reduced JPEG 2000 decoding keeps: samples across a tensor's cell, and across a picture.
_OVERSAMPLING = 2
_LEAST_PICTURE_SIDE = 700


def read_tensor(path: Path | str, size: int) -> NDArray[np.float32]:
    """The whole field as a square of values from 0 to 1, bone bright."""
    with open_image(path) as image:
        return image.radiograph(size).tensor(size)


@contextmanager
def open_image(path: Path | str) -> Iterator["ImageFile"]:
    """A DICOM, PNG or JPEG file, known by its content. Any trouble with it raises `UnreadableImage`."""
    with file_errors():
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(Path(path).stat().st_mode):
            raise UnreadableImage(Fault.UNREADABLE_FILE, "This is not a regular file.")
        with Path(path).open("rb") as stream:
            yield ImageFile(stream)


class ImageFile:
    """An open file whose header can be asked before its pixels are decoded."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        start = stream.read(SNIFFED_BYTES)
        if not is_dicom(start) and not start.startswith((PNG_SIGNATURE, START_OF_IMAGE)):
            reason = "The file is not DICOM, PNG or JPEG." if start else "The file is empty."
            raise UnreadableImage(Fault.UNKNOWN_FORMAT, reason)
        self._header = parse_header(stream) if is_dicom(start) else None
        #: Empty for a PNG or JPEG file.
        self.dataset = self._header.dataset if self._header else Dataset()

    def radiograph(self, size: int | None = None, *, picture: bool = False) -> Radiograph:
        """Decodes the pixels, once. Given the tensor's `size`, it may skip detail that would be lost."""
        if os.fstat(self._stream.fileno()).st_size > MAX_FILE_BYTES:
            reason = f"The file is too large: the limit is {MAX_FILE_BYTES // 10**6} MB."
            raise UnreadableImage(Fault.TOO_LARGE, reason)
        if self._header:
            return _from_dicom(
                self._header, size and max(_OVERSAMPLING * size, picture * _LEAST_PICTURE_SIDE)
            )
        self._stream.seek(0)
        return _from_picture(self._stream.read())


def _from_picture(data: bytes) -> Radiograph:
    pixels = decode_png(data) if data.startswith(PNG_SIGNATURE) else decode_jpeg(data)
    values = pixels if pixels.ndim == 2 else grey_channel(pixels, 8 * pixels.itemsize)
    return Radiograph(plain_grey(values), values.shape)


def _from_dicom(header: Header, least_side: int | None) -> Radiograph:
    dataset, declared = header.dataset, Layout.of(header.dataset)
    if declared.photometric == "PALETTE COLOR":
        raise colour_image()
    if number(dataset, "NumberOfFrames", 1) > 1:
        raise unsupported("several frames")
    decoded = decode(header, declared, least_side if tolerates_blending(dataset) else None)
    words, layout = decoded.words, decoded.layout
    hidden = hidden_pixels(dataset, layout.shape, decoded.step)
    if words.ndim == 3:
        # Three samples are ready to be shown. Any window beside them is left over from their source.
        words, dataset = grey_channel(words, layout.bits_stored), Dataset()
    return Radiograph(dicom_grey(words, layout, dataset, hidden), layout.shape[:2], decoded.step)

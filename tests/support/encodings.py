"""One DICOM image in each transfer syntax that radiographs travel in."""

import copy
import io

import imagecodecs
import numpy as np
from pydicom import dcmwrite, uid
from pydicom.encaps import encapsulate

from tests.support.radiographs import to_bytes

NATIVE = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
)
COMPRESSED = (
    uid.RLELossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
)
LOSSLESS = NATIVE + COMPRESSED


def words_of(dataset):
    dtype = f"{'ui'[dataset.PixelRepresentation]}{dataset.BitsAllocated // 8}"
    shape = (dataset.Rows, dataset.Columns, 3)[: 2 if dataset.SamplesPerPixel == 1 else 3]
    return np.frombuffer(dataset.PixelData, dtype, np.prod(shape)).reshape(shape)


def compress(dataset, syntax):
    """The codec's stream for an uncompressed data set. Anything in the unused bits goes with it."""
    words = words_of(dataset)
    unsigned = words.view(f"u{words.itemsize}")
    bits = max(dataset.BitsStored, int(unsigned.max()).bit_length())
    match syntax:
        case uid.RLELossless:
            return _rle(unsigned)
        case uid.JPEGLosslessSV1:
            return imagecodecs.jpeg8_encode(unsigned, lossless=True, predictor=1, bitspersample=bits)
        case uid.JPEGBaseline8Bit | uid.JPEGExtended12Bit:
            return imagecodecs.jpeg8_encode(unsigned, level=95, bitspersample=bits)
        case uid.JPEGLSLossless:
            return imagecodecs.jpegls_encode(unsigned)
        case uid.JPEG2000Lossless:
            return imagecodecs.jpeg2k_encode(words, codecformat="j2k", bitspersample=bits, reversible=True)
        case uid.HTJ2KLossless:
            return imagecodecs.htj2k_encode(words, reversible=True)


def with_stream(dataset, syntax, stream, fragments=1):
    """A whole file around a stream, which may be a damaged one."""
    dataset = copy.deepcopy(dataset)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.add_new("PixelData", "OB", encapsulate([bytes(stream)], fragments))
    return to_bytes(dataset)


def encode(dataset, syntax, fragments=1):
    """A whole file."""
    if syntax not in NATIVE:
        return with_stream(dataset, syntax, compress(dataset, syntax), fragments)
    dataset = copy.deepcopy(dataset)
    dataset.file_meta.TransferSyntaxUID = syntax
    if not syntax.is_little_endian:
        dataset.PixelData = words_of(dataset).byteswap().tobytes()
    buffer = io.BytesIO()
    dcmwrite(buffer, dataset, enforce_file_format=True)
    return buffer.getvalue()


def _rle(words):
    """PS3.5 G: a PackBits segment for each byte of each sample, padded to an even length."""
    planes = words.astype(words.dtype.newbyteorder(">")).view(np.uint8).reshape(*words.shape[:2], -1)
    segments = [imagecodecs.packbits_encode(plane.copy(), axis=-1) for plane in planes.transpose(2, 0, 1)]
    segments = [segment + b"\0" * (len(segment) % 2) for segment in segments]
    header = np.zeros(16, "<u4")
    header[: len(segments) + 1] = len(segments), *np.cumsum([64, *map(len, segments[:-1])])
    return header.tobytes() + b"".join(segments)

"""DICOM headers as devices really write them: parsed once, and read through getters that never raise."""

import io
import logging
import math
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO

from pydicom import config
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag, Tag
from pydicom.uid import DeflatedExplicitVRLittleEndian
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

from cxr_pacs.imaging.errors import Fault, UnreadableImage, file_errors

MAX_ELEMENTS = 20_000
MAX_INFLATED_BYTES = 110_000_000
SNIFFED_BYTES = 132

_PIXEL_DATA = 0x7FE00010
#: A longer value, such as a private copy of the raw image, is passed over unread.
_LARGEST_VALUE = 4 * 2**20
_PLAIN_VRS = frozenset({"AS", "CS", "DA", "DS", "IS", "TM", "UI"})

# pydicom's complaints quote the offending value, which may be a patient's name.
config.settings.reading_validation_mode = config.IGNORE
warnings.filterwarnings("ignore", module=r"pydicom\b")
logging.getLogger("pydicom").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Header:
    dataset: Dataset
    #: The file, or its inflated copy, at the first byte of the pixel data.
    stream: BinaryIO
    #: The declared length of the pixel data; None if the data set ends without any.
    pixel_length: int | None
    pixel_vr: str | None


def is_dicom(start: bytes) -> bool:
    """Whether a file's first bytes are a Part 10 preamble, or a bare data set's first element."""
    return start[128:132] == b"DICM" or (start[:2] in (b"\x02\0", b"\x08\0", b"\0\x08") and len(start) >= 8)


def read_header(source: Path | str | BinaryIO) -> Dataset:
    """Everything before the pixels. Raises `UnreadableImage` if the file is not DICOM or can't be parsed."""
    if not isinstance(source, Path | str):
        return parse_header(source).dataset
    with file_errors(), Path(source).open("rb") as stream:
        return parse_header(stream).dataset


def parse_header(stream: BinaryIO, last_keyword: str = "PixelData") -> Header:
    stream.seek(0)
    if not is_dicom(stream.read(SNIFFED_BYTES)):
        raise UnreadableImage(Fault.UNKNOWN_FORMAT, "The file is not DICOM.")
    stop = _StopAtPixels(_entry(last_keyword)[0])
    with _parser_errors():
        meta = _file_meta(stream)
        if not any(stream.read(8)):
            raise UnreadableImage(Fault.BAD_HEADER, "The DICOM file holds no data set.")
        stream.seek(-8, io.SEEK_CUR)
        if text(meta, "TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
            stream = _inflated(stream)
            dataset = read_dataset(stream, is_implicit_VR=False, is_little_endian=True, stop_when=stop)
        else:
            stream.seek(0)
            dataset = read_partial(stream, stop, _LARGEST_VALUE, force=True)
        if stop.pixel_length is not None:
            stream.seek(12 if stop.pixel_vr in EXPLICIT_VR_LENGTH_32 else 8, io.SEEK_CUR)
    if not hasattr(dataset, "file_meta"):
        dataset.file_meta = FileMetaDataset(meta)
    return Header(dataset, stream, stop.pixel_length, stop.pixel_vr)


def text(dataset: Dataset, keyword: str) -> str:
    """An attribute without its padding, values joined by backslashes; empty if absent or unreadable."""
    tag, vr = _entry(keyword)
    element = dataset.get_item(tag, keep_deferred=True)
    if element is None:
        return ""
    found = _unconverted(element, vr) if isinstance(element, RawDataElement) else None
    return (_converted(dataset, tag) if found is None else found).replace("\0", "").strip()


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    """An attribute's values, with NaN in the place of any that is not a finite number."""
    found = text(dataset, keyword)
    return [_number(part) for part in found.split("\\")] if found else []


def number(dataset: Dataset, keyword: str, default: float) -> float:
    return next((value for value in numbers(dataset, keyword)[:1] if not math.isnan(value)), default)


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    """A sequence's items; none if it is absent or unreadable."""
    try:
        return [item for item in dataset.get(keyword) or () if isinstance(item, Dataset)]
    except Exception:  # pydicom parses on first access, and has no one type for what can go wrong.
        return []


def meta_text(dataset: Dataset, keyword: str) -> str:
    return text(dataset.file_meta, keyword) if hasattr(dataset, "file_meta") else ""


def sop_class(dataset: Dataset) -> str:
    return text(dataset, "SOPClassUID") or meta_text(dataset, "MediaStorageSOPClassUID")


@cache
def _entry(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), dictionary_VR(keyword)


def _unconverted(element: RawDataElement, vr: str) -> str | None:
    """Values that need no character set are read as they stand, which is quicker and can't fail."""
    value = element.value or b""
    if element.VR not in (vr, "UN", None):
        return None
    if vr == "US" and len(value) == 2:
        return str(int.from_bytes(value, "little" if element.is_little_endian else "big"))
    return value.decode("latin-1") if vr in _PLAIN_VRS else None


def _converted(dataset: Dataset, tag: BaseTag) -> str:
    try:
        value = dataset[tag].value
        if value is None or isinstance(value, bytes):
            return ""
        return "\\".join(map(str, value)) if isinstance(value, MultiValue | list) else str(value)
    except Exception:  # As in `items`.
        return ""


def _number(word: str) -> float:
    try:
        value = float(word.replace(",", "."))
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


class _StopAtPixels:
    """Tells the parser where to stop, and notes what it found there."""

    def __init__(self, last_tag: int) -> None:
        self._last_tag = int(last_tag)
        self.pixel_length: int | None = None
        self.pixel_vr: str | None = None
        self._elements = 0

    def __call__(self, tag: BaseTag, vr: str | None, length: int) -> bool:
        self._elements += 1
        if self._elements > MAX_ELEMENTS:
            raise UnreadableImage(Fault.BAD_HEADER, f"The header has more than {MAX_ELEMENTS:,} elements.")
        if int(tag) != _PIXEL_DATA:
            return self._last_tag < min(int(tag), _PIXEL_DATA)
        self.pixel_length, self.pixel_vr = length, vr
        return True


def _file_meta(stream: BinaryIO) -> Dataset:
    stream.seek(0)
    read_preamble(stream, force=True)
    return read_dataset(
        stream, is_implicit_VR=False, is_little_endian=True, stop_when=lambda tag, vr, length: tag >> 16 != 2
    )


def _inflated(stream: BinaryIO) -> BinaryIO:
    """pydicom would inflate without a limit."""
    data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.read(MAX_INFLATED_BYTES), MAX_INFLATED_BYTES)
    if len(data) == MAX_INFLATED_BYTES:
        raise UnreadableImage(
            Fault.TOO_LARGE, f"The file inflates to more than the limit of {MAX_INFLATED_BYTES // 10**6} MB."
        )
    return io.BytesIO(data)


@contextmanager
def _parser_errors() -> Iterator[None]:
    try:
        yield
    except UnreadableImage:
        raise
    except Exception as error:
        # The parser's own message may quote the header.
        reason = f"The DICOM header is damaged or cut short ({type(error).__name__})."
        raise UnreadableImage(Fault.BAD_HEADER, reason) from None

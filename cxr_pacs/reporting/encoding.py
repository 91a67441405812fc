"""Data sets as bytes (PS3.5 section 7), so that a piece is encoded once and reused in every report.

Building and writing a report through pydicom's objects costs more than analysing the image does. It also
decodes text and encodes it again, which changes the bytes of a name whose character set is mislabelled.
"""

import struct
import unicodedata
from collections.abc import Iterable
from functools import cache

from pydicom import Dataset
from pydicom.datadict import dictionary_VR, keyword_dict
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

from cxr_pacs import uids

#: Text, an unsigned short, bytes that are already encoded, or the encoded items of a sequence.
Value = str | int | bytes | list[bytes]

PREAMBLE = bytes(128) + b"DICM"
ITEM = 0xFFFEE000
_PLAIN = str.maketrans("\u2013\u2014\u2018\u2019\u201c\u201d\u00d7\\~", "--''\"\"x/-")


def plain(text: str) -> str:
    """Text that reads the same in every character set, as ours must: the source chooses the set."""
    if not text.isascii():
        text = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return " ".join(text.translate(_PLAIN).encode("ascii", "replace").decode().split())


def header(tag: int, vr: str | None, length: int) -> bytes:
    """What precedes a value. Items, and all elements in Implicit VR, have no VR."""
    if vr is None:
        return struct.pack("<HHL", tag >> 16, tag & 0xFFFF, length)
    layout = "<HH2sxxL" if vr in EXPLICIT_VR_LENGTH_32 else "<HH2sH"
    return struct.pack(layout, tag >> 16, tag & 0xFFFF, vr.encode(), length)


def padded(value: bytes, vr: str) -> bytes:
    return value + (b"\0" if vr in ("UI", "OB") else b" ") if len(value) % 2 else value


def items(encoded: Iterable[bytes]) -> bytes:
    return b"".join([header(ITEM, None, len(item)) + item for item in encoded])


@cache
def tag_and_vr(keyword: str) -> tuple[int, str]:
    tag = keyword_dict[keyword]
    return tag, dictionary_VR(tag)[:2]  # pixel data is "OB or OW"


def element(keyword: str, value: Value) -> bytes:
    tag, vr = tag_and_vr(keyword)
    if isinstance(value, list):
        value = items(value)
    elif isinstance(value, int):
        value = struct.pack("<H", value)
    elif isinstance(value, str):
        value = value.encode("ascii", "replace")
    value = padded(value, vr)
    return header(tag, vr, len(value)) + value


class Template:
    """A data set, encoded once by pydicom, that gives copies of itself with some elements set."""

    def __init__(self, dataset: Dataset, *, without: Iterable[str] = ()) -> None:
        self._elements: dict[int, bytes] = {}
        for entry in dataset:
            if entry.keyword not in without:
                buffer = DicomBytesIO()
                buffer.is_little_endian, buffer.is_implicit_VR = True, False
                write_data_element(buffer, entry)
                self._elements[int(entry.tag)] = buffer.getvalue()

    def fill(self, **values: Value) -> bytes:
        elements = self._elements | {keyword_dict[key]: element(key, value) for key, value in values.items()}
        return b"".join([elements[tag] for tag in sorted(elements)])


#: An item from its elements alone.
item = Template(Dataset()).fill


def file_header(sop_class_uid: str, sop_instance_uid: str, transfer_syntax_uid: str) -> bytes:
    """The preamble and the File Meta Information (PS3.10 section 7.1)."""
    meta = item(
        FileMetaInformationVersion=b"\0\1",
        MediaStorageSOPClassUID=sop_class_uid,
        MediaStorageSOPInstanceUID=sop_instance_uid,
        TransferSyntaxUID=transfer_syntax_uid,
        ImplementationClassUID=uids.IMPLEMENTATION_CLASS_UID,
        ImplementationVersionName=uids.IMPLEMENTATION_VERSION_NAME,
    )
    return PREAMBLE + element("FileMetaInformationGroupLength", struct.pack("<L", len(meta))) + meta

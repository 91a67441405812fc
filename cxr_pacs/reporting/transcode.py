"""A result in the SOP class and transfer syntax that a destination accepted."""

from collections.abc import Iterator
from io import BytesIO
from struct import unpack_from

from pydicom import uid
from pydicom.filereader import data_element_generator

from cxr_pacs.reporting.encoding import PREAMBLE, file_header, header, items, padded, tag_and_vr
from cxr_pacs.reporting.identity import Identity

#: Best first. A report uses nothing that the oldest of these lacks.
SR_CLASSES = (uid.Comprehensive3DSRStorage, uid.ComprehensiveSRStorage, uid.EnhancedSRStorage)
TRANSFER_SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)

_SOP_CLASS, _SOP_INSTANCE, _PREDECESSORS, _REFERENCED_CLASS = (
    tag_and_vr(keyword)[0]
    for keyword in (
        "SOPClassUID",
        "SOPInstanceUID",
        "PredecessorDocumentsSequence",
        "ReferencedSOPClassUID",
    )
)


def acceptable_classes(sop_class_uid: str) -> tuple[str, ...]:
    """The classes that an object of ours can be sent as, best first."""
    return SR_CLASSES[SR_CLASSES.index(sop_class_uid) :] if sop_class_uid in SR_CLASSES else (sop_class_uid,)


def transcode(data: bytes, sop_class_uid: str, transfer_syntax_uid: str) -> bytes:
    """A whole file with the same SOP Instance UID. No value is decoded, so a name keeps its bytes."""
    (meta_length,) = unpack_from("<L", data, len(PREAMBLE) + 8)
    start = len(PREAMBLE) + 12 + meta_length
    own_class, instance_uid = _class_and_instance(data, start)
    if sop_class_uid not in acceptable_classes(own_class) or transfer_syntax_uid not in TRANSFER_SYNTAXES:
        raise ValueError(f"A {own_class} object cannot be sent as {sop_class_uid} in {transfer_syntax_uid}.")
    if (sop_class_uid, transfer_syntax_uid) == (own_class, uid.ExplicitVRLittleEndian):
        return data
    implicit = transfer_syntax_uid == uid.ImplicitVRLittleEndian
    body = _rewritten(data[start:], implicit, padded(sop_class_uid.encode(), "UI"), _SOP_CLASS)
    result = file_header(sop_class_uid, instance_uid, transfer_syntax_uid) + body
    Identity.of(data).check(result)
    return result


def _elements(data: bytes, start: int = 0) -> Iterator[tuple[int, str, bytes]]:
    file = BytesIO(data)
    file.seek(start)
    for element in data_element_generator(file, is_implicit_VR=False, is_little_endian=True):
        yield int(element.tag), str(element.VR), element.value or b""


def _class_and_instance(data: bytes, start: int) -> tuple[str, str]:
    found = (value for tag, _, value in _elements(data, start) if tag in (_SOP_CLASS, _SOP_INSTANCE))
    return next(found).rstrip(b"\0").decode(), next(found).rstrip(b"\0").decode()


def _items(sequence: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(sequence):
        start = end + 8
        end = start + unpack_from("<L", sequence, end + 4)[0]
        yield sequence[start:end]


def _rewritten(dataset: bytes, implicit: bool, sop_class: bytes, class_tag: int) -> bytes:
    parts: list[bytes] = []
    for tag, vr, value in _elements(dataset):
        if tag == class_tag:
            value = sop_class
        elif tag == _PREDECESSORS:  # this destination got the earlier report in the older class too
            value = items(_rewritten(item, implicit, sop_class, _REFERENCED_CLASS) for item in _items(value))
        elif vr == "SQ" and (implicit or class_tag == _REFERENCED_CLASS):
            value = items(_rewritten(item, implicit, sop_class, class_tag) for item in _items(value))
        parts += header(tag, None if implicit else vr, len(value)), value
    return b"".join(parts)

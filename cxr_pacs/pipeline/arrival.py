"""What the listener needs to know of a received file. It decodes no pixels."""

import mmap
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import xxhash
from pydicom import Dataset

from cxr_pacs.dimse.listener import StoreRequest
from cxr_pacs.imaging.errors import Fault, UnreadableImage
from cxr_pacs.imaging.header import Header, parse_header, text
from cxr_pacs.inference.assessment import Assessment
from cxr_pacs.inference.eligibility import RADIOGRAPH_CLASSES, never_a_radiograph

#: Images share a report only if they agree on all of these.
_IDENTITY = (
    "StudyInstanceUID",
    "PatientID",
    "IssuerOfPatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
)
_PIXEL_LAYOUT = ("Rows", "Columns", "BitsAllocated", "BitsStored", "PhotometricInterpretation")
#: Longer than any legal value, and short enough for an index.
_MAX_TEXT = 256


@dataclass(frozen=True)
class Arrival:
    #: Columns of `studies` and of `images`.
    study: dict[str, Any]
    image: dict[str, Any]
    #: The outcome, if the header alone shows that this is no radiograph.
    ruled_out: Assessment | None


def read_arrival(path: Path, request: StoreRequest) -> Arrival:
    with path.open("rb") as stream:
        # The rest of an enhanced CT's or a raw-data object's header can take seconds to parse.
        is_likely = request.sop_class_uid in RADIOGRAPH_CLASSES
        header = parse_header(stream) if is_likely else parse_header(stream, last_keyword="Rows")
        dataset = header.dataset
        if not any(keyword in dataset for keyword in ("SOPInstanceUID", "StudyInstanceUID", "FileSetID")):
            raise UnreadableImage(Fault.BAD_HEADER, "The data set has neither a study nor an instance UID.")
        identity = _identity(dataset, request)
        ruled_out = never_a_radiograph(dataset)
        digest = "" if ruled_out else _pixel_digest(header if is_likely else parse_header(stream))
    study = {
        "identity": identity,
        "study_instance_uid": _text(dataset, "StudyInstanceUID"),
        "patient_id": _text(dataset, "PatientID"),
        "issuer_of_patient_id": _text(dataset, "IssuerOfPatientID"),
        "patient_name": _text(dataset, "PatientName"),
        "accession_number": _text(dataset, "AccessionNumber"),
        "study_date": _date(text(dataset, "StudyDate")),
        "description": _text(dataset, "StudyDescription"),
    }
    image = {
        "sop_instance_uid": _text(dataset, "SOPInstanceUID") or request.sop_instance_uid,
        "sop_class_uid": _text(dataset, "SOPClassUID") or request.sop_class_uid,
        "series_instance_uid": _text(dataset, "SeriesInstanceUID"),
        "transfer_syntax_uid": str(request.transfer_syntax_uid),
        "modality": _text(dataset, "Modality"),
        "scanner": _scanner(dataset),
        "sender": request.sender,
        "pixel_digest": digest,
        "radiograph": ruled_out is None,
    }
    return Arrival(study, image, ruled_out)


def _identity(dataset: Dataset, request: StoreRequest) -> str:
    parts = [_exact(dataset, keyword) for keyword in _IDENTITY]
    # With no study UID, nothing says that two images belong together.
    parts[0] = parts[0] or request.sop_instance_uid
    return xxhash.xxh3_128_hexdigest(ascii(parts).encode())


def _exact(dataset: Dataset, keyword: str) -> str:
    """The text, in whatever character set. If it can't be decoded, the bytes: two such names read alike."""
    raw = getattr(dataset.get_item(keyword, keep_deferred=True), "value", None)
    decoded = text(dataset, keyword).rstrip("^")
    return repr(raw) if "\N{REPLACEMENT CHARACTER}" in decoded else decoded


def _pixel_digest(header: Header) -> str:
    """Of the pixels alone, as a PACS edits headers in passing."""
    digest = xxhash.xxh3_128(repr([text(header.dataset, keyword) for keyword in _PIXEL_LAYOUT]).encode())
    start = header.stream.tell()
    with mmap.mmap(header.stream.fileno(), 0, access=mmap.ACCESS_READ) as mapped, memoryview(mapped) as view:
        digest.update(view[start : start + (header.pixel_length or 0)])
    return digest.hexdigest()


def _text(dataset: Dataset, keyword: str) -> str:
    return text(dataset, keyword)[:_MAX_TEXT].encode(errors="replace").decode()


def _scanner(dataset: Dataset) -> str:
    names = (_text(dataset, keyword) for keyword in ("Manufacturer", "ManufacturerModelName", "StationName"))
    return " / ".join(filter(None, names))[:_MAX_TEXT]


def _date(value: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(value.replace(".", "-").replace("/", "-"))
    return None

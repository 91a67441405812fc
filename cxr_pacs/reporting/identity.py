"""The patient and study that a result belongs to, carried from the source as bytes and never decoded."""

import re
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset
from pydicom.charset import python_encoding

from cxr_pacs.imaging.errors import UnreadableImage
from cxr_pacs.imaging.header import items, read_header, text
from cxr_pacs.reporting.encoding import Value, item, padded, tag_and_vr
from cxr_pacs.reporting.errors import UnreportableStudy

#: The standard allows at most 194 characters in any of these values.
MAX_VALUE_BYTES = 1024

_MATCHING_KEYS = ("PatientID", "IssuerOfPatientID", "AccessionNumber", "StudyID")
_REQUIRED = ("PatientName", "PatientID", "AccessionNumber", "StudyID", "ReferringPhysicianName")
_COPIED = (*_REQUIRED, "IssuerOfPatientID", "StudyInstanceUID", "StudyDescription")
_ISSUERS = ("IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence")
_ISSUER_PARTS = ("LocalNamespaceEntityID", "UniversalEntityID", "UniversalEntityIDType", "IdentifierTypeCode")
_SEXES = {"M": "M", "MALE": "M", "F": "F", "FEMALE": "F", "O": "O", "OTHER": "O"}
_TIME = re.compile(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?")


def _letters_and_digits(term: str) -> str:
    return re.sub(r"[^A-Z0-9]", "", term.upper())


# pydicom's table also holds three terms that the standard does not define.
_TERMS = {_letters_and_digits(term): term for term in python_encoding} | {
    "ISOIR6": "",
    "ISO2022GBK": "GBK",
    "ISO202258": "ISO 2022 IR 58",
    "UTF8": "ISO_IR 192",
    "ISO88591": "ISO_IR 100",
}


@dataclass(frozen=True)
class Identity:
    #: By keyword, as they go into a result.
    elements: dict[str, Value]
    series_number: int
    #: The zone that the source's times are in, and so ours. None is local time.
    zone: tzinfo | None

    @classmethod
    def read(cls, source: Path) -> "Identity":
        with source.open("rb") as file:
            return _parse(file)

    @classmethod
    def of(cls, data: bytes) -> "Identity":
        return _parse(BytesIO(data))

    def check(self, data: bytes) -> None:
        """Parse a finished file as a receiver would, and refuse it unless it names this patient and study."""
        found = self.of(data).elements
        if changed := [key for key in found | self.elements if found.get(key) != self.elements.get(key)]:
            raise UnreportableStudy(
                f"The result's {', '.join(changed)} would differ from the source image's."
            )


def _parse(file: BinaryIO) -> Identity:
    try:
        header = read_header(file)
    except UnreadableImage as error:
        raise UnreportableStudy(f"The patient and study cannot be read. {error}") from None
    elements = _copied(header, _COPIED) | _issuers(header)
    if "StudyInstanceUID" not in elements:
        raise UnreportableStudy("The source image has no Study Instance UID.")
    elements = dict.fromkeys(_REQUIRED, b"") | elements | _repaired(header)
    if declaration := _character_set(header):
        elements["SpecificCharacterSet"] = declaration.encode("latin-1", "replace")
    offset, zone = text(header, "TimezoneOffsetFromUTC"), None
    if re.fullmatch(r"[+-](0\d|1[0-4])[0-5]\d", offset):
        elements["TimezoneOffsetFromUTC"] = offset
        zone = datetime.strptime(offset, "%z").tzinfo
    number = text(header, "SeriesNumber")
    return Identity(elements, int(number) if re.fullmatch(r"\d{1,10}", number) else 0, zone)


def _raw(dataset: Dataset, keyword: str) -> bytes:
    tag, vr = tag_and_vr(keyword)
    found = dataset.get_item(tag, keep_deferred=True)
    value = found.value if found is not None else None
    if not isinstance(value, bytes):
        return b""
    if len(value) > MAX_VALUE_BYTES:
        raise UnreportableStudy(f"The source image's {keyword} is longer than {MAX_VALUE_BYTES} bytes.")
    return padded(value.rstrip(b"\0 "), vr)


def _copied(dataset: Dataset, keywords: tuple[str, ...]) -> dict[str, Value]:
    return {keyword: value for keyword in keywords if (value := _raw(dataset, keyword))}


def _issuers(header: Dataset) -> dict[str, Value]:
    parts = {key: [_copied(entry, _ISSUER_PARTS) for entry in items(header, key)] for key in _ISSUERS}
    return {
        key: [item(**entry) for entry in entries if entry] for key, entries in parts.items() if any(entries)
    }


def _repaired(header: Dataset) -> dict[str, Value]:
    """Dates, time and sex in their standard spelling, or empty where the source's meaning is unclear."""
    time = text(header, "StudyTime").replace(":", "")
    return {
        "PatientBirthDate": _date(text(header, "PatientBirthDate")),
        "PatientSex": _SEXES.get(text(header, "PatientSex").upper(), ""),
        "StudyDate": _date(text(header, "StudyDate")),
        "StudyTime": time if _TIME.fullmatch(time) else "",
    }


def _date(written: str) -> str:
    if not (match := re.fullmatch(r"([12]\d{3})[-./]?(\d\d)[-./]?(\d\d)", written)):
        return ""
    try:
        date(*map(int, match.groups()))
    except ValueError:
        return ""
    return "".join(match.groups())


def _is_plain(header: Dataset, keywords: tuple[str, ...]) -> bool:
    values = b"".join(_raw(header, keyword) for keyword in keywords)
    return values.isascii() and b"\x1b" not in values


def _character_set(header: Dataset) -> str:
    """The source's declaration, corrected only where that cannot change which patient a PACS sees.

    A PACS that doesn't know a misspelt term decodes the source by its own default. If a matching key
    is not ASCII, only the same misspelling gets the result decoded, and so filed, the same way.
    """
    declared = text(header, "SpecificCharacterSet")[:MAX_VALUE_BYTES].strip()
    if not declared or not _is_plain(header, _MATCHING_KEYS):
        return declared
    terms = [_TERMS.get(_letters_and_digits(term)) for term in declared.split("\\")]
    if None not in terms:
        return "\\".join(map(str, terms))
    return "" if _is_plain(header, _COPIED) else declared

"""Our own objects read back, for the demo, the console and the tests."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO

from PIL import Image
from pydicom import Dataset, dcmread
from pydicom.sr.coding import Code

from cxr_pacs.findings import FINDINGS
from cxr_pacs.reporting import codes

_KEYS = {(entry.scheme, entry.code): key for key, entry in FINDINGS.items()}


@dataclass(frozen=True)
class ReadFinding:
    key: str
    name: str
    probability: float
    threshold: float
    positive: bool
    sop_instance_uid: str | None


@dataclass(frozen=True)
class ReadReport:
    summary: str
    #: Flagged findings first. A finding appears once for each analysed image.
    findings: tuple[ReadFinding, ...]
    not_assessed: tuple[str, ...]
    warnings: tuple[str, ...]
    skipped: tuple[str, ...]
    models: tuple[str, ...]
    #: The SOP Instance UID of the report that this one replaces.
    replaces: str | None


def read_report(data: bytes) -> ReadReport:
    document = dcmread(BytesIO(data))
    groups = [
        group
        for measurements in _named(document, codes.IMAGING_MEASUREMENTS)
        for group in _named(measurements, codes.MEASUREMENT_GROUP)
    ]
    unassessed = (_key(item) for group in groups for item in _named(group, codes.NOT_ASSESSED))
    earlier = [
        study.ReferencedSeriesSequence[0] for study in document.get("PredecessorDocumentsSequence", ())
    ]
    return ReadReport(
        summary="\n".join(_texts(document, codes.SUMMARY)[0].splitlines()),
        findings=tuple(found for group in groups for found in _findings(group)),
        not_assessed=tuple(dict.fromkeys(unassessed)),
        warnings=_texts(document, codes.WARNING),
        skipped=_texts(document, codes.SKIPPED),
        models=_texts(document, codes.MODEL),
        replaces=_instance_uid(earlier[0]) if earlier else None,
    )


def summary_png(data: bytes) -> bytes:
    output = BytesIO()
    Image.fromarray(dcmread(BytesIO(data)).pixel_array).save(output, "PNG", compress_level=1)
    return output.getvalue()


def _named(parent: Dataset, name: Code) -> Iterator[Dataset]:
    for item in parent.get("ContentSequence", ()):
        concept = item.ConceptNameCodeSequence[0]
        if (concept.CodeValue, concept.CodingSchemeDesignator) == (name.value, name.scheme_designator):
            yield item


def _texts(parent: Dataset, name: Code) -> tuple[str, ...]:
    return tuple(item.TextValue for item in _named(parent, name))


def _fraction(group: Dataset, *names: Code) -> float:
    (measured,) = next(item for name in names for item in _named(group, name)).MeasuredValueSequence
    is_percent = measured.MeasurementUnitsCodeSequence[0].CodeValue == codes.PERCENT.value
    return round(measured.NumericValue / (100 if is_percent else 1), 8)


def _instance_uid(item: Dataset) -> str:
    return str(item.ReferencedSOPSequence[0].ReferencedSOPInstanceUID)


def _key(item: Dataset) -> str:
    concept = item.ConceptCodeSequence[0]
    value = concept.get("CodeValue") or concept.LongCodeValue
    return _KEYS.get((concept.CodingSchemeDesignator, value), value.lower())


def _findings(group: Dataset) -> Iterator[ReadFinding]:
    for verdict in (codes.FLAGGED, codes.BELOW_THRESHOLD):
        for item in _named(group, verdict):
            yield ReadFinding(
                key=_key(item),
                name=item.ConceptCodeSequence[0].CodeMeaning,
                probability=_fraction(group, codes.PROBABILITY, codes.CERTAINTY),
                threshold=_fraction(group, codes.THRESHOLD),
                positive=verdict is codes.FLAGGED,
                sop_instance_uid=next(map(_instance_uid, _named(group, codes.SOURCE_OF_MEASUREMENT)), None),
            )

"""What the SR and the summary image share: patient, study, series, equipment and the final check."""

from datetime import datetime
from typing import Any

from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage

from cxr_pacs import PRODUCT, __version__
from cxr_pacs.reporting import codes, sr_items, wording
from cxr_pacs.reporting.content import Kind, Reference, ResultObject, StudyReport
from cxr_pacs.reporting.encoding import Template, Value, file_header, item
from cxr_pacs.reporting.identity import Identity

FIRST_SERIES_NUMBER = 9001
_LARGEST_SERIES_NUMBER = 2**31 - 1
_DESCRIPTIONS = {Kind.SUMMARY: "AI summary", Kind.SR: "AI report"}
_PLACEHOLDER_UID = sr_items.DEVICE_UID

#: For highdicom's constructors. `finish` replaces the UIDs and numbers.
COMMON_ARGUMENTS: dict[str, Any] = {
    "series_instance_uid": _PLACEHOLDER_UID,
    "series_number": 1,
    "sop_instance_uid": _PLACEHOLDER_UID,
    "instance_number": 1,
    "manufacturer": PRODUCT,
    "manufacturer_model_name": PRODUCT,
    "software_versions": __version__,
    "content_qualification": "RESEARCH",
}


def blank_image() -> Dataset:
    """A source of no patient, for building templates. highdicom refuses many real ones."""
    image = Dataset()
    image.SOPClassUID = SecondaryCaptureImageStorage
    image.StudyInstanceUID = image.SeriesInstanceUID = image.SOPInstanceUID = _PLACEHOLDER_UID
    image.PatientID = image.PatientName = image.PatientBirthDate = image.PatientSex = None
    image.AccessionNumber = image.StudyID = image.StudyDate = image.StudyTime = None
    return image


def models(report: StudyReport) -> list[tuple[str, str]]:
    """Each model's name and version. There are two if the model was changed between a study's images."""
    named = report.analyzed or [image for image in report.images if image.assessment.model_name]
    return list(dict.fromkeys(wording.model(image.assessment) for image in named))


def finish(
    kind: Kind,
    template: Template,
    reference: Reference,
    report: StudyReport,
    identity: Identity,
    **values: Value,
) -> ResultObject:
    """The whole file, once it has been read back and found to name the source's patient and study."""
    now = datetime.now(identity.zone)
    date, time = f"{now:%Y%m%d}", f"{now:%H%M%S}"
    edition = f" {report.number}" if report.number > 1 else ""
    if equipment := [_equipment(*model) for model in models(report)]:
        values["ContributingEquipmentSequence"] = equipment
    body = template.fill(
        SOPInstanceUID=reference.sop_instance_uid,
        SeriesInstanceUID=reference.series_instance_uid,
        SeriesNumber=str(_series_number(kind, report, identity)),
        SeriesDescription=f"{_DESCRIPTIONS[kind]}{edition} (unverified)",
        **dict.fromkeys(("InstanceCreationDate", "SeriesDate", "ContentDate"), date),
        **dict.fromkeys(("InstanceCreationTime", "SeriesTime", "ContentTime"), time),
        **identity.elements,
        **values,
    )
    data = file_header(reference.sop_class_uid, reference.sop_instance_uid, ExplicitVRLittleEndian) + body
    identity.check(data)
    return ResultObject(kind, reference, data)


def _series_number(kind: Kind, report: StudyReport, identity: Identity) -> int:
    """After the originals, so that a viewer opens on those. Some modalities number in thousands."""
    first = max(FIRST_SERIES_NUMBER, identity.series_number + 1000)
    return min(first + 2 * (report.number - 1) + (kind == Kind.SR), _LARGEST_SERIES_NUMBER)


def _equipment(name: str, version: str) -> bytes:
    return item(
        Manufacturer=PRODUCT,
        ManufacturerModelName=name[:64],
        SoftwareVersions=version[:64],
        DeviceUID=sr_items.DEVICE_UID,
        PurposeOfReferenceCodeSequence=[sr_items.concept(codes.PROCESSING_ALGORITHM)],
    )

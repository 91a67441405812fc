"""The summary image as a Secondary Capture, the one kind of object that every viewer shows."""

from functools import cache

import highdicom as hd
import numpy as np
from pydicom.sr.coding import Code
from pydicom.uid import SecondaryCaptureImageStorage

from cxr_pacs import uids
from cxr_pacs.reporting import instances, sr_items, wording
from cxr_pacs.reporting.content import Kind, Reference, ReportedImage, ResultObject, StudyReport
from cxr_pacs.reporting.drawing import draw_summary
from cxr_pacs.reporting.encoding import Template, Value
from cxr_pacs.reporting.identity import Identity

_SOURCE_IMAGE = Code("121322", "DCM", "Source image for image processing operation")


def build_summaries(report: StudyReport, identity: Identity) -> list[ResultObject]:
    series_uid = uids.new_uid()
    return [
        _capture(report, identity, image, position, series_uid)
        for position, image in enumerate(report.analyzed, 1)
        if image.assessment.picture is not None
    ]


def _capture(
    report: StudyReport, identity: Identity, image: ReportedImage, position: int, series_uid: str
) -> ResultObject:
    picture = draw_summary(image.assessment, _notes(report, position))
    values: dict[str, Value] = {
        "InstanceNumber": str(position),
        "Rows": picture.height,
        "Columns": picture.width,
        "PixelData": picture.tobytes(),
    }
    if image.reference.is_complete:
        purpose = [sr_items.concept(_SOURCE_IMAGE)]
        values["SourceImageSequence"] = [
            sr_items.instance(image.reference, PurposeOfReferenceCodeSequence=purpose)
        ]
    reference = Reference(series_uid, SecondaryCaptureImageStorage, uids.new_uid())
    template = capture_template(colour=picture.mode == "RGB")
    return instances.finish(Kind.SUMMARY, template, reference, report, identity, **values)


def _notes(report: StudyReport, position: int) -> list[str]:
    """What someone who sees only this picture should know about the rest of the study."""
    notes = wording.replacement(report)
    if label := wording.image_label(position, len(report.analyzed)):
        notes.append(f"{label}: each has its own summary.")
    if owed := sum(image.is_chest for image in report.skipped):
        notes.append(f"{wording.count(owed, 'other image')} not analyzed: see the AI report.")
    return notes


@cache
def capture_template(*, colour: bool) -> Template:
    capture = hd.sc.SCImage.from_ref_dataset(
        ref_dataset=instances.blank_image(),
        pixel_array=np.zeros((2, 2, 3) if colour else (2, 2), np.uint8),
        photometric_interpretation="RGB" if colour else "MONOCHROME2",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        **instances.COMMON_ARGUMENTS,
    )
    capture.PatientOrientation = []  # the pixels alone cannot tell a mirrored film
    capture.ConversionType = "WSD"
    capture.BodyPartExamined = "CHEST"
    capture.DerivationDescription = capture.ImageComments = wording.NOTICE
    if not colour:
        capture.WindowCenter, capture.WindowWidth = 128, 256
    return Template(capture, without=("PixelData", "DateOfSecondaryCapture", "TimeOfSecondaryCapture"))

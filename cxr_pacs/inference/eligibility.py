"""The part of the screen that reads the header. It settles only what pixels can't."""

import re
from collections.abc import Collection
from dataclasses import replace
from enum import StrEnum

from pydicom import uid
from pydicom.dataset import Dataset

from cxr_pacs import PRODUCT
from cxr_pacs.imaging.header import meta_text, number, sop_class, text
from cxr_pacs.imaging.subject import BodyPart, age_in_years, body_part
from cxr_pacs.inference.assessment import Assessment, Status, View
from cxr_pacs.inference.screen_verdict import BLANK
from cxr_pacs.uids import is_ours

#: A thumbnail keeps a chest's outline, which satisfies the screen, and none of its findings.
MIN_SIDE = 100


class Skip(StrEnum):
    """The reason codes of an image that is skipped before, or in spite of, the pixel screen."""

    OWN_RESULT = "own_result"
    NOT_AN_IMAGE = "not_an_image"
    OTHER_MODALITY = "other_modality"
    PHANTOM = "phantom"
    MULTI_FRAME = "multi_frame"
    FOR_PROCESSING = "for_processing"
    COLOUR = "colour"
    TOO_SMALL = "too_small"
    UNDER_AGE = "under_age"


RADIOGRAPH_CLASSES = frozenset(
    {
        uid.ComputedRadiographyImageStorage,
        uid.DigitalXRayImageStorageForPresentation,
        uid.DigitalXRayImageStorageForProcessing,
    }
)
_CAPTURE_CLASSES = frozenset(
    {
        uid.SecondaryCaptureImageStorage,
        uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
        uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
        uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    }
)
# Combined fluoroscopy rooms store their plain films under these.
_FLUOROSCOPY_CLASSES = frozenset({uid.XRayRadiofluoroscopicImageStorage, uid.XRayAngiographicImageStorage})
_RADIOGRAPH_MODALITIES = frozenset({"CR", "DR", "DX", "RG"})
# From PS3.3 C.7.3.1.1.1. OT, SC and codes that we don't know are left to the pixels: a scanned film has them.
_OTHER_MODALITIES = re.compile(
    "BDUS|BI|BMD|CT|DG|DMS|DOC|ECG|EPS|ES|GM|HD|IO|IVOCT|IVUS|KO|LS|MG|MR|NM|OCT|OP|OPM|OPT|OPV|PA|PR|PT|PX"
    "|REG|RF|RTDOSE|RTIMAGE|RTPLAN|RTSTRUCT|SEG|SM|SR|TG|US|XA|XC"
)
_STANDARD_ROOT = "1.2.840.10008."


def skipped(code: Skip, reason: str, *, owes_report: bool = False) -> Assessment:
    return Assessment(Status.SKIPPED, reason_code=code, reason=reason, owes_report=owes_report)


def never_a_radiograph(dataset: Dataset) -> Assessment | None:
    """The outcome of an object whose pixels are not worth keeping. It never owes a report."""
    instance = text(dataset, "SOPInstanceUID") or meta_text(dataset, "MediaStorageSOPInstanceUID")
    # A PACS may give our summary image a new UID. Analysing that would start a loop.
    if is_ours(instance) or text(dataset, "Manufacturer") == PRODUCT:
        return skipped(Skip.OWN_RESULT, "This is one of cxr-pacs's own results.")
    kind, modality = sop_class(dataset), text(dataset, "Modality").upper()
    # A radiograph without an image is damaged, and must fail rather than be skipped.
    if kind and "Rows" not in dataset and not _holds_radiographs(kind, modality):
        return skipped(Skip.NOT_AN_IMAGE, f"This object holds no image{_class_name(kind)}.")
    if _OTHER_MODALITIES.fullmatch(modality):
        return skipped(Skip.OTHER_MODALITY, f"The modality is {modality}, not plain radiography.")
    if kind.startswith(_STANDARD_ROOT) and not _holds_radiographs(kind, modality):
        return skipped(Skip.OTHER_MODALITY, f"This image is not a plain radiograph{_class_name(kind)}.")
    return None


def ruled_out(dataset: Dataset) -> Assessment | None:
    """The outcome of any object whose pixels need no decoding."""
    if outcome := never_a_radiograph(dataset):
        return outcome
    if _is_phantom(dataset):
        return skipped(Skip.PHANTOM, "The image is marked as a phantom or a quality-control exposure.")
    if number(dataset, "NumberOfFrames", 1) > 1:
        reason = "The image has several frames, and only single exposures are analysed."
        return skipped(Skip.MULTI_FRAME, reason, owes_report=named_as_chest(dataset))
    if _is_for_processing(dataset):
        reason = (
            "The image is raw detector data (FOR PROCESSING). Only its FOR PRESENTATION twin is analysed."
        )
        return skipped(Skip.FOR_PROCESSING, reason, owes_report=may_be_a_chest(dataset))
    return None


def in_colour(dataset: Dataset, reason: str) -> Assessment:
    """Colour images in a study are mostly dose sheets and other software's results."""
    is_exposure = sop_class(dataset) in RADIOGRAPH_CLASSES
    return skipped(Skip.COLOUR, reason, owes_report=is_exposure and may_be_a_chest(dataset))


def too_small(dataset: Dataset, shape: tuple[int, int]) -> Assessment | None:
    if min(shape) >= MIN_SIDE:
        return None
    reason = f"The image is only {shape[1]} x {shape[0]} pixels. At least {MIN_SIDE} a side are needed."
    return skipped(Skip.TOO_SMALL, reason, owes_report=named_as_chest(dataset))


def after_screen(dataset: Dataset, seen: Assessment, min_age: int) -> Assessment | None:
    """The outcome of an image that the screen has seen, unless it is to be scored."""
    if seen.reason_code == BLANK.reason_code:
        return replace(seen, owes_report=named_as_chest(dataset))
    # Where the pixels leave it open whether this is a chest, the header may still say that it is not.
    owes_report = seen.owes_report and (seen.view is not View.OTHER or may_be_a_chest(dataset))
    age = age_in_years(dataset)
    # An infant's chest may look like no chest to the screen, so here the header's word is enough.
    if age is not None and age < min_age and (owes_report or named_as_chest(dataset)):
        reason = f"The patient is under {min_age}, and the model is for adults."
        return replace(seen, reason_code=Skip.UNDER_AGE, reason=reason, owes_report=True)
    return replace(seen, owes_report=owes_report) if seen.reason_code else None


def named_as_chest(dataset: Dataset) -> bool:
    return body_part(dataset) is BodyPart.CHEST


def may_be_a_chest(dataset: Dataset) -> bool:
    """For a radiograph whose pixels can't be asked."""
    return body_part(dataset) is not BodyPart.OTHER


def study_owes_report(assessments: Collection[Assessment]) -> bool:
    """Whether a study gets a report. Raw images owe none once the screen has seen a twin for each."""
    raw = [each for each in assessments if each.reason_code == Skip.FOR_PROCESSING]
    rest = [each for each in assessments if each.reason_code != Skip.FOR_PROCESSING]
    if any(each.owes_report or each.status is Status.ANALYZED for each in rest):
        return True
    return any(each.owes_report for each in raw) and len(raw) > sum(each.view is not None for each in rest)


def _holds_radiographs(kind: str, modality: str) -> bool:
    if kind in _FLUOROSCOPY_CLASSES:
        return modality in _RADIOGRAPH_MODALITIES
    return kind in RADIOGRAPH_CLASSES or kind in _CAPTURE_CLASSES


def _class_name(kind: str) -> str:
    name = uid.UID(kind).name
    return "" if name == kind else f" ({name})"


def _is_phantom(dataset: Dataset) -> bool:
    marks = (text(dataset, keyword).upper() for keyword in ("QualityControlImage", "QualityControlSubject"))
    return "YES" in marks or text(dataset, "BodyPartExamined").upper() == "PHANTOM"


def _is_for_processing(dataset: Dataset) -> bool:
    intent = text(dataset, "PresentationIntentType").upper().replace("_", " ")
    return intent == "FOR PROCESSING" or sop_class(dataset) == uid.DigitalXRayImageStorageForProcessing

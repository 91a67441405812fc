import subprocess
import sys

import pytest
from pydicom import Dataset, uid

from cxr_pacs.inference.assessment import Assessment, Status, View
from cxr_pacs.inference.eligibility import Skip, never_a_radiograph, ruled_out, study_owes_report
from cxr_pacs.uids import new_uid
from tests.support.radiographs import chest, leg

RAW = {"SOPClassUID": uid.DigitalXRayImageStorageForProcessing, "Modality": "DX"}
FUJI_PRIVATE_CR = "1.2.392.200036.9125.1.1.2"


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"Modality": None},
        {"Modality": "dx", "SOPClassUID": uid.DigitalXRayImageStorageForPresentation},
        {"Modality": "OT", "SOPClassUID": uid.SecondaryCaptureImageStorage},
        {"Modality": "DX", "SOPClassUID": uid.XRayRadiofluoroscopicImageStorage},
        {"SOPClassUID": FUJI_PRIVATE_CR},
        {"BodyPartExamined": "KNEE", "ViewPosition": "LL"},
        {"NumberOfFrames": 1, "QualityControlImage": "BOTH"},
        {"Rows": None},
    ],
    ids=str,
)
def test_the_pixels_decide(attributes):
    assert ruled_out(chest(**attributes)) is None


@pytest.mark.parametrize(
    ("attributes", "code"),
    [
        ({"SOPInstanceUID": new_uid()}, Skip.OWN_RESULT),
        ({"Modality": "CT"}, Skip.OTHER_MODALITY),
        ({"Modality": "MG"}, Skip.OTHER_MODALITY),
        ({"Modality": None, "SOPClassUID": uid.MRImageStorage}, Skip.OTHER_MODALITY),
        ({"Modality": "SR", "SOPClassUID": uid.XRayRadiationDoseSRStorage, "Rows": None}, Skip.NOT_AN_IMAGE),
    ],
    ids=lambda value: value if isinstance(value, Skip) else "",
)
def test_what_is_never_a_radiograph_owes_nothing(attributes, code):
    outcome = never_a_radiograph(chest(**attributes))
    assert (outcome.status, outcome.reason_code, outcome.owes_report) == (Status.SKIPPED, code, False)


def test_an_empty_header_is_left_to_fail():
    assert ruled_out(Dataset()) is None


@pytest.mark.parametrize(
    ("image", "code", "owes_report"),
    [
        (chest(QualityControlImage="YES"), Skip.PHANTOM, False),
        (chest(QualityControlSubject="YES"), Skip.PHANTOM, False),
        (chest(NumberOfFrames=2), Skip.MULTI_FRAME, True),
        (chest(NumberOfFrames=2, BodyPartExamined=None), Skip.MULTI_FRAME, False),
        (chest(**RAW), Skip.FOR_PROCESSING, True),
        (chest(PresentationIntentType="FOR PROCESSING", BodyPartExamined=None), Skip.FOR_PROCESSING, True),
        (leg(**RAW), Skip.FOR_PROCESSING, False),
    ],
)
def test_radiographs_that_the_header_rules_out(image, code, owes_report):
    assert never_a_radiograph(image) is None
    outcome = ruled_out(image)
    assert (outcome.reason_code, outcome.owes_report) == (code, owes_report)


def test_raw_images_owe_a_report_only_until_their_twins_are_seen():
    raw = ruled_out(chest(**RAW, BodyPartExamined=None))
    knee = Assessment(Status.SKIPPED, View.OTHER)
    dose_report = Assessment(Status.SKIPPED, reason_code=Skip.NOT_AN_IMAGE)
    assert study_owes_report([raw, dose_report])
    assert study_owes_report([raw, raw, knee])
    assert study_owes_report([raw, Assessment(Status.ANALYZED, View.FRONTAL_CHEST)])
    assert not study_owes_report([raw, knee])


def test_the_listener_pays_for_no_decoder_or_engine():
    script = "import sys, cxr_pacs.inference.eligibility; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split()
    assert "pydicom" in modules
    assert not {"imagecodecs", "onnxruntime", "torch"} & {*modules}

from itertools import count
from pathlib import Path

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from cxr_pacs.inference.assessment import Score, Status, View
from cxr_pacs.inference.assessor import ANALYSIS_ERROR, Assessor
from cxr_pacs.inference.classifier import Classifier, Prediction
from tests.support import needs
from tests.support.encodings import LOSSLESS, encode
from tests.support.radiographs import CHEST, FILMS, LEG, chest, film_pixels, leg, radiograph, save, to_bytes

CHILD = {"PatientAge": "007Y", "PatientBirthDate": ""}


@pytest.fixture(scope="module")
def assessor():
    return Assessor(device="cpu")


@pytest.fixture(scope="module")
def assess(assessor, tmp_path_factory):
    """Of a data set, or the bytes of a file."""
    path = tmp_path_factory.mktemp("assessor") / "image"

    def of(image):
        path.write_bytes(image if isinstance(image, bytes) else to_bytes(image))
        return assessor.assess(path)

    return of


def largest_difference(first, second):
    assert first.findings and first.findings.keys() == second.findings.keys()
    return max(
        abs(score.probability - second.findings[key].probability) for key, score in first.findings.items()
    )


def test_a_real_chest_is_analyzed_and_a_real_leg_is_not(assessor):
    result = assessor.assess(CHEST)
    assert (result.status, result.view, result.reason) == (Status.ANALYZED, View.FRONTAL_CHEST, None)
    assert "pleural_effusion" in result.findings
    assert (result.model_name, result.model_version) == (assessor.bundle.name, assessor.bundle.version)
    assert result.grey_mapping == "linear window at 15000, 30000 wide; inverted"
    assert result.picture is None
    other = assessor.assess(LEG)
    assert (other.status, other.view, other.owes_report, other.findings) == (
        Status.SKIPPED,
        View.OTHER,
        False,
        {},
    )


@given(
    syntax=st.sampled_from(LOSSLESS),
    bits=st.integers(12, 16),
    signed=st.booleans(),
    inverted=st.booleans(),
    windowed=st.booleans(),
    junk=st.booleans(),
    fragments=st.integers(1, 4),
)
def test_one_picture_however_encoded_gives_the_same_probabilities(
    assess, syntax, bits, signed, inverted, windowed, junk, fragments
):
    words = film_pixels() << (bits - 12)
    words = (2**bits - 1 - words) if inverted else words
    if signed:
        words = (words - np.uint16(2 ** (bits - 1))).view(np.int16)
    elif junk and bits < 16:
        words[::3] |= 0x8000
    image = radiograph(
        words,
        BitsStored=bits,
        PhotometricInterpretation="MONOCHROME1" if inverted else "MONOCHROME2",
        WindowCenter=(0 if signed else 2 ** (bits - 1)) if windowed else None,
        WindowWidth=2**bits if windowed else None,
    )
    assert largest_difference(assess(chest()), assess(encode(image, syntax, fragments))) < 0.01


@pytest.mark.parametrize("pictures", [False, True])
def test_jpeg_2000_at_reduced_resolution_keeps_the_probabilities(pictures):
    full, reduced = Assessor(device="cpu", pictures=pictures).assess_many([CHEST, FILMS / "RG1_J2KR.dcm"])
    assert largest_difference(full, reduced) < 0.01


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("chest-no-file-meta", Status.ANALYZED),
        ("chest-jpeg-8bit", Status.ANALYZED),
        ("hip-jpeg-12bit", Status.SKIPPED),
        ("hip-jpeg-12bit-bad-scan-header", Status.SKIPPED),
        ("leg-jpegls", Status.SKIPPED),
        ("dental-modality-lut", Status.SKIPPED),
        ("breast-padding-shutter", Status.SKIPPED),
        ("angiogram-no-file-meta", Status.SKIPPED),
    ],
)
def test_files_from_real_devices(assessor, name, status):
    assert assessor.assess(needs.shared(f"data/dicom/{name}.dcm")).status is status


def test_a_real_negative_is_skipped_or_scored_like_its_twin(assessor):
    twin, negative = assessor.assess_many(
        needs.shared(f"data/dicom/chest-{name}.dcm") for name in ("jpeg-8bit", "wrong-polarity")
    )
    assert negative.status is Status.SKIPPED or largest_difference(twin, negative) < 0.01


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_all_of_pydicoms_test_data_gets_an_outcome(assessor):
    folders = (FILMS, Path(pydicom.__file__).parent / "data")
    paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert len(paths) > 200
    for path, result in zip(paths, assessor.assess_many(paths), strict=True):
        assert result.reason_code != ANALYSIS_ERROR, path
        assert result.reason or path.name.startswith("RG1_"), path


@pytest.mark.parametrize(
    ("image", "status", "code", "owes_report"),
    [
        (chest(**CHILD), Status.SKIPPED, "under_age", True),
        (chest(**CHILD, BodyPartExamined="KNEE"), Status.SKIPPED, "under_age", True),
        (leg(**CHILD, BodyPartExamined=None), Status.SKIPPED, "not_a_chest", False),
        (leg(BodyPartExamined="CHEST"), Status.SKIPPED, "not_a_chest", False),
        (chest(PatientBirthDate="", BodyPartExamined="KNEE"), Status.ANALYZED, None, True),
        (chest(PatientBirthDate="", PatientAge="016Y"), Status.ANALYZED, None, True),
        (chest(PixelData=bytes(1000)), Status.FAILED, "truncated", True),
        (leg(PixelData=bytes(1000), BodyPartExamined=None), Status.FAILED, "truncated", True),
        (leg(PixelData=bytes(1000)), Status.FAILED, "truncated", False),
        (chest(PixelData=bytes(1000), Modality="CT"), Status.SKIPPED, "other_modality", False),
        (chest(PixelData=bytes(film_pixels().nbytes)), Status.SKIPPED, "blank", True),
        (radiograph(film_pixels(rows=64, columns=64)), Status.SKIPPED, "too_small", False),
        (
            radiograph(
                np.full((200, 200, 3), (255, 0, 0), np.uint8), SOPClassUID=uid.SecondaryCaptureImageStorage
            ),
            Status.SKIPPED,
            "colour",
            False,
        ),
    ],
    ids=[
        "a child's chest",
        "a child's chest called a knee",
        "a child's leg",
        "a leg called a chest",
        "a chest of unknown age called a knee",
        "sixteen",
        "a corrupt chest",
        "corrupt and unnamed",
        "a corrupt leg",
        "a corrupt CT",
        "a blank chest",
        "a thumbnail",
        "a colour capture",
    ],
)
def test_outcomes(assess, image, status, code, owes_report):
    result = assess(image)
    assert (result.status, result.reason_code, result.owes_report) == (status, code, owes_report)
    assert bool(result.findings) == (status is Status.ANALYZED)


def test_the_least_age_can_be_lowered(tmp_path):
    path = save(chest(**CHILD), tmp_path / "child.dcm")
    assert Assessor(device="cpu", min_age=0).assess(path).status is Status.ANALYZED


def test_a_warning_about_the_grey_scale_reaches_the_assessment(assess):
    assert "window is unusable" in assess(chest(WindowCenter=5, WindowWidth=0)).warnings[0]


def test_a_turned_negative_gives_an_upright_picture(tmp_path):
    turned = radiograph(4095 - np.rot90(film_pixels()))
    paths = [save(chest(), tmp_path / "a"), save(turned, tmp_path / "b")]
    upright, mended = Assessor(device="cpu", pictures=True).assess_many(paths)
    assert largest_difference(upright, mended) < 0.01
    assert np.abs(upright.picture.astype(int) - mended.picture).max() <= 1


@pytest.mark.parametrize("batch_size", [1, 3])
def test_batches_and_parallel_decoders_change_nothing(assessor, tmp_path, batch_size):
    images = [radiograph(film_pixels()[margin:, margin:]) for margin in range(0, 20, 4)]
    paths = [save(image, tmp_path / f"{index}.dcm") for index, image in enumerate(images)]
    paths[1:1] = [LEG, tmp_path / "missing"]
    results = Assessor(device="cpu", decoders=3, batch_size=batch_size).assess_many(paths)
    for result, expected in zip(results, map(assessor.assess, paths), strict=True):
        assert (result.status, result.reason) == (expected.status, expected.reason)
        assert not result.findings or largest_difference(result, expected) < 1e-4


def test_files_are_read_only_a_little_ahead(tmp_path):
    numbers = count()
    results = Assessor(device="cpu", decoders=2).assess_many(tmp_path / str(number) for number in numbers)
    assert next(results).status is Status.FAILED
    assert next(numbers) < 10


@pytest.mark.parametrize("reported", [False, True])
def test_tuberculosis_is_flagged_only_where_it_is_asked_for(monkeypatch, reported):
    prediction = Prediction({"tuberculosis": Score(0.9, 0.5)}, {"tuberculosis": [[1.0]]})
    monkeypatch.setattr(Classifier, "classify", lambda self, batch: [prediction])
    result = Assessor(device="cpu", report_tuberculosis=reported).assess(CHEST)
    assert result.findings["tuberculosis"].probability == 0.9
    assert result.flagged == list(result.heat_maps) == ["tuberculosis"] * reported


def test_a_score_that_is_no_number_fails_only_its_own_image(monkeypatch, tmp_path):
    def classify(self, batch):
        if batch.max(axis=(1, 2)).min() < 0.8:
            raise FloatingPointError("Not a number.")
        return [Prediction({})] * len(batch)

    monkeypatch.setattr(Classifier, "classify", classify)
    darker = save(radiograph(film_pixels() // 4 * 3), tmp_path / "darker.dcm")
    sound, failed = Assessor(device="cpu", batch_size=2).assess_many([CHEST, darker])
    assert sound.status is Status.ANALYZED
    assert (failed.status, failed.reason, failed.owes_report) == (Status.FAILED, "Not a number.", True)

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from skimage import data

from cxr_pacs.imaging.reader import read_tensor
from cxr_pacs.imaging.resample import area_average
from cxr_pacs.inference import screen_verdict as verdicts
from cxr_pacs.inference.assessment import View
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.engines import OnnxEngine
from cxr_pacs.inference.screen import Screen
from tests.support import needs
from tests.support.radiographs import CHEST, LEG

SIZE = 224
POSES = [(turns, negative) for turns in range(4) for negative in (False, True)]


@pytest.fixture(scope="module")
def screen():
    return Screen(Bundle.load())


@pytest.fixture(scope="module")
def chest():
    return read_tensor(CHEST, SIZE)


@pytest.fixture(scope="module")
def leg():
    return read_tensor(LEG, SIZE)


def posed(image, turns, negative):
    return np.rot90(1 - image if negative else image, turns)


def square(picture):
    return area_average(np.asarray(picture.convert("L")), SIZE, SIZE) / 255


def blurred(image):
    return square(Image.fromarray(np.uint8(image * 255)).filter(ImageFilter.GaussianBlur(2.5)))


def moved(image):
    return np.mean([np.roll(image, shift, axis=0) for shift in range(9)], axis=0)


def form():
    page = Image.new("L", (420, 594), 245)
    for top in range(30, 560, 45):
        ImageDraw.Draw(page).text((40, top), "Examination requested: ____________", font_size=18)
    return square(page)


@pytest.mark.parametrize("size", [128, 160, 224, 512])
def test_a_good_chest_is_taken_without_warnings_at_any_classifier_size(screen, size):
    assert screen.judge(read_tensor(CHEST, size)) == verdicts.Verdict(View.FRONTAL_CHEST)


@pytest.mark.parametrize("border", [0.0, 1.0])
def test_collimation_borders_do_not_matter(screen, chest, border):
    assert screen.judge(np.pad(chest, 30, constant_values=border)).accepted


def test_a_chest_with_one_white_lung_is_taken(screen, chest):
    ill = chest.copy()
    ill[25:180, 112:205] = np.maximum(ill[25:180, 112:205], np.quantile(chest, 0.75))
    assert screen.judge(ill).accepted


@pytest.mark.parametrize(("turns", "negative"), POSES)
def test_a_turned_or_negative_chest_is_put_right_and_says_so(screen, chest, turns, negative):
    image = posed(chest, turns, negative)
    verdict = screen.judge(image)
    assert verdict.accepted
    np.testing.assert_allclose(verdict.upright(image), chest, atol=1e-6)
    assert len(verdict.warnings) == bool(turns) + negative


def test_a_picture_of_any_shape_is_put_right_too():
    picture = np.arange(6, dtype=np.uint8).reshape(2, 3)
    verdict = verdicts.Verdict(View.FRONTAL_CHEST, turns=1, negative=True)
    np.testing.assert_array_equal(verdict.upright(np.rot90(255 - picture)), picture, strict=True)


def test_a_correction_that_does_not_hold_is_not_scored(screen, chest, monkeypatch):
    run, upside_down = OnnxEngine.run, area_average(np.rot90(chest, 2), 64, 64)[None, None]
    monkeypatch.setattr(OnnxEngine, "run", lambda engine, _: run(engine, upside_down))
    assert screen.judge(chest) == verdicts.POSE_UNCLEAR


def test_a_mirrored_chest_is_left_as_it_is_since_the_heart_may_lie_on_the_right(screen, chest):
    verdict = screen.judge(chest[:, ::-1])
    assert verdict.warnings == (verdicts.MIRRORED,)
    np.testing.assert_array_equal(verdict.upright(chest), chest)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (blurred, "blurred"),
        (moved, "blurred"),
        (lambda image: image * 0.35, "too dark"),
        (lambda image: np.minimum(image * 1.3, 1), "too bright"),
        (lambda image: 0.4 + image / 4.5, "low contrast"),
    ],
)
def test_a_poor_chest_is_taken_with_a_warning(screen, chest, spoil, words):
    verdict = screen.judge(spoil(chest))
    assert verdict.accepted
    assert [words in warning for warning in verdict.warnings] == [True]


def test_a_chest_in_a_window_that_is_far_too_wide_is_skipped_but_owes_a_report(screen, chest):
    verdict = screen.judge(chest / 16)
    assert (verdict.reason_code, verdict.owes_report) == ("too_faint", True)


@pytest.mark.parametrize(("turns", "negative"), POSES)
def test_a_leg_is_refused_in_every_pose_and_owes_no_report(screen, leg, turns, negative):
    verdict = screen.judge(posed(leg, turns, negative))
    assert (verdict.view, verdict.reason_code, verdict.owes_report) == (View.OTHER, "not_a_chest", False)


@pytest.mark.parametrize(
    "part", [np.s_[:, :100], np.s_[:100, :100], np.s_[165:]], ids=["ribs", "shoulder", "belly"]
)
def test_part_of_a_chest_is_refused(screen, chest, part):
    assert not screen.judge(area_average(chest[part], SIZE, SIZE)).accepted


@pytest.mark.parametrize("grey", [0, 0.5, 1])
def test_a_blank_frame_is_refused(screen, grey):
    assert screen.judge(np.full((SIZE, SIZE), grey, np.float32)) == verdicts.BLANK


@pytest.mark.parametrize(
    "make",
    [
        form,
        lambda: np.random.default_rng(0).random((SIZE, SIZE), np.float32),
        lambda: np.tile(np.linspace(0, 1, SIZE, dtype=np.float32), (SIZE, 1)),
        lambda: square(Image.fromarray(data.checkerboard())),
        lambda: square(Image.fromarray(data.astronaut())),
        lambda: square(Image.fromarray(data.cat())),
    ],
    ids=["form", "noise", "ramp", "checkerboard", "portrait", "cat"],
)
def test_what_is_no_radiograph_is_refused(screen, make):
    verdict = screen.judge(make())
    assert (verdict.accepted, verdict.view) == (False, View.OTHER)


def test_the_guard_refuses_strange_features_though_the_network_says_chest(screen, chest, monkeypatch):
    run = OnnxEngine.run

    def strange(engine, images):
        outputs = run(engine, images)
        return outputs | {"features": outputs["features"] + 3}

    monkeypatch.setattr(OnnxEngine, "run", strange)
    assert screen.judge(chest) == verdicts.UNFAMILIAR


def test_a_real_film_with_the_wrong_polarity_becomes_its_twin(screen):
    twin, wrong = (
        read_tensor(needs.shared(f"data/dicom/chest-{name}.dcm"), SIZE)
        for name in ("jpeg-8bit", "wrong-polarity")
    )
    np.testing.assert_allclose(
        screen.judge(wrong).upright(wrong), screen.judge(twin).upright(twin), atol=1e-5
    )


@pytest.mark.parametrize(
    "name",
    [
        "hip-jpeg-12bit",
        "leg-jpegls",
        "dental-modality-lut",
        "breast-padding-shutter",
        "angiogram-no-file-meta",
    ],
)
def test_real_films_of_other_parts_are_refused_by_their_pixels_alone(screen, name):
    assert screen.judge(read_tensor(needs.shared(f"data/dicom/{name}.dcm"), SIZE)) == verdicts.NOT_A_CHEST

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from cxr_pacs.cli.app import app
from cxr_pacs.errors import UserError
from cxr_pacs.imaging.resample import area_average
from cxr_pacs.inference.assessment import View
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.novelty import NoveltyGuard
from cxr_pacs.inference.screen import Screen
from cxr_pacs.inference.screen_outputs import FRONTAL, OTHER
from cxr_pacs.training import screen_train
from cxr_pacs.training.datasets import Purpose
from cxr_pacs.training.screen_data import Films
from cxr_pacs.training.screen_examples import make_examples
from cxr_pacs.training.screen_limits import distorted_features, fit_guard, new_mixture
from cxr_pacs.training.screen_table import read_views, training_films
from tests.support.radiographs import CHEST, LEG, film_pixels


def film(path):
    return area_average(film_pixels(path), 128, 128) / 4095


@pytest.fixture
def views(tmp_path):
    """Writes a table beside the images that it may name: chest0.png to leg19.png."""
    for name, path in (("chest", CHEST), ("leg", LEG)):
        for number in range(20):
            Image.fromarray(np.uint8(film(path) * 255)).save(tmp_path / f"{name}{number}.png")

    def write(*lines):
        (tmp_path / "views.csv").write_text("\n".join(lines))
        return tmp_path / "views.csv"

    return write


def test_the_command_trains_a_screen_that_tells_its_films_apart(views, tmp_path, monkeypatch):
    monkeypatch.setattr(
        screen_train, "distorted_features", lambda *given: distorted_features(*given[:2], 200)
    )
    table = views("file,view", *(f"chest{n}.png,frontal_chest\nleg{n}.png,other" for n in range(20)))
    arguments = ["model", "train-screen", str(table), "--out", str(tmp_path / "new"), "--steps", "70"]
    assert CliRunner().invoke(app, [*arguments, "--threads", "1"], catch_exceptions=False).exit_code == 0

    old, new = Bundle.load(), Bundle.load(tmp_path / "new")
    assert new.manifest.screen.trained_on == {"views": 40}
    assert new.read("classifier.onnx") == old.read("classifier.onnx")
    assert new.read("screen.onnx") != old.read("screen.onnx")
    assert [Screen(new).judge(film(path)).accepted for path in (CHEST, LEG)] == [True, False]


def test_rows_kept_for_evaluation_are_never_learnt_from(views):
    table = views("file,view,use,source", "chest0.png,frontal_chest,train,a", "leg0.png,other,evaluate,b")
    assert training_films(table, []).source.tolist() == ["a"]


def test_a_table_from_a_spreadsheet_reads_like_a_clean_one(views):
    clean = read_views(views("file,view", "chest0.png,frontal_chest"), Purpose.LEARN)
    assert [entry.view for entry in clean] == [View.FRONTAL_CHEST]
    assert (
        read_views(views("Our films", "View;File", ";", "Frontal chest;chest0.png"), Purpose.LEARN) == clean
    )


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["file,part", "leg0.png,other"], "no column named view"),
        (["file,view", "leg0.png,knee"], "line 2: the view is 'knee'"),
        (["file,view,use", "leg0.png,other,test"], "line 2: the use is 'test'"),
        (["file,view", "gone.png,other"], "not found: gone.png"),
        (["file,view", "leg0.png,other", "leg0.png,frontal_chest"], "line 3: leg0.png is named twice"),
        (["file,view"], "no rows to train on"),
        (["file,view", "chest0.png,frontal_chest"], "too few"),
    ],
)
def test_a_bad_table_is_named_before_training(views, lines, words):
    with pytest.raises(UserError, match=words):
        screen_train.train_screen(training_films(views(*lines), []), steps=10**9, seed=0)


def test_no_patient_is_on_both_sides_of_the_split():
    patients = np.array([f"p{number // 3}" for number in range(300)])
    learning, held_out = Films(np.zeros((300, 1, 1)), np.zeros(300, int), patients, patients).split()
    assert set(learning.patient).isdisjoint(held_out.patient)
    assert 0 < len(held_out.view) < len(learning.view)


def test_examples_carry_the_pose_that_they_were_given():
    torch.manual_seed(0)
    ramp = torch.linspace(0.2, 0.8, 128)[:, None].expand(300, 1, 128, 128).clone()
    examples = make_examples(ramp, torch.full((300,), FRONTAL), 64)
    assert set(examples.view.tolist()) == {FRONTAL, OTHER}
    brighter_below = []
    for image, view, turns, negative, _ in zip(*examples, strict=True):
        if view == FRONTAL:
            upright = (1 - image if negative else image)[0].rot90(-int(turns))
            brighter_below.append(upright[36:48, 16:48].mean() > upright[16:28, 16:48].mean())
    assert np.mean(brighter_below) > 0.9


def test_the_saved_guard_scores_as_its_mixture_does():
    features = np.random.default_rng(0).normal(size=(200, 6))
    mixture = new_mixture(3).fit(features)
    guard = NoveltyGuard(
        mixture.weights_, mixture.means_, mixture.precisions_cholesky_, np.zeros(1), np.zeros(1)
    )
    loaded = NoveltyGuard.from_bytes(guard.to_bytes())
    np.testing.assert_allclose(loaded.log_density(features), mixture.score_samples(features))


def test_the_guard_keeps_fresh_chests_and_refuses_the_far_off():
    chests, held_out, others, fresh = np.random.default_rng(0).normal(size=(4, 1000, 6))
    guard, threshold = fit_guard(chests, held_out, others + 2)
    assert np.mean(guard.familiarity(fresh) >= threshold) > 0.99
    assert np.all(guard.familiarity(fresh - 10) < threshold)

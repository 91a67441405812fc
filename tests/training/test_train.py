import shutil

import numpy as np
import pytest
import torch

from cxr_pacs.errors import UserError
from cxr_pacs.imaging.resample import area_average
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.classifier import Classifier
from cxr_pacs.training import fit
from cxr_pacs.training.muon import orthogonalise
from tests.support import labelled


def train(out, *more, data=None):
    return labelled.model(
        "train", data or labelled.chexpert_folder(), "--out", out, *labelled.TRAINING, *more
    )


def scores(folder, findings):
    batch = area_average(labelled.film(findings, seed=1000), 64, 64)[None]
    return Classifier(Bundle.load(folder)).classify(batch)[0].findings


def test_training_learns_what_is_there_and_withholds_the_rest():
    folder = labelled.chexpert_bundle()
    effusion, clear = scores(folder, ["pleural_effusion"]), scores(folder, [])
    assert set(effusion) == {"pleural_effusion", "cardiomegaly", "no_finding"}
    assert effusion["pleural_effusion"].probability > 0.5 > clear["pleural_effusion"].probability
    assert "too few" in Bundle.load(folder).manifest.findings["fracture"].withheld
    assert not folder.with_name("bundle.work").exists()


def test_no_finding_is_never_flagged():
    score = scores(labelled.chexpert_bundle(), [])["no_finding"]
    assert score.probability > 0.5
    assert not score.positive
    assert not score.reported


def test_a_stopped_run_resumes_to_the_same_weights_even_with_members_side_by_side(tmp_path, monkeypatch):
    train(tmp_path / "unbroken", "--epochs", 2)
    step = fit.Fit._step

    def stop_in_the_second_epoch(self):
        if (self.position.epoch, self.position.step) == (1, 3):
            raise SystemExit(0)
        step(self)

    with monkeypatch.context() as patch:
        patch.setattr(fit, "SECONDS_BETWEEN_SAVES", 0.1)
        patch.setattr(fit.Fit, "_step", stop_in_the_second_epoch)
        train(tmp_path / "broken", "--epochs", 2)
    assert not (tmp_path / "broken").exists()
    with pytest.raises(UserError, match="from a run with other epochs"):
        train(tmp_path / "broken", "--epochs", 3)
    assert "Resuming" in train(tmp_path / "broken", "--epochs", 2, "--threads", 2)
    assert Bundle.load(tmp_path / "broken").version == Bundle.load(tmp_path / "unbroken").version


def test_a_budget_of_time_ends_the_run(tmp_path):
    train(tmp_path / "out", "--minutes", 1e-6, "--uncertain", "ignore", "--members", 1, "--size", 128)
    assert len(Bundle.load(tmp_path / "out").manifest.history[0].epochs) == 1


def test_a_run_that_gets_worse_stops_and_keeps_its_best_epoch(tmp_path, monkeypatch):
    def weights_after(*aurocs):
        script = iter(aurocs)
        monkeypatch.setattr(fit, "mean_auroc", lambda *_: next(script))
        out = tmp_path / str(len(aurocs))
        train(out, "--epochs", 6, "--patience", len(aurocs) - 2)
        return Bundle.load(out).read("classifier.safetensors")

    assert weights_after(0.8, 0.7, 0.7) == weights_after(0.8, 0.6, 0.7, 0.7)


def test_an_unreadable_image_is_named_before_training(tmp_path):
    folder = shutil.copytree(labelled.chexpert_folder(), tmp_path / "renamed")
    (folder / "train/patient00007/study2/view1_frontal.jpg").write_text("not an image")
    with pytest.raises(UserError, match=r"patient00007/study2/view1_frontal\.jpg can't be used"):
        train(tmp_path / "out", data=folder)
    assert not (tmp_path / "out.work/checkpoint.pt").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--size", 100], "multiple of 32"),
        (["--minutes", 0], "above 0"),
        (["--name", "a/b"], "can't name a model"),
    ],
)
def test_bad_settings_are_refused(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        train(tmp_path / "out", *options)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a CUDA device")
@pytest.mark.parametrize("command", ["train", "evaluate", "calibrate"])
def test_the_device_comes_from_the_settings_file(tmp_path, command):
    (config := tmp_path / "settings.toml").write_text('device = "cuda"')
    with pytest.raises(UserError, match="The device is set to cuda"):
        labelled.model(
            command, labelled.chexpert_folder() / "train.csv", "--out", tmp_path / "out", "--config", config
        )


def test_muons_steps_are_nearly_orthogonal():
    torch.manual_seed(0)
    matrix = torch.randn(32, 200) * torch.linspace(0.1, 1, 32)[:, None]
    np.testing.assert_allclose(torch.linalg.svdvals(orthogonalise(matrix)), 1, atol=0.35)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_training_on_a_gpu(tmp_path):
    train(tmp_path / "out", "--epochs", 6, "--device", "cuda")
    assert scores(tmp_path / "out", ["pleural_effusion"])["pleural_effusion"].positive

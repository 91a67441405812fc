import numpy as np
import pytest
import timm
import torch

from cxr_pacs.errors import UserError
from cxr_pacs.imaging.resample import area_average
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.classifier import Classifier
from cxr_pacs.inference.heads import head_logits
from cxr_pacs.training.backbones import Backbone
from cxr_pacs.training.head_fitting import fit_pipeline, to_arrays
from tests.support import labelled


@pytest.fixture
def adapt(tmp_path):
    """Teaches "Chest drain", which is the effusion's patch unless `label` says otherwise."""

    def adapt(*more, label=lambda number: number % 3 == 0, images=90):
        files = sorted(labelled.chexpert_folder().rglob("*.jpg"))[:images]
        rows = [[file, int(label(number))] for number, file in enumerate(files)]
        table = labelled.write_csv(tmp_path / "drains.csv", [["file", "Chest drain"], *rows])
        options = ["--finding", "Chest drain", "--model", labelled.chexpert_bundle(), "--threads", 1]
        labelled.model("adapt", table, "--out", tmp_path / "out", *options, *more)
        return Bundle.load(tmp_path / "out")

    return adapt


@pytest.fixture
def timm_model(tmp_path):
    torch.manual_seed(0)
    timm.models.save_for_hf(timm.create_model("test_resnet"), tmp_path / "timm", safe_serialization=True)
    return f"local-dir:{tmp_path / 'timm'}"


def predictions(bundle):
    films = [labelled.film(findings, seed=1000) for findings in (["pleural_effusion"], [])]
    batch = np.stack([area_average(film, 64, 64) for film in films])
    return [prediction.findings for prediction in Classifier(bundle).classify(batch)]


@pytest.mark.parametrize("head", ["logistic", "svm", "forest"])
def test_a_new_finding_joins_the_others_and_leaves_them_alone(adapt, head):
    bundle = adapt("--head", head, "--copies", 1)
    drain, clear = predictions(bundle)
    assert drain.pop("chest_drain").probability > 0.5 > clear.pop("chest_drain").probability
    assert [drain, clear] == predictions(Bundle.load(labelled.chexpert_bundle()))
    assert bundle.manifest.history[-1].measured["auroc"].value > 0.95


def test_labels_that_only_memory_could_learn_are_not_assessed(adapt):
    by_patient = np.random.default_rng(0).random(60) < 0.4
    bundle = adapt(
        "--head", "forest", "--copies", 0, label=lambda number: by_patient[number // 2], images=120
    )
    assert "chest_drain" in Classifier(bundle).not_assessed


def test_too_few_cases_are_refused(adapt):
    with pytest.raises(UserError, match="needs 20 positive and 40 negative images, and has 10 and 20"):
        adapt(images=30)


def test_a_timm_network_travels_in_the_bundle(adapt, timm_model):
    drain, clear = predictions(adapt("--backbone", timm_model, "--copies", 0))
    assert drain["chest_drain"].probability > clear["chest_drain"].probability


def test_a_timm_network_is_fed_as_its_own_transform_would(timm_model):
    backbone = Backbone(timm_model).eval()
    config = timm.data.resolve_model_data_config(backbone.network) | {"crop_pct": 1}
    grey = torch.rand(1, *config["input_size"][1:])
    expected = backbone.network(timm.data.create_transform(**config)(grey.expand(3, -1, -1))[None])
    torch.testing.assert_close(backbone(grey[None]), expected)


def test_an_unknown_timm_name_is_refused():
    with pytest.raises(UserError, match="timm could not load no_such_net"):
        Backbone("no_such_net")


@pytest.mark.parametrize("kind", ["logistic", "svm", "forest"])
def test_heads_as_arrays_equal_scikit_learns(kind):
    random = np.random.default_rng(0)
    features, fresh = random.normal(3, 2, (60, 1, 12)), random.normal(3, 2, (20, 12))
    pipeline = fit_pipeline(kind, features, (features[:, 0, 0] > 3).astype(int), seed=0)
    logits = head_logits(kind, to_arrays(pipeline), fresh)
    if kind == "forest":
        np.testing.assert_allclose(1 / (1 + np.exp(-logits)), pipeline.predict_proba(fresh)[:, 1], atol=1e-3)
    else:
        np.testing.assert_allclose(logits, pipeline.decision_function(fresh), atol=1e-5)

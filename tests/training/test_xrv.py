import fractions

import pytest
import torch
import torchvision

from cxr_pacs.errors import UserError
from cxr_pacs.imaging.reader import read_tensor
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.classifier import UNCALIBRATED, Classifier
from cxr_pacs.training import xrv
from cxr_pacs.training.columns import finding_key
from tests.support import labelled, radiographs

CHEX = "densenet121-res224-chex"
RESNET = "resnet50-res512-all"


def library_scores(model, tensor):
    with torch.no_grad():
        scores = model.eval()(torch.from_numpy((2 * tensor - 1) * 1024)[None, None])[0].tolist()
    points = zip(model.targets, scores, model.op_threshs, strict=True)
    return {finding_key(name): score for name, score, point in points if not point.isnan()}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """The library's cache, holding random weights in the form and under the name of a published DenseNet."""
    folder = tmp_path_factory.mktemp("xrv")
    torch.manual_seed(0)
    model = xrv.models.DenseNet()
    with torch.no_grad():
        model.features.conv0.weight /= 100
        model.classifier.bias -= 2
    torch.save(model, folder / xrv._file_name(CHEX))
    return folder


def test_our_scores_equal_the_librarys_and_untrained_outputs_are_not_assessed(cache, tmp_path):
    labelled.model("import", cache / xrv._file_name(CHEX), "--out", tmp_path / "out")
    classifier, tensor = Classifier(Bundle.load(tmp_path / "out")), read_tensor(radiographs.CHEST, 224)
    prediction = classifier.classify(tensor[None])[0]
    expected = library_scores(xrv.models.DenseNet(weights=CHEX, cache_dir=cache), tensor)
    assert {key: score.probability for key, score in prediction.findings.items()} == pytest.approx(
        expected, abs=1e-4
    )
    assert {score.positive for score in prediction.findings.values()} == {True, False}
    assert len(expected) == 11
    assert {"mass", "hernia"} <= set(classifier.not_assessed)
    assert prediction.warnings == (UNCALIBRATED,)


def test_a_name_is_fetched_through_the_library(cache, monkeypatch):
    monkeypatch.setattr(xrv.models.utils, "get_cache_dir", lambda: str(cache))
    assert "fracture" in xrv.Imported(xrv._download(CHEX)).findings


def test_the_resnet_is_scored_as_the_library_scores_it(tmp_path):
    torch.manual_seed(0)
    resnet = torchvision.models.resnet50(num_classes=18, zero_init_residual=True)
    resnet.conv1 = torch.nn.Conv2d(1, 64, 7, 2, 3, bias=False)
    resnet.conv1.weight.data /= 100
    torch.save(resnet.state_dict(), tmp_path / "weights.pt")
    model, tensor = (
        xrv._from_file(tmp_path / "weights.pt", RESNET, False),
        read_tensor(radiographs.CHEST, 512),
    )
    network = xrv.Imported(model).eval()
    with torch.no_grad():
        scores = network(torch.from_numpy(tensor)[None, None])[0].sigmoid()[0].tolist()
    assert dict(zip(network.findings, scores, strict=True)) == pytest.approx(
        library_scores(model, tensor), abs=1e-4
    )


@pytest.mark.parametrize(
    ("contents", "options", "message"),
    [
        ({"weight": torch.zeros(1)}, [], "does not say which of its outputs were trained"),
        ({"weight": torch.zeros(1)}, ["--like", CHEX], "does not hold the weights of"),
        ({"weight": torch.zeros(1)}, ["--like", "vgg"], "--like takes one of"),
        (fractions.Fraction(1, 2), [], "add --trust-pickle"),
        (3, [], "not a file of torch weights"),
    ],
)
def test_files_that_cannot_be_imported_are_refused(tmp_path, contents, options, message):
    torch.save(contents, tmp_path / "weights.pt")
    with pytest.raises(UserError, match=message):
        labelled.model("import", tmp_path / "weights.pt", "--out", tmp_path / "out", *options)


def test_an_unknown_name_lists_the_known_ones(tmp_path):
    with pytest.raises(UserError, match="densenet121-res224-all"):
        labelled.model("import", "densenet", "--out", tmp_path / "out")

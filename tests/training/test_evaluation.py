import json
import re
import shutil

import pytest

from tests.support import labelled


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = shutil.copytree(labelled.chexpert_folder(), tmp_path_factory.mktemp("evaluate") / "data")
    table = (folder / "train.csv").rename(folder / "<b>labels.csv")
    labelled.model(
        "evaluate", table, "--model", labelled.chexpert_bundle(), "--out", folder, "--resamples", 20
    )
    return folder


@pytest.fixture(scope="module")
def evaluation(out):
    return json.loads((out / "evaluation.json").read_text(), parse_constant=pytest.fail)


def test_each_figure_has_its_interval(evaluation):
    effusion = evaluation["findings"]["pleural_effusion"]
    assert (effusion["status"], effusion["positives"], effusion["negatives"]) == ("assessed", 40, 80)
    assert effusion["auroc"]["value"] > 0.95
    for name in ("auroc", "sensitivity", "specificity", "precision", "f1", "calibration_error"):
        assert 0 <= effusion[name]["low"] <= effusion[name]["high"] <= 1


def test_a_label_without_positives_is_not_evaluable(evaluation):
    fracture = evaluation["findings"]["fracture"]
    assert (fracture["status"], fracture["auroc"]) == ("not evaluable", None)


def test_groups_and_findings_that_occur_together(evaluation):
    images = {name: group["images"] for name, group in evaluation["groups"].items()}
    ages = {"Age under 40": 40, "Age 40 to 59": 40, "Age 60 to 74": 30, "Age 75 and over": 10}
    assert images == {"Female": 60, "Male": 60, "PA": 72, "AP": 48, **ages}
    assert evaluation["labelled_together"]["cardiomegaly"]["pleural_effusion"] == 10
    assert evaluation["overall"]["normal_films"] == 60


def test_the_page_needs_no_other_file_and_keeps_names_as_text(out):
    page = (out / "evaluation.html").read_text()
    assert [source[:14] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:image/svg"] * 3
    assert "&lt;b&gt;labels.csv" in page
    assert "<b>" not in page
    assert "not evaluable" in page

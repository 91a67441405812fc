import pytest

from cxr_pacs.errors import UserError
from cxr_pacs.inference.bundle import Bundle
from tests.support import labelled


def calibrate(out, *more):
    return labelled.model(
        "calibrate", labelled.chexpert_folder(), "--model", labelled.chexpert_bundle(), "--out", out, *more
    )


def test_calibration_makes_a_new_version_with_the_same_weights(tmp_path):
    output = calibrate(tmp_path / "site", "--sensitivity", 0.9)
    old, new = Bundle.load(labelled.chexpert_bundle()).manifest, Bundle.load(tmp_path / "site").manifest
    assert (old.version[:2], new.version[:2], new.checksums) == ("1+", "2+", old.checksums)
    assert new.findings["pleural_effusion"].validation.sensitivity == pytest.approx(0.9, abs=0.03)
    assert new.findings["fracture"] == old.findings["fracture"]
    assert "fracture needs 20 positive and 20 negative images, and has 0 and 120" in output


def test_thresholds_are_set_together_by_default(tmp_path):
    calibrate(tmp_path / "site")
    findings = Bundle.load(tmp_path / "site").manifest.findings
    assert findings["cardiomegaly"].validation.positives == 30
    assert findings["cardiomegaly"].validation.sensitivity > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            ["--sensitivity", 0.99],
            "pleural_effusion needs 200 positive and 20 negative images, and has 40 and 80",
        ),
        (["--finding", "Fracture", "--finding", "cardiomegaly"], "fracture needs 20 positive"),
        (["--finding", "hernia"], "no finding hernia"),
    ],
)
def test_too_few_cases_are_refused_with_the_number_needed(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        calibrate(tmp_path / "site", *options)
    assert not (tmp_path / "site").exists()

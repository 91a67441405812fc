from dataclasses import replace

import numpy as np
import pytest

from cxr_pacs.imaging.reader import read_tensor
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.classifier import Classifier
from cxr_pacs.inference.manifest import FindingSpec
from tests.support import radiographs


@pytest.fixture(scope="module")
def batch():
    size = Bundle.load(None).manifest.input_size
    return np.stack([read_tensor(path, size) for path in (radiographs.CHEST, radiographs.LEG)])


def classifier_with(**findings):
    bundle = Bundle.load(None)
    return Classifier(replace(bundle, manifest=bundle.manifest.model_copy(update={"findings": findings})))


def test_an_images_scores_do_not_depend_on_its_batch(batch):
    classifier = Classifier(Bundle.load(None))
    together, alone = classifier.classify(batch)[0], classifier.classify(batch[:1])[0]
    assert together.warnings == ()
    for key, score in together.findings.items():
        assert score.probability == pytest.approx(alone.findings[key].probability, abs=2e-6)


def test_probabilities_follow_the_manifests_calibration(batch):
    classifier = classifier_with(mass=FindingSpec(scale=0.5, offset=-1, threshold=0.3))
    logit = classifier.logits_and_maps(batch)[0]["mass"][0]
    score = classifier.classify(batch)[0].findings["mass"]
    assert (score.probability, score.threshold) == pytest.approx(
        (1 / (1 + np.exp(1 - logit / 2)), 0.3), abs=1e-6
    )


def test_withheld_and_untrained_findings_are_not_assessed(batch):
    classifier = classifier_with(mass=FindingSpec(), nodule=FindingSpec(withheld="poor"))
    assert set(classifier.classify(batch)[0].findings) == {"mass"}
    assert {"nodule", "hernia"} <= set(classifier.not_assessed)
    assert "mass" not in classifier.not_assessed


def test_only_flagged_findings_with_trusted_maps_get_one(batch):
    classifier = classifier_with(
        mass=FindingSpec(threshold=0, heat_map=True),
        nodule=FindingSpec(threshold=0),
        edema=FindingSpec(threshold=1, heat_map=True),
    )
    maps = classifier.classify(batch)[0].heat_maps
    assert set(maps) == {"mass"}
    assert 0 <= np.min(maps["mass"]) < np.max(maps["mass"]) == 1


def test_a_score_that_is_not_a_number_never_passes_for_a_negative(batch):
    with pytest.raises(FloatingPointError):
        Classifier(Bundle.load(None)).classify(np.full_like(batch, np.nan))

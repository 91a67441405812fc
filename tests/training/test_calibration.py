from pathlib import Path

import numpy as np
import pytest

from cxr_pacs.errors import UserError
from cxr_pacs.inference.manifest import FindingSpec
from cxr_pacs.training.calibration import fit_probabilities
from cxr_pacs.training.cases import Case, Cases
from cxr_pacs.training.metrics import Scored
from cxr_pacs.training.thresholds import Target, joint_thresholds


def drawn(scale, offset, count=5000):
    random = np.random.default_rng(0)
    logits = random.normal(size=count)
    return (random.random(count) < 1 / (1 + np.exp(-scale * logits - offset))).astype(float), logits


def test_platt_scaling_recovers_the_true_probabilities():
    spec = fit_probabilities(FindingSpec(), *drawn(2, -1.5))
    assert (spec.scale, spec.offset) == pytest.approx((2, -1.5), abs=0.12)
    assert spec.calibrated
    assert spec.withheld is None


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (drawn(0.4, 0), "under 0.70"),
        (drawn(-2, 0), "under 0.70"),
        (drawn(3, -6, 40), "too few validation cases"),
    ],
)
def test_a_finding_that_validates_poorly_is_withheld(data, reason):
    assert reason in fit_probabilities(FindingSpec(), *data).withheld


@pytest.mark.parametrize("name", ["sensitivity", "specificity"])
def test_a_threshold_just_meets_its_target(name):
    labels, logits = drawn(2, 0)
    scores = (1 / (1 + np.exp(-logits))).round(6)
    threshold = Target(**{name: 0.9}).threshold(labels, scores)
    assert 0.9 <= Scored(labels, scores).at_threshold(threshold)[name] < 0.901


@pytest.mark.parametrize("shares", [(0.9, 0.9), (90, None), (None, 1), (float("nan"), None)])
def test_impossible_targets_are_refused(shares):
    with pytest.raises(UserError, match="sensitivity"):
        Target(*shares)


def test_a_higher_target_needs_more_cases():
    labels = np.arange(60) % 2
    assert Target(sensitivity=0.9).shortfall(labels) is None
    assert "needs 200 positive and 20 negative images, and has 30" in Target(sensitivity=0.99).shortfall(
        labels
    )


def test_joint_thresholds_flag_at_most_15_percent_of_the_normals_of_each_view():
    bedside = np.arange(3000) % 3 == 0
    cases = Cases("", ("mass",), [Case(Path(), "", (0,), view="AP" if ap else "PA") for ap in bedside])
    random = np.random.default_rng(0)
    columns = {str(number): (random.beta(2, 8, 3000) + 0.1 * bedside).round(6) for number in range(14)}
    flagged = np.any(
        [columns[key] >= value for key, value in joint_thresholds(columns, cases).items()], axis=0
    )
    assert flagged[~bedside].mean() < 0.13 < flagged[bedside].mean() <= 0.15

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from cxr_pacs.training.metrics import Scored, bootstrap

CASES = st.lists(st.tuples(st.booleans(), st.integers(0, 10), st.integers(1, 3)), max_size=30)


@given(CASES)
def test_weighted_figures_with_ties_equal_scikit_learns(cases):
    labels, tenths, weights = np.array([(1, 9, 1), (0, 2, 1), *cases]).T
    scored, flags = Scored(labels, tenths / 10), tenths >= 5
    figures = scored.at_threshold(0.5, weights)
    assert scored.auroc(weights) == pytest.approx(
        metrics.roc_auc_score(labels, tenths, sample_weight=weights)
    )
    for name, reference in {
        "sensitivity": metrics.recall_score,
        "precision": metrics.precision_score,
        "f1": metrics.f1_score,
        "accuracy": metrics.accuracy_score,
    }.items():
        assert figures[name] == pytest.approx(reference(labels, flags, sample_weight=weights))
    assert figures["specificity"] == pytest.approx(
        metrics.recall_score(1 - labels, ~flags, sample_weight=weights)
    )


def test_ignored_labels_count_for_nothing():
    scored = Scored(np.array([1, 0, np.nan]), np.array([0.75, 0.25, 0.99]))
    assert (scored.auroc(), scored.calibration_error()) == (1, 0.25)


def test_a_figure_without_positives_is_none():
    scored = Scored(np.zeros(3), np.array([0.1, 0.2, 0.3]))
    assert scored.auroc() is None
    assert scored.at_threshold(0.5)["sensitivity"] is None


def test_repeating_a_patients_film_does_not_narrow_the_interval():
    labels = np.arange(40) % 2
    scores = labels + np.random.default_rng(0).normal(size=40)

    def interval(repeats):
        scored = Scored(labels.repeat(repeats), scores.repeat(repeats))
        estimate = bootstrap(lambda w: {"auroc": scored.auroc(w)}, np.arange(40).repeat(repeats), 200)[
            "auroc"
        ]
        return estimate.low, estimate.value, estimate.high

    low, value, high = interval(1)
    assert low < value < high
    assert interval(10) == pytest.approx((low, value, high))

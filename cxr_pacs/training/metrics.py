"""Accuracy figures, and their intervals by resampling patients. One that the labels can't support is None."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from cxr_pacs.inference.manifest import Estimate

CALIBRATION_BINS = 10
K = TypeVar("K", bound=Hashable)


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return ratio(sum(known), len(known))


class Scored:
    """One finding's labels and scores. Each figure takes a weight per image, for resampling."""

    def __init__(self, labels: NDArray, scores: NDArray) -> None:
        self.scores = scores
        self.positive, self.negative = labels == 1, labels == 0
        self.positives, self.negatives = int(self.positive.sum()), int(self.negative.sum())
        self._ranks = np.unique(scores, return_inverse=True)[1]

    def _by_rank(self, weights: NDArray | float) -> tuple[NDArray, NDArray]:
        """The positives and the negatives at each distinct score, lowest first."""
        return np.bincount(self._ranks, weights * self.positive), np.bincount(
            self._ranks, weights * self.negative
        )

    def auroc(self, weights: NDArray | float = 1) -> float | None:
        positives, negatives = self._by_rank(weights)
        # Ties count as half. The bound takes up rounding.
        value = ratio(positives @ (negatives.cumsum() - negatives / 2), positives.sum() * negatives.sum())
        return None if value is None else min(1.0, value)

    def roc(self) -> tuple[NDArray, NDArray]:
        """False and true positive rates, from (0, 0) to (1, 1)."""
        positives, negatives = (np.r_[0, counts[::-1].cumsum()] for counts in self._by_rank(1))
        return negatives / self.negatives, positives / self.positives

    def at_threshold(self, threshold: float, weights: NDArray | float = 1) -> dict[str, float | None]:
        flagged, positive, negative = (
            self.scores >= threshold,
            weights * self.positive,
            weights * self.negative,
        )
        hits, alarms, positives, negatives = (
            positive @ flagged,
            negative @ flagged,
            positive.sum(),
            negative.sum(),
        )
        return {
            "sensitivity": ratio(hits, positives),
            "specificity": ratio(negatives - alarms, negatives),
            "precision": ratio(hits, hits + alarms),
            "f1": ratio(2 * hits, positives + hits + alarms),
            "accuracy": ratio(hits + negatives - alarms, positives + negatives),
        }

    def reliability(self, weights: NDArray | float = 1) -> tuple[NDArray, NDArray, NDArray]:
        """For each tenth of the range of probabilities: images, expected positives, and positives."""
        bins = np.minimum(self.scores * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
        known = weights * (self.positive | self.negative)
        return (
            np.bincount(bins, known),
            np.bincount(bins, known * self.scores),
            np.bincount(bins, known * self.positive),
        )

    def calibration_error(self, weights: NDArray | float = 1) -> float | None:
        images, expected, observed = self.reliability(weights)
        return ratio(np.abs(expected - observed).sum(), images.sum())


def mean_auroc(labels: NDArray, scores: NDArray) -> float | None:
    """Over the columns that have both positives and negatives."""
    return mean(Scored(*column).auroc() for column in zip(labels.T, scores.T, strict=True))


def bootstrap(
    figures: Callable[[NDArray], Mapping[K, float | None]],
    patients: NDArray,
    resamples: int = 1000,
    seed: int = 0,
) -> dict[K, Estimate | None]:
    """Each figure with its interval. Whole patients are drawn, since one patient's films are much alike."""
    random, count = np.random.default_rng(seed), patients.max() + 1
    samples = defaultdict(list)
    for _ in range(resamples):
        weights = np.bincount(random.integers(count, size=count), minlength=count)[patients].astype(float)
        for name, value in figures(weights).items():
            if value is not None:
                samples[name].append(value)
    return {name: _estimate(value, samples[name]) for name, value in figures(np.ones(len(patients))).items()}


def _estimate(value: float | None, samples: list[float]) -> Estimate | None:
    if value is None:
        return None
    low, high = np.quantile(samples or [value], [0.025, 0.975]).tolist()
    return Estimate(value=value, low=low, high=high)

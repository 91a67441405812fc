"""Where to flag: to a chosen sensitivity or specificity, or for all findings together."""

import bisect
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cxr_pacs.errors import UserError
from cxr_pacs.training.cases import Cases

NORMALS_FLAGGED = 0.15
LEAST_NORMALS = 50
LEAST_CASES = 20
#: Probabilities are stored to six decimals.
_STEP = 1e-6


@dataclass(frozen=True)
class Target:
    """At most one of the two. With neither, thresholds are set together."""

    sensitivity: float | None = None
    specificity: float | None = None

    def __post_init__(self) -> None:
        if self.sensitivity is not None and self.specificity is not None:
            raise UserError("Give --sensitivity or --specificity, not both: one threshold can't set the two.")
        if not all(share is None or 0 < share < 1 for share in (self.sensitivity, self.specificity)):
            raise UserError("A sensitivity or specificity lies between 0 and 1, such as 0.9.")

    @property
    def joint(self) -> bool:
        return self.sensitivity is None and self.specificity is None

    def shortfall(self, labels: NDArray) -> str | None:
        """What is lacking. There must be enough cases for two to fall on the wrong side of the threshold."""
        positives, negatives = (
            max(LEAST_CASES, math.ceil(round(2 / (1 - (share or 0)), 6)))
            for share in (self.sensitivity, self.specificity)
        )
        has = (labels == 1).sum(), (labels == 0).sum()
        if has[0] >= positives and has[1] >= negatives:
            return None
        return f"needs {positives} positive and {negatives} negative images, and has {has[0]} and {has[1]}"

    def threshold(self, labels: NDArray, probabilities: NDArray) -> float:
        if self.sensitivity is not None:
            ranked = np.sort(probabilities[labels == 1])
            return float(ranked[_allowed(1 - self.sensitivity, len(ranked))])
        assert self.specificity is not None
        ranked = np.sort(probabilities[labels == 0])
        return _above_all_but(ranked, _allowed(1 - self.specificity, len(ranked)))


def joint_thresholds(probabilities: Mapping[str, NDArray], cases: Cases) -> dict[str, float]:
    """The lowest thresholds that flag at most 15% of normal films, with an equal number from each finding.

    Bedside films draw far more flags, so the limit also holds for AP and for PA films alone.
    """
    normal = cases.normal
    views = np.array([case.view for case in cases.rows])
    by_view = [normal & (views == view) for view in ("AP", "PA")]
    groups = [normal, *(group for group in by_view if group.sum() >= LEAST_NORMALS)]
    ranked = {key: np.sort(column[normal]) for key, column in probabilities.items()}

    def thresholds(alarms: int) -> dict[str, float]:
        return {key: _above_all_but(column, alarms) for key, column in ranked.items()}

    def too_many(alarms: int) -> bool:
        flagged = np.any([probabilities[key] >= value for key, value in thresholds(alarms).items()], axis=0)
        return any(flagged[group].mean() > NORMALS_FLAGGED for group in groups)

    return thresholds(bisect.bisect_left(range(normal.sum()), True, key=too_many) - 1) if ranked else {}


def _allowed(share: float, cases: int) -> int:
    return min(cases - 1, math.floor(round(share * cases, 6)))


def _above_all_but(ranked: NDArray, alarms: int) -> float:
    return round(float(ranked[-1 - alarms]) + _STEP, 6)

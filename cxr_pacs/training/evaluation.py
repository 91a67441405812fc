"""`model evaluate`: a bundle's figures on labelled images."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.classifier import NO_FINDING, probabilities
from cxr_pacs.inference.manifest import Estimate, FindingSpec, Section
from cxr_pacs.training.cases import Case, Cases
from cxr_pacs.training.metrics import Scored, bootstrap, mean, ratio

_AT_THRESHOLD = ("sensitivity", "specificity", "precision", "f1")
_AGE_BANDS = ((40, "under 40"), (60, "40 to 59"), (75, "60 to 74"), (np.inf, "75 and over"))


class FindingResult(Section):
    status: Literal["assessed", "not assessed", "not evaluable"]
    positives: int
    negatives: int
    threshold: float | None = None
    auroc: Estimate | None = None
    sensitivity: Estimate | None = None
    specificity: Estimate | None = None
    precision: Estimate | None = None
    f1: Estimate | None = None
    calibration_error: Estimate | None = None


class GroupResult(Section):
    images: int
    patients: int
    normal_films: int
    mean_auroc: Estimate | None
    #: The share of normal films with any flag, and of the others. Tuberculosis is left out, as in reports.
    normals_flagged: Estimate | None
    abnormals_flagged: Estimate | None
    auroc: dict[str, float | None]


class Evaluation(Section):
    format: Literal[1] = 1
    model_name: str
    model_version: str
    data: str
    resamples: int
    overall: GroupResult
    findings: dict[str, FindingResult]
    #: By sex, age and view.
    groups: dict[str, GroupResult]
    #: The number of images with both labels, and with both flags.
    labelled_together: dict[str, dict[str, int]]
    flagged_together: dict[str, dict[str, int]]


class Evaluator:
    def __init__(
        self, bundle: Bundle, cases: Cases, logits: Mapping[str, NDArray], resamples: int = 1000
    ) -> None:
        self.bundle, self._cases, self._resamples = bundle, cases, resamples
        specs = bundle.manifest.findings
        columns = {key: probabilities(spec, logits[key]) for key, spec in specs.items()}
        self.scored = {key: Scored(cases.column(key), columns[key]) for key in cases.shared_with(specs)}
        self._flags = {
            key: columns[key] >= spec.threshold for key, spec in specs.items() if _can_be_flagged(key, spec)
        }
        reported = [flags for key, flags in self._flags.items() if key != "tuberculosis"]
        self._any_flag = np.any([np.zeros(len(cases), bool), *reported], axis=0)

    def evaluate(self) -> Evaluation:
        return Evaluation(
            model_name=self.bundle.name,
            model_version=self.bundle.version,
            data=self._cases.source,
            resamples=self._resamples,
            overall=self._group(np.ones(len(self._cases), bool)),
            findings={key: self._finding(key) for key in self.scored},
            groups={name: self._group(members) for name, members in _groups(self._cases).items()},
            labelled_together=_together({key: scored.positive for key, scored in self.scored.items()}),
            flagged_together=_together(self._flags),
        )

    def _finding(self, key: str) -> FindingResult:
        scored, spec = self.scored[key], self.bundle.manifest.findings[key]
        if not scored.positives:
            return FindingResult(status="not evaluable", positives=0, negatives=scored.negatives)
        threshold = spec.threshold if key in self._flags else None

        def figures(weights: NDArray) -> dict[str, float | None]:
            found = {"auroc": scored.auroc(weights)}
            if spec.calibrated:
                found["calibration_error"] = scored.calibration_error(weights)
            if threshold is not None:
                at_threshold = scored.at_threshold(threshold, weights)
                found |= {name: at_threshold[name] for name in _AT_THRESHOLD}
            return found

        counts = {"positives": scored.positives, "negatives": scored.negatives}
        estimates = bootstrap(figures, self._cases.patients, self._resamples)
        status = "not assessed" if spec.withheld else "assessed" if scored.negatives else "not evaluable"
        return FindingResult.model_validate({"status": status, "threshold": threshold, **counts, **estimates})

    def _group(self, members: NDArray[np.bool_]) -> GroupResult:
        cases, flagged = self._cases.where(members), self._any_flag[members]
        scored = {key: Scored(cases.column(key), whole.scores[members]) for key, whole in self.scored.items()}

        def figures(weights: NDArray) -> dict[str, float | None]:
            normal, abnormal = weights * cases.normal, weights * ~cases.normal
            return {
                "mean_auroc": mean(scored[key].auroc(weights) for key in scored if key != NO_FINDING),
                "normals_flagged": ratio(normal @ flagged, normal.sum()),
                "abnormals_flagged": ratio(abnormal @ flagged, abnormal.sum()),
            }

        return GroupResult(
            images=len(cases),
            patients=cases.patients.max() + 1,
            normal_films=cases.normal.sum(),
            auroc={key: column.auroc() for key, column in scored.items()},
            **bootstrap(figures, cases.patients, self._resamples),
        )


def _can_be_flagged(key: str, spec: FindingSpec) -> bool:
    return not spec.withheld and key != NO_FINDING


def _groups(cases: Cases) -> dict[str, NDArray[np.bool_]]:
    names = ["Female", "Male", *(f"Age {name}" for _, name in _AGE_BANDS), "PA", "AP"]
    memberships = np.array([_groups_of(case) for case in cases.rows])
    return {name: members for name in names if (members := (memberships == name).any(1)).any()}


def _groups_of(case: Case) -> tuple[str, str, str]:
    age = "" if case.age is None else next(f"Age {name}" for limit, name in _AGE_BANDS if case.age < limit)
    return {"F": "Female", "M": "Male"}.get(case.sex or "", ""), age, case.view or ""


def _together(marks: Mapping[str, NDArray[np.bool_]]) -> dict[str, dict[str, int]]:
    return {first: {second: int((marks[first] & marks[second]).sum()) for second in marks} for first in marks}

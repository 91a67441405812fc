"""From logits on labelled images to each finding's probabilities, threshold, and right to be reported."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from cxr_pacs.inference.classifier import NO_FINDING, probabilities
from cxr_pacs.inference.manifest import FindingSpec, Validation
from cxr_pacs.training.cases import Cases
from cxr_pacs.training.metrics import Scored
from cxr_pacs.training.thresholds import Target, joint_thresholds

LEAST_AUROC = 0.70
#: With fewer positives or negatives than this, an AUROC says nothing.
LEAST_TO_JUDGE = 5

Specs = dict[str, FindingSpec]


def fit_probabilities(spec: FindingSpec, labels: NDArray, logits: NDArray) -> FindingSpec:
    """Platt scaling, and the verdict on whether the finding is assessed."""
    scored = Scored(labels, logits)
    auroc = scored.auroc()
    validation = Validation(positives=scored.positives, negatives=scored.negatives, auroc=auroc)
    spec = spec.model_copy(update={"validation": validation, "withheld": None})
    if auroc is None or min(scored.positives, scored.negatives) < LEAST_TO_JUDGE:
        reason = f"too few validation cases: {scored.positives} positive, {scored.negatives} negative"
        return spec.model_copy(update={"withheld": reason})
    if auroc < LEAST_AUROC:
        spec = spec.model_copy(
            update={"withheld": f"validation AUROC {auroc:.3f} is under {LEAST_AUROC:.2f}"}
        )
    scale, offset = _platt(scored)
    if scale <= 0:
        # Turning a finding's scores upside down would hide that the network has not learnt it.
        return spec.model_copy(
            update={"withheld": spec.withheld or "its scores do not rise with the finding"}
        )
    return spec.model_copy(update={"scale": scale, "offset": offset, "calibrated": True})


def _platt(scored: Scored) -> tuple[float, float]:
    """Targets just short of 0 and 1, as Platt set them, keep a perfect split from giving certainty."""
    known = scored.positive | scored.negative
    targets = np.where(scored.positive, 1 - 1 / (scored.positives + 2), 1 / (scored.negatives + 2))[known]
    logits = scored.scores[known].astype(np.float64)
    centre, spread = logits.mean(), logits.std() or 1.0
    model = LogisticRegression(C=1e6, tol=1e-8, max_iter=1000).fit(
        np.tile((logits - centre) / spread, 2)[:, None],
        np.repeat([1, 0], len(logits)),
        sample_weight=np.r_[targets, 1 - targets],
    )
    scale = model.coef_.item() / spread
    return float(scale), float(model.intercept_.item() - scale * centre)


def set_thresholds(specs: Specs, logits: Mapping[str, NDArray], cases: Cases, target: Target) -> Specs:
    """The same findings, with new thresholds for those that are assessed."""
    columns = {
        key: probabilities(spec, logits[key])
        for key, spec in specs.items()
        if not spec.withheld and key != NO_FINDING
    }
    if target.joint:
        # Tuberculosis is off in reports by default, so it takes none of the others' share of false flags.
        apart = {key: columns[key] for key in columns.keys() & {"tuberculosis"}}
        together = {key: column for key, column in columns.items() if key not in apart}
        thresholds = joint_thresholds(together, cases) | joint_thresholds(apart, cases)
    else:
        thresholds = {key: target.threshold(cases.column(key), column) for key, column in columns.items()}
    return specs | {
        key: _with_threshold(specs[key], value, Scored(cases.column(key), columns[key]))
        for key, value in thresholds.items()
    }


def _with_threshold(spec: FindingSpec, threshold: float, scored: Scored) -> FindingSpec:
    figures = scored.at_threshold(threshold)
    validation = Validation(
        positives=scored.positives,
        negatives=scored.negatives,
        auroc=scored.auroc(),
        sensitivity=figures["sensitivity"],
        specificity=figures["specificity"],
    )
    return spec.model_copy(update={"threshold": threshold, "validation": validation})

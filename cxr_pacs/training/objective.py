"""What the network is asked to predict, and what each mistake costs."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from cxr_pacs.inference.networks import WIDTHS
from cxr_pacs.training.cases import Case, Cases

#: Labels mined from reports miss much, so each is blended with the patient's other films.
PATIENT_SHARE = 0.25
SIDE_WEIGHT = 0.1


def blended_labels(cases: Cases) -> NDArray[np.float32]:
    sums, counts = np.zeros((2, cases.patients.max() + 1, len(cases.findings)), np.float32)
    np.add.at(sums, cases.patients, np.nan_to_num(cases.labels))
    np.add.at(counts, cases.patients, ~np.isnan(cases.labels))
    return (1 - PATIENT_SHARE) * cases.labels + PATIENT_SHARE * (sums / counts.clip(min=1))[cases.patients]


def _side_targets(case: Case, normal: bool) -> tuple[float, ...]:
    return (
        np.nan if case.view is None else case.view == "AP",
        np.nan if case.sex is None else case.sex == "M",
        normal,
        np.nan if case.age is None else (min(case.age, 100) - 50) / 12,
    )


class Objective(nn.Module):
    """Cross-entropy on the findings, plus view, sex, normality and age: clean targets that teach anatomy."""

    targets: Tensor
    sides: Tensor
    positive_weight: Tensor

    def __init__(self, cases: Cases) -> None:
        super().__init__()
        self.side_head = nn.Linear(WIDTHS[-1], 4)
        positives, negatives = (cases.labels == 1).sum(0), (cases.labels == 0).sum(0)
        for name, values in {
            "targets": blended_labels(cases),
            "sides": np.array(list(map(_side_targets, cases.rows, cases.normal))),
            "positive_weight": np.sqrt((negatives + 1) / (positives + 1)).clip(1, 10),
        }.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), persistent=False)

    def forward(self, logits: Tensor, coarse: Tensor, rows: Tensor) -> Tensor:
        guesses, sides = self.side_head(coarse.float().mean((2, 3))), self.sides[rows]
        age = functional.smooth_l1_loss(guesses[:, 3], sides[:, 3].nan_to_num(), reduction="none")
        side_loss = 3 * _cross_entropy(guesses[:, :3], sides[:, :3]) + (age * sides[:, 3].isfinite()).mean()
        return _cross_entropy(logits, self.targets[rows], self.positive_weight) + SIDE_WEIGHT * side_loss


def _cross_entropy(logits: Tensor, targets: Tensor, positive_weight: Tensor | None = None) -> Tensor:
    known = targets.isfinite().float()
    return functional.binary_cross_entropy_with_logits(
        logits, targets.nan_to_num(), weight=known, pos_weight=positive_weight
    )

"""What a network is asked to predict, and what each mistake costs."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from cxr_pacs.inference.networks import WIDTHS, unfold
from cxr_pacs.training.examples import Batch

SIDE_WEIGHT = 0.1
LESION_WEIGHT = 0.07
#: By the end of a run, this much of a finding's loss is for straying from the consensus, not from the label.
CONSENSUS_SHARE = 0.6


class Objective(nn.Module):
    positive_weight: Tensor

    def __init__(self, labels: NDArray[np.float32]) -> None:
        super().__init__()
        self.side_head = nn.Linear(WIDTHS[-1], 4)
        weight = np.sqrt(((labels == 0).sum(0) + 1) / ((labels == 1).sum(0) + 1)).clip(1, 10)
        self.register_buffer("positive_weight", torch.tensor(weight, dtype=torch.float32), persistent=False)

    def forward(
        self, outputs: tuple[Tensor, Tensor, list[Tensor]], batch: Batch, consensus: Tensor, progress: float
    ) -> tuple[Tensor, Tensor]:
        """The whole loss, and the labels' part of it before weighting, for the training curve."""
        logits, maps, (_, coarse, _) = outputs
        from_labels = _cross_entropy(logits, batch.labels, self.positive_weight)
        consensus = consensus.where(batch.labels.isfinite(), torch.nan)
        share = CONSENSUS_SHARE * min(1, progress / 0.7) * consensus.isfinite()
        loss = from_labels.lerp(_cross_entropy(logits, consensus), share).mean()
        loss = loss + SIDE_WEIGHT * self._sides(coarse, batch.sides)
        return loss + LESION_WEIGHT * _lesions(logits, maps, batch), from_labels.mean()

    def _sides(self, coarse: Tensor, sides: Tensor) -> Tensor:
        """View, sex, normality and age: clean targets that teach anatomy."""
        guesses = self.side_head(unfold(coarse).float().mean((2, 3)))
        age = functional.smooth_l1_loss(guesses[:, 3], sides[:, 3].nan_to_num(), reduction="none")
        return 3 * _cross_entropy(guesses[:, :3], sides[:, :3]).mean() + (age * sides[:, 3].isfinite()).mean()


def _lesions(logits: Tensor, maps: Tensor, batch: Batch) -> Tensor:
    """A drawn lesion should raise its finding, and that finding's map should point at it."""
    where = batch.drawn.nonzero()[:, 0], batch.columns
    cells = functional.adaptive_avg_pool2d(batch.shapes, maps.shape[-1]).flatten(1)
    pointing = -(functional.normalize(cells, p=1) * maps[where].flatten(1).log_softmax(1)).sum()
    return (pointing + functional.softplus(-logits[where]).sum() / 2) / len(logits)


def _cross_entropy(logits: Tensor, targets: Tensor, positive_weight: Tensor | None = None) -> Tensor:
    known = targets.isfinite().float()
    return functional.binary_cross_entropy_with_logits(
        logits, targets.nan_to_num(), weight=known, pos_weight=positive_weight, reduction="none"
    )

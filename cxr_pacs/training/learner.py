"""One member of the ensemble while it learns: its network, optimisers and moving average."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.swa_utils import AveragedModel

from cxr_pacs.inference.networks import ChestNet
from cxr_pacs.training.examples import Batch
from cxr_pacs.training.muon import Muon
from cxr_pacs.training.objective import Objective


def _average(averaged: Tensor, current: Tensor, steps: Any) -> Tensor:
    """A moving average over the last tenth of the steps, and at most about 500."""
    if not averaged.is_floating_point():
        return current
    return averaged.lerp(current, max(1 / 500, 10 / (10 + int(steps))))


class Learner:
    def __init__(self, labels: NDArray[np.float32], device: str) -> None:
        self._on_gpu = device == "cuda"
        self._network = ChestNet(labels.shape[1]).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._objective = Objective(labels).to(device)
        self._optimisers = self._make_optimisers()
        self._scaler = torch.amp.GradScaler(enabled=self._on_gpu)
        self.averaged = AveragedModel(self._network, avg_fn=_average, use_buffers=True).eval()
        #: Everything that a checkpoint must hold.
        self.stateful: list[Any] = [
            self._network,
            self._objective,
            self.averaged,
            self._scaler,
            *self._optimisers,
        ]

    def _make_optimisers(self) -> list[torch.optim.Optimizer]:
        weights = dict(self._network.named_parameters())
        hidden = [
            name for name in weights if weights[name].ndim == 4 and not name.startswith(("score", "place"))
        ]
        rest = [weights[name] for name in weights if name not in hidden] + list(self._objective.parameters())
        return [
            Muon([weights[name] for name in hidden], lr=0, weight_decay=0.3),
            torch.optim.AdamW(rest, lr=0, betas=(0.9, 0.99), weight_decay=0.02),
        ]

    def study(self, batch: Batch, consensus: Tensor, progress: float, weight: float) -> tuple[Tensor, float]:
        """Add a batch's gradients. Returns its probabilities, NaN where a label is unknown, and its loss."""
        with torch.autocast("cuda", enabled=self._on_gpu):
            outputs = self._network(batch.images)
        loss, from_labels = self._objective(outputs, batch, consensus, progress)
        self._scaler.scale(weight * loss).backward()
        return outputs[0].detach().sigmoid().where(batch.labels.isfinite(), torch.nan), from_labels.item()

    def update(self, learning_rate: float) -> None:
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate
            self._scaler.step(optimiser)
            optimiser.zero_grad()
        self._scaler.update()
        self.averaged.update_parameters(self._network)

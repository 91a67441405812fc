"""The training loop. It saves its whole state every minute, and carries on from there after a kill."""

import copy
import math
import time
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.swa_utils import AveragedModel

from cxr_pacs.errors import UserError
from cxr_pacs.inference.networks import ChestNet
from cxr_pacs.training.augment import augment, shrink
from cxr_pacs.training.cases import Cases
from cxr_pacs.training.metrics import mean_auroc
from cxr_pacs.training.muon import Muon
from cxr_pacs.training.objective import Objective
from cxr_pacs.training.progress import bar, say
from cxr_pacs.training.recipe import Recipe
from cxr_pacs.training.tensors import BATCH, TensorCache

CHECKPOINT_FORMAT = 1
SECONDS_BETWEEN_SAVES = 60


@dataclass
class Position:
    epoch: int = 0
    step: int = 0
    seconds: float = 0
    loss_sum: float = 0
    best_auroc: float = 0
    epochs_since_best: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)


def _average(averaged: Tensor, current: Tensor, steps: Any) -> Tensor:
    """A moving average over the last tenth of the steps, and at most about 300."""
    if not averaged.is_floating_point():
        return current
    return averaged.lerp(current, max(1 / 300, 10 / (10 + int(steps))))


class Fit:
    def __init__(
        self, cases: Cases, held_out: NDArray[np.bool_], cache: TensorCache, recipe: Recipe, device: str
    ) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe, self.cache, self.device = recipe, cache, device
        self.training = np.flatnonzero(~held_out)
        self.validation_parts = np.array_split(np.flatnonzero(held_out), max(1, held_out.sum() // BATCH))
        self.validation_labels = cases.labels[held_out]
        self.steps_per_epoch = max(1, len(self.training) // recipe.batch_size)
        self.network = ChestNet(len(cases.findings)).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.objective = Objective(cases.where(~held_out)).to(device)
        self.averaged = AveragedModel(self.network, avg_fn=_average, use_buffers=True).eval()
        self.best = copy.deepcopy(self.network).eval()
        self.optimisers = self._optimisers()
        self.scaler = torch.amp.GradScaler(enabled=device == "cuda")
        self.position = Position()
        self.identity = {
            "format": CHECKPOINT_FORMAT,
            "images": cache.file.name,
            "labels": zlib.crc32(cases.labels.tobytes() + held_out.tobytes()),
            "findings": cases.findings,
            **asdict(recipe),
        }

    def _optimisers(self) -> list[torch.optim.Optimizer]:
        weights = dict(self.network.named_parameters())
        hidden = [
            name for name in weights if weights[name].ndim == 4 and not name.startswith(("score", "place"))
        ]
        rest = [weights[name] for name in weights if name not in hidden] + list(self.objective.parameters())
        rate = self.recipe.learning_rate
        return [
            Muon([weights[name] for name in hidden], rate, weight_decay=0.3),
            torch.optim.AdamW(rest, rate, betas=(0.9, 0.99), weight_decay=0.02),
        ]

    @property
    def progress(self) -> float:
        epochs = self.position.epoch + self.position.step / self.steps_per_epoch
        return self.recipe.progress(epochs, self.position.seconds)

    def run(self, checkpoint: Path) -> ChestNet:
        """Train to the end of the recipe, and return the averaged network of the best full-size epoch."""
        if checkpoint.exists():
            self._load(checkpoint)
            say(f"Resuming at {min(1, self.progress):.0%} from {checkpoint}")
        with bar() as display:
            task = display.add_task("Training", total=1)
            saved = self.position.seconds
            while self.progress < 1 and self.position.epochs_since_best < self.recipe.patience:
                started = time.monotonic()
                self._step()
                self.position.seconds += time.monotonic() - started
                if self.position.step == self.steps_per_epoch or self.progress >= 1:
                    say(self._end_epoch())
                if self.position.step == 0 or self.position.seconds - saved > SECONDS_BETWEEN_SAVES:
                    self._save(checkpoint)
                    saved = self.position.seconds
                display.update(task, completed=self.progress)
        return self.best.cpu()

    def _step(self) -> None:
        recipe, position = self.recipe, self.position
        # Seeding every step makes a resumed run the same as an unbroken one.
        torch.manual_seed(hash((recipe.seed, position.epoch, position.step)) % 2**32)
        order = np.random.default_rng([recipe.seed, position.epoch]).permutation(len(self.training))
        rows = order[position.step * recipe.batch_size :][: recipe.batch_size]
        # On a CPU, parts that fit the cache are faster than one large batch.
        parts = np.array_split(rows, 1 if self.device == "cuda" else max(1, len(rows) // BATCH))
        for part in parts:
            loss = self._loss(part) / len(parts)
            self.scaler.scale(loss).backward()
            position.loss_sum += loss.item()
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = recipe.learning_rate_at(self.progress)
            self.scaler.step(optimiser)
            optimiser.zero_grad()
        self.scaler.update()
        if not math.isfinite(position.loss_sum):
            raise UserError(
                "Training diverged: the loss is not a number. Start again with a lower --learning-rate."
            )
        self.averaged.update_parameters(self.network)
        position.step += 1

    def _images(self, indices: NDArray[np.intp]) -> Tensor:
        images = torch.from_numpy(self.cache.read(indices)).to(self.device)
        return shrink(images[:, None], self.recipe.size_at(self.progress))

    def _loss(self, rows: NDArray[np.intp]) -> Tensor:
        images = augment(self._images(self.training[rows]))
        with torch.autocast("cuda", enabled=self.device == "cuda"):
            logits, _, (_, coarse, _) = self.network(images)
        return self.objective(logits, coarse, torch.from_numpy(rows).to(self.device))

    @torch.no_grad()
    def _end_epoch(self) -> str:
        position, started = self.position, time.monotonic()
        logits = (
            torch.cat([self.averaged(self._images(part))[0] for part in self.validation_parts]).cpu().numpy()
        )
        auroc = mean_auroc(self.validation_labels, logits)
        size, loss = self.recipe.size_at(self.progress), position.loss_sum / position.step
        position.history.append(
            {"epoch": position.epoch + 1, "size": size, "loss": loss, "validation_auroc": auroc}
        )
        if size == self.recipe.size:
            self._keep_if_best(auroc or 0)
        position.epoch, position.step, position.loss_sum = position.epoch + 1, 0, 0
        # A budget of time never runs out here, so that the last epoch is always one at full size.
        if self.recipe.progress(0, seconds := position.seconds + time.monotonic() - started) < 1:
            position.seconds = seconds
        verdict = "not evaluable" if auroc is None else f"{auroc:.3f}"
        where = f"Epoch {position.epoch} ({min(1, self.progress):.0%}, {size} px)"
        return f"{where}: loss {loss:.4f}, validation AUROC {verdict}"

    def _keep_if_best(self, auroc: float) -> None:
        self.position.epochs_since_best += 1
        if auroc >= self.position.best_auroc:
            self.position.best_auroc, self.position.epochs_since_best = auroc, 0
            self.best.load_state_dict(self.averaged.module.state_dict())

    def _stateful(self) -> list[Any]:
        return [self.network, self.objective, self.averaged, *self.optimisers, self.scaler, self.best]

    def _save(self, checkpoint: Path) -> None:
        states = [part.state_dict() for part in self._stateful()]
        partial = checkpoint.with_suffix(".partial")
        torch.save({"identity": self.identity, "position": asdict(self.position), "states": states}, partial)
        partial.replace(checkpoint)

    def _load(self, checkpoint: Path) -> None:
        saved = torch.load(checkpoint, map_location=self.device, weights_only=True)
        if changed := [name for name, value in self.identity.items() if saved["identity"].get(name) != value]:
            raise UserError(
                f"{checkpoint} is from a run with other {', '.join(changed)}. "
                "Repeat that run's command to resume it, or delete the file to start again."
            )
        self.position = Position(**saved["position"])
        for part, state in zip(self._stateful(), saved["states"], strict=True):
            part.load_state_dict(state)

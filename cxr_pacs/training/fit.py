"""The training loop. It saves its whole state every minute, and carries on from there after a kill."""

import copy
import math
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cxr_pacs.errors import UserError
from cxr_pacs.inference.networks import Ensemble
from cxr_pacs.training.cases import Cases
from cxr_pacs.training.consensus import Consensus
from cxr_pacs.training.examples import Examples
from cxr_pacs.training.learner import Learner
from cxr_pacs.training.metrics import mean_auroc
from cxr_pacs.training.progress import bar, say
from cxr_pacs.training.recipe import Recipe
from cxr_pacs.training.scoring import Hardware
from cxr_pacs.training.tensors import BATCH, TensorCache

CHECKPOINT_FORMAT = 2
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


class Fit:
    def __init__(
        self,
        cases: Cases,
        held_out: NDArray[np.bool_],
        cache: TensorCache,
        recipe: Recipe,
        hardware: Hardware,
    ) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe, self.cache, self.device = recipe, cache, hardware.device
        self.examples = Examples(cases, ~held_out, cache, self.device)
        self.validation_parts = np.array_split(np.flatnonzero(held_out), max(1, held_out.sum() // BATCH))
        self.validation_labels = cases.labels[held_out]
        self.steps_per_epoch = max(1, len(self.examples) // recipe.batch_size)
        self.learners = [Learner(cases.labels[~held_out], self.device) for _ in range(recipe.members)]
        self.consensus = Consensus(recipe.members, len(self.examples), len(cases.findings)).to(self.device)
        self.averaged = Ensemble(learner.averaged.module for learner in self.learners).eval()
        self.best = copy.deepcopy(self.averaged)
        # Networks this small gain more from a core each than from sharing all the cores in turn.
        at_once = min(recipe.members, hardware.threads) if self.device == "cpu" else 1
        self.pool = ThreadPoolExecutor(at_once)
        torch.set_num_threads(hardware.threads // at_once)
        self.position = Position()
        self.identity = {
            "format": CHECKPOINT_FORMAT,
            "images": cache.file.name,
            "labels": zlib.crc32(cases.labels.tobytes() + held_out.tobytes()),
            "findings": cases.findings,
            **asdict(recipe),
        }

    @property
    def progress(self) -> float:
        epochs = self.position.epoch + self.position.step / self.steps_per_epoch
        return self.recipe.progress(epochs, self.position.seconds)

    def run(self, checkpoint: Path) -> Ensemble:
        """Train to the end of the recipe, and return the averaged networks of the best epoch."""
        if checkpoint.exists():
            self._load(checkpoint)
            say(f"Resuming at {min(1, self.progress):.0%} from {checkpoint}")
        with self.pool, bar() as display:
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
        self.position.loss_sum += float(np.mean(list(self.pool.map(self._teach, range(len(self.learners))))))
        if not math.isfinite(self.position.loss_sum):
            raise UserError(
                "Training diverged: the loss is not a number. Start again with a lower --learning-rate."
            )
        self.position.step += 1

    def _teach(self, member: int) -> float:
        """One step of one member, which meets the films in an order of its own. Returns its loss."""
        recipe, position, progress, learner = self.recipe, self.position, self.progress, self.learners[member]
        # Seeding every step makes a resumed run the same as an unbroken one.
        seeds = (recipe.seed, member, position.epoch)
        order = np.random.default_rng(seeds).permutation(len(self.examples))
        rows = order[position.step * recipe.batch_size :][: recipe.batch_size]
        # On a CPU, parts that fit the cache are faster than one large batch.
        parts = np.array_split(rows, 1 if self.device == "cuda" else max(1, len(rows) // BATCH))
        total = 0.0
        for number, part in enumerate(parts):
            seed = hash((*seeds, position.step, number)) % 2**32
            batch = self.examples.batch(part, recipe.size_at(progress), progress, seed)
            answers, loss = learner.study(batch, self.consensus.probabilities[part], progress, 1 / len(parts))
            self.consensus.answers[member, part] = answers
            total += loss / len(parts)
        learner.update(recipe.learning_rate_at(progress))
        return total

    @torch.no_grad()
    def _logits(self, indices: NDArray[np.intp]) -> Tensor:
        return self.averaged(torch.from_numpy(self.cache.read(indices))[:, None].to(self.device))[0].cpu()

    def _end_epoch(self) -> str:
        position, started = self.position, time.monotonic()
        self.consensus.end_epoch()
        logits = torch.cat(list(self.pool.map(self._logits, self.validation_parts)))
        auroc = mean_auroc(self.validation_labels, logits.numpy())
        size, loss = self.recipe.size_at(self.progress), position.loss_sum / position.step
        position.history.append(
            {"epoch": position.epoch + 1, "size": size, "loss": loss, "validation_auroc": auroc}
        )
        # A plateau at the full learning rate is no reason to stop.
        position.epochs_since_best += self.progress >= 0.5
        if (auroc or 0) >= position.best_auroc:
            position.best_auroc, position.epochs_since_best = auroc or 0, 0
            self.best.load_state_dict(self.averaged.state_dict())
        position.epoch, position.step, position.loss_sum = position.epoch + 1, 0, 0
        # A budget of time never runs out here, so that the run always ends on a validated epoch.
        if self.recipe.progress(0, seconds := position.seconds + time.monotonic() - started) < 1:
            position.seconds = seconds
        verdict = "not evaluable" if auroc is None else f"{auroc:.3f}"
        where = f"Epoch {position.epoch} ({min(1, self.progress):.0%}, {size} px)"
        return f"{where}: loss {loss:.4f}, validation AUROC {verdict}"

    def _stateful(self) -> list[Any]:
        return [self.best, self.consensus, *(part for learner in self.learners for part in learner.stateful)]

    def _save(self, checkpoint: Path) -> None:
        states = [part.state_dict() for part in self._stateful()]
        partial = checkpoint.with_suffix(".partial")
        torch.save({"identity": self.identity, "position": asdict(self.position), "states": states}, partial)
        partial.replace(checkpoint)

    def _load(self, checkpoint: Path) -> None:
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        if changed := [name for name, value in self.identity.items() if saved["identity"].get(name) != value]:
            raise UserError(
                f"{checkpoint} is from a run with other {', '.join(changed)}. "
                "Repeat that run's command to resume it, or delete the file to start again."
            )
        self.position = Position(**saved["position"])
        for part, state in zip(self._stateful(), saved["states"], strict=True):
            part.load_state_dict(state)

"""The settings of one training run, and its schedules."""

import math
from dataclasses import dataclass

from cxr_pacs.errors import UserError
from cxr_pacs.inference.networks import STRIDE

#: Until this much of the run has passed, the networks see crops, which cost less and are harder to memorise.
_CROPPED_UNTIL = 0.85
_CROP = 6 / 7


@dataclass(frozen=True)
class Recipe:
    epochs: int = 30
    #: A budget of time that takes the place of `epochs`.
    minutes: float | None = None
    size: int = 224
    batch_size: int = 64
    learning_rate: float = 3e-3
    validation_share: float = 0.1
    seed: int = 0
    #: The run ends early after this many epochs of its second half that are worse than the best.
    patience: int = 4
    #: How many networks are trained side by side, and averaged.
    members: int = 2

    def __post_init__(self) -> None:
        if self.size % STRIDE:
            raise UserError(f"The size must be a multiple of {STRIDE}, such as 224.")
        if not all(
            0 < value < math.inf
            for value in (self.learning_rate, 1 if self.minutes is None else self.minutes)
        ):
            raise UserError("The learning rate and the minutes must be numbers above 0.")
        if not 0 < self.validation_share <= 0.5:
            raise UserError("The validation share must be above 0, and at most 0.5.")

    def progress(self, epochs: float, seconds: float) -> float:
        return epochs / self.epochs if self.minutes is None else seconds / (60 * self.minutes)

    def size_at(self, progress: float) -> int:
        share = _CROP if progress < _CROPPED_UNTIL else 1
        return max(2, round(self.size * share / STRIDE)) * STRIDE

    def learning_rate_at(self, progress: float) -> float:
        """A short rise, a plateau, and a long straight fall."""
        return self.learning_rate * max(0.03, min(1, 0.05 + progress / 0.015, (1 - progress) / 0.7))

"""The images that the screen learns from and is measured on."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cxr_pacs.inference.screen_outputs import FRONTAL, LATERAL, OTHER

#: Twice the network's size, so that a crop keeps its detail.
STORED_SIZE = 128
_SHARE_OF_DRAWS = {FRONTAL: 0.48, LATERAL: 0.11, OTHER: 0.41}


@dataclass(frozen=True)
class Films:
    images: NDArray[np.float16]
    view: NDArray[np.int64]
    source: NDArray[np.str_]
    patient: NDArray[np.str_]

    def where(self, chosen: NDArray[np.bool_]) -> "Films":
        return Films(self.images[chosen], self.view[chosen], self.source[chosen], self.patient[chosen])

    def split(self) -> tuple["Films", "Films"]:
        """Seven patients in eight to learn from, and the rest to set thresholds with."""
        patients, first = np.unique(self.patient, return_index=True)
        by_view = patients[self.view[first].argsort(kind="stable")]
        held_out = np.isin(self.patient, by_view[7::8])
        return self.where(~held_out), self.where(held_out)

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Random images, as (count, 1, s, s), and their views."""
        chosen = torch.multinomial(self._weights, count, replacement=True).numpy()
        return torch.from_numpy(self.images[chosen, None]).float(), torch.from_numpy(self.view[chosen])

    @cached_property
    def _weights(self) -> Tensor:
        """Within a view, a source counts by the root of its size, or the largest would drown the rest."""
        groups = list(zip(self.view, self.source, strict=True))
        sizes = Counter(groups)
        weights = np.array([sizes[group] ** -0.5 for group in groups])
        for view in np.unique(self.view):
            weights[self.view == view] *= _SHARE_OF_DRAWS[view] / weights[self.view == view].sum()
        return torch.from_numpy(weights)

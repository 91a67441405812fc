"""Training batches: varied films, some with a drawn lesion, and what is known about each."""

import threading
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cxr_pacs.training import lesions
from cxr_pacs.training.augment import expose, position
from cxr_pacs.training.cases import Case, Cases
from cxr_pacs.training.tensors import TensorCache

#: Labels mined from reports miss much, so each is blended with the patient's other films.
PATIENT_SHARE = 0.25
#: The share of normal films that get a lesion, at the start and the end. Real ones have the last word.
DRAWN_SHARES = (0.45, 0.15)

#: torch has one random generator, and members draw their batches on separate threads.
_generator = threading.Lock()


@dataclass(frozen=True)
class Batch:
    images: Tensor
    #: `[n, findings]`, NaN where nothing is known.
    labels: Tensor
    #: `[n, 4]`: AP, male, normal, age.
    sides: Tensor
    #: Which images have a drawn lesion, and for each of those, its finding's column and its shape.
    drawn: Tensor
    columns: Tensor
    shapes: Tensor


def blended_labels(cases: Cases) -> NDArray[np.float32]:
    sums, counts = np.zeros((2, cases.patients.max() + 1, len(cases.findings)), np.float32)
    np.add.at(sums, cases.patients, np.nan_to_num(cases.labels))
    np.add.at(counts, cases.patients, ~np.isnan(cases.labels))
    return (1 - PATIENT_SHARE) * cases.labels + PATIENT_SHARE * (sums / counts.clip(min=1))[cases.patients]


def _side_targets(case: Case) -> tuple[float, ...]:
    return (
        np.nan if case.view is None else case.view == "AP",
        np.nan if case.sex is None else case.sex == "M",
        case.is_normal,
        np.nan if case.age is None else (min(case.age, 100) - 50) / 12,
    )


class Examples:
    def __init__(self, cases: Cases, used: NDArray[np.bool_], cache: TensorCache, device: str) -> None:
        cases = cases.where(used)
        self._cache, self._indices, self._device = cache, np.flatnonzero(used), device
        self._labels = torch.tensor(blended_labels(cases), device=device)
        self._sides = torch.tensor(list(map(_side_targets, cases.rows)), dtype=torch.float32, device=device)
        self._affected = torch.tensor(
            [key not in lesions.UNAFFECTED for key in cases.findings], device=device
        )
        self._columns = {
            kind: cases.findings.index(key)
            for kind in lesions.KINDS
            for key in reversed(kind.findings)
            if key in cases.findings
        }

    def __len__(self) -> int:
        return len(self._indices)

    def batch(self, rows: NDArray[np.intp], size: int, progress: float, seed: int) -> Batch:
        films = torch.from_numpy(self._cache.read(self._indices[rows]))[:, None].to(self._device)
        labels, sides = self._labels[rows], self._sides[rows]
        with _generator:
            torch.manual_seed(seed)
            images = position(films, size)
            share = np.interp(progress, (0, 1), DRAWN_SHARES) if self._columns else 0
            drawn = torch.rand_like(sides[:, 2]) < share * sides[:, 2]
            kinds, shapes = self._kinds(int(drawn.sum())), images[:0]
            if kinds:
                images[drawn], shapes = lesions.draw(images[drawn], kinds)
            images = expose(images)
        labels[drawn[:, None] & self._affected], sides[drawn, 2] = torch.nan, torch.nan
        columns = torch.tensor([self._columns[kind] for kind in kinds], dtype=torch.long, device=self._device)
        return Batch(images, labels, sides, drawn, columns, shapes)

    def _kinds(self, count: int) -> list[lesions.Kind]:
        kinds = list(self._columns)
        shares = torch.tensor([kind.share for kind in kinds])
        return [kinds[index] for index in torch.multinomial(shares, count, True)] if count else []

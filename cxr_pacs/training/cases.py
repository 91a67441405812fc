"""Labelled images, whatever table they came from, and their split by patient."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cxr_pacs.errors import UserError


@dataclass(frozen=True, slots=True)
class Case:
    path: Path
    patient: str
    #: 1, 0, or NaN for a label to ignore; one for each of the set's findings.
    labels: tuple[float, ...]
    #: "F" or "M".
    sex: str | None = None
    age: float | None = None
    #: "AP" or "PA".
    view: str | None = None
    #: Whether the source calls the film normal. None where it says only which findings are absent.
    normal: bool | None = None

    @property
    def is_normal(self) -> bool:
        return not any(self.labels) if self.normal is None else self.normal


@dataclass(frozen=True)
class Cases:
    source: str
    findings: tuple[str, ...]
    rows: Sequence[Case] = field(repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def paths(self) -> list[Path]:
        return [case.path for case in self.rows]

    @cached_property
    def labels(self) -> NDArray[np.float32]:
        return np.array([case.labels for case in self.rows], np.float32).reshape(
            len(self), len(self.findings)
        )

    @cached_property
    def patients(self) -> NDArray[np.intp]:
        """A number for each image's patient, from 0 up."""
        return np.unique([case.patient for case in self.rows], return_inverse=True)[1]

    @cached_property
    def normal(self) -> NDArray[np.bool_]:
        return np.array([case.is_normal for case in self.rows], bool)

    def column(self, key: str) -> NDArray[np.float32]:
        """Each image's label for one finding; all NaN if the source lacks it."""
        if key not in self.findings:
            return np.full(len(self), np.nan, np.float32)
        return self.labels[:, self.findings.index(key)]

    def shared_with(self, model_findings: Collection[str]) -> list[str]:
        if shared := [key for key in model_findings if key in self.findings]:
            return shared
        raise UserError(
            f"The model scores none of the findings in {self.source}: {', '.join(self.findings)}."
        )

    def only_finding(self) -> str:
        if len(self.findings) > 1:
            raise UserError(f"Choose with --finding among {', '.join(self.findings)}.")
        return self.findings[0]

    def where(self, keep: NDArray[np.bool_]) -> "Cases":
        return replace(self, rows=[case for case, kept in zip(self.rows, keep, strict=True) if kept])

    def held_out(self, share: float) -> NDArray[np.bool_]:
        """The images of `share` of the patients: the same ones in every run, so that runs can be compared."""
        patients = sorted({case.patient for case in self.rows}, key=_shuffled)
        chosen = set(patients[: max(1, round(share * len(patients)))])
        return np.array([case.patient in chosen for case in self.rows])


def _shuffled(patient: str) -> bytes:
    return hashlib.sha256(f"0 {patient}".encode()).digest()

"""The rows of a label table as cases."""

import math
import os
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cxr_pacs.errors import UserError
from cxr_pacs.findings import FINDINGS
from cxr_pacs.imaging.errors import UnreadableImage
from cxr_pacs.imaging.header import read_header, text
from cxr_pacs.inference.classifier import NO_FINDING
from cxr_pacs.training import columns
from cxr_pacs.training.cases import Case, Cases
from cxr_pacs.training.progress import say
from cxr_pacs.training.tables import Table

_CHEXPERT_PATIENT = re.compile(r"(patient\d+)/study\d+/")


@dataclass(frozen=True)
class Reading:
    """The user's choices on how to read labels."""

    uncertain: str = "ones"
    #: A file that names the images to use, one a line.
    only: Path | None = None
    #: The folder that the table's file names start from.
    images: Path | None = None
    extra_findings: Collection[str] = ()
    ignored_columns: Collection[str] = ()


class LabelTable:
    def __init__(self, table: Table, reading: Reading) -> None:
        self._table, self._reading = table, reading
        self._columns = columns.Columns.of(table, reading.extra_findings, reading.ignored_columns)
        self._uncertain = {"ones": 1.0, "zeros": 0.0, "ignore": math.nan}[reading.uncertain]
        self._nameless = 0

    def cases(self, wanted: Collection[str] | None) -> Cases:
        """The frontal images, or those of them that are `wanted`."""
        findings, labels_of = self._label_reader()
        rows, lines, missing = [], dict[str, int](), []
        locate = Locator(self._table.path, self._reading.images)
        for line, cells in self._table.rows():
            name = self._columns.cell(cells, "file").replace("\\", "/")
            if not name:
                raise self._table.fault(line, "it names no file")
            if lines.setdefault(name, line) != line:
                raise self._table.fault(line, f"{name} is already on line {lines[name]}")
            if (wanted is not None and name not in wanted) or self._is_lateral(cells):
                continue
            if (path := locate(name)) is None:
                missing.append(f"{name} (line {line})")
                continue
            try:
                rows.append(self._case(path, cells, findings, labels_of(cells)))
            except ValueError as error:
                raise self._table.fault(line, str(error)) from error
        if missing:
            raise UserError(f"{self._table.path} names images that were not found: {some_of(missing)}.")
        if unlabelled := sorted(set(wanted or ()) - lines.keys()):
            raise UserError(f"The list names images that {self._table.path} lacks: {some_of(unlabelled)}.")
        if self._nameless:
            say(f"{self._nameless} images have no patient_id, so each counts as a patient of its own.")
        return Cases(self._table.path.name, findings, rows)

    def _label_reader(self) -> tuple[tuple[str, ...], Callable[[list[str]], dict[str, float]]]:
        if "labels" not in self._columns.roles:
            return tuple(self._columns.findings), self._labels_in_columns
        if columns.is_nih(self._table):
            return tuple(key for key, finding in FINDINGS.items() if finding.nih), self._labels_in_list
        named: set[str] = set()
        for line, cells in self._table.rows():
            try:
                named.update(self._labels_in_list(cells))
            except ValueError as error:
                raise self._table.fault(line, str(error)) from error
        return tuple(sorted(named - {NO_FINDING})), self._labels_in_list

    def _labels_in_columns(self, cells: list[str]) -> dict[str, float]:
        labels = {key: columns.parse_label(cells[place]) for key, place in self._columns.findings.items()}
        return {key: self._uncertain if label == -1 else label for key, label in labels.items()}

    def _labels_in_list(self, cells: list[str]) -> dict[str, float]:
        labels = {}
        for name in filter(str.strip, re.split(r"[|;,]", self._columns.cell(cells, "labels"))):
            if (key := columns.finding_key(name, self._reading.extra_findings)) is None:
                raise ValueError(f"{columns.suggestion(name)} is not a known finding")
            labels[key] = 1.0
        return labels

    def _is_lateral(self, cells: list[str]) -> bool:
        return any(
            columns.parse_view(self._columns.cell(cells, role)) == "lateral" for role in ("side", "view")
        )

    def _case(self, path: Path, cells: list[str], findings: Sequence[str], labels: dict[str, float]) -> Case:
        return Case(
            path,
            patient=self._columns.cell(cells, "patient") or self._patient_of(path),
            labels=tuple(labels.get(key, 0.0) for key in findings),
            sex=columns.parse_sex(self._columns.cell(cells, "sex")),
            age=columns.parse_age(self._columns.cell(cells, "age")),
            view=columns.parse_view(self._columns.cell(cells, "view")),
            normal=labels[NO_FINDING] == 1 if NO_FINDING in labels else None,
        )

    def _patient_of(self, path: Path) -> str:
        if folder := _CHEXPERT_PATIENT.search(path.as_posix()):
            return folder[1]
        with suppress(UnreadableImage):
            if patient := text(read_header(path), "PatientID"):
                return patient
        self._nameless += 1
        return str(path)


class Locator:
    """Finds a table's files where the public data sets put them."""

    def __init__(self, table: Path, images: Path | None) -> None:
        root = images or table.absolute().parent
        self._folders = [root, root / "images", *sorted(root.glob("images_*/images"))]

    def __call__(self, name: str) -> Path | None:
        # CheXpert's paths begin with the name of the folder that holds its table, which people rename.
        if name.startswith("CheXpert-"):
            return self._first(name.partition("/")[2]) or self._first(name)
        return self._first(name)

    def _first(self, name: str) -> Path | None:
        return next((folder / name for folder in self._folders if os.path.isfile(folder / name)), None)  # noqa: PTH113


def some_of(names: Sequence[str]) -> str:
    rest = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return ", ".join(names[:10]) + rest

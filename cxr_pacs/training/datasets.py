"""From what the user names, a table or a folder, to one set of cases."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum
from pathlib import Path

from cxr_pacs.errors import UserError
from cxr_pacs.training.cases import Case, Cases
from cxr_pacs.training.columns import FILE_NAMES, is_nih
from cxr_pacs.training.label_table import LabelTable, Reading
from cxr_pacs.training.tables import read_lines, read_table

_TUBERCULOSIS_NAME = re.compile(r"((?:CHN|MCU)CXR_\d+)_([01])\.(png|jpe?g|dcm)", re.IGNORECASE)


class Purpose(Enum):
    """Which part of a public data set to take: the name of CheXpert's table, and of NIH's list."""

    LEARN = ("train.csv", "train_val_list.txt")
    TEST = ("valid.csv", "test_list.txt")


def read_cases(sources: Sequence[Path], purpose: Purpose, reading: Reading) -> Cases:
    """All the sources together. A finding that one of them lacks is ignored on its images."""
    parts = [_read_source(source, purpose, reading) for source in sources]
    for source, part in zip(sources, parts, strict=True):
        if not part.rows or not part.findings:
            raise UserError(f"{source} has no labelled frontal images.")
    if len(parts) == 1:
        return parts[0]
    findings = tuple(dict.fromkeys(key for part in parts for key in part.findings))
    rows = [_widen(case, part.findings, findings) for part in parts for case in part.rows]
    if len({case.path.absolute() for case in rows}) < len(rows):
        raise UserError("The same image is in more than one of the sources.")
    return Cases(" + ".join(part.source for part in parts), findings, rows)


def _widen(case: Case, own: Sequence[str], findings: Sequence[str]) -> Case:
    labels = dict(zip(own, case.labels, strict=True))
    return replace(case, labels=tuple(labels.get(key, math.nan) for key in findings), normal=case.is_normal)


def _read_source(source: Path, purpose: Purpose, reading: Reading) -> Cases:
    table_name, list_name = purpose.value
    if source.is_dir():
        tables = [*sorted(source.glob("Data_Entry*.csv"), reverse=True), *source.glob(table_name)]
        if not tables:
            return _read_tuberculosis_names(source, table_name, _listed(reading.only))
        source = tables[0]
    table, only = read_table(source, FILE_NAMES), reading.only
    if only is None and is_nih(table) and source.with_name(list_name).exists():
        only = source.with_name(list_name)
    cases = LabelTable(table, reading).cases(_listed(only))
    return replace(cases, source=f"{cases.source}, {only.name}") if only else cases


def _listed(only: Path | None) -> set[str] | None:
    return None if only is None else {line.strip().replace("\\", "/") for line in read_lines(only)} - {""}


def _read_tuberculosis_names(folder: Path, table_name: str, wanted: set[str] | None) -> Cases:
    """Shenzhen and Montgomery, whose file names end in _1 for tuberculosis."""
    images = folder / "CXR_png" if (folder / "CXR_png").is_dir() else folder
    rows = [
        Case(path, patient=name[1], labels=(float(name[2]),))
        for path in sorted(images.iterdir())
        if (name := _TUBERCULOSIS_NAME.fullmatch(path.name)) and (wanted is None or path.name in wanted)
    ]
    if not rows:
        raise UserError(
            f"{folder} has no labels: not NIH's Data_Entry table, CheXpert's {table_name}, or images "
            "named as Shenzhen's and Montgomery's are. For a table of your own, name the CSV file."
        )
    return Cases(folder.absolute().name, ("tuberculosis",), rows)

"""Which images a screen learns from or is measured on: a table of views, and sets that hold only chests."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cxr_pacs.errors import UserError
from cxr_pacs.inference.assessment import View
from cxr_pacs.training.datasets import Purpose, read_cases
from cxr_pacs.training.label_table import Locator, Reading, some_of
from cxr_pacs.training.screen_data import STORED_SIZE, Films
from cxr_pacs.training.tables import plain, read_table
from cxr_pacs.training.tensors import read_batches

_USES = {"train": Purpose.LEARN, "evaluate": Purpose.TEST}
#: More from one source would take memory and teach the screen nothing new.
_MOST_CHESTS = 8000


class Entry(NamedTuple):
    path: Path
    view: View
    source: str
    patient: str


def read_views(path: Path, purpose: Purpose) -> list[Entry]:
    """The rows of a table with `file` and `view`, and perhaps `source`, `patient_id` and `use`."""
    table, locate = read_table(path, ("file",)), Locator(path, None)
    names = [plain(column) for column in table.columns]
    if "view" not in names:
        raise UserError(f"{path} has no column named view.")
    entries, missing = dict[Path, Entry](), []
    for line, cells in table.rows():
        row = dict(zip(names, cells, strict=False))
        name, view, use = row["file"].replace("\\", "/"), plain(row["view"]), plain(row.get("use", "train"))
        for column, value, known in (("use", use, list(_USES)), ("view", view, list(View))):
            if value not in known:
                raise table.fault(line, f"the {column} is {row[column]!r}, not {' or '.join(known)}")
        if _USES[use] != purpose:
            continue
        if (image := locate(name)) is None:
            missing.append(f"{name} (line {line})")
        elif image in entries:
            raise table.fault(line, f"{name} is named twice")
        else:
            entries[image] = Entry(
                image, View(view), row.get("source") or path.stem, row.get("patient_id") or name
            )
    if missing:
        raise UserError(f"{path} names images that were not found: {some_of(missing)}.")
    return list(entries.values())


def read_chests(source: Path, purpose: Purpose) -> list[Entry]:
    """An even sample of the frontal chests of any set that the classifier can learn from."""
    cases = read_cases([source], purpose, Reading()).rows
    stride = -(-len(cases) // _MOST_CHESTS)
    return [
        Entry(case.path, View.FRONTAL_CHEST, source.absolute().stem, case.patient) for case in cases[::stride]
    ]


def training_films(views: Path, chests: Sequence[Path], threads: int = 1) -> Films:
    entries = read_views(views, Purpose.LEARN)
    if not entries:
        raise UserError(f"{views} has no rows to train on.")
    entries += [entry for source in chests for entry in read_chests(source, Purpose.LEARN)]
    batches = read_batches([entry.path for entry in entries], STORED_SIZE, threads)
    return Films(
        images=np.concatenate([batch.astype(np.float16) for batch in batches]),
        view=np.array([list(View).index(entry.view) for entry in entries]),
        source=np.array([entry.source for entry in entries]),
        patient=np.array([entry.patient for entry in entries]),
    )

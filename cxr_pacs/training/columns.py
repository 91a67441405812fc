"""What the columns and cells of a label table mean. CheXpert's, NIH's and a site's own differ in names."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches

from cxr_pacs.errors import UserError
from cxr_pacs.findings import FINDINGS
from cxr_pacs.inference.manifest import KEY_PATTERN
from cxr_pacs.training.tables import Table, plain

FILE_NAMES = ("file", "path", "image", "filename", "file_name", "image_path", "image_index")
_ROLES = {
    "file": FILE_NAMES,
    "patient": ("patient", "patient_id", "patientid"),
    "labels": ("labels", "label", "findings", "finding_labels"),
    "sex": ("sex", "gender", "patient_sex", "patient_gender"),
    "age": ("age", "patient_age"),
    "view": ("view", "view_position", "ap_pa"),
    "side": ("frontal_lateral",),
}
_ROLE_OF = {name: role for role, names in _ROLES.items() for name in names}
_NIH_EXTRAS = ("follow_up", "originalimage_width", "height", "originalimagepixelspacing_x", "y", "unnamed_11")
_KEY_OF = {"normal": "no_finding", "infiltrate": "infiltration"} | {
    plain(name): key
    for key, finding in FINDINGS.items()
    for name in (key, finding.name, finding.nih, finding.chexpert)
    if name
}
_WORDS = {
    **dict.fromkeys(("yes", "y", "true", "x", "positive", "present"), 1.0),
    **dict.fromkeys(("", "no", "n", "false", "negative", "absent"), 0.0),
    **dict.fromkeys(("uncertain", "?"), -1.0),
    **dict.fromkeys(("na", "n/a", "unknown"), math.nan),
}


def finding_key(name: str, extra: Collection[str] = ()) -> str | None:
    """The key of a finding by any of its names. `extra` holds the keys of a site's own findings."""
    name = plain(name)
    return name if name in extra else _KEY_OF.get(name)


def key_for(name: str) -> str:
    """A known finding's key, or the one that a new finding of this name gets."""
    key = finding_key(name) or plain(name)
    if not re.fullmatch(KEY_PATTERN, key):
        raise UserError(f"{name!r} can't name a finding: use a letter, then up to 47 of a-z, 0-9 and _.")
    return key


def suggestion(name: str) -> str:
    close = get_close_matches(plain(name), [*_KEY_OF, *_ROLE_OF], n=1, cutoff=0.75)
    return f"{name!r} (did you mean {close[0]}?)" if close else repr(name)


@dataclass(frozen=True)
class Columns:
    """The position of each role and of each finding."""

    roles: dict[str, int]
    findings: dict[str, int]

    @classmethod
    def of(cls, table: Table, extra: Collection[str], ignored: Collection[str]) -> "Columns":
        columns, unknown = cls({}, {}), []
        skipped = {"", *map(plain, ignored), *(_NIH_EXTRAS if is_nih(table) else ())}
        for position, name in enumerate(table.columns):
            if plain(name) in skipped:
                continue
            key = finding_key(name, extra)
            place, meaning = (columns.findings, key) if key else (columns.roles, _ROLE_OF.get(plain(name)))
            if meaning is None:
                unknown.append(suggestion(name))
            elif place.setdefault(meaning, position) != position:
                raise UserError(
                    f"{table.path}: {table.columns[place[meaning]]} and {name} both give {meaning}."
                )
        if unknown:
            raise UserError(
                f"{table.path} has unknown columns: {', '.join(unknown)}. "
                "Rename each, leave it out with --ignore-column NAME, or teach it as a new --finding NAME."
            )
        if "file" not in columns.roles or bool(columns.findings) == ("labels" in columns.roles):
            raise UserError(
                f"{table.path} needs a file column, and either a column per finding or one of labels."
            )
        return columns

    def cell(self, cells: list[str], role: str) -> str:
        return cells[self.roles[role]] if role in self.roles else ""


def is_nih(table: Table) -> bool:
    return {"image_index", "finding_labels"} <= set(map(plain, table.columns))


def parse_label(cell: str) -> float:
    """1, 0, -1 for uncertain, or NaN for a label that was not looked for."""
    if number := re.fullmatch(r"(1|0|-1)([.,]0+)?", cell.replace("\N{MINUS SIGN}", "-")):
        return float(number[1])
    if cell.casefold() not in _WORDS:
        raise ValueError(f"{cell!r} is not a label: write 1, 0, -1 for uncertain, or NA for not looked for")
    return _WORDS[cell.casefold()]


def parse_age(cell: str) -> float | None:
    """Years, from a number or from DICOM's form, such as 058Y."""
    if plain(cell) in ("", "na", "n_a", "nan", "unknown"):
        return None
    if not (age := re.fullmatch(r"(\d{1,3}(?:[.,]\d+)?) ?([YMWD]?)", cell.upper())):
        raise ValueError(f"{cell!r} is not an age in years")
    return float(age[1].replace(",", ".")) / {"M": 12, "W": 52, "D": 365}.get(age[2], 1)


def parse_sex(cell: str) -> str | None:
    return {"f": "F", "female": "F", "m": "M", "male": "M"}.get(cell.casefold())


def parse_view(cell: str) -> str | None:
    """AP, PA, lateral, or None."""
    view = plain(cell).partition("_")[0]
    return {"ap": "AP", "pa": "PA", **dict.fromkeys(("lateral", "lat", "ll", "rl"), "lateral")}.get(view)

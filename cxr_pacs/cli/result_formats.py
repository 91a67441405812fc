"""Results as JSON lines, CSV or a table, printed as they come."""

import csv
import json
import re
import sys
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import chain, islice

from rich.cells import cell_len

from cxr_pacs.store.results import Result
from cxr_pacs.store.views import shown

_CSV_COLUMNS = (
    *("received_at", "study_date", "accession_number", "patient_id", "patient_name", "study_instance_uid"),
    *("sop_instance_uid", "modality", "scanner", "status", "view", "reason_code", "reason", "warnings"),
    *("model_name", "model_version", "flagged"),
)
# Also after a semicolon, tab or line break, where a spreadsheet of another locale starts a new cell.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
_HEADINGS = ("Received (UTC)", "Study date", "Accession", "Patient ID", "Status", "Result")
_ROWS_FOR_WIDTHS = 200


def print_json(results: Iterator[Result]) -> None:
    for result in results:
        print(json.dumps(result, default=lambda moment: moment.isoformat()))


def print_csv(results: Iterator[Result], findings: Sequence[str]) -> None:
    """A finding's cells are empty where it was not assessed."""
    writer = csv.writer(sys.stdout)
    writer.writerow([*_CSV_COLUMNS, *(key + part for key in findings for part in ("", "_threshold"))])
    for result in results:
        cells = result | {"warnings": " ".join(result["warnings"]), "flagged": ",".join(_flagged(result))}
        scores = [result["findings"].get(key, {}) for key in findings]
        numbers = [score.get(part) for score in scores for part in ("probability", "threshold")]
        writer.writerow([*(_spreadsheet_text(cells[name]) for name in _CSV_COLUMNS), *numbers])


def print_table(results: Iterator[Result], finding: str | None) -> None:
    """The first rows set the widths. A longer value later on shifts its row and is never cut."""
    rows = (_table_row(result, finding) for result in results)
    first = list(islice(rows, _ROWS_FOR_WIDTHS))
    if not first:
        print("No results match." + (" A finding that is not assessed never does." if finding else ""))
        return
    widths = [max(map(cell_len, column)) for column in zip(_HEADINGS, *first, strict=True)]
    for row in chain([_HEADINGS], first, rows):
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        print("  ".join(cells).rstrip())


def printable(text: str) -> str:
    """A header's escape sequences must not reach the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)


def _spreadsheet_text(value: str | date | None) -> str | None:
    if isinstance(value, date):
        return value.isoformat()
    return value and _FORMULA.sub(r"\1'", value)


def _flagged(result: Result) -> list[str]:
    keys = [key for key, score in result["findings"].items() if score["positive"] and score["reported"]]
    return sorted(shown(keys), key=lambda key: -result["findings"][key]["probability"])


def _table_row(result: Result, finding: str | None) -> tuple[str, ...]:
    cells = (
        f"{result['received_at']:%Y-%m-%d %H:%M:%S}",
        str(result["study_date"] or ""),
        result["accession_number"],
        result["patient_id"],
        result["status"],
        _outcome(result, finding) if result["findings"] else result["reason"] or "",
    )
    return tuple(map(printable, cells))


def _outcome(result: Result, finding: str | None) -> str:
    scores, flagged = result["findings"], _flagged(result)
    outcome = ", ".join(f"{key} {scores[key]['probability']:.2f}" for key in flagged) or "nothing flagged"
    if finding in scores and finding not in flagged:
        why = "below threshold" if scores[finding]["reported"] else "not reported"
        outcome += f" ({finding} {scores[finding]['probability']:.2f}, {why})"
    return outcome

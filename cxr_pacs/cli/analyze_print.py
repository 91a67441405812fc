"""What `analyze` prints: lines of JSON for programs, tables for people."""

import json
from collections import Counter

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from cxr_pacs.inference.assessment import Assessment, Status
from cxr_pacs.reporting import wording

#: Up to this many files, each gets a table of all its findings.
_MOST_IN_FULL = 3
_BAR_WIDTH = 20
_STYLES = {Status.ANALYZED: "green", Status.SKIPPED: "yellow", Status.FAILED: "red"}
_FLAGGED_STYLE = "bold magenta"


class JsonLines:
    def add(self, path: str, assessment: Assessment) -> None:
        print(json.dumps({"path": path} | assessment.as_json()), flush=True)

    def finish(self) -> None:
        """Each line was printed as it came."""


class Tables:
    def __init__(self, files: int) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False)
        self._in_full = files <= _MOST_IN_FULL
        self._blocks: list[Text | Table] = []
        self._overview = _table(
            Column("File", overflow="fold"), Column("Status", min_width=8), Column("Result")
        )
        self._statuses: Counter[Status] = Counter()
        self._model: tuple[str, str] | None = None

    def add(self, path: str, assessment: Assessment) -> None:
        self._statuses[assessment.status] += 1
        name, status = _printable(path), Text(assessment.status, _STYLES[assessment.status])
        if assessment.findings:
            self._model = wording.model(assessment)
        if not self._in_full:
            self._overview.add_row(name, status, _outcome(assessment))
            return
        self._blocks.append(Text.assemble((name, "bold"), ": ", status, "\n", _outcome(assessment)))
        if assessment.findings:
            self._blocks += [Text(), _findings(assessment)]
        if missing := wording.not_assessed(assessment):
            self._blocks.append(Text(f"Not assessed: {', '.join(map(wording.name, missing))}."))
        self._blocks.append(Text())

    def finish(self) -> None:
        counts = ", ".join(f"{self._statuses[status]} {status}" for status in Status)
        for block in self._blocks if self._in_full else [self._overview, Text(f"\n{counts}.")]:
            self._console.print(block, soft_wrap=isinstance(block, Text))
        if self._model:
            self._console.print(
                f"Model {' '.join(self._model)}. {wording.NOTICE}", style="dim", soft_wrap=True
            )


def _table(*columns: Column) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def _printable(path: str) -> str:
    """A file's name may hold terminal escapes, or bytes that are not text."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in path)


def _outcome(assessment: Assessment) -> Text:
    flagged = [
        f"{row.name} {wording.percent(row.probability)}" for row in wording.rows(assessment) if row.flagged
    ]
    if flagged:
        outcome = Text.assemble(("Flagged: " + ", ".join(flagged), _FLAGGED_STYLE))
    else:
        outcome = Text(assessment.reason or wording.NOTHING_FLAGGED)
    for warning in assessment.warnings:
        outcome.append(f"\nWarning: {warning}", "yellow")
    return outcome


def _findings(assessment: Assessment) -> Table:
    numbers = (Column(title, justify="right") for title in ("Probability", "Threshold"))
    table = _table(Column("Finding"), *numbers, Column(), Column())
    for row in wording.rows(assessment):
        table.add_row(
            row.name,
            wording.percent(row.probability),
            wording.percent(row.threshold),
            ("#" * round(row.probability * _BAR_WIDTH)).ljust(_BAR_WIDTH, "."),
            "flagged" if row.flagged else "",
            style=_FLAGGED_STYLE if row.flagged else None,
        )
    return table

"""A backfill's progress on standard error: a bar on a terminal, and a line now and then in a log."""

import time
from collections import Counter

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from cxr_pacs.cli.result_formats import printable
from cxr_pacs.dimse.query import Match
from cxr_pacs.pipeline.backfill import Outcome

_LINE_SECONDS = 10
#: Shorter pauses are only the workers setting the pace.
_NOTABLE_PAUSE_SECONDS = 3


def counts(tally: Counter[Outcome]) -> str:
    return ", ".join(f"{tally[outcome]:,} {outcome}" for outcome in Outcome)


class BackfillProgress(Progress):
    def __init__(self, days: int) -> None:
        console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        super().__init__(
            *(BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.description}")),
            console=console,
            transient=True,
            refresh_per_second=2,
            speed_estimate_period=600,
            disable=not console.is_terminal,
        )
        self._task = self.add_task("Asking the PACS", total=days)
        self._advanced_at = self._printed_at = time.monotonic()
        self._reason = ""

    def advanced(self, days: float, tally: Counter[Outcome]) -> None:
        self.update(self._task, advance=days, description=counts(tally))
        self._advanced_at, self._reason = time.monotonic(), ""
        if self.disable and self._advanced_at - self._printed_at > _LINE_SECONDS:
            self.console.print(f"{self.tasks[0].percentage:.0f}% of the days: {counts(tally)}")
            self._printed_at = self._advanced_at

    def waiting(self, reason: str) -> None:
        if reason != self._reason and time.monotonic() - self._advanced_at > _NOTABLE_PAUSE_SECONDS:
            self.console.print(f"Paused. {reason}")
            self._reason = reason

    def failed(self, study: Match, reason: str) -> None:
        line = f"Study {study['StudyInstanceUID']} of {study['StudyDate']} failed: {reason}."
        self.console.print(printable(line))

"""The last thirty days at a glance, from the roll-up."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from sqlalchemy import Connection, select

from cxr_pacs.inference.assessment import Status
from cxr_pacs.store import drift, rollup
from cxr_pacs.store.tables import images, now
from cxr_pacs.store.tally import Tally, quantile
from cxr_pacs.store.views import FAILED_IMAGE

DAYS = 30
_LATEST_FAILURES = 5


@dataclass(frozen=True)
class Turnaround:
    """Estimated from a histogram."""

    reports: int
    median_seconds: float | None
    p95_seconds: float | None


@dataclass(frozen=True)
class Day:
    day: date
    studies: dict[str, int]
    turnaround: Turnaround

    @property
    def total(self) -> int:
        return sum(self.studies.values())


@dataclass(frozen=True)
class Failure:
    study_id: int
    finished_at: datetime | None
    reason: str | None


@dataclass(frozen=True)
class Overview:
    days: list[Day]
    #: By status, and by reason code, most frequent first.
    studies: dict[str, int]
    images: dict[str, int]
    skipped: dict[str, int]
    failed: dict[str, int]
    turnaround: Turnaround
    latest_failures: list[Failure]
    scanners: list[drift.Scanner]


def overview(connection: Connection) -> Overview:
    today = now().date()
    tallies = rollup.tallies(connection, drift.window_start(today))
    period = [today - timedelta(days=back) for back in reversed(range(DAYS))]
    shown = {day: tallies.get(day) or Tally() for day in period}
    month = list(shown.values())
    failures = select(images.c.study_id, images.c.finished_at, images.c.reason).where(FAILED_IMAGE)
    latest = connection.execute(failures.order_by(images.c.study_id.desc()).limit(_LATEST_FAILURES))
    return Overview(
        days=[Day(day, tally.studies, _turnaround([tally])) for day, tally in shown.items()],
        studies=_sum(tally.studies for tally in month),
        images=_sum(tally.images for tally in month),
        skipped=_sum(tally.reasons.get(Status.SKIPPED, {}) for tally in month),
        failed=_sum(tally.reasons.get(Status.FAILED, {}) for tally in month),
        turnaround=_turnaround(month),
        latest_failures=[Failure(*row) for row in latest],
        scanners=drift.scanners(tallies, today),
    )


def _sum(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, counts), Counter[str]()).most_common())


def _turnaround(tallies: Sequence[Tally]) -> Turnaround:
    histogram = [sum(bucket) for bucket in zip(*(tally.turnaround for tally in tallies), strict=True)]
    return Turnaround(sum(histogram), quantile(histogram, 0.5), quantile(histogram, 0.95))

"""The anonymous counts of one day's studies."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date

from pydantic import BaseModel
from sqlalchemy import Connection, func, select

from cxr_pacs.inference.assessment import Status
from cxr_pacs.store.tables import SUPERSEDED, Priority, images, studies
from cxr_pacs.store.views import all_studies, keys, received

#: The upper bounds of the turnaround histogram, in seconds. A last bucket takes the rest.
BOUNDS = (0.25, 0.5, 1, 1.5, 2, 2.25, 2.5, 3, 3.5, 4, 5, 7, 10, 15, 20, 30, 60, 120, 300, 900, 3600, 86400)


class Flags(BaseModel):
    """What one model made of one scanner's images."""

    scanner: str
    model: str
    analyzed: int
    flagged: dict[str, int]


class Tally(BaseModel):
    #: By status.
    studies: dict[str, int] = {}
    images: dict[str, int] = {}
    #: Images by status, then by reason code.
    reasons: dict[str, dict[str, int]] = {}
    # The rest leaves backfill out: it is neither urgent nor a sample of today's patients.
    turnaround: list[int] = [0] * (len(BOUNDS) + 1)
    turnaround_seconds: float = 0
    flags: list[Flags] = []


def count_day(connection: Connection, day: date) -> Tally:
    tally = Tally()
    by_status = select(studies.c.status, func.count()).where(*received(day, day)).group_by(studies.c.status)
    tally.studies = {status: n for status, n in connection.execute(by_status) if status != SUPERSEDED}
    _count_images(connection, day, tally)
    _count_turnaround(connection, day, tally)
    return tally


def quantile(histogram: Sequence[int], share: float) -> float | None:
    """Interpolated within its bucket, as Prometheus does. In the last bucket, that bucket's lower bound."""
    rank = share * sum(histogram)
    for low, high, count in zip((0, *BOUNDS), (*BOUNDS, BOUNDS[-1]), histogram, strict=True):
        if count and rank <= count:
            return round(low + (high - low) * rank / count, 2)
        rank -= count
    return None


def _count_images(connection: Connection, day: date, tally: Tally) -> None:
    names = ("status", "reason_code", "scanner", "model_name", "model_version", "flagged")
    group = [studies.c.priority, *(images.c[name] for name in names)]
    query = select(*group, func.count().label("n")).join_from(studies, images).group_by(*group)
    analyzed: Counter[tuple[str, str]] = Counter()
    flagged: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for row in connection.execute(query.where(*received(day, day), ~images.c.superseded)):
        tally.images[row.status] = tally.images.get(row.status, 0) + row.n
        if row.reason_code:
            reasons = tally.reasons.setdefault(row.status, {})
            reasons[row.reason_code] = reasons.get(row.reason_code, 0) + row.n
        if row.status == Status.ANALYZED and row.priority != Priority.BACKFILL:
            source = row.scanner, f"{row.model_name} {row.model_version}"
            analyzed[source] += row.n
            for key in keys(row.flagged):
                flagged[source][key] += row.n
    tally.flags = [
        Flags(scanner=scanner, model=model, analyzed=count, flagged=flagged[scanner, model])
        for (scanner, model), count in analyzed.items()
    ]


def _count_turnaround(connection: Connection, day: date, tally: Tally) -> None:
    view = all_studies.c
    wanted = view.origin != "backfill", view.status != SUPERSEDED, *received(day, day, view.received_at)
    for seconds in connection.scalars(select(view.turnaround_seconds).where(*wanted)):
        if seconds is not None:
            tally.turnaround[bisect_left(BOUNDS, seconds)] += 1
            tally.turnaround_seconds += seconds

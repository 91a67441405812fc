"""Daily counts, so that the overview and the metrics cost the same after a million studies.

Whatever changes a study leaves an entry in the audit trail, and writers take turns, so the entries commit in
the order of their ids. The roll-up follows them, and counts each day that they touch again from its rows. A
retry, a correction or an erasure therefore needs no bookkeeping of its own.
"""

import time
from datetime import date

from sqlalchemy import Connection, Date, Row, func, select

from cxr_pacs.inference.assessment import Status
from cxr_pacs.store.audit import Action
from cxr_pacs.store.database import Database
from cxr_pacs.store.tables import audit, counters, days, studies
from cxr_pacs.store.tally import Tally, count_day
from cxr_pacs.store.views import received

_PLACE = "audit_id"
_ENTRIES_AT_ONCE = 20_000
_SECONDS_AT_ONCE = 0.25
#: Counting takes about 30 µs a study, so this holds even a day of backfill to under 1% of a core.
_REST_PER_STUDY = 0.005

_POSITION = select(
    select(counters.c.value).where(counters.c.name == _PLACE).scalar_subquery(),
    select(func.max(audit.c.id)).scalar_subquery(),
)
_STALE = select(days).where(days.c.changed > days.c.counted).order_by(days.c.day.desc())


def refresh(database: Database) -> bool:
    """Do a moment's work, the newest day first. False if there was none to do."""
    followed = _follow_audit(database)
    with database.read() as connection:
        due = connection.execute(_STALE.where(days.c.rest_until <= time.time()).limit(32)).all()
    deadline = time.monotonic() + _SECONDS_AT_ONCE
    for row in due:
        _recount(database, row)
        if time.monotonic() > deadline:
            break
    return followed or bool(due)


def tallies(connection: Connection, since: date) -> dict[date, Tally]:
    rows = connection.execute(
        select(days.c.day, days.c.tally).where(days.c.day >= since).order_by(days.c.day)
    )
    return {day: Tally.model_validate(tally) for day, tally in rows}


def totals(connection: Connection) -> dict[str, float]:
    """The sums of `_totals_of` over all time. They never fall, so Prometheus can take rates of them."""
    return {row.name: row.value for row in connection.execute(select(counters))}


def _follow_audit(database: Database) -> bool:
    with database.read() as connection:
        place, newest = (int(value or 0) for value in connection.execute(_POSITION).one())
        if newest <= place:
            return False
        end = min(newest, place + _ENTRIES_AT_ONCE)
        touched = _days_touched(connection, place, end)
    with database.write(durable=False) as connection:
        if (connection.execute(_POSITION).one()[0] or 0) != place:
            return True  # Another process was first.
        known = set(connection.scalars(select(days.c.day).where(days.c.day.in_(touched))))
        connection.execute(days.update().where(days.c.day.in_(known)).values(changed=end))
        if touched - known:
            connection.execute(days.insert(), [{"day": day, "changed": end} for day in touched - known])
        _add(connection, _PLACE, end - place)
    return True


def _days_touched(connection: Connection, after: int, end: int) -> set[date]:
    entries = (audit.c.id > after) & (audit.c.id <= end)
    changes = audit.c.action.not_in([Action.VIEW, Action.EXPORT])
    # A look-up for each entry. Given a join, PostgreSQL reads every study.
    arrival = select(func.date(studies.c.received_at, type_=Date)).where(studies.c.id == audit.c.study_id)
    arrivals = select(arrival.scalar_subquery()).select_from(audit).where(entries, changes)
    touched = set(filter(None, connection.scalars(arrivals.distinct())))
    # An erased study has no row left to give its day. A day's range of ids does.
    erasures = entries & (audit.c.action == Action.ERASURE)
    if erased := connection.scalars(select(audit.c.study_id).where(erasures)).all():
        for row in connection.execute(select(days.c.day, days.c.first_study_id, days.c.last_study_id)):
            if row.first_study_id is None or any(
                each is None or row.first_study_id <= each <= row.last_study_id for each in erased
            ):
                touched.add(row.day)
    return touched


def _recount(database: Database, row: Row) -> None:
    with database.read() as connection:
        ids = select(func.min(studies.c.id + 0), func.max(studies.c.id + 0))  # Or the planner walks every id.
        first, last = connection.execute(ids.where(*received(row.day, row.day))).one()
        tally = count_day(connection, row.day)
    saving = days.update().where(days.c.day == row.day, days.c.counted == row.counted)
    values = {
        "counted": row.changed,
        "rest_until": time.time() + _REST_PER_STUDY * sum(tally.studies.values()),
        "first_study_id": first,
        "last_study_id": last,
        "tally": tally.model_dump(),
    }
    before = _totals_of(Tally.model_validate(row.tally))
    with database.write(durable=False) as connection:
        if connection.execute(saving.values(values)).rowcount:
            for name, value in _totals_of(tally).items():
                if value > before[name]:
                    _add(connection, name, value - before[name])


def _totals_of(tally: Tally) -> dict[str, float]:
    return {
        "studies": sum(tally.studies.values()),
        **{f"images_{status}": tally.images.get(status, 0) for status in Status},
        **{f"turnaround_{index}": count for index, count in enumerate(tally.turnaround)},
        "turnaround_seconds": tally.turnaround_seconds,
    }


def _add(connection: Connection, name: str, amount: float) -> None:
    raising = counters.update().where(counters.c.name == name).values(value=counters.c.value + amount)
    if not connection.execute(raising).rowcount:
        connection.execute(counters.insert().values(name=name, value=amount))

"""How the service is doing now, for `status`, the console, /readyz and /metrics. No patient data."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, func, select

from cxr_pacs.settings import Settings
from cxr_pacs.store import processes, tables
from cxr_pacs.store.audit import Action
from cxr_pacs.store.files import FileStore
from cxr_pacs.store.jobs import WORKERS, State, Step
from cxr_pacs.store.tables import audit, deliveries, jobs, now, result_objects

#: Beyond the longest that one step may take: time for a lost lease to run out and the step to start again.
_GRACE_SECONDS = 15
_LATEST_ENTRIES = 1000


@dataclass(frozen=True)
class Process:
    role: str
    host: str
    pid: int
    capacity: int
    detail: str
    started_at: datetime


@dataclass(frozen=True)
class Destination:
    name: str
    address: str
    pending: int
    parked: int
    #: For how long results have waited with none delivered.
    stalled_seconds: float
    delivered_at: datetime | None
    error: str | None
    failing_since: datetime | None


@dataclass(frozen=True)
class Health:
    ready: bool
    #: Why it is not ready, and what else needs a person.
    problems: list[str]
    warnings: list[str]
    #: The workers' jobs, by state.
    queue: dict[str, int]
    #: For how long work has waited with none finished.
    stalled_seconds: float
    processes: list[Process]
    destinations: list[Destination]
    disk_free_bytes: int | None
    disk_reserve_bytes: int


def health(connection: Connection, settings: Settings) -> Health:
    lanes: dict[str, Counter[str]] = defaultdict(Counter)
    counting = select(jobs.c.state, jobs.c.lane, func.count()).group_by(jobs.c.state, jobs.c.lane)
    for state, lane, count in connection.execute(counting):
        lanes[lane][state] = count
    queue = lanes.pop(WORKERS, Counter())
    alive = [
        Process(row.role, row.host, row.pid, row.capacity, row.detail, row.started_at)
        for row in processes.alive(connection)
    ]
    stalled = _workers_stalled(connection, settings) if queue.total() > queue[State.PARKED] else 0
    destinations = _destinations(connection, lanes)
    files = FileStore(settings)
    free = files.free_bytes() if files.data_dir.is_dir() else None
    problems = [*_absent(alive), *_stuck(stalled, destinations, settings), *_no_room(free, files)]
    return Health(
        ready=not problems,
        problems=problems,
        warnings=_warnings(queue, destinations),
        queue={state: queue[state] for state in State},
        stalled_seconds=stalled,
        processes=alive,
        destinations=destinations,
        disk_free_bytes=free,
        disk_reserve_bytes=files.reserve,
    )


def _absent(alive: list[Process]) -> list[str]:
    roles = {each.role for each in alive}
    return [f"No {role} is running." for role in ("listener", "dispatcher", "worker") if role not in roles]


def _stuck(stalled: float, destinations: list[Destination], settings: Settings) -> list[str]:
    """A destination that is down is no fault of ours. One that nobody is even trying is."""
    problems = [
        f"Results have waited {each.stalled_seconds:.0f} s for {each.name}, and nothing is sending them."
        for each in destinations
        if not each.error and each.stalled_seconds > settings.network_timeout + _GRACE_SECONDS
    ]
    if stalled > settings.analysis_timeout + _GRACE_SECONDS:
        problems.insert(0, f"Work is waiting, and none has finished for {stalled:.0f} s.")
    return problems


def _no_room(free: int | None, files: FileStore) -> list[str]:
    if free is None:
        return ["The data folder is missing."]
    return ["Less than disk_reserve_mb is free, so images are refused."] if free < files.reserve else []


def _warnings(queue: Counter[str], destinations: list[Destination]) -> list[str]:
    warnings = [f"{each.name} cannot be reached: {each.error}" for each in destinations if each.error]
    if parked := queue[State.PARKED] + sum(each.parked for each in destinations):
        warnings.append(f"Parked jobs: {parked}. Mend the cause, then run `cxr-pacs retry`.")
    return warnings


def _workers_stalled(connection: Connection, settings: Settings) -> float:
    # A report that waits for its time is not late. A job that waits after an error is.
    is_due = (jobs.c.state != State.WAITING) | (jobs.c.due_at <= time.time()) | jobs.c.error.is_not(None)
    asked = select(func.max(audit.c.at)).where(audit.c.action.in_([Action.RECEIPT, Action.RETRY]))
    due = []
    for step, wait in ((Step.ANALYZE, 0), (Step.REPORT, settings.quiet_seconds)):
        study = _first(jobs.c.study_id, (jobs.c.step == step) & is_due)
        if moment := connection.scalar(asked.where(audit.c.study_id == study)):
            due.append(moment + timedelta(seconds=wait))
    progress = _latest(connection, audit.c.action.in_([Action.ANALYSIS, Action.REPORT]))
    return _since(min(due, default=None), progress)


def _destinations(connection: Connection, lanes: dict[str, Counter[str]]) -> list[Destination]:
    """Those in the listener's settings, and any former one that still has parked results."""
    known = {row.name: row._asdict() for row in connection.execute(select(tables.destinations))}
    found = []
    for name in sorted({*known, *lanes}):
        row, parked = known.get(name, {}), lanes[name][State.PARKED]
        pending = lanes[name].total() - parked
        stalled = _delivery_stalled(connection, name, row.get("delivered_at")) if pending else 0
        news = {key: row.get(key) for key in ("delivered_at", "error", "failing_since")}
        found.append(Destination(name, row.get("address", "removed"), pending, parked, stalled, **news))
    return found


def _delivery_stalled(connection: Connection, name: str, delivered_at: datetime | None) -> float:
    made = select(result_objects.c.created_at).join(deliveries)
    due = connection.scalar(made.where(deliveries.c.id == _first(jobs.c.subject_id, jobs.c.lane == name)))
    lately = audit.c.id > select(func.max(audit.c.id) - _LATEST_ENTRIES).scalar_subquery()
    answered = (audit.c.action == Action.DELIVERY) & (audit.c.actor == name)
    return _since(due, delivered_at, _latest(connection, lately, answered | (audit.c.action == Action.RETRY)))


def _first(column: ColumnElement[int], which: ColumnElement[bool]) -> ColumnElement[int]:
    """Of the oldest such job that is not parked."""
    query = select(column).where(which, jobs.c.state != State.PARKED)
    return query.order_by(jobs.c.id).limit(1).scalar_subquery()


def _latest(connection: Connection, *which: ColumnElement[bool]) -> datetime | None:
    return connection.scalar(select(audit.c.at).where(*which).order_by(audit.c.id.desc()).limit(1))


def _since(due: datetime | None, *progress: datetime | None) -> float:
    """Seconds since work was due, or since the last sign of progress if that is later."""
    if due is None:
        return 0
    return max(0, round((now() - max(filter(None, [due, *progress]))).total_seconds(), 1))

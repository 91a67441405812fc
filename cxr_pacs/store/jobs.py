"""The queue of record.

A job waits until it is due, is queued in the broker, runs under a lease, and is deleted in the transaction
that saves its outcome. A lease that is not renewed runs out, and the job waits again.
"""

import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Update, bindparam, func, select

from cxr_pacs.store.database import PASSING_FAULTS, Database
from cxr_pacs.store.tables import Priority, jobs

#: The lane of the steps that Celery workers run. Each destination has a lane of its own.
WORKERS = ""
LEASE_SECONDS = 8.0
#: For work that kills its process. The first may have been in a batch, and the fault another job's.
MAX_ATTEMPTS = 4
MAX_BACKOFF_SECONDS = 30.0
_PAUSE_SECONDS = 2


class Step(StrEnum):
    ANALYZE = "analyze"
    REPORT = "report"
    DELIVER = "deliver"


class State(StrEnum):
    WAITING = "waiting"
    QUEUED = "queued"
    RUNNING = "running"
    #: Stopped for a reason that only a person can mend.
    PARKED = "parked"


class Job(NamedTuple):
    id: int
    step: str
    subject_id: int
    study_id: int
    priority: int
    attempts: int
    lease: str | None
    error: str | None


# Statements on the path of every study are built once; building one costs more than running it.
_FIELDS = [jobs.c[name] for name in Job._fields]
_AMONG = jobs.c.id.in_(bindparam("ids", expanding=True))
_HELD = (jobs.c.id == bindparam("job")) & (jobs.c.lease == bindparam("held"))
_DUE = (
    select(*_FIELDS)
    .where(
        jobs.c.state == State.WAITING, jobs.c.lane == bindparam("in_lane"), jobs.c.due_at <= bindparam("now")
    )
    .order_by(jobs.c.priority, jobs.c.study_id, jobs.c.id)
    .limit(bindparam("most"))
)
_COUNT = select(func.count()).where(jobs.c.state == bindparam("state"), jobs.c.lane == WORKERS)
_INSERT = jobs.insert().returning(*_FIELDS)
_QUEUE = jobs.update().where(_AMONG, jobs.c.state == State.WAITING).values(state=State.QUEUED)
_RENEW = jobs.update().where(_AMONG, jobs.c.lease == bindparam("held"))
_RELEASE = jobs.update().where(_HELD).values(lease=None)
_FINISH = jobs.delete().where(_HELD)


def _claiming(which: ColumnElement[bool]) -> Update:
    running = jobs.update().where(which).values(state=State.RUNNING, attempts=jobs.c.attempts + 1)
    return running.returning(*_FIELDS)


_CLAIM_QUEUED = _claiming(_AMONG & (jobs.c.state == State.QUEUED))
_CLAIM_DUE = _claiming(jobs.c.id.in_(_DUE.with_only_columns(jobs.c.id)))


def add(
    connection: Connection,
    step: Step,
    subject_id: int,
    study_id: int,
    priority: int,
    *,
    lane: str = WORKERS,
    due_at: float = 0,
    lease: str | None = None,
) -> Job:
    """With a lease, the job starts out running in the caller's hands."""
    row = {"step": step, "subject_id": subject_id, "study_id": study_id, "priority": priority, "lane": lane}
    if lease:
        row |= {"state": State.RUNNING, "due_at": _lease_end(), "attempts": 1, "lease": lease}
    else:
        row |= {"state": State.WAITING, "due_at": due_at, "attempts": 0}
    return Job(*connection.execute(_INSERT, row).one())


def due(connection: Connection, lane: str, most: int) -> list[Job]:
    """Most urgent first, and within a priority the oldest study first."""
    return [
        Job(*row) for row in connection.execute(_DUE, {"in_lane": lane, "now": time.time(), "most": most})
    ]


def count(connection: Connection, state: State) -> int:
    """Of the workers' jobs."""
    return connection.scalar(_COUNT, {"state": state}) or 0


def mark_queued(connection: Connection, ids: Sequence[int]) -> None:
    connection.execute(_QUEUE, {"ids": ids, "due_at": _lease_end()})


def unqueue(connection: Connection, ids: Sequence[int]) -> None:
    unclaimed = jobs.update().where(jobs.c.id.in_(ids), jobs.c.state == State.QUEUED)
    connection.execute(unclaimed.values(state=State.WAITING, due_at=0))


def claim_queued(database: Database, ids: Sequence[int]) -> list[Job]:
    """The attempt is committed before the work starts, so that one which kills its process still counts."""
    return _claim(database, _CLAIM_QUEUED, {"ids": ids})


def claim_due(database: Database, lane: str, most: int) -> list[Job]:
    return _claim(database, _CLAIM_DUE, {"in_lane": lane, "now": time.time(), "most": most})


def _claim(database: Database, statement: Update, which: dict[str, object]) -> list[Job]:
    with database.write(durable=False) as connection:
        rows = connection.execute(statement, {**which, "lease": secrets.token_hex(8), "due_at": _lease_end()})
        return sorted((Job(*row) for row in rows), key=lambda job: (job.priority, job.study_id, job.id))


@contextmanager
def renewing(database: Database, held: Sequence[Job]) -> Iterator[None]:
    """Keep the lease that these jobs share, and any that join the list, while this process works on them."""
    done = threading.Event()

    def renew() -> None:
        while not done.wait(LEASE_SECONDS / 4):
            with suppress(*PASSING_FAULTS), database.write(durable=False) as connection:
                ids = [job.id for job in held]
                connection.execute(_RENEW, {"ids": ids, "held": held[0].lease, "due_at": _lease_end()})

    if held:
        threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def finish(connection: Connection, job: Job) -> bool:
    """False if the job is no longer the caller's, who must then save nothing."""
    return connection.execute(_FINISH, {"job": job.id, "held": job.lease}).rowcount == 1


def retry(connection: Connection, job: Job, error: str) -> bool:
    """Behind all that has failed less often, or a job that takes long to fail would never leave the head."""
    due_at, priority = time.time() + backoff(job.attempts), max(Priority) + job.attempts
    return _release(connection, job, state=State.WAITING, due_at=due_at, priority=priority, error=error)


def put_back(connection: Connection, job: Job, error: str | None = None) -> bool:
    """As if it had not been claimed. With an error, after a pause: the attempt was not the job's fault."""
    values = {"due_at": time.time() + _PAUSE_SECONDS, "error": error} if error else {"due_at": 0}
    return _release(connection, job, state=State.WAITING, attempts=job.attempts - 1, **values)


def park(connection: Connection, job: Job, error: str) -> bool:
    return _release(connection, job, state=State.PARKED, error=error)


def _release(connection: Connection, job: Job, **values: object) -> bool:
    return connection.execute(_RELEASE, {"job": job.id, "held": job.lease, **values}).rowcount == 1


def take_back(database: Database, *, expired_only: bool = True) -> int:
    """Make leased jobs wait again. Whoever held them finds that out when they try to save."""
    leased: ColumnElement[bool] = jobs.c.state.in_([State.QUEUED, State.RUNNING])
    if expired_only:
        leased &= jobs.c.due_at < time.time()
    with database.read() as connection:
        if not connection.scalar(select(jobs.c.id).where(leased).limit(1)):
            return 0
    with database.write(durable=False) as connection:
        return connection.execute(
            jobs.update().where(leased).values(state=State.WAITING, due_at=0, lease=None)
        ).rowcount


def backoff(failures: int) -> float:
    return min(2.0 ** (min(failures, 16) - 2), MAX_BACKOFF_SECONDS)


def _lease_end() -> float:
    return time.time() + LEASE_SECONDS

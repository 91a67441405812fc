"""A Celery worker can stay alive and take no more tasks. Only progress in the database shows it."""

import logging
import os
import time
from contextlib import suppress

from celery.worker import state
from sqlalchemy import select

from cxr_pacs.store.database import PASSING_FAULTS, Database
from cxr_pacs.store.jobs import State
from cxr_pacs.store.tables import jobs

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 8
_LOOKS = 3


def exit_when_stalled(database: Database) -> None:
    """Once a job has stayed in the broker while this worker did nothing. The supervisor starts a new one."""
    strikes, tasks_before = 0, 0
    queued_before: set[int] = set()
    while strikes < _LOOKS:
        time.sleep(_LOOK_SECONDS)
        queued, tasks = _queued(database), state.all_total_count[0]
        is_idle = tasks == tasks_before and not state.active_requests
        strikes = strikes + 1 if is_idle and queued & queued_before else 0
        queued_before, tasks_before = queued, tasks
    logger.error("This worker gets no tasks although jobs are queued. Do all share one `broker_url`?")
    os._exit(1)


def _queued(database: Database) -> set[int]:
    with suppress(*PASSING_FAULTS), database.read() as connection:
        return set(connection.scalars(select(jobs.c.id).where(jobs.c.state == State.QUEUED)))
    return set()

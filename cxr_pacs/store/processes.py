"""Which processes of the service are alive, on any machine."""

import os
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta

from sqlalchemy import Connection, Row, select

from cxr_pacs.store.database import PASSING_FAULTS, Database
from cxr_pacs.store.tables import now, processes

_BEAT = timedelta(seconds=5)
_SILENCE = 3 * _BEAT


def alive(connection: Connection) -> Sequence[Row]:
    recent = select(processes).where(processes.c.seen_at > now() - _SILENCE)
    return connection.execute(recent.order_by(processes.c.role, processes.c.started_at)).all()


def strike_off(database: Database, pid: int) -> None:
    """For a process of this machine that has ended. If the database is down, its silence does the same."""
    row = (processes.c.host == socket.gethostname()) & (processes.c.pid == pid)
    with suppress(*PASSING_FAULTS), database.write(durable=False) as connection:
        connection.execute(processes.delete().where(row))


@contextmanager
def announced(
    database: Database, role: str, detail: str = "", capacity: int = 0, batch_size: int = 1
) -> Iterator[None]:
    host, pid, started_at, done = socket.gethostname(), os.getpid(), now(), threading.Event()
    row = {
        "host": host,
        "pid": pid,
        "role": role,
        "capacity": capacity,
        "batch_size": batch_size,
        "detail": detail,
    }

    def beat() -> None:
        stale = (processes.c.host == host) & (processes.c.pid == pid) | (
            processes.c.seen_at < now() - _SILENCE
        )
        with suppress(*PASSING_FAULTS), database.write(durable=False) as connection:
            connection.execute(processes.delete().where(stale))
            connection.execute(processes.insert(), {**row, "started_at": started_at, "seen_at": now()})

    def keep_beating() -> None:
        while not done.wait(_BEAT.total_seconds()):
            beat()

    beat()
    threading.Thread(target=keep_beating, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        strike_off(database, pid)

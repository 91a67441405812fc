"""Transactions on SQLite and PostgreSQL.

Writers take turns on both. Each holds its turn for a few statements, never over an analysis or a network
call, so one set of rules is free of races on either database.
"""

import fcntl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from cxr_pacs.errors import UserError
from cxr_pacs.settings import Settings

#: What a full disk or an absent database raises. Such a fault passes, so work is tried again without limit.
PASSING_FAULTS = (OSError, exc.DBAPIError, exc.TimeoutError)

_WAIT_SECONDS = 10
_WRITER_LOCK = int.from_bytes(b"cxr-pacs")


def database_url(settings: Settings) -> URL:
    if not settings.database_url:
        return URL.create("sqlite", database=str(settings.data_dir.resolve() / "cxr-pacs.sqlite"))
    try:
        return make_url(settings.database_url)
    except (ValueError, exc.ArgumentError):
        raise UserError("Invalid setting database_url: it is not a URL.") from None


def describe_fault(error: BaseException) -> str:
    """One line that names no patient: a driver's further lines, or any unforeseen message, may quote one."""
    if not isinstance(error, (UserError, *PASSING_FAULTS)):
        return type(error).__name__
    cause = getattr(error, "orig", None) or error
    return str(cause).partition("\n")[0] or type(cause).__name__


class Database:
    """Connections must not cross a fork, so each process makes its own instance."""

    def __init__(self, settings: Settings) -> None:
        self.url = database_url(settings)
        self.file = Path(self.url.database or "") if self.url.get_backend_name() == "sqlite" else None
        self.engine = _sqlite_engine(self.url) if self.file else _postgresql_engine(self.url)
        self._turn = threading.Lock()

    def __str__(self) -> str:
        return str(self.file or self.url.set(query={}).render_as_string(hide_password=True))

    @contextmanager
    def read(self) -> Iterator[Connection]:
        # Ends in a commit, because psycopg forgets its prepared statements on a rollback.
        with self.engine.begin() as connection:
            yield connection

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[Connection]:
        """Leases and heartbeats need not be durable: a power cut ends them anyway."""
        if not self._turn.acquire(timeout=_WAIT_SECONDS):
            raise TimeoutError("the database is not answering")
        try:
            with (self._write_sqlite if self.file else self._write_postgresql)(durable) as connection:
                yield connection
        finally:
            self._turn.release()

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _write_sqlite(self, durable: bool) -> Iterator[Connection]:
        # SQLite's own waiting polls with long sleeps. A file lock wakes the next writer at once, and keeps
        # checkpoints apart from commits, whose overlap can corrupt a database before SQLite 3.51.3.
        with Path(f"{self.file}.lock").open("ab", buffering=0) as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            with self.engine.begin() as connection:
                if connection.info.get("durable", True) != durable:
                    connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                    connection.info["durable"] = durable
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection

    @contextmanager
    def _write_postgresql(self, durable: bool) -> Iterator[Connection]:
        # The timeout ends the turn of a writer whose machine has frozen.
        timeout = f"set_config('idle_in_transaction_session_timeout', '{_WAIT_SECONDS}s', true)"
        relaxed = "" if durable else ", set_config('synchronous_commit', 'off', true)"
        with self.engine.begin() as connection:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITER_LOCK}), {timeout}{relaxed}")
            yield connection


def _sqlite_engine(url: URL) -> Engine:
    engine = create_engine(url, hide_parameters=True, connect_args={"isolation_level": None})

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgresql_engine(url: URL) -> Engine:
    limits = {"connect_timeout": 5, "keepalives_idle": 30, "tcp_user_timeout": 30_000}
    engine = create_engine(url, hide_parameters=True, pool_pre_ping=True, connect_args=limits)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(f"SET timezone = 'UTC'; SET lock_timeout = '{_WAIT_SECONDS}s'")
        connection.commit()

    return engine

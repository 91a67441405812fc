"""Prepare the data folder and the database, run some roles, and say what is running."""

import importlib
import logging
import multiprocessing
import os
import socket
import sqlite3
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial

from cxr_pacs import DISCLAIMER, __version__
from cxr_pacs.inference.engines import resolve_device
from cxr_pacs.service import logs, roles
from cxr_pacs.service.supervisor import supervise
from cxr_pacs.service.takeover import taking_over
from cxr_pacs.settings import Settings
from cxr_pacs.store import processes
from cxr_pacs.store.database import Database
from cxr_pacs.store.files import FileStore
from cxr_pacs.store.schema import open_database
from cxr_pacs.web.token import ensure_token, token_path

logger = logging.getLogger(__name__)


def start(settings: Settings, names: Sequence[str]) -> None:
    os.umask(0o077)
    # The processes are the parallelism. Thread pools inside them would only compete.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    multiprocessing.current_process().name = "supervisor"
    logs.configure(settings)
    if "worker" in names:
        resolve_device(settings.device)
    FileStore(settings).create()
    database = open_database(settings, migrate=True)
    if "console" in names:
        ensure_token(settings)
        settings = _with_free_web_port(settings)
    importlib.import_module("cxr_pacs.dimse.entity")  # Once, for all the children.
    with taking_over(settings, database) if "dispatcher" in names else nullcontext():
        database.close()
        supervise(
            {name: partial(getattr(roles, name), settings) for name in names},
            on_ready=partial(_announce, settings, database),
            on_exit=partial(_strike_off, database),
        )


def _strike_off(database: Database, pid: int) -> None:
    processes.strike_off(database, pid)
    database.close()


def _with_free_web_port(settings: Settings) -> Settings:
    """Another program on the default port is no reason to turn images away."""
    if "web_port" not in settings.model_fields_set and ":" not in settings.web_host:
        for port in (settings.web_port, 0):
            try:
                with socket.create_server((settings.web_host, port)) as probe:
                    return settings.model_copy(update={"web_port": probe.getsockname()[1]})
            except OSError:
                continue
    return settings


def _announce(settings: Settings, database: Database, words: dict[str, str]) -> None:
    lines = {
        "Listening as": words.get("listener"),
        "Results go to": words.get("dispatcher")
        or ("dispatcher" in words and "the database only (no --pacs)"),
        "Workers": words.get("worker"),
        "Console": "console" in words and f"{words['console']} (the token is in {token_path(settings)})",
        "Database": f"{database} (SQLite {sqlite3.sqlite_version})" if database.file else database,
        "Files": settings.data_dir.resolve(),
    }
    said = [f"{label:<14}{value}" for label, value in lines.items() if value]
    heading = f"cxr-pacs {__version__} is ready. {DISCLAIMER}"
    if settings.log_format == "json":
        logger.info("%s %s", heading, "; ".join(" ".join(line.split()) for line in said))
    else:
        print(heading, *(f"  {line}" for line in said), sep="\n", flush=True)

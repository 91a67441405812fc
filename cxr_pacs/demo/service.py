"""`cxr-pacs serve` in a process of its own, on free loopback ports."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import func, select

from cxr_pacs.errors import UserError
from cxr_pacs.settings import ENVIRONMENT_PREFIX, Settings
from cxr_pacs.store.database import Database
from cxr_pacs.store.jobs import State
from cxr_pacs.store.tables import jobs

_PATIENCE_SECONDS = 120


@contextmanager
def running(folder: Path, pacs: str) -> Iterator[Settings]:
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        ports = {"port": one.getsockname()[1], "web_port": other.getsockname()[1]}
    values = {"pacs": pacs, "host": "127.0.0.1", "data_dir": str(folder / "service"), **ports}
    values |= {"workers": 1, "quiet_seconds": 0.5, "disk_reserve_mb": 50}
    config, log = folder / "settings.toml", folder / "service.log"
    config.write_text(
        "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items())
    )
    # A site's own variables would point the demo at its real database.
    environment = {
        key: value for key, value in os.environ.items() if not key.upper().startswith(ENVIRONMENT_PREFIX)
    }
    command = [sys.executable, "-m", "cxr_pacs", "serve", "--config", str(config)]
    with (
        log.open("w") as errors,
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        try:
            if not (process.stdout and process.stdout.readline()):
                raise UserError(f"The service did not start:\n{log.read_text()}")
            yield Settings.model_validate(values)
        finally:
            process.terminate()


def wait_until_done(database: Database) -> None:
    unfinished = select(func.count()).where(jobs.c.state != State.PARKED)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with database.read() as connection:
            if not connection.scalar(unfinished):
                return
        time.sleep(0.05)
    raise UserError(f"The service did not finish within {_PATIENCE_SECONDS} seconds.")

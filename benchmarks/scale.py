"""The console, the dispatcher and an export on a database of a million studies.

python -m benchmarks.scale [--postgresql] [--studies N] [--export-rows N]
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import date, timedelta
from itertools import islice
from pathlib import Path

import httpx
import psutil
from sqlalchemy import text

from benchmarks import made_up_site
from cxr_pacs.store import audit, jobs, rollup
from cxr_pacs.store.database import Database
from cxr_pacs.store.schema import open_database
from cxr_pacs.web.token import ensure_token
from tests.support.servers import postgresql
from tests.support.service import COMMAND, Service

#: More than ten, since PostgreSQL may change to a generic plan after that many runs of a statement.
REPEATS = 15
DAYS, SCANNERS, BACKLOG = 1000, 20, 1000


def pages(studies: int) -> dict[str, str]:
    middle, long_ago = studies // 2 + 1, date.today() - timedelta(days=DAYS // 2)
    return {
        "Study list": "/",
        "By accession": f"/?q=A{10_000_000 + middle}",
        "By patient ID": f"/?q=P{1_000_000 + middle // 4}",
        "By a name that 1 in 16 have": "/?q=smith",
        "By a name that 1 in 176 have": "/?q=smith,anna",
        "By a term that matches nothing": "/?q=nobody",
        "By the commoner name, and failed": "/?q=smith&status=failed",
        "By a day long ago": f"/?received_from={long_ago}&received_to={long_ago}",
        "Failed": "/?status=failed",
        "Parked": "/?delivery=parked",
        "Flagged for a common finding": "/?finding=mass",
        "Flagged for a finding that never is": "/?finding=hernia",
        "The same, and analyzed": "/?finding=hernia&status=analyzed",
        "A study": f"/studies/{middle}",
        "Overview": "/overview",
        "/api/studies": "/api/studies",
        "/readyz": "/readyz",
        "/metrics": "/metrics",
    }


def milliseconds(action: Callable[[], object], repeats: int = REPEATS) -> list[float]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - start))
    return times


def children_cpu_seconds() -> float:
    """Of the web process and the database server, with those of their children that have ended."""
    total = 0.0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:4])
    return total


def time_pages(service: Service, studies: int) -> None:
    headers = {"Authorization": f"Bearer {ensure_token(service.settings)}"}
    address = f"http://127.0.0.1:{service.settings.web_port}"
    with service, httpx.Client(base_url=address, headers=headers, trust_env=False, timeout=120) as client:
        for name, path in pages(studies).items():

            def get(path: str = path) -> None:
                assert client.get(path).status_code == (503 if path == "/readyz" else 200)

            before = children_cpu_seconds()
            times = milliseconds(get)
            cpu = 1000 * (children_cpu_seconds() - before) / REPEATS
            print(f"{name:40}{statistics.median(times):8.0f} ms, slowest {max(times):.0f}, CPU {cpu:.0f}")


def time_dispatch(database: Database, label: str) -> None:
    """The newest studies get a job each, and the dispatcher asks for the next eight."""
    with database.write() as connection:
        for study_id in connection.scalars(
            text(f"SELECT id FROM studies ORDER BY id DESC LIMIT {BACKLOG}")
        ).all():
            jobs.add(connection, jobs.Step.ANALYZE, study_id, study_id, 0)
    with database.read() as connection:
        times = milliseconds(lambda: jobs.due(connection, jobs.WORKERS, 8), 1000)
    print(f"{f'jobs.due, {label}':40}{statistics.median(times):8.2f} ms", flush=True)


def measure_export(service: Service, rows: int) -> None:
    command = [*COMMAND, "results", "--format", "csv"]
    with subprocess.Popen(command, env=service.environment, stdout=subprocess.PIPE) as export:
        assert export.stdout
        process, read = psutil.Process(export.pid), 0
        for mark in (rows // 100, rows):
            read += sum(1 for _ in islice(export.stdout, mark - read))
            memory, cpu = process.memory_info().rss / 2**20, sum(process.cpu_times()[:2])
            print(f"{f'Export, after {read:,} rows':40}{memory:8.0f} MiB, {cpu:.1f} s of CPU", flush=True)
        export.kill()


def touch_and_roll_up(database: Database, study_id: int) -> None:
    with database.write(durable=False) as connection:
        audit.record(connection, audit.Action.RETRY, "benchmark", study_id, "")
    made_up_site.roll_up(database)


def filled(folder: Path, url: str | None, studies: int) -> Service:
    service = Service(folder, commands=["web"], database_url=url)
    service.settings.data_dir.mkdir()
    open_database(service.settings, migrate=True).close()
    made_up_site.fill(service.database, studies, DAYS, SCANNERS)
    return service


def measure(service: Service, studies: int, export_rows: int) -> None:
    database = service.database
    [first] = milliseconds(lambda: made_up_site.roll_up(database), 1)
    idle = statistics.median(milliseconds(lambda: rollup.refresh(database)))
    print(f"{'Roll-up':40}{idle:8.2f} ms when idle, {first / 1000:.0f} s from nothing")
    recount = statistics.median(milliseconds(lambda: touch_and_roll_up(database, studies // 2)))
    print(f"{'Roll-up of one changed day':40}{recount:8.0f} ms")
    time_dispatch(database, f"{studies:,} studies")
    time_pages(service, studies)
    measure_export(service, export_rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", action="store_true", help="start a server in place of SQLite")
    parser.add_argument("--studies", type=int, default=1_000_000)
    parser.add_argument("--export-rows", type=int, default=200_000, help="where to stop the export")
    options = parser.parse_args()
    for studies in (BACKLOG, options.studies):
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            service = filled(
                folder, stack.enter_context(postgresql()) if options.postgresql else None, studies
            )
            if studies == options.studies:
                measure(service, studies, min(options.export_rows, studies * 9 // 10))
            else:
                time_dispatch(service.database, f"{studies:,} studies")


if __name__ == "__main__":
    main()

"""Runs the demo, and tells what happened."""

import signal
import tempfile
import time
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from sqlalchemy import select

from cxr_pacs.demo import service
from cxr_pacs.demo.stand_in import StandInPacs
from cxr_pacs.errors import UserError
from cxr_pacs.inference.assessment import Status
from cxr_pacs.peers import Destination
from cxr_pacs.reporting.reading import ReadReport, read_report, summary_png
from cxr_pacs.reporting.wording import percent
from cxr_pacs.settings import Settings
from cxr_pacs.store.database import Database
from cxr_pacs.store.tables import images
from cxr_pacs.web.token import ensure_token

_FILMS = {"chest": "RG1_UNCR.dcm", "leg": "RG3_UNCR.dcm"}


def run(*, stay: bool) -> None:
    console, folder = (
        Console(markup=False, highlight=False, soft_wrap=True),
        Path(tempfile.mkdtemp("", "cxr-pacs-demo-")),
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    pacs = StandInPacs(folder / "pacs")
    console.print(f"A stand-in PACS is listening as {pacs.address}. Starting the service...")
    with service.running(folder, pacs.address) as settings:
        address = Destination.model_validate(f"{settings.ae_title}@{settings.host}:{settings.port}")
        console.print(f"The PACS pushes two real films, a chest and a lower leg, to {address}.")
        pacs.push([Path(str(files("data_store"))) / "data" / name for name in _FILMS.values()], address)
        database = Database(settings)
        service.wait_until_done(database)
        if not (pacs.folder / "report.dcm").exists():
            raise UserError(f"No report came back. See {folder / 'service.log'}.")
        _show_report(console, read_report((pacs.folder / "report.dcm").read_bytes()))
        _show_skipped(console, database)
        _show_files(console, pacs.folder, settings)
        if stay:
            _stay(console, settings)


def _show_report(console: Console, report: ReadReport) -> None:
    console.print("\nThe chest: read back from the SR that the PACS received", style="bold")
    console.print(report.summary)
    table = Table("Finding", "Probability", "Threshold", "", box=box.SIMPLE_HEAD)
    table.columns[1].justify = table.columns[2].justify = "right"
    for each in report.findings:
        cells = each.name, percent(each.probability), percent(each.threshold), "flagged" * each.positive
        table.add_row(*cells, style="bold yellow" if each.positive else None)
    console.print(table, soft_wrap=False)


def _show_skipped(console: Console, database: Database) -> None:
    with database.read() as connection:
        rows = connection.execute(select(images.c.status, images.c.reason).order_by(images.c.id)).all()
    for name, row in zip(_FILMS, rows, strict=True):
        if row.status != Status.ANALYZED:
            console.print(f"The {name}: {row.status}", style="bold")
            console.print(row.reason)


def _show_files(console: Console, received: Path, settings: Settings) -> None:
    picture = received / "summary.png"
    picture.write_bytes(summary_png((received / "summary.dcm").read_bytes()))
    console.print("\nFiles", style="bold")
    console.print(f"The SR             {received / 'report.dcm'}")
    console.print(f"The summary image  {received / 'summary.dcm'}")
    console.print(f"The same as a PNG  {picture}")
    console.print(f"The database       cxr-pacs results --data-dir {settings.data_dir}")


def _stay(console: Console, settings: Settings) -> None:
    console.print(f"\nThe console is at http://{settings.web_host}:{settings.web_port}/", style="bold")
    console.print(f"Sign in with the token {ensure_token(settings)}\nPress Ctrl-C to stop.")
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(60)

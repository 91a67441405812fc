"""The `cxr-pacs` command."""

import sys

import typer

from cxr_pacs import DISCLAIMER
from cxr_pacs.cli import analyze, backfill, demo, doctor, forget, model, results, retry, serve, status
from cxr_pacs.errors import UserError

app = typer.Typer(
    help=f"Chest X-ray findings for any PACS. {DISCLAIMER}",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # A pretty traceback would print local variables, and with them patients' details.
    pretty_exceptions_enable=False,
)
for command in (demo.demo, serve.serve, serve.listen, serve.work, serve.web):
    app.command()(command)
for command in (analyze.analyze, results.results, status.status):
    app.command()(command)
for command in (doctor.doctor, retry.retry, backfill.backfill, forget.forget):
    app.command()(command)
app.add_typer(model.app, name="model")


def main() -> None:
    try:
        app()
    except UserError as error:
        sys.exit(f"Error: {error}")

"""`cxr-pacs results`."""

import sys
from contextlib import closing, suppress
from datetime import date
from enum import StrEnum
from io import TextIOWrapper
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import BadParameter, Option

from cxr_pacs import DISCLAIMER
from cxr_pacs.cli import options
from cxr_pacs.cli.dates import parse_date
from cxr_pacs.cli.site import user_name
from cxr_pacs.errors import UserError

if TYPE_CHECKING:
    from cxr_pacs.store.database import Database
    from cxr_pacs.store.results import ResultFilter


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


class ImageStatus(StrEnum):
    ANALYZED = "analyzed"
    SKIPPED = "skipped"
    FAILED = "failed"
    PENDING = "pending"


def _day(flag: str, text: str) -> Any:
    return Option(flag, parser=parse_date, metavar="DATE", help=text)


def _probability(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (value := float(text[:-1]) / 100 if text.endswith("%") else float(text)) <= 1:
            return value
    raise BadParameter("a probability is from 0 to 1, such as 0.8 or 80%.")


def _bound(text: str) -> Any:
    return Option(parser=_probability, metavar="P", help=text)


def _text(text: str) -> str:
    if not text.isprintable():
        raise BadParameter("it holds a character that cannot be printed.")
    return text.strip()


def results(
    form: Annotated[
        Format, Option("--format", case_sensitive=False, help="JSON is one line per image.")
    ] = Format.TABLE,
    study_from: Annotated[date | None, _day("--from", "The first study date, as YYYY-MM-DD.")] = None,
    study_to: Annotated[date | None, _day("--to", "The last study date.")] = None,
    received_from: Annotated[date | None, _day("--received-from", "The first day of arrival (UTC).")] = None,
    received_to: Annotated[date | None, _day("--received-to", "The last day of arrival (UTC).")] = None,
    patient: Annotated[str | None, Option(parser=_text, metavar="ID", help="A patient ID.")] = None,
    accession: Annotated[str | None, Option(parser=_text, metavar="NO", help="An accession number.")] = None,
    status: Annotated[ImageStatus | None, Option(case_sensitive=False, help="The image's status.")] = None,
    finding: Annotated[
        str | None, Option(parser=_text, metavar="KEY", help="Flagged for this, or within the bounds below.")
    ] = None,
    min_probability: Annotated[float | None, _bound("At least this, for --finding or else for any.")] = None,
    max_probability: Annotated[float | None, _bound("At most this.")] = None,
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """Print stored results, one per image, oldest first."""
    from cxr_pacs.settings import load_settings
    from cxr_pacs.store.database import PASSING_FAULTS, describe_fault
    from cxr_pacs.store.results import ResultFilter
    from cxr_pacs.store.schema import open_database

    wanted = ResultFilter(
        study_from=study_from,
        study_to=study_to,
        received_from=received_from,
        received_to=received_to,
        patient=patient,
        accession=accession,
        status=status,
        finding=finding,
        min_probability=min_probability,
        max_probability=max_probability,
    )
    with closing(open_database(load_settings(config, data_dir=data_dir))) as database:
        try:
            _export(database, wanted, form)
        except BrokenPipeError:
            raise  # `| head` has seen enough, and Typer ends quietly.
        except PASSING_FAULTS as error:
            raise UserError(f"The export is incomplete: {describe_fault(error)}") from None
    print(DISCLAIMER, file=sys.stderr)


def _export(database: "Database", wanted: "ResultFilter", form: Format) -> None:
    from cxr_pacs.cli import result_formats
    from cxr_pacs.store import audit
    from cxr_pacs.store.results import findings_among, stream

    with database.read() as connection:
        wanted = wanted.checked(connection)
        columns = findings_among(connection, wanted) if form == Format.CSV else []
    with database.write() as connection:
        audit.record(connection, audit.Action.EXPORT, user_name(), None, wanted.describe(form))
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")
    if form == Format.CSV:
        result_formats.print_csv(stream(database, wanted), columns)
    elif form == Format.JSON:
        result_formats.print_json(stream(database, wanted))
    else:
        result_formats.print_table(stream(database, wanted), wanted.finding)
    sys.stdout.flush()

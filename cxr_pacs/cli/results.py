"""`cxr-pacs results`."""

import os
import pwd
import sys
from contextlib import closing
from datetime import date
from enum import StrEnum
from typing import Annotated, Any

from typer import BadParameter, Option

from cxr_pacs import DISCLAIMER
from cxr_pacs.cli import options
from cxr_pacs.cli.dates import parse_date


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
    value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if not 0 <= value <= 1:
        raise BadParameter("a probability is from 0 to 1, such as 0.8 or 80%.")
    return value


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
    from cxr_pacs.cli import result_formats
    from cxr_pacs.errors import UserError
    from cxr_pacs.settings import load_settings
    from cxr_pacs.store import audit, views
    from cxr_pacs.store.database import PASSING_FAULTS, describe_fault
    from cxr_pacs.store.results import ResultFilter, findings_among, stream
    from cxr_pacs.store.schema import open_database

    views.check_period(study_from, study_to)
    views.check_period(received_from, received_to)
    with closing(open_database(load_settings(config, data_dir=data_dir))) as database:
        try:
            with database.read() as connection:
                key = None if finding is None else views.finding_key(connection, finding)
                wanted = ResultFilter(
                    *(study_from, study_to, received_from, received_to),
                    *(patient, accession, status, key, min_probability, max_probability),
                )
                columns = findings_among(connection, wanted) if form == Format.CSV else []
            with database.write() as connection:
                audit.record(connection, audit.Action.EXPORT, _user(), None, wanted.describe(form))
            if form == Format.CSV:
                result_formats.print_csv(stream(database, wanted), columns)
            elif form == Format.JSON:
                result_formats.print_json(stream(database, wanted))
            else:
                result_formats.print_table(stream(database, wanted), key)
            sys.stdout.flush()
        except BrokenPipeError:
            raise  # `| head` has seen enough, and Typer ends quietly.
        except PASSING_FAULTS as error:
            raise UserError(f"The export is incomplete: {describe_fault(error)}") from None
    print(DISCLAIMER, file=sys.stderr)


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"

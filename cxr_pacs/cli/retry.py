"""`cxr-pacs retry`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from cxr_pacs.cli import options
from cxr_pacs.cli.site import database_of, user_name
from cxr_pacs.errors import UserError

if TYPE_CHECKING:
    from cxr_pacs.store.database import Database


def retry(
    study: Annotated[
        str | None, Argument(help="An accession number or a Study Instance UID. [default: every study]")
    ] = None,
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """Queue failed analyses and parked reports and deliveries again."""
    from cxr_pacs.pipeline import retry as step
    from cxr_pacs.settings import load_settings

    with database_of(load_settings(config, data_dir=data_dir)) as database:
        ids = [None] if study is None else _study_ids(database, study.strip())
        each = [step.retry(database, actor=user_name(), study_id=study_id) for study_id in ids]
    done = step.Retried(*map(sum, zip(*each, strict=True)))
    if done.images or done.reports or done.deliveries:
        print(
            f"Queued again: images {done.images:,}, reports {done.reports:,}, deliveries {done.deliveries:,}."
        )
    elif not done.images_gone:
        print("Nothing has failed or is parked.")
    if done.images_gone:
        print(f"Failed images that are no longer stored: {done.images_gone:,}.")


def _study_ids(database: "Database", name: str) -> list[int]:
    from sqlalchemy import select

    from cxr_pacs.store.tables import studies

    if not name or not name.isprintable():
        raise UserError("Give an accession number or a Study Instance UID, or nothing for every study.")
    named = (studies.c.accession_number == name) | (studies.c.study_instance_uid == name)
    with database.read() as connection:
        if ids := list(connection.scalars(select(studies.c.id).where(named))):
            return ids
    raise UserError("No study has that accession number or Study Instance UID.")

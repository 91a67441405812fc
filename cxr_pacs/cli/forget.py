"""`cxr-pacs forget`."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, confirm

from cxr_pacs.cli import options
from cxr_pacs.cli.site import database_of, user_name
from cxr_pacs.errors import UserError

if TYPE_CHECKING:
    from sqlalchemy import Row

    from cxr_pacs.pipeline.forget import Erasure
    from cxr_pacs.store.files import FileStore


def forget(
    patient_id: Annotated[str, Argument(help="The patient's ID, exactly.")],
    issuer: Annotated[
        str | None,
        Option(metavar="NAME", help="Its Issuer of Patient ID, or '' for none, if several use the ID."),
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask, and print no patient's details.")] = False,
    data_dir: options.DataDir = None,
    config: options.Config = None,
) -> None:
    """Erase one patient's images, results and pending work for good."""
    from cxr_pacs.pipeline import forget as step
    from cxr_pacs.settings import load_settings
    from cxr_pacs.store import scrub
    from cxr_pacs.store.files import FileStore

    patient_id, issuer = patient_id.strip(), issuer and issuer.strip()
    if not f"{patient_id}{issuer}".isprintable():
        raise UserError("The patient ID or the issuer holds a character that cannot be printed.")
    settings = load_settings(config, data_dir=data_dir)
    files = FileStore(settings)
    with database_of(settings) as database:
        files.check_exists()
        if resumed := scrub.finish(database):
            print("An earlier erasure was interrupted. Its traces have now been removed from the database.")
        with database.read() as connection:
            erasure = step.plan(connection, patient_id, issuer)
        if not erasure.studies:
            if resumed:
                return
            raise UserError(f"No study has exactly that patient ID{'' if issuer is None else ' and issuer'}.")
        _warn_of_absent_files(erasure, files)
        if not yes:
            _confirm(erasure)
        erasure = step.forget(database, files, patient_id, issuer, actor=user_name())
    print(f"Erased. Studies: {len(erasure.studies):,}. Files: {len(erasure.files):,}.")
    if erasure.kept:
        numbers = ", ".join(str(row.id) for row in erasure.kept)
        print(f"Kept under another patient ID or issuer, though an image's UID is the same: study {numbers}.")
    print("The PACS and your backups keep their copies.")


def _warn_of_absent_files(erasure: "Erasure", files: "FileStore") -> None:
    if absent := sum(not files.path(name).exists() for name in erasure.files):
        print(f"{absent} of the patient's files are not in {files.data_dir}.", file=sys.stderr)


def _confirm(erasure: "Erasure") -> None:
    _list("These studies will be erased, with their images and results:", erasure.studies)
    if erasure.misfiled:
        print(f"So will images of this patient that were misfiled under another: {len(erasure.misfiled)}.")
    if erasure.kept:
        _list(
            "These share an image's UID, and stay. If one is the same person's, forget its ID too:",
            erasure.kept,
        )
    try:
        confirm("Erase for good?", abort=True)
    except RuntimeError:  # Typer's Abort: a no, Ctrl-C, or no terminal to answer from.
        raise UserError("Nothing was erased. In a script, give --yes.") from None


def _list(heading: str, studies: Sequence["Row"]) -> None:
    from cxr_pacs.cli.result_formats import printable

    print(heading)
    for row in studies:
        details = (
            row.patient_id,
            row.issuer_of_patient_id,
            row.patient_name,
            row.study_date,
            row.accession_number,
        )
        print(printable(f"  Study {row.id}: {', '.join(str(each) for each in details if each)}"))

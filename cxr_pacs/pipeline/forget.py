"""Erase one patient: their studies, and the copies of their images that came under other details."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Row, exists, func, select

from cxr_pacs.errors import UserError
from cxr_pacs.store import audit, scrub
from cxr_pacs.store.database import Database
from cxr_pacs.store.files import FileStore
from cxr_pacs.store.tables import (
    SUPERSEDED,
    DeliveryState,
    backfill_requests,
    deliveries,
    images,
    result_objects,
    studies,
)

_theirs = images.alias("theirs")


@dataclass(frozen=True)
class Erasure:
    #: Those under the patient's ID, and those under other details that hold only copies of their images.
    studies: Sequence[Row]
    #: Copies of their images that were misfiled in a study which is otherwise another patient's.
    misfiled: Sequence[Row]
    #: That study's result objects from the time when it held them.
    tainted: Sequence[Row]
    files: Sequence[str]
    #: Studies that stay, under other patient IDs, though they share an image UID with those erased.
    kept: Sequence[Row]


def plan(connection: Connection, patient_id: str, issuer: str | None) -> Erasure:
    own = _own_studies(connection, patient_id, issuer)
    copies = _copies(connection, own)
    holders = {row.study_id for row in copies}
    others = select(images.c.study_id).where(images.c.id.not_in([row.id for row in copies]))
    shared = set(connection.scalars(others.where(images.c.study_id.in_(holders))))
    whole = [*own, *(holders - shared)]
    misfiled = [row for row in copies if row.study_id in shared]
    tainted = list({each.id: each for row in misfiled for each in _reports_on(connection, row)}.values())
    files = [
        *connection.execute(select(images.c.file, images.c.picture_file).where(images.c.study_id.in_(whole))),
        *connection.execute(select(result_objects.c.file).where(result_objects.c.study_id.in_(whole))),
        *((row.file, row.picture_file) for row in misfiled),
        *((row.file,) for row in tainted),
    ]
    uids = select(_theirs.c.sop_instance_uid).where(
        _theirs.c.study_id.in_(own), _theirs.c.sop_instance_uid != ""
    )
    related = studies.c.id.in_(select(images.c.study_id).where(images.c.sop_instance_uid.in_(uids)))
    return Erasure(
        studies=_studies(connection, studies.c.id.in_(whole)),
        misfiled=misfiled,
        tainted=tainted,
        files=[name for names in files for name in names if name],
        kept=_studies(connection, related & studies.c.id.not_in(whole)),
    )


def forget(
    database: Database, files: FileStore, patient_id: str, issuer: str | None, *, actor: str
) -> Erasure:
    with scrub.afterwards(database), database.write() as connection:
        erasure = plan(connection, patient_id, issuer)
        _delete_rows(connection, erasure)
        for study_id in sorted({row.id for row in erasure.studies}):
            audit.record(connection, audit.Action.ERASURE, actor, study_id, "Erased with its patient")
        for row in erasure.misfiled:
            note = f"Image {row.id}, which had been misfiled here, was erased with its patient"
            audit.record(connection, audit.Action.ERASURE, actor, row.study_id, note)
        # Before the commit: if we die here, the rows still say what is left to delete.
        files.delete(erasure.files)
    return erasure


def _own_studies(connection: Connection, patient_id: str, issuer: str | None) -> list[int]:
    if not patient_id:
        raise UserError("The patient ID is empty. Studies without one may be of many patients.")
    rows = _studies(connection, studies.c.patient_id == patient_id)
    by_issuer: dict[str, list[int]] = {}
    for row in rows:
        by_issuer.setdefault(row.issuer_of_patient_id, []).append(row.id)
    if issuer is not None or not rows:
        return by_issuer.get(issuer or "", [])
    for own in by_issuer.values():
        # A correction that only changed the issuer leaves no second patient.
        earlier = {copy.study_id for copy in _copies(connection, own)}
        if all(row.id in own or (row.id in earlier and row.status == SUPERSEDED) for row in rows):
            return own
    choices = " or ".join(f"--issuer {each!r}" for each in sorted(by_issuer))
    raise UserError(f"That ID is a different patient's for each issuer. Choose one: {choices}.")


def _copies(connection: Connection, own: Sequence[int]) -> Sequence[Row]:
    """The latest details say whose an image is. So earlier copies are the patient's, and later ones are not.

    `corrects_study_id` can't find them: it holds only the last correction, and speaks of no single image.
    """
    # A correction in another encoding has other bytes, and is known for one only once it has been analysed.
    is_undisputed = ~images.c.uid_conflict & ~_theirs.c.uid_conflict
    corrected_at = func.coalesce(_theirs.c.finished_at, _theirs.c.received_at).label("corrected_at")
    twins = select(images.c.study_id, images.c.sop_instance_uid, corrected_at).where(
        _theirs.c.study_id.in_(own),
        ~_theirs.c.superseded,
        images.c.sop_instance_uid == _theirs.c.sop_instance_uid,
        (images.c.pixel_digest == _theirs.c.pixel_digest) | is_undisputed,
        images.c.superseded,
        images.c.study_id.not_in(own),
    )
    twin = twins.subquery()
    # By UID within that study, since the image may also have come there in another encoding.
    beside = (images.c.study_id == twin.c.study_id) & (images.c.sop_instance_uid == twin.c.sop_instance_uid)
    found = select(images, twin.c.corrected_at).join(twin, beside)
    return list({row.id: row for row in connection.execute(found.where(images.c.superseded))}.values())


def _reports_on(connection: Connection, copy: Row) -> Sequence[Row]:
    while_held = result_objects.c.created_at.between(copy.received_at, copy.corrected_at)
    # The correction cancelled every delivery, so an object that is still owed was made after it.
    unsent = deliveries.c.state.in_([DeliveryState.PENDING, DeliveryState.PARKED])
    is_owed = exists().where(deliveries.c.object_id == result_objects.c.id, unsent)
    made = select(result_objects).where(result_objects.c.study_id == copy.study_id, while_held, ~is_owed)
    return connection.execute(made).all() if copy.radiograph else []


def _delete_rows(connection: Connection, erasure: Erasure) -> None:
    ids = [row.id for row in erasure.studies]
    connection.execute(studies.delete().where(studies.c.id.in_(ids)))
    connection.execute(images.delete().where(images.c.id.in_([row.id for row in erasure.misfiled])))
    # The rows stay, as the other patient's next report must name the one that it replaces.
    tainted = result_objects.c.id.in_([row.id for row in erasure.tainted])
    connection.execute(result_objects.update().where(tainted).values(file=None))
    successors = studies.c.id.in_([row.id for row in erasure.kept]) & studies.c.corrects_study_id.in_(ids)
    connection.execute(studies.update().where(successors).values(corrects_study_id=None))
    uid = backfill_requests.c.study_instance_uid
    orphaned = uid.in_({row.study_instance_uid for row in erasure.studies}) & ~exists().where(
        studies.c.study_instance_uid == uid
    )
    connection.execute(backfill_requests.delete().where(orphaned))


def _studies(connection: Connection, which: ColumnElement[bool]) -> Sequence[Row]:
    return connection.execute(select(studies).where(which).order_by(studies.c.id)).all()

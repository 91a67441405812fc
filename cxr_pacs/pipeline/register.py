"""Enter an arrival in the database: as a new image, a repeat, a correction, or a second use of one UID."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import Connection, Row, bindparam, select

from cxr_pacs.inference.assessment import Status
from cxr_pacs.pipeline import study_state
from cxr_pacs.pipeline.arrival import Arrival
from cxr_pacs.store import assessments, audit, jobs, tables
from cxr_pacs.store.files import FileStore, NewFile
from cxr_pacs.store.tables import PENDING, Priority, backfill_requests, images, now, studies

#: A sender need not say that a C-STORE answers our C-MOVE. This long after the request, we assume so.
_MOVE_WINDOW = timedelta(hours=1)
_OLD = timedelta(days=2)

_NAMESAKES = (
    select(*images.c["id", "study_id", "pixel_digest", "status", "file"], *studies.c["identity", "silent"])
    .join(studies)
    .where(images.c.sop_instance_uid == bindparam("uid"), ~images.c.superseded)
)
_BACKFILL = select(backfill_requests).where(backfill_requests.c.study_instance_uid == bindparam("uid"))
_STUDY = select(studies.c.id, studies.c.priority, studies.c.silent).where(
    studies.c.identity == bindparam("identity")
)
_PARKED_REPORT = select(tables.jobs.c.id).filter_by(
    study_id=bindparam("study"), step=jobs.Step.REPORT, state=jobs.State.PARKED
)
_INSERT_STUDY = studies.insert().returning(studies.c.id)
_INSERT_IMAGE = images.insert().returning(images.c.id)


def register(
    connection: Connection, files: FileStore, arrival: Arrival, file: NewFile, *, moved_for_us: bool
) -> None:
    sender, uid = arrival.image["sender"], arrival.image["sop_instance_uid"]
    namesakes = connection.execute(_NAMESAKES, {"uid": uid}).all() if uid else []
    twin = next((row for row in namesakes if row.pixel_digest == arrival.image["pixel_digest"]), None)
    priority, silent = _urgency(connection, arrival, moved_for_us)
    if twin and twin.identity == arrival.study["identity"]:
        audit.record(connection, audit.Action.RECEIPT, sender, twin.study_id, f"Image {twin.id} came again")
        if not arrival.ruled_out:
            _repeat(connection, files, twin, file, goes_live=twin.silent and not silent)
        return
    study_id = _enter_study(connection, arrival, priority, silent)
    rivals = [row for row in namesakes if row is not twin]
    image_id = _enter_image(connection, arrival, study_id, file, rivals)
    audit.record(connection, audit.Action.RECEIPT, sender, study_id, f"Image {image_id} received")
    if not arrival.ruled_out:
        jobs.add(connection, jobs.Step.ANALYZE, image_id, study_id, priority)
    if twin:
        study_state.move_image(connection, twin.id, twin.study_id, study_id)
        note = f"Image {twin.id} came again with other patient or study details, as image {image_id}"
        audit.record(connection, audit.Action.RECEIPT, sender, twin.study_id, note)


def _repeat(connection: Connection, files: FileStore, image: Row, file: NewFile, *, goes_live: bool) -> None:
    """Changes nothing, unless work lacks our copy, or the PACS now pushes what we had pulled in silence."""
    if not (image.file and files.path(image.file).exists()):
        is_parked = connection.scalar(_PARKED_REPORT, {"study": image.study_id})
        if not (goes_live or is_parked or image.status in (PENDING, Status.FAILED)):
            return
        connection.execute(images.update().where(images.c.id == image.id).values(file=file.record()))
        if image.status == Status.FAILED:
            study_state.analyze_again(connection, image.study_id, image.id)
    elif not goes_live:
        return
    live = {"silent": False, "priority": Priority.OLD, "report_digest": None} if goes_live else {}
    study_state.reopen(connection, image.study_id, **live)
    study_state.settle(connection, image.study_id, 0)


def _urgency(connection: Connection, arrival: Arrival, moved_for_us: bool) -> tuple[Priority, bool]:
    """The priority, and whether the results stay away from the PACS."""
    request = connection.execute(_BACKFILL, {"uid": arrival.study["study_instance_uid"]}).first()
    if request and (moved_for_us or now() - request.requested_at < _MOVE_WINDOW):
        return Priority.BACKFILL, request.silent
    taken = arrival.study["study_date"]
    return (Priority.OLD if taken and now().date() - taken > _OLD else Priority.LIVE), False


def _enter_study(connection: Connection, arrival: Arrival, priority: Priority, silent: bool) -> int:
    moment = now()
    known = connection.execute(_STUDY, {"identity": arrival.study["identity"]}).first()
    if not known:
        state = {"status": PENDING, "priority": priority, "silent": silent, "analyzed_at": None}
        if arrival.ruled_out:
            state |= {"status": arrival.ruled_out.status, "analyzed_at": moment}
        times = {"received_at": moment, "last_received_at": moment}
        return connection.execute(_INSERT_STUDY, arrival.study | state | times).scalar_one()
    if not arrival.ruled_out:
        urgency = {"priority": min(priority, known.priority), "silent": silent and known.silent}
        study_state.reopen(connection, known.id, last_received_at=moment, **urgency)
    return known.id


def _enter_image(
    connection: Connection, arrival: Arrival, study_id: int, file: NewFile, rivals: Sequence[Row]
) -> int:
    if rivals:
        flagging = images.update().where(images.c.id.in_([row.id for row in rivals]))
        connection.execute(flagging.values(uid_conflict=True))
    row = arrival.image | {"study_id": study_id, "received_at": now(), "uid_conflict": bool(rivals)}
    if arrival.ruled_out:
        row |= assessments.columns(arrival.ruled_out)
    else:
        row |= {"status": PENDING, "file": file.record()}
    return connection.execute(_INSERT_IMAGE, row).scalar_one()

"""A study's status follows from its images, and it has a report job only while none of them is pending."""

import time

from sqlalchemy import Connection, bindparam, select

from cxr_pacs.inference.assessment import Status
from cxr_pacs.store import jobs, tables
from cxr_pacs.store.tables import (
    PENDING,
    SUPERSEDED,
    DeliveryState,
    deliveries,
    images,
    now,
    result_objects,
    studies,
)

_CORRECTION_SECONDS = 60
_UNREAD = {
    "status": Status.SKIPPED,
    "reason_code": SUPERSEDED,
    "reason": "The image came again with other patient or study details before it was analysed.",
}

_OUTCOMES = select(images.c.status, images.c.flagged).where(
    images.c.study_id == bindparam("study"), ~images.c.superseded
)
_UPDATE = studies.update().where(studies.c.id == bindparam("study"))
_CLOSE = _UPDATE.returning(studies.c.last_received_at, studies.c.priority)


def reopen(connection: Connection, study_id: int, **columns: object) -> None:
    """An image is pending again. A report that is being built finds its job gone, and is dropped."""
    connection.execute(_UPDATE, {"study": study_id, "status": PENDING, **columns})
    _drop_jobs(connection, study_id, jobs.Step.REPORT)


def settle(
    connection: Connection, study_id: int, quiet_seconds: float, lease: str | None = None
) -> jobs.Job | None:
    """Close the study if its last analysis has ended. A report that is due now comes back under `lease`."""
    outcomes = connection.execute(_OUTCOMES, {"study": study_id}).all()
    statuses = {row.status for row in outcomes}
    if PENDING in statuses:
        return None
    status = next((s for s in (Status.ANALYZED, Status.FAILED, Status.SKIPPED) if s in statuses), SUPERSEDED)
    flagged = ",".join(dict.fromkeys(key for row in outcomes for key in row.flagged.split(",") if key))
    closing = {"study": study_id, "status": status, "flagged": flagged, "analyzed_at": now()}
    study = connection.execute(_CLOSE, closing).one()
    due_at = study.last_received_at.timestamp() + quiet_seconds
    lease = lease if due_at <= time.time() else None
    job = jobs.add(
        connection, jobs.Step.REPORT, study_id, study_id, study.priority, due_at=due_at, lease=lease
    )
    return job if lease else None


def move_image(connection: Connection, image_id: int, old_study_id: int, new_study_id: int) -> None:
    """The image came again under other details. Nothing more goes out about it under the old ones."""
    connection.execute(images.update().where(images.c.id == image_id).values(superseded=True))
    connection.execute(_UPDATE, {"study": new_study_id, "corrects_study_id": old_study_id})
    connection.execute(
        images.update().where(images.c.id == image_id, images.c.status == PENDING).values(_UNREAD)
    )
    _drop_jobs(connection, old_study_id, jobs.Step.ANALYZE, image_id)
    radiographs = select(images.c.id).where(images.c.study_id == old_study_id, images.c.radiograph)
    if connection.scalar(radiographs.where(images.c.id == image_id)):
        _cancel_deliveries(connection, old_study_id)
    # Any radiographs that are left are probably being corrected too, so their report waits.
    any_left = connection.scalar(radiographs.where(~images.c.superseded).limit(1))
    reopen(connection, old_study_id, last_received_at=now())
    settle(connection, old_study_id, _CORRECTION_SECONDS if any_left else 0)


def analyze_again(connection: Connection, study_id: int, image_id: int) -> None:
    blank = {"status": PENDING, "reason_code": None, "reason": None, "finished_at": None}
    connection.execute(images.update().where(images.c.id == image_id).values(blank))
    reopen(connection, study_id)
    priority = connection.execute(select(studies.c.priority).where(studies.c.id == study_id)).scalar_one()
    jobs.add(connection, jobs.Step.ANALYZE, image_id, study_id, priority)


def _cancel_deliveries(connection: Connection, study_id: int) -> None:
    objects = select(result_objects.c.id).where(result_objects.c.study_id == study_id)
    unsent = deliveries.c.state.in_([DeliveryState.PENDING, DeliveryState.PARKED])
    cancelling = deliveries.update().where(deliveries.c.object_id.in_(objects), unsent)
    detail = "The patient or study details were corrected before this was sent."
    connection.execute(cancelling.values(state=DeliveryState.CANCELLED, detail=detail, finished_at=now()))
    _drop_jobs(connection, study_id, jobs.Step.DELIVER)
    connection.execute(_UPDATE, {"study": study_id, "report_digest": None})


def _drop_jobs(connection: Connection, study_id: int, step: jobs.Step, subject_id: int | None = None) -> None:
    dropping = tables.jobs.delete().where(tables.jobs.c.study_id == study_id, tables.jobs.c.step == step)
    if subject_id is not None:
        dropping = dropping.where(tables.jobs.c.subject_id == subject_id)
    connection.execute(dropping)

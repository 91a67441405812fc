"""Run failed analyses and parked work again."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, Table, select, true

from cxr_pacs.inference.assessment import Status
from cxr_pacs.pipeline import outbox, study_state
from cxr_pacs.store import audit, jobs, tables
from cxr_pacs.store.database import Database
from cxr_pacs.store.tables import DeliveryState, deliveries, images, now, result_objects


class Retried(NamedTuple):
    images: int = 0
    reports: int = 0
    deliveries: int = 0
    #: Failed images that are past their retention, and must be sent again.
    images_gone: int = 0


def retry(database: Database, *, actor: str, study_id: int | None = None) -> Retried:
    """For one study, or for all. Each study takes a writer's turn of its own."""
    with database.read() as connection:
        stuck = {
            *connection.scalars(select(images.c.study_id).where(_failed(study_id))),
            *connection.scalars(select(tables.jobs.c.study_id).where(_parked(study_id))),
        }
    total = Retried()
    for each in sorted(stuck):
        with database.write() as connection:
            done = _retry_study(connection, each)
            if done.images or done.reports or done.deliveries:
                audit.record(
                    connection, audit.Action.RETRY, actor, each, "Failed and parked work queued again"
                )
        total = Retried(*map(sum, zip(total, done, strict=True)))
    return total


def _of(table: Table, study_id: int | None) -> ColumnElement[bool]:
    return true() if study_id is None else table.c.study_id == study_id


def _failed(study_id: int | None) -> ColumnElement[bool]:
    return (images.c.status == Status.FAILED) & ~images.c.superseded & _of(images, study_id)


def _parked(study_id: int | None) -> ColumnElement[bool]:
    return (tables.jobs.c.state == jobs.State.PARKED) & _of(tables.jobs, study_id)


def _retry_study(connection: Connection, study_id: int) -> Retried:
    parked = connection.execute(select(tables.jobs).where(_parked(study_id))).all()
    waking = tables.jobs.update().where(_parked(study_id))
    connection.execute(waking.values(state=jobs.State.WAITING, due_at=0, attempts=0, error=None))
    sendings = [job for job in parked if job.step == jobs.Step.DELIVER]
    for job in sendings:
        _send_again(connection, job)
    failed = connection.execute(select(images.c.id, images.c.file).where(_failed(study_id))).all()
    stored = [row.id for row in failed if row.file]
    for image_id in stored:
        study_state.analyze_again(connection, study_id, image_id)
    return Retried(len(stored), len(parked) - len(sendings), len(sendings), len(failed) - len(stored))


def _send_again(connection: Connection, job: Row) -> None:
    delivery = deliveries.update().where(deliveries.c.id == job.subject_id)
    configured = outbox.destinations(connection)
    if job.lane in (each.name for each in configured):
        connection.execute(delivery.values(state=DeliveryState.PENDING, detail=None, finished_at=None))
        return
    connection.execute(tables.jobs.delete().where(tables.jobs.c.id == job.id))
    cancelled = {
        "state": DeliveryState.CANCELLED,
        "detail": "The destination was removed.",
        "finished_at": now(),
    }
    object_id = connection.execute(delivery.values(cancelled).returning(deliveries.c.object_id)).scalar_one()
    kind = connection.execute(
        select(result_objects.c.kind).where(result_objects.c.id == object_id)
    ).scalar_one()
    served = set(
        connection.scalars(select(deliveries.c.destination).where(deliveries.c.object_id == object_id))
    )
    outbox.post(connection, job, object_id, kind, (each for each in configured if each.name not in served))

"""All that is known of one study: what happened to it, and what is still to happen."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, func, select

from cxr_pacs.store import results, views
from cxr_pacs.store.audit import Action
from cxr_pacs.store.jobs import State
from cxr_pacs.store.tables import audit, deliveries, destinations, images, jobs, result_objects, studies

#: A CT study has thousands of images, and as many events.
MOST_SHOWN = 200


@dataclass(frozen=True)
class Event:
    at: datetime
    action: str
    actor: str
    detail: str


@dataclass(frozen=True)
class Delivery:
    report_number: int
    kind: str
    sop_instance_uid: str
    destination: str
    state: str
    detail: str | None
    finished_at: datetime | None


@dataclass(frozen=True)
class Work:
    step: str
    destination: str | None
    state: str
    attempts: int
    #: When it is next tried, if it waits for a set time.
    due_at: datetime | None
    error: str | None


@dataclass(frozen=True)
class History:
    study: views.Study
    #: Radiographs first. `image_count` includes those that were left out.
    images: list[results.Result]
    image_count: int
    #: The first events and the last, where there are too many.
    timeline: list[Event]
    event_count: int
    deliveries: list[Delivery]
    unfinished: list[Work]
    has_summary_image: bool
    corrects_study_id: int | None

    @property
    def can_retry(self) -> bool:
        return bool(self.study.failed_images) or any(work.state == State.PARKED for work in self.unfinished)


def history(connection: Connection, study_id: int) -> History | None:
    if not (found := views.load_studies(connection, [study_id])):
        return None
    current = results.current_images(images.c.study_id == study_id).order_by(None)
    shown = connection.execute(current.order_by(images.c.radiograph.desc(), images.c.id).limit(MOST_SHOWN))
    events = select(audit.c.id, audit.c.at, audit.c.action, audit.c.actor, audit.c.detail).where(
        audit.c.study_id == study_id, audit.c.action.not_in([Action.VIEW, Action.EXPORT])
    )
    ends = [events.order_by(order).limit(MOST_SHOWN // 2) for order in (audit.c.id, audit.c.id.desc())]
    timeline = {row.id: Event(*row[1:]) for end in ends for row in connection.execute(end)}
    return History(
        study=found[0],
        images=results.as_results(connection, shown.all()),
        image_count=connection.scalar(select(func.count()).select_from(current.subquery())) or 0,
        timeline=[timeline[key] for key in sorted(timeline)],
        event_count=connection.scalar(select(func.count()).select_from(events.subquery())) or 0,
        deliveries=_deliveries(connection, study_id),
        unfinished=_unfinished(connection, study_id),
        has_summary_image=summary_file(connection, study_id) is not None,
        corrects_study_id=connection.scalar(
            select(studies.c.corrects_study_id).where(studies.c.id == study_id)
        ),
    )


def summary_file(connection: Connection, study_id: int) -> str | None:
    """Of the current report. A correction withdraws that by clearing its digest."""
    current = (
        select(result_objects.c.file)
        .join(studies)
        .where(
            studies.c.id == study_id,
            studies.c.report_digest.is_not(None),
            result_objects.c.report_number == studies.c.report_number,
            result_objects.c.kind == "summary",
        )
    )
    return connection.scalar(current.order_by(result_objects.c.id).limit(1))


def _deliveries(connection: Connection, study_id: int) -> list[Delivery]:
    made = (result_objects.c[name] for name in ("report_number", "kind", "sop_instance_uid"))
    sent = (deliveries.c[name] for name in ("destination", "state", "detail", "finished_at"))
    query = select(*made, *sent).join_from(result_objects, deliveries).order_by(deliveries.c.id)
    return [Delivery(*row) for row in connection.execute(query.where(result_objects.c.study_id == study_id))]


def _unfinished(connection: Connection, study_id: int) -> list[Work]:
    # A delivery to a destination that is down has not been tried, so the reason is the destination's.
    outage = select(destinations.c.error).where(destinations.c.name == jobs.c.lane).scalar_subquery()
    query = select(jobs, outage.label("outage")).where(jobs.c.study_id == study_id).order_by(jobs.c.id)
    return [
        Work(
            step=row.step,
            destination=row.lane or None,
            state=row.state,
            attempts=row.attempts,
            due_at=datetime.fromtimestamp(row.due_at, UTC)
            if row.state == State.WAITING and row.due_at
            else None,
            error=row.error or row.outage,
        )
        for row in connection.execute(query.limit(MOST_SHOWN))
    ]

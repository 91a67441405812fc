"""Stored results, one per image, read in constant memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, exists, select, tuple_

from cxr_pacs.inference.assessment import Assessment, Status
from cxr_pacs.store import assessments
from cxr_pacs.store.database import Database
from cxr_pacs.store.tables import PENDING, images, scores, studies
from cxr_pacs.store.views import check_period, finding_key, received

_STUDIES_AT_ONCE = 200
_IMAGES_AT_ONCE = 500
_OF_STUDY = ("study_instance_uid", "accession_number", "patient_id", "patient_name", "study_date")
_OF_IMAGE = ("sop_instance_uid", "uid_conflict", "modality", "scanner", "received_at", "finished_at")
_IMAGE_ORDER = (studies.c.received_at, studies.c.id, images.c.id)
_UNASSESSED = Assessment(Status.SKIPPED).as_json() | {"status": PENDING}

#: The keys of `Assessment.as_json`, after those that name the image and its study.
Result = dict[str, Any]


@dataclass(frozen=True)
class ResultFilter:
    study_from: date | None = None
    study_to: date | None = None
    received_from: date | None = None
    received_to: date | None = None
    patient: str | None = None
    accession: str | None = None
    status: str | None = None
    #: Alone, the images flagged for it. With a bound on the probability, the images within that bound.
    finding: str | None = None
    min_probability: float | None = None
    max_probability: float | None = None

    def checked(self, connection: Connection) -> "ResultFilter":
        """With the finding's key for its name. Refuses what could never match."""
        check_period(self.study_from, self.study_to)
        check_period(self.received_from, self.received_to)
        return self if self.finding is None else replace(self, finding=finding_key(connection, self.finding))

    def describe(self, form: str) -> str:
        """For the audit trail, so without the values, which may name a patient."""
        used = [name for name, value in vars(self).items() if value is not None]
        return f"results as {form}, by {', '.join(used)}" if used else f"all results as {form}"


def stream(database: Database, wanted: ResultFilter) -> Iterator[Result]:
    """Oldest study first. Each batch has a transaction of its own, so a slow reader holds nothing up."""
    for study_ids in _study_batches(database, wanted):
        query = current_images(images.c.study_id.in_(study_ids), *_of_image(wanted))
        rows: Sequence[Row] = ()
        while True:
            after = [tuple_(*_IMAGE_ORDER) > _place(rows[-1])] if rows else []
            with database.read() as connection:
                rows = connection.execute(query.where(*after).limit(_IMAGES_AT_ONCE)).all()
                batch = as_results(connection, rows)
            yield from batch
            if len(rows) < _IMAGES_AT_ONCE:
                break


def findings_among(connection: Connection, wanted: ResultFilter) -> list[str]:
    """Every finding that was scored in the wanted studies."""
    query = select(scores.c.finding).distinct()
    if conditions := _of_study(wanted):
        query = query.join_from(scores, images).join(studies).where(*conditions)
    return sorted(connection.scalars(query))


def current_images(*conditions: ColumnElement[bool]) -> Select:
    arrival = studies.c.received_at.label("study_received_at")
    columns = select(images, arrival, *(studies.c[name] for name in _OF_STUDY)).join_from(images, studies)
    return columns.where(~images.c.superseded, *conditions).order_by(*_IMAGE_ORDER)


def assessments_of(connection: Connection, rows: Sequence[Row]) -> dict[int, Assessment]:
    """By image id, for those of the rows whose analysis has ended."""
    ended = [row for row in rows if row.status != PENDING]
    return dict(zip((row.id for row in ended), assessments.load(connection, ended), strict=True))


def as_results(connection: Connection, rows: Sequence[Row]) -> list[Result]:
    assessed = assessments_of(connection, rows)
    return [
        {name: getattr(row, name) for name in _OF_IMAGE + _OF_STUDY}
        | {"study_id": row.study_id, "image_id": row.id}
        | (assessed[row.id].as_json() if row.id in assessed else _UNASSESSED)
        for row in rows
    ]


def _place(row: Row) -> tuple[Any, ...]:
    return row.study_received_at, row.study_id, row.id


def _study_batches(database: Database, wanted: ResultFilter) -> Iterator[list[int]]:
    order = (studies.c.received_at, studies.c.id)
    # The start gives way to the last batch's end: of two lower bounds, SQLite may seek to the earlier.
    start = received(wanted.received_from, None)
    query = select(*order).where(*_of_study(replace(wanted, received_from=None))).order_by(*order)
    while True:
        with database.read() as connection:
            rows = connection.execute(query.where(*start).limit(_STUDIES_AT_ONCE)).all()
        if not rows:
            return
        yield [row.id for row in rows]
        start = [tuple_(*order) > tuple(rows[-1])]


def _of_study(wanted: ResultFilter) -> list[ColumnElement[bool]]:
    conditions = received(wanted.received_from, wanted.received_to)
    if wanted.study_from:
        conditions.append(studies.c.study_date >= wanted.study_from)
    if wanted.study_to:
        conditions.append(studies.c.study_date <= wanted.study_to)
    if wanted.patient is not None:
        conditions.append(studies.c.patient_id == wanted.patient)
    if wanted.accession is not None:
        conditions.append(studies.c.accession_number == wanted.accession)
    return conditions


def _of_image(wanted: ResultFilter) -> list[ColumnElement[bool]]:
    score = []
    if wanted.min_probability is not None:
        score.append(scores.c.probability >= wanted.min_probability)
    if wanted.max_probability is not None:
        score.append(scores.c.probability <= wanted.max_probability)
    if wanted.finding:
        score = [scores.c.finding == wanted.finding, *(score or [scores.c.positive])]
    conditions = [images.c.status == wanted.status] if wanted.status else []
    return conditions + ([exists().where(scores.c.image_id == images.c.id, *score)] if score else [])

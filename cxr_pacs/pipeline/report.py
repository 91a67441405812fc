"""Build a quiet study's result objects, once, and queue them for the destinations."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np
import xxhash
from sqlalchemy import Connection, Row, bindparam, exists, select

from cxr_pacs.inference.assessment import Assessment, Status
from cxr_pacs.inference.assessor import Assessor
from cxr_pacs.inference.eligibility import study_owes_report
from cxr_pacs.pipeline import outbox
from cxr_pacs.pipeline.site import Site
from cxr_pacs.pipeline.watchdog import fatal_after
from cxr_pacs.reporting.content import Kind, Reference, ReportedImage, ResultObject, StudyReport
from cxr_pacs.reporting.errors import UnreportableStudy
from cxr_pacs.reporting.results import build_results
from cxr_pacs.store import assessments, audit, jobs
from cxr_pacs.store.database import PASSING_FAULTS, describe_fault
from cxr_pacs.store.files import NewFile
from cxr_pacs.store.jobs import MAX_ATTEMPTS, Job
from cxr_pacs.store.tables import PENDING, DeliveryState, deliveries, images, now, result_objects, studies

logger = logging.getLogger(__name__)

_UID_CONFLICT = "Another image has the same SOP Instance UID. Check that this result is for the image shown."

_STUDY = select(studies).where(studies.c.id == bindparam("study"))
_IMAGES = (
    select(images)
    .where(images.c.study_id == bindparam("study"), images.c.radiograph, ~images.c.superseded)
    .order_by(images.c.id)
)
_MAY_HAVE_GONE = deliveries.c.state != DeliveryState.CANCELLED
_LAST_SR = (
    select(result_objects)
    .where(result_objects.c.study_id == bindparam("study"), result_objects.c.kind == Kind.SR)
    .where(exists().where(deliveries.c.object_id == result_objects.c.id, _MAY_HAVE_GONE))
    .order_by(result_objects.c.id.desc())
    .limit(1)
)
_UPDATE_STUDY = studies.update().where(studies.c.id == bindparam("study"))
_INSERT_OBJECT = result_objects.insert().returning(result_objects.c.id)


@dataclass
class _Draft:
    study: Row
    number: int = 0
    digest: str = ""
    objects: list[tuple[ResultObject, NewFile]] = field(default_factory=list)


def report(site: Site, assessor: Assessor, held: Sequence[Job]) -> None:
    with ExitStack() as new_files:
        drafts = [(job, _try_draft(site, assessor, job, new_files)) for job in held]
        with site.database.write() as connection:
            for job, draft in drafts:
                if isinstance(draft, str):
                    jobs.park(connection, job, draft)
                    logger.warning("Study %d gets no report. %s", job.study_id, draft)
                elif jobs.finish(connection, job) and draft:
                    _save(connection, job, draft)


def _try_draft(site: Site, assessor: Assessor, job: Job, new_files: ExitStack) -> _Draft | str | None:
    """A draft, the reason why none can be made, or None if there is nothing new to say."""
    if job.attempts > MAX_ATTEMPTS:
        return f"Building the report hung or crashed {MAX_ATTEMPTS} times."
    try:
        with fatal_after(site.settings.analysis_timeout):
            return _draft(site, assessor, job.study_id, new_files)
    except UnreportableStudy as error:
        return str(error)
    except FileNotFoundError:
        return "A stored image is missing. Check that every process has the same data folder."
    except PASSING_FAULTS:
        raise
    except Exception as error:
        logger.exception("Could not build the report of study %d", job.study_id)
        return f"Building the report stopped on an unexpected {describe_fault(error)}."


def _draft(site: Site, assessor: Assessor, study_id: int, new_files: ExitStack) -> _Draft | None:
    with site.database.read() as connection:
        study = connection.execute(_STUDY, {"study": study_id}).first()
        rows = connection.execute(_IMAGES, {"study": study_id}).all()
        if not study or not rows or any(row.status == PENDING for row in rows):
            return None
        outcomes = assessments.load(connection, rows)
        earlier = _predecessors(connection, study)
    digest = _digest(rows, outcomes)
    if digest == study.report_digest or not (earlier or study_owes_report(outcomes)):
        return None
    stored = [row.file for row in rows if row.file]
    if not stored:
        raise UnreportableStudy("The study's images have been deleted, so it must be sent again.")
    content = StudyReport(
        source=site.files.path(stored[-1]),
        images=tuple(_reported(site, assessor, *pair) for pair in zip(rows, outcomes, strict=True)),
        number=max(row.report_number for row in (study, *earlier)) + 1,
        replaces=tuple(map(_reference, earlier)),
    )
    draft = _Draft(study, content.number, digest)
    for result in build_results(content, list(Kind) if site.settings.summary_image else [Kind.SR]):
        file = new_files.enter_context(site.files.new(".dcm"))
        file.write(result.data)
        file.sync()
        draft.objects.append((result, file))
    return draft


def _digest(rows: Sequence[Row], outcomes: Sequence[Assessment]) -> str:
    """Chests only, so that a screen capture which another system adds to the study gives no new report."""
    said = [
        (row.id, row.status, row.reason_code, row.model_version)
        for row, outcome in zip(rows, outcomes, strict=True)
        if outcome.status == Status.ANALYZED or outcome.owes_report
    ]
    return xxhash.xxh3_128_hexdigest(repr(said).encode())


def _predecessors(connection: Connection, study: Row) -> list[Row]:
    """The study's last SR, and the last under the old details if a correction has left no image there."""
    owners = [study.id] if study.report_number else []
    if study.corrects_study_id:
        old = connection.execute(_STUDY, {"study": study.corrects_study_id}).first()
        is_same_study = old and old.study_instance_uid == study.study_instance_uid
        if is_same_study and not connection.execute(_IMAGES, {"study": study.corrects_study_id}).first():
            owners.append(study.corrects_study_id)
    found = (connection.execute(_LAST_SR, {"study": owner}).first() for owner in owners)
    return [row for row in found if row]


def _reference(row: Row) -> Reference:
    return Reference(row.series_instance_uid, row.sop_class_uid, row.sop_instance_uid)


def _reported(site: Site, assessor: Assessor, row: Row, outcome: Assessment) -> ReportedImage:
    if row.uid_conflict:
        outcome = replace(outcome, warnings=(*outcome.warnings, _UID_CONFLICT))
    if site.settings.summary_image and row.picture_file:
        try:
            outcome = replace(outcome, picture=np.load(site.files.path(row.picture_file)))
        except (FileNotFoundError, EOFError, ValueError):  # A power cut took it.
            outcome = replace(outcome, picture=assessor.assess(site.files.path(row.file)).picture)
    return ReportedImage(_reference(row), outcome)


def _save(connection: Connection, job: Job, draft: _Draft) -> None:
    study = draft.study
    current = {"report_number": draft.number, "report_digest": draft.digest}
    connection.execute(_UPDATE_STUDY, {"study": study.id, **current})
    destinations = [] if study.silent else outbox.destinations(connection)
    for result, file in draft.objects:
        row = {"study_id": study.id, "report_number": draft.number, "kind": result.kind, "created_at": now()}
        row |= {"file": file.record(), **vars(result.reference)}
        object_id = connection.execute(_INSERT_OBJECT, row).scalar_one()
        outbox.post(connection, job, object_id, result.kind, destinations)
    audit.record(connection, audit.Action.REPORT, "worker", study.id, f"Report {draft.number} made")

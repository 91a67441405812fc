"""Give images their outcomes."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import timedelta
from io import BytesIO
from pathlib import Path

import numpy as np
from sqlalchemy import Connection, Row, bindparam, select

from cxr_pacs.imaging.errors import Fault, UnreadableImage
from cxr_pacs.imaging.header import read_header
from cxr_pacs.inference.assessment import Assessment, Status
from cxr_pacs.inference.assessor import Assessor
from cxr_pacs.inference.eligibility import may_be_a_chest
from cxr_pacs.pipeline import reencoded, study_state
from cxr_pacs.pipeline.site import Site
from cxr_pacs.pipeline.watchdog import fatal_after
from cxr_pacs.store import assessments, audit, jobs
from cxr_pacs.store.files import NewFile
from cxr_pacs.store.jobs import MAX_ATTEMPTS, Job
from cxr_pacs.store.tables import images, now

logger = logging.getLogger(__name__)

#: A shared volume may be away for this long before an image fails for it.
_STORAGE_PATIENCE = timedelta(minutes=2)

_IMAGES = select(images.c.id, images.c.file, images.c.uid_conflict, images.c.received_at).where(
    images.c.id.in_(bindparam("ids", expanding=True))
)


def analyze(site: Site, assessor: Assessor, held: Sequence[Job]) -> list[Job]:
    """Returns the report jobs that are due at once. They are the caller's, under the same lease."""
    with site.database.read() as connection:
        rows = {row.id: row for row in connection.execute(_IMAGES, {"ids": [job.subject_id for job in held]})}
    work = [(job, rows[job.subject_id]) for job in held if job.subject_id in rows]
    with ExitStack() as new_files:
        outcomes = [
            (job, row, assessment, _keep_picture(site, assessment, new_files))
            for (job, row), assessment in zip(work, _assess(site, assessor, work), strict=True)
        ]
        with site.database.write() as connection:
            reports = [_save(site, connection, *outcome) for outcome in outcomes]
    return [job for job in reports if job]


def _assess(site: Site, assessor: Assessor, work: Sequence[tuple[Job, Row]]) -> Iterator[Assessment]:
    paths = {job: site.files.path(row.file) for job, row in work}
    fresh = assessor.assess_many(path for job, path in paths.items() if job.attempts <= MAX_ATTEMPTS)
    for job, path in paths.items():
        with fatal_after(site.settings.analysis_timeout):
            assessment = next(fresh) if job.attempts <= MAX_ATTEMPTS else _given_up(path)
        yield assessment


def _given_up(path: Path) -> Assessment:
    try:
        owes_report = may_be_a_chest(read_header(path))
    except UnreadableImage:
        owes_report = True
    reason = (
        f"The analysis of this image hung or crashed {MAX_ATTEMPTS} times. Its pixel data may be damaged."
    )
    return Assessment(Status.FAILED, reason_code="crashed", reason=reason, owes_report=owes_report)


def _keep_picture(site: Site, assessment: Assessment, new_files: ExitStack) -> NewFile | None:
    """Spares the report a second decoding. It is not synced, since the image can give it again."""
    if assessment.picture is None:
        return None
    file, buffer = new_files.enter_context(site.files.new(".npy")), BytesIO()
    np.save(buffer, assessment.picture)
    file.write(buffer.getbuffer())
    return file


def _save(
    site: Site, connection: Connection, job: Job, row: Row, assessment: Assessment, picture: NewFile | None
) -> Job | None:
    if assessment.reason_code == Fault.UNREADABLE_FILE and now() - row.received_at < _STORAGE_PATIENCE:
        jobs.put_back(connection, job, assessment.reason)
        return None
    if not jobs.finish(connection, job):
        return None
    assessments.save(connection, row.id, assessment, picture.record() if picture else None)
    if row.uid_conflict:
        reencoded.merge(connection, row.id, assessment)
        study_state.reopen(connection, job.study_id)  # A merge may have settled it already.
    outcome = f"Image {row.id} {assessment.status}" + (f": {assessment.reason}" if assessment.reason else "")
    audit.record(connection, audit.Action.ANALYSIS, "worker", job.study_id, outcome)
    logger.log(logging.WARNING if assessment.status == Status.FAILED else logging.DEBUG, outcome)
    return study_state.settle(connection, job.study_id, site.settings.quiet_seconds, job.lease)

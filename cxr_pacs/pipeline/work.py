"""What a worker does with a message."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import exc

from cxr_pacs.inference.assessor import Assessor
from cxr_pacs.pipeline.analyze import analyze
from cxr_pacs.pipeline.report import report
from cxr_pacs.pipeline.site import Site
from cxr_pacs.store import jobs
from cxr_pacs.store.database import PASSING_FAULTS, describe_fault

logger = logging.getLogger(__name__)


def run_jobs(site: Site, assessor: Assessor, ids: Sequence[int]) -> None:
    """Ids of jobs that are done or in other hands are ignored, so a message may come twice."""
    held: list[jobs.Job] = []
    try:
        held += jobs.claim_queued(site.database, ids)
        site.doorbell.ring()
        with jobs.renewing(site.database, held):
            if analyses := [job for job in held if job.step == jobs.Step.ANALYZE]:
                held += analyze(site, assessor, analyses)
            if reports := [job for job in held if job.step == jobs.Step.REPORT]:
                report(site, assessor, reports)
    except (exc.IntegrityError, exc.DataError):
        logger.exception("The database refused an outcome")
    except PASSING_FAULTS as fault:
        logger.error("Work must wait: %s", describe_fault(fault))
        with suppress(*PASSING_FAULTS), site.database.write(durable=False) as connection:
            for job in held:
                jobs.put_back(connection, job, describe_fault(fault))
    except Exception:
        # Celery would log the message, which may quote a header. The leases run out, and the attempt counts.
        logger.exception("Work stopped on an unexpected error")
    site.doorbell.ring()

"""A courier for each destination, so that a dead one delays no other."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from pydicom.uid import UID, SecondaryCaptureImageStorage
from sqlalchemy import Connection, Row, bindparam, func, literal, select

from cxr_pacs.dimse import status
from cxr_pacs.dimse.connection import Unreachable
from cxr_pacs.dimse.sender import Sender
from cxr_pacs.dimse.status import Outcome
from cxr_pacs.peers import Destination
from cxr_pacs.pipeline.site import Site
from cxr_pacs.pipeline.trouble import Trouble
from cxr_pacs.reporting.transcode import SR_CLASSES, TRANSFER_SYNTAXES, acceptable_classes, transcode
from cxr_pacs.store import audit, jobs
from cxr_pacs.store.database import describe_fault
from cxr_pacs.store.jobs import Job
from cxr_pacs.store.tables import DeliveryState, UTCDateTime, deliveries, destinations, now, result_objects

logger = logging.getLogger(__name__)

_BATCH = 32
#: Answers are recorded at least this often, so that a crash repeats little.
_BATCH_SECONDS = 0.25
_LINGER_SECONDS = 1
_NOUNS = {"sr": "SR", "summary": "summary image"}

_OBJECTS = (
    select(deliveries.c.id.label("delivery_id"), result_objects)
    .join(result_objects)
    .where(deliveries.c.id.in_(bindparam("ids", expanding=True)))
)
_UPDATE_DELIVERY = deliveries.update().where(deliveries.c.id == bindparam("delivery"))
_UPDATE_DESTINATION = destinations.update().where(destinations.c.name == bindparam("destination"))


class _Answer(NamedTuple):
    outcome: Outcome
    detail: str | None


class Courier(threading.Thread):
    def __init__(self, site: Site, destination: Destination, stopping: threading.Event) -> None:
        super().__init__(name=destination.name, daemon=True)
        self.wake = threading.Event()
        self._site, self._stopping = site, stopping
        classes = [*SR_CLASSES, SecondaryCaptureImageStorage]
        self._sender = Sender(site.settings, destination, classes, TRANSFER_SYNTAXES)
        self._trouble = Trouble(logger, f"Delivery to {destination.name}")

    def run(self) -> None:
        failures = 0
        while not self._stopping.is_set():
            if not self.wake.wait(_LINGER_SECONDS) or self._stopping.is_set():
                self._sender.close()
                continue
            self.wake.clear()
            succeeded = False
            with self._trouble.noted():
                succeeded = self._deliver_batch()
            failures = 0 if succeeded else failures + 1
            if failures:
                self._sender.close()
                self._stopping.wait(jobs.backoff(failures))
        self._sender.close()

    def _deliver_batch(self) -> bool:
        """False if the destination is in trouble, and is best left alone for a while."""
        self._connect()
        held = jobs.claim_due(self._site.database, self.name, _BATCH)
        if not held:
            return True
        with jobs.renewing(self._site.database, held):
            sent = self._send(held)
        with self._site.database.write(durable=False) as connection:
            for job in held:
                if job in sent:
                    self._record(connection, job, *sent[job])
                else:
                    jobs.put_back(connection, job)
            outcomes = {answer.outcome for _, answer in sent.values()}
            if Outcome.STORED in outcomes:
                self._note(connection, delivered_at=now(), error=None, failing_since=None)
        if len(held) == _BATCH or len(sent) < len(held):
            self.wake.set()
        # One object that always fails must not slow the others, so only first tries speak of the destination.
        return outcomes != {Outcome.TRY_AGAIN} or all(job.attempts > 1 for job in sent)

    def _connect(self) -> None:
        try:
            self._sender.open()
        except Unreachable as error:
            with self._site.database.write(durable=False) as connection:
                self._note_failure(connection, str(error))
            raise

    def _send(self, held: Sequence[Job]) -> dict[Job, tuple[Row, _Answer]]:
        with self._site.database.read() as connection:
            rows = connection.execute(_OBJECTS, {"ids": [job.subject_id for job in held]})
            objects = {row.delivery_id: row for row in rows}
        sent, deadline = {}, time.monotonic() + _BATCH_SECONDS
        for job in held:
            if row := objects.get(job.subject_id):
                sent[job] = row, self._send_one(row)
                if sent[job][1].outcome is Outcome.TRY_AGAIN or time.monotonic() > deadline:
                    break
        return sent

    def _send_one(self, row: Row) -> _Answer:
        context = self._sender.context_for(acceptable_classes(row.sop_class_uid))
        if context is None:
            return _Answer(Outcome.REFUSED, f"The destination does not accept {UID(row.sop_class_uid).name}.")
        try:
            saved = self._site.files.path(row.file).read_bytes()
            data = transcode(saved, str(context.abstract_syntax), context.transfer_syntax[0])
        except FileNotFoundError:
            return _Answer(Outcome.REFUSED, "Its file is missing. Do all processes share one data folder?")
        except OSError as error:
            return _Answer(Outcome.TRY_AGAIN, f"Its file could not be read: {error.strerror}.")
        except Exception as error:
            return _Answer(Outcome.REFUSED, f"Its file is damaged: {describe_fault(error)}")
        code = self._sender.send(context, row.sop_instance_uid, data)
        if code is None:
            return _Answer(Outcome.TRY_AGAIN, "The destination aborted, or did not answer in time.")
        return _Answer(
            status.outcome(code), f"The destination answered {status.describe(code)}." if code else None
        )

    def _record(self, connection: Connection, job: Job, row: Row, answer: _Answer) -> None:
        delivery, detail = {"delivery": job.subject_id, "detail": answer.detail}, answer.detail or ""
        subject = f"The {_NOUNS[row.kind]} of report {row.report_number}"
        if answer.outcome is Outcome.TRY_AGAIN:
            self._note_failure(connection, detail)
            if jobs.retry(connection, job, detail):
                connection.execute(_UPDATE_DELIVERY, delivery)
            return
        if answer.outcome is Outcome.STORED:
            # Even if the job was cancelled meanwhile, the destination now has the object.
            jobs.finish(connection, job)
            state, story = DeliveryState.DELIVERED, f"{subject} was stored. {detail}"
        elif jobs.park(connection, job, detail):
            state, story = DeliveryState.PARKED, f"{subject} is parked. {detail}"
            logger.warning("Study %d, %s: %s", job.study_id, self.name, story)
        else:
            return
        connection.execute(_UPDATE_DELIVERY, delivery | {"state": state, "finished_at": now()})
        audit.record(connection, audit.Action.DELIVERY, self.name, job.study_id, story.strip())

    def _note(self, connection: Connection, **columns: object) -> None:
        connection.execute(_UPDATE_DESTINATION, {"destination": self.name, **columns})

    def _note_failure(self, connection: Connection, error: str) -> None:
        since = func.coalesce(destinations.c.failing_since, literal(now(), UTCDateTime))
        connection.execute(
            _UPDATE_DESTINATION.values(error=error, failing_since=since), {"destination": self.name}
        )

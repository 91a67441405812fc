"""Keep a small window of due work in the broker, wake the couriers, and take back expired leases."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from cxr_pacs.pipeline.deliver import Courier
from cxr_pacs.pipeline.site import Site
from cxr_pacs.pipeline.trouble import Trouble
from cxr_pacs.store import jobs, processes
from cxr_pacs.store.database import PASSING_FAULTS
from cxr_pacs.store.jobs import Job, State

logger = logging.getLogger(__name__)

#: Workers on other machines can't ring the doorbell, and neither can the clock.
_BUSY_POLL_SECONDS, _IDLE_POLL_SECONDS = 0.05, 0.5
_BUSY_SECONDS = 3


class Dispatcher:
    def __init__(self, site: Site, publish: Callable[[Sequence[int]], None]) -> None:
        self._site, self._publish = site, publish
        self._stopping = threading.Event()
        self._couriers = [Courier(site, each, self._stopping) for each in site.settings.pacs]
        self._capacity, self._batch_size = 0, 1
        self._next_round = self._busy_until = 0.0

    def run(self) -> None:
        for courier in self._couriers:
            courier.start()
        trouble = Trouble(logger, "Dispatching")
        while not self._stopping.is_set():
            with trouble.noted():
                self.turn()
            if trouble.cause:
                self._stopping.wait(_IDLE_POLL_SECONDS)
            else:
                busy = time.monotonic() < self._busy_until
                self._site.doorbell.wait(_BUSY_POLL_SECONDS if busy else _IDLE_POLL_SECONDS)
        for courier in self._couriers:
            courier.wake.set()
            courier.join(timeout=3)

    def stop(self) -> None:
        self._stopping.set()
        self._site.doorbell.ring()

    def turn(self) -> None:
        # Until there is a worker, every turn looks for one, so that the first study does not wait a second.
        if time.monotonic() >= self._next_round or not self._capacity:
            self._look_round()
        with self._site.database.read() as connection:
            for courier in self._couriers:
                if not courier.wake.is_set() and jobs.due(connection, courier.name, 1):
                    courier.wake.set()
            # Waiting for the window to empty lets work gather into batches when the workers are behind.
            has_room = jobs.count(connection, State.QUEUED) < self._capacity
            due = jobs.due(connection, jobs.WORKERS, self._capacity * self._batch_size) if has_room else []
        if due:
            self._busy_until = time.monotonic() + self._site.settings.quiet_seconds + _BUSY_SECONDS
            self._hand_out(due)

    def _look_round(self) -> None:
        if taken := jobs.take_back(self._site.database):
            logger.warning("Took back %d jobs whose lease ran out.", taken)
        with self._site.database.read() as connection:
            workers = [row for row in processes.alive(connection) if row.capacity]
        self._capacity = sum(row.capacity for row in workers)
        self._batch_size = max((row.batch_size for row in workers), default=1)
        self._next_round = time.monotonic() + 1

    def _hand_out(self, due: Sequence[Job]) -> None:
        with self._site.database.write(durable=False) as connection:
            jobs.mark_queued(connection, [job.id for job in due])
        try:
            for batch in batches(due, self._capacity):
                self._publish([job.id for job in batch])
        except PASSING_FAULTS:
            with self._site.database.write(durable=False) as connection:
                jobs.unqueue(connection, [job.id for job in due])
            raise


def batches(due: Sequence[Job], workers: int) -> Iterator[Sequence[Job]]:
    """An even share for each worker. A job that has been tried goes alone, as it may be what crashed."""
    untried = [job for job in due if not (job.attempts or job.error)]
    size = math.ceil(len(untried) / workers) or 1
    yield from (untried[start : start + size] for start in range(0, len(untried), size))
    yield from ([job] for job in due if job.attempts or job.error)

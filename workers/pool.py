"""Locks for the pool's pipes that the kernel frees when their holder dies.

On the folder transport the children share one pipe, and an idle child holds its semaphore while it waits.
If that child were killed, no child would ever get a task again.
"""

import fcntl
import tempfile
from typing import Any

from billiard.pool import Pool
from celery.concurrency import prefork


class _KernelLock:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the pool

    def acquire(self) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_EX)

    def release(self, *_: object) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_UN)

    __enter__, __exit__ = acquire, release


class _Pool(Pool):
    def _setup_queues(self: Any) -> None:
        super()._setup_queues()
        for queue in (self._inqueue, self._outqueue):
            queue._rlock, queue._wlock = _KernelLock(), _KernelLock()


class TaskPool(prefork.TaskPool):
    BlockingPool = _Pool

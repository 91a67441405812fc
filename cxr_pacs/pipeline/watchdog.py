"""A time limit that also holds inside a native decoder."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def fatal_after(seconds: float) -> Iterator[None]:
    """The kernel ends this process if the block overruns. Its jobs' leases then run out."""
    handler = signal.signal(signal.SIGALRM, signal.SIG_DFL)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)

"""Runs each role in a process of its own, and starts again any that dies."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, wait

from cxr_pacs.errors import UserError
from cxr_pacs.service.allocator import keep_freed_memory

logger = logging.getLogger(__name__)

#: Runs until SIGTERM. It calls its argument once it is up, with a few words on itself.
Role = Callable[[Callable[[str], None]], None]

# Forking spares each role the imports that they share. The supervisor has no threads or connections.
_FORK = multiprocessing.get_context("fork")
_GRACE_SECONDS = 8
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Child:
    def __init__(self, name: str, role: Role) -> None:
        self.name, self._role = name, role
        self.start()

    def start(self) -> None:
        self.news, writer = _FORK.Pipe(duplex=False)
        self.process = _FORK.Process(target=_run, args=(self._role, writer, os.getpid()), name=self.name)
        # Until the child has its own handlers, a signal would run ours in it.
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        self.process.start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        writer.close()
        self.started_at = time.monotonic()

    def first_words(self) -> str:
        try:
            is_up, words = self.news.recv()
        except EOFError:
            raise UserError(f"The {self.name} ended while it was starting. See the log above.") from None
        if not is_up:
            raise UserError(words)
        return str(words)


def supervise(
    roles: Mapping[str, Role], on_ready: Callable[[dict[str, str]], None], on_exit: Callable[[int], None]
) -> None:
    """Returns on Ctrl-C or SIGTERM. A role that cannot start at first stops them all, with its reason."""
    children: list[_Child] = []
    gc.freeze()
    keep_freed_memory()
    try:
        for number in _STOP_SIGNALS:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Honour nohup.
                signal.signal(number, signal.default_int_handler)
        children.extend(_Child(name, role) for name, role in roles.items())
        on_ready({child.name: child.first_words() for child in children})
        while True:
            _revive(children, on_exit)
    except KeyboardInterrupt:
        logger.info("Stopping.")
    finally:
        _stop(children)


def _revive(children: list[_Child], on_exit: Callable[[int], None]) -> None:
    wait([child.process.sentinel for child in children], timeout=2)
    for child in children:
        if child.process.pid and not child.process.is_alive():
            logger.error(
                "The %s ended with status %s. Starting it again.", child.name, child.process.exitcode
            )
            on_exit(child.process.pid)
            child.news.close()
            time.sleep(max(0, child.started_at + 2 - time.monotonic()))
            child.start()


def _stop(children: list[_Child]) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    deadline = time.monotonic() + _GRACE_SECONDS
    for child in children:
        child.process.terminate()
    for child in children:
        child.process.join(max(0, deadline - time.monotonic()))
        child.process.kill()
        child.process.join()


def _run(role: Role, news: Connection, supervisor: int) -> None:
    # A terminal signals the whole group. The supervisor passes it on as one SIGTERM.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
    threading.Thread(target=_die_with, args=(supervisor,), daemon=True).start()
    try:
        role(lambda words: news.send((True, words)))
    except UserError as error:
        logger.error("%s", error)
        news.send((False, str(error)))
        sys.exit(1)
    except Exception:
        logger.exception("Stopped on an unexpected error")
        sys.exit(1)


def _die_with(supervisor: int) -> None:
    """An orphan would hold its port against the next start."""
    while os.getppid() == supervisor:
        time.sleep(0.25)
    os._exit(1)

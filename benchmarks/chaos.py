"""Studies under random faults: none may be lost, and none reported twice.

python -m benchmarks.chaos [--studies 2000] [--faults 100] [--distributed] [--seed 1]
"""

import argparse
import random
import signal
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from io import BytesIO
from pathlib import Path

import psutil
import redis
from pydicom import dcmread

from cxr_pacs.store.database import PASSING_FAULTS
from tests.support.pacs import Pacs
from tests.support.radiographs import chest
from tests.support.raw_scu import ACCEPTED, RawSender, data_set
from tests.support.servers import PostgreSQL, Redis, wait_for
from tests.support.service import Service

PAUSE_SECONDS = 1.0


class Faults:
    """Each public method is one fault. It returns once the cause has gone."""

    def __init__(self, service, pacs, postgresql, broker):
        self._service, self._pacs, self._postgresql, self._broker = service, pacs, postgresql, broker

    def _kill(self, role):
        with suppress(psutil.NoSuchProcess):
            self._service.process(role).kill()

    def kill_listener(self):
        self._kill("listener")

    def kill_dispatcher(self):
        self._kill("dispatcher")

    def kill_worker(self):
        self._kill("worker")

    def kill_workers_child(self):
        self._kill("child")

    def kill_everything(self):
        self._service.kill()
        self._service.start()

    def database_down(self):
        if self._postgresql:
            _outage(self._postgresql.stop, self._postgresql.start)
            return
        with closing(sqlite3.connect(self._service.database.file, 30, isolation_level=None)) as intruder:
            intruder.execute("BEGIN IMMEDIATE")
            time.sleep(6)

    def broker_down(self):
        if self._broker:
            _outage(self._broker.stop, self._broker.start)
        else:
            self.broker_flushed()

    def broker_frozen(self):
        if self._broker:
            _outage(
                lambda: self._broker.signal(signal.SIGSTOP), lambda: self._broker.signal(signal.SIGCONT), 4
            )
        else:
            (self._service.settings.data_dir / "queue" / "0.cxr-pacs.msg").write_text('{"body": "W1s')

    def broker_flushed(self):
        end = time.monotonic() + PAUSE_SECONDS
        while time.monotonic() < end and not time.sleep(0.005):
            if self._broker:
                with redis.from_url(self._broker.url) as connection:
                    connection.flushall()
            for message in (self._service.settings.data_dir / "queue").glob("*.msg"):
                message.unlink(missing_ok=True)

    def disk_full(self):
        """The listener's writes fail partway through a file."""
        with suppress(psutil.NoSuchProcess):
            listener, most = self._service.process("listener"), psutil.RLIM_INFINITY
            _outage(
                *(lambda s=size: listener.rlimit(psutil.RLIMIT_FSIZE, (s, most)) for size in (100_000, most))
            )

    def pacs_down(self):
        _outage(self._pacs.stop, self._pacs.start)

    def pacs_aborts_after_storing(self):
        self._answer(lambda event: event.assoc.abort())

    def pacs_out_of_resources(self):
        self._answer(lambda event: 0xA700)

    def _answer(self, answer):
        self._pacs.answer, usual = answer, self._pacs.answer
        time.sleep(PAUSE_SECONDS)
        self._pacs.answer = usual


def _outage(begin, end, seconds=PAUSE_SECONDS):
    begin()
    time.sleep(seconds)
    end()


def send_all(port, uids, permits):
    """Like a PACS: each image is sent until it is acknowledged, and never after."""
    template = data_set(chest(StudyInstanceUID=uids[0], SOPInstanceUID=f"{uids[0]}.1"))
    for uid in uids:
        permits.acquire()
        while not _stored(port, template.replace(uids[0].encode(), uid.encode())):
            time.sleep(0.2)
        time.sleep(0.04)


def _stored(port, data):
    with suppress(OSError, AssertionError), RawSender(port) as sender:
        return sender.associate() == ACCEPTED and sender.store(data) == 0
    return False


def run(stack, studies, faults, distributed, seed):
    pacs = stack.enter_context(Pacs())
    postgresql, broker = (
        (stack.enter_context(PostgreSQL("on")), stack.enter_context(Redis())) if distributed else (None, None)
    )
    urls = {"database_url": postgresql.url, "broker_url": broker.url} if distributed else {}
    folder, commands = (
        Path(stack.enter_context(tempfile.TemporaryDirectory())),
        ("listen", "work") if urls else ("serve",),
    )
    service = stack.enter_context(Service(folder, commands, pacs=pacs.address, summary_image=False, **urls))
    uids, permits = [f"2.25.{10**9 + number}" for number in range(studies)], threading.Semaphore(0)
    sender = threading.Thread(target=send_all, args=(service.port, uids, permits), daemon=True)
    sender.start()
    chance, makers = random.Random(seed), Faults(service, pacs, postgresql, broker)
    names = chance.choices([name for name in vars(Faults) if not name.startswith("_")], k=faults)
    for name in names:
        permits.release(-(-studies // faults))
        time.sleep(chance.uniform(0.1, 1))
        getattr(makers, name)()
        if chance.random() < 0.3:  # Otherwise a later restart could hide a fault that nothing else mends.
            wait_for(lambda: is_idle(service), f"recovery from {name}", 180)
    sender.join()
    service.wait_until_done(600)
    print(f"{studies} studies, {faults} faults: {dict(Counter(names))}")
    return tally(service, pacs, uids)


def is_idle(service):
    with suppress(*PASSING_FAULTS):
        return not service.rows("SELECT id FROM jobs LIMIT 1")


def tally(service, pacs, uids):
    wait_for(lambda: not any((service.settings.data_dir / "unsettled").iterdir()), "the markers to go")
    results = Counter(service.column("SELECT sop_instance_uid FROM images WHERE status = 'analyzed'"))
    distinct = set(pacs.received)
    reports = Counter(
        dcmread(BytesIO(data), specific_tags=["StudyInstanceUID"]).StudyInstanceUID for data in distinct
    )
    recorded = service.column("SELECT file FROM images UNION SELECT file FROM result_objects")
    faults = {
        "lost": sum(not results[f"{uid}.1"] or not reports[uid] for uid in uids),
        "duplicated": sum(results[f"{uid}.1"] > 1 or reports[uid] > 1 for uid in uids),
        "stray or missing files": len({path.name for path in service.stored_files()} ^ set(recorded)),
    }
    print(faults, f"and {len(pacs.received) - len(distinct)} resent byte for byte")
    return not any(faults.values())


def memory(stack, studies):
    """Without faults, since a restart would hide a leak."""
    pacs = stack.enter_context(Pacs())
    service = stack.enter_context(
        Service(Path(stack.enter_context(tempfile.TemporaryDirectory())), pacs=pacs.address)
    )
    for quarter in range(4):
        uids = [f"2.25.{10**9 + quarter * studies + number}" for number in range(studies // 4)]
        send_all(service.port, uids, threading.Semaphore(studies))
        service.wait_until_done(600)
        pacs.received.clear()
        total = sum(each.memory_full_info().pss for each in service.family())
        print(f"After {(quarter + 1) * studies // 4} studies the whole service holds {total >> 20} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in {"--studies": 2000, "--faults": 100, "--seed": 1}.items():
        parser.add_argument(option, type=int, default=default)
    parser.add_argument("--distributed", action="store_true", help="on PostgreSQL and Redis")
    parser.add_argument("--memory", action="store_true", help="watch memory instead")
    arguments = vars(parser.parse_args())
    with ExitStack() as resources:
        if arguments.pop("memory"):
            memory(resources, arguments["studies"])
        elif not run(resources, **arguments):
            sys.exit(1)

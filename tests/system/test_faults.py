"""After each fault, every acknowledged image has one result, and its study one report at the PACS."""

import signal
import sqlite3
import struct
import sys
import threading
import time
from contextlib import closing, suppress

import psutil
import redis as redis_client

from cxr_pacs.dimse.status import StoreStatus
from tests.support.radiographs import chest
from tests.support.raw_scu import DATA, RawSender, data_set, pdu, store_command, value
from tests.support.servers import PostgreSQL, is_listening, wait_for
from tests.support.service import Service


def assert_whole(service, pacs, images):
    service.wait_until_done()
    results = service.rows("SELECT sop_instance_uid, status FROM images")
    assert sorted(results) == sorted((each.SOPInstanceUID, "analyzed") for each in images)
    assert sorted(each.StudyInstanceUID for each in pacs.reports()) == sorted(
        each.StudyInstanceUID for each in images
    )
    wait_for(lambda: not any((service.settings.data_dir / "unsettled").iterdir()), "the markers to go")
    recorded = service.column(
        "SELECT file FROM images UNION SELECT picture_file FROM images UNION SELECT file FROM result_objects"
    )
    assert {path.name for path in service.stored_files()} == set(recorded)


class Scanner(threading.Thread):
    """Keeps sending new studies, each until it is acknowledged."""

    def __init__(self, service):
        super().__init__(daemon=True)
        self.service, self.sent, self._enough = service, [], threading.Event()

    def run(self):
        while not self._enough.wait(0.15):
            image = chest()
            while self.service.send(image) != [0]:
                time.sleep(0.3)
            self.sent.append(image)

    def wait_for_more(self, count=3):
        goal = len(self.sent) + count
        wait_for(lambda: len(self.sent) >= goal, "more images to be acknowledged")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._enough.set()
        self.join(60)


def test_any_process_may_be_killed(serve, size, pacs):
    service = serve(pacs=pacs.address, **size)
    with Scanner(service) as scanner:
        for role in ("children", "listener", "dispatcher", "worker"):
            scanner.wait_for_more()
            for victim in (
                service.process("worker").children() if role == "children" else [service.process(role)]
            ):
                victim.kill()
            scanner.wait_for_more()
            latest = scanner.sent[-1].StudyInstanceUID.encode()
            wait_for(
                lambda uid=latest: any(uid in data for data in pacs.received), f"a report after the {role}"
            )
        service.kill()
        service.start()
        scanner.wait_for_more()
    assert_whole(service, pacs, scanner.sent)


def test_idle_children_may_be_killed(serve, pacs):
    service, images = serve(pacs=pacs.address), [chest(), chest()]
    service.send(images[0])
    service.wait_until_done()
    for child in service.process("worker").children():
        child.kill()
    service.send(images[1])
    assert_whole(service, pacs, images)


def test_a_worker_that_lives_but_takes_no_tasks_is_replaced(serve, pacs):
    impatient = (
        "from cxr_pacs.workers import stall; stall._LOOK_SECONDS = 2; import cxr_pacs.cli.app as a; a.main()"
    )
    service, image = serve([sys.executable, "-c", impatient], pacs=pacs.address), chest()
    for child in service.process("worker").children():
        child.suspend()
    service.send(image)
    assert_whole(service, pacs, [image])
    assert "gets no tasks" in service.log


def test_a_second_start_with_other_destinations_leaves_the_first_alone(serve, pacs):
    service, image = serve(pacs=pacs.address), chest()
    refused = service.run("listen", "--pacs", "OTHER@127.0.0.1:1", check=False)
    assert "other destinations is running" in refused.stderr
    service.send(image)
    assert_whole(service, pacs, [image])


def test_huge_objects_fit_under_a_memory_cap(serve):
    """The cap leaves room for the threads' stacks, and for nothing like one of these objects."""
    service = serve(commands=["listen"], max_object_mb=400)
    assert service.send(chest()) == [0]
    listener, megabyte = service.process("listener"), pdu(DATA, value(bytes(2**20), last=False))
    listener.rlimit(psutil.RLIMIT_DATA, (listener.memory_info().data + 150 * 2**20,) * 2)

    def send_with_private_element(megabytes):
        with RawSender(service.port) as sender, suppress(ConnectionError):
            sender.associate()
            start = data_set(chest(PixelData=None)) + struct.pack(
                "<HH2sxxL", 0x29, 0x1010, b"OB", megabytes << 20
            )
            sender.sendall(pdu(DATA, store_command(b"1.2") + value(start, last=False)))
            for _ in range(megabytes):
                sender.sendall(megabyte)
            sender.sendall(pdu(DATA, value(b"")))
            return sender.status()

    assert send_with_private_element(300) == 0
    assert send_with_private_element(4000) is None
    assert service.send(chest()) == [0]
    assert len(service.stored_files()) == 3


def test_a_restart_does_not_wait_for_leases(serve, pacs):
    service = serve(pacs=pacs.address, quiet_seconds=3600)
    image = chest()
    service.send(image)
    wait_for(lambda: service.column("SELECT step FROM jobs") == ["report"])
    service.kill()
    with service.database.write() as connection:
        connection.exec_driver_sql("UPDATE jobs SET state = 'running', lease = 'old', attempts = 1")
    service.start()
    assert_whole(service, pacs, [image])


def test_no_process_outlives_a_killed_supervisor(serve):
    service = serve()
    service.process("child")
    family = service.family()
    service.processes[0].kill()

    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(is_gone, family)), "the orphans to end")
    assert not is_listening(service.port)


def test_redis_may_be_killed_frozen_flushed_or_fed_rubbish(serve, pacs, redis, postgresql_server):
    service = serve(pacs=pacs.address, broker_url=redis.url, database_url=postgresql_server.new_database())
    with Scanner(service) as scanner:
        scanner.wait_for_more()
        with redis_client.from_url(redis.url) as connection:
            connection.lpush("cxr-pacs", b'{"body": "W1s')
            scanner.wait_for_more()
            connection.flushall()
        scanner.wait_for_more()
        redis.signal(signal.SIGSTOP)
        scanner.wait_for_more(15)
        redis.stop()
        scanner.wait_for_more()
        redis.start()
    assert_whole(service, pacs, scanner.sent)


def test_the_folder_queue_may_be_emptied_or_hold_half_a_message(serve, pacs):
    service = serve(pacs=pacs.address)
    queue, worker, image = service.settings.data_dir / "queue", service.process("worker"), chest()
    worker.suspend()
    service.send(image)
    (message,) = wait_for(lambda: list(queue.glob("*.msg")))
    message.write_bytes(message.read_bytes()[:100])
    (queue / "0.cxr-pacs.msg").write_text("{}")
    worker.resume()
    assert_whole(service, pacs, [image])
    assert service.process("worker").pid == worker.pid


def test_with_postgresql_down_the_sender_is_told_and_nothing_stays(tmp_path, pacs, redis):
    with (
        PostgreSQL() as server,
        Service(tmp_path, pacs=pacs.address, database_url=server.url, broker_url=redis.url) as service,
    ):
        before, during = chest(), chest()
        assert service.send(before) == [0]
        service.wait_until_done()
        files = service.stored_files()
        server.stop()
        assert service.send(during) == [StoreStatus.OUT_OF_RESOURCES]
        assert service.stored_files() == files
        server.start()
        assert service.send(during) == [0]
        assert_whole(service, pacs, [before, during])


def test_with_sqlite_locked_the_sender_is_told_and_nothing_stays(serve, pacs):
    service, image = serve(pacs=pacs.address), chest()
    with closing(sqlite3.connect(service.database.file, isolation_level=None)) as intruder:
        intruder.execute("BEGIN IMMEDIATE")
        assert service.send(image) == [StoreStatus.OUT_OF_RESOURCES]
        assert service.stored_files() == []
    assert service.send(image) == [0]
    assert_whole(service, pacs, [image])


def test_a_write_that_fails_midway_is_out_of_resources(serve, pacs):
    service, image = serve(pacs=pacs.address), chest(Rows=3840, PixelData=chest().PixelData * 10)
    listener = service.process("listener")
    listener.rlimit(psutil.RLIMIT_FSIZE, (2_000_000, psutil.RLIM_INFINITY))
    small = chest()
    assert service.send(image, small) == [StoreStatus.OUT_OF_RESOURCES, 0]
    assert_whole(service, pacs, [small])


_FRAGILE_DECODER = """
import ctypes, os, sys
from cxr_pacs.cli.app import main
from cxr_pacs.imaging.header import read_header
from cxr_pacs.inference.assessor import Assessor
from cxr_pacs.store import jobs

def assess(self, path, assess=Assessor.assess):
    marker = read_header(path).get("ImageComments")
    if marker == "hang":
        ctypes.PyDLL(None).sleep(3600)  # Holds the interpreter's lock, as a native decoder may.
    if marker == "crash":
        os.kill(os.getpid(), 9)
    return assess(self, path)

Assessor.assess, jobs.LEASE_SECONDS = assess, 3
main()
"""


def test_an_image_that_hangs_or_crashes_its_decoder_fails_alone(serve, size, pacs):
    service = serve([sys.executable, "-c", _FRAGILE_DECODER], pacs=pacs.address, analysis_timeout=2, **size)
    bad, good = [chest(ImageComments="hang"), chest(ImageComments="crash")], [chest() for _ in range(6)]
    assert service.send(*good[:3], *bad, *good[3:]) == [0] * 8
    service.wait_until_done(200)
    outcomes = {
        row[0]: row[1:] for row in service.rows("SELECT sop_instance_uid, status, reason_code FROM images")
    }
    assert [outcomes[each.SOPInstanceUID] for each in bad] == [("failed", "crashed")] * 2
    assert [outcomes[each.SOPInstanceUID] for each in good] == [("analyzed", None)] * 6
    assert len(pacs.reports()) == 8


def test_a_pacs_that_is_down_busy_aborting_or_slow_gets_the_same_bytes_in_the_end(serve, size, pacs):
    service, image = serve(pacs=pacs.address, network_timeout=3, **size), chest()
    answers = iter(
        [
            lambda event: StoreStatus.OUT_OF_RESOURCES,
            lambda event: event.assoc.abort(),
            lambda event: time.sleep(4),
        ]
    )
    pacs.answer = lambda event: next(answers, lambda event: 0)(event)
    pacs.stop()
    service.send(image)
    wait_for(lambda: service.column("SELECT error FROM destinations")[0], "the trouble to show")
    pacs.start()
    assert_whole(service, pacs, [image])
    assert len(pacs.received) >= 5
    assert service.column("SELECT error FROM destinations") == [None]

import time

import pytest

from cxr_pacs.pipeline.dispatch import batches
from cxr_pacs.store import jobs, tables
from cxr_pacs.store.jobs import WORKERS, Step
from tests.support.bench import Bench
from tests.support.servers import wait_for


@pytest.fixture
def database(tmp_path, database_url):
    database = Bench(tmp_path, database_url=database_url).database
    texts = {column.name: "" for column in tables.studies.c if str(column.type) == "TEXT"}
    times = {"received_at": tables.now(), "last_received_at": tables.now()}
    with database.write() as connection:
        connection.execute(tables.studies.insert().values(**texts, **times, priority=0, silent=False))
        jobs.add(connection, Step.ANALYZE, 1, 1, 0)
    yield database
    database.close()


def test_only_the_last_holder_of_a_job_can_finish_it(database, monkeypatch):
    (first,) = jobs.claim_due(database, WORKERS, 9)
    assert jobs.claim_due(database, WORKERS, 9) == []
    assert jobs.take_back(database) == 0
    later = time.time() + jobs.LEASE_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert jobs.take_back(database) == 1
    (second,) = jobs.claim_due(database, WORKERS, 9)
    assert (first.attempts, second.attempts) == (1, 2)
    with database.write() as connection:
        assert not jobs.park(connection, first, "too late")
        assert not jobs.finish(connection, first)
        assert jobs.finish(connection, second)


def test_a_passing_fault_costs_no_attempt(database):
    (job,) = jobs.claim_due(database, WORKERS, 9)
    with database.write() as connection:
        jobs.put_back(connection, job)
    assert jobs.claim_due(database, WORKERS, 9)[0].attempts == 1


def test_a_lease_is_renewed_while_its_holder_lives(database, monkeypatch):
    monkeypatch.setattr(jobs, "LEASE_SECONDS", 0.2)
    held = jobs.claim_due(database, WORKERS, 9)

    def lease_end():
        with database.read() as connection:
            return connection.execute(tables.jobs.select()).one().due_at

    first = lease_end()
    with jobs.renewing(database, held):
        wait_for(lambda: lease_end() > first, "a renewal")


def test_a_job_that_was_tried_before_travels_alone():
    due = [jobs.Job(number, Step.ANALYZE, 1, 1, 0, int(number == 2), None, None) for number in range(6)]
    assert [[job.id for job in batch] for batch in batches(due, 2)] == [[0, 1, 3], [4, 5], [2]]

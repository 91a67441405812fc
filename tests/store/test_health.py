from datetime import timedelta

import pytest

from cxr_pacs.pipeline.retry import retry
from cxr_pacs.store import jobs
from cxr_pacs.store.health import health
from cxr_pacs.store.tables import now, processes
from tests.support.history import CLEAR
from tests.support.reports import CORRUPT

pytest_plugins = ["tests.support.history_fixtures"]
AN_HOUR = timedelta(hours=1)


@pytest.fixture
def running(history):
    with history.database.write() as connection:
        for pid, role in enumerate(("listener", "dispatcher", "worker")):
            row = {"host": "here", "pid": pid, "role": role, "capacity": int(role == "worker"), "detail": ""}
            connection.execute(processes.insert().values(started_at=now(), seen_at=now() + AN_HOUR, **row))
    return history


def state(history, **settings):
    return history.read(health, history.settings.model_copy(update=settings))


def test_an_idle_service_is_ready_until_a_role_or_the_disk_is_gone(running, tmp_path):
    running.add(CLEAR, ago=AN_HOUR)
    assert state(running).ready
    assert "disk_reserve_mb" in state(running, disk_reserve_mb=2**40).problems[0]
    assert state(running, data_dir=tmp_path / "unmounted").problems == ["The data folder is missing."]
    running.sql("DELETE FROM processes WHERE role = 'worker'")
    assert state(running).problems == ["No worker is running."]


def test_live_processes_that_finish_nothing_are_not_ready_but_a_moving_backlog_is(running):
    running.add(None, ago=AN_HOUR)
    stuck = state(running)
    assert not stuck.ready and stuck.stalled_seconds >= 3600 and stuck.queue["waiting"] == 1
    running.add(CLEAR)
    assert state(running).ready


def test_a_report_is_not_late_during_its_quiet_time(running):
    study_id = running.add(CLEAR, ago=AN_HOUR)
    with running.database.write() as connection:
        jobs.add(connection, jobs.Step.REPORT, study_id, study_id, 0)
    assert state(running, quiet_seconds=7200).ready
    assert not state(running).ready
    running.sql("UPDATE jobs SET due_at = :later", later=(now() + AN_HOUR).timestamp())
    assert state(running).ready


def test_retried_work_starts_its_wait_anew(running):
    running.add(CORRUPT, ago=AN_HOUR, delivery="parked")
    parked = state(running)
    assert parked.ready and parked.destinations[0].parked == 2 and "Parked jobs: 2" in parked.warnings[0]
    retry(running.database, actor="admin")
    assert state(running).ready


def test_a_destination_that_is_down_is_a_warning_and_one_that_nobody_tries_is_a_problem(running):
    running.add(CLEAR, ago=AN_HOUR, delivery="pending")
    assert "nothing is sending" in state(running).problems[0]
    running.sql("UPDATE destinations SET error = 'Connection refused.'")
    down = state(running)
    assert down.ready and down.warnings == ["PACS cannot be reached: Connection refused."]

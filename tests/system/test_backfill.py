import signal
import subprocess
from datetime import date

import pytest
from pydicom.uid import CTImageStorage
from typer.testing import CliRunner

from cxr_pacs.cli.app import app
from cxr_pacs.errors import UserError
from cxr_pacs.peers import Destination
from cxr_pacs.pipeline import backfill
from cxr_pacs.pipeline.housekeeping import expire_files
from cxr_pacs.pipeline.site import Site
from tests.support.archive import Archive
from tests.support.radiographs import chest, to_bytes
from tests.support.servers import Orthanc, free_port, wait_for
from tests.support.service import COMMAND, Service

MARCH = ("--from", "2024-03-01", "--to", "31 Mar 2024")


def past(number, **attributes):
    moment = {"StudyDate": f"202403{number % 2 + 14}", "StudyTime": f"{number % 24:02}1500"}
    return chest(PatientID=f"P{number}", AccessionNumber=f"A{number}", **moment | attributes)


def ct_slice(**attributes):
    return past(0, Modality="CT", SOPClassUID=CTImageStorage, **attributes)


def test_orthanc_with_a_limit_on_its_answers(serve, tmp_path, database_url):
    port = free_port()
    wanted = (
        [past(n) for n in range(8)]
        + [past(8, Modality="DX")]
        + [past(n, StudyTime="0900") for n in range(9, 15)]
    )
    live, april = past(20), past(21, StudyDate="20240401")
    others = [april, ct_slice(), ct_slice(StudyInstanceUID=wanted[0].StudyInstanceUID)]
    with Orthanc(tmp_path / "orthanc", {"cxr": ("CXR_AI", port)}, LimitFindResults=3) as orthanc:
        for image in [*wanted, live, *others]:
            orthanc.upload(to_bytes(image))
        service = serve(
            pacs=orthanc.address, port=port, ae_title="CXR_AI", database_url=database_url, workers=1
        )
        service.send(live)
        service.wait_until_done()
        # As if the service had had these from flags.
        del service.values["pacs"], service.values["ae_title"]

        assert "15 pulled, 1 already here, 0 failed" in service.run("backfill", *MARCH).stdout
        service.wait_until_done()
        received = service.column("SELECT sop_instance_uid FROM images WHERE status = 'analyzed'")
        assert sorted(received) == sorted(each.SOPInstanceUID for each in [*wanted, live])
        assert service.column("SELECT count(*) FROM images") == [16]
        assert service.column("SELECT count(*) FROM studies WHERE priority = 2 AND silent") == [15]
        assert len(reports_in(orthanc)) == 1

        again = invoke(service, "--from", "2024-03-15", "--to", "2024-04-01", "--send")
        assert "1 pulled, 7 already here" in again.stdout
        service.wait_until_done()
        assert len(reports_in(orthanc)) == 2


def reports_in(orthanc):
    return orthanc.rest("POST", "/tools/find", json={"Level": "Series", "Query": {"Modality": "SR"}}).json()


@pytest.fixture(scope="module")
def listening(tmp_path_factory):
    """No worker runs, so whatever is pulled stays in the queue."""
    with Service(tmp_path_factory.mktemp("backfill"), commands=("listen",), network_timeout=3) as service:
        yield service


@pytest.fixture
def service(listening):
    with listening.database.write() as connection:
        for table in ("studies", "backfill_requests"):
            connection.exec_driver_sql(f"DELETE FROM {table}")
    return listening


def invoke(service, *arguments):
    """In this process, which spares each run its imports."""
    done = CliRunner().invoke(app, ["backfill", *arguments], env=service.environment)
    error = str(done.exception) if isinstance(done.exception, UserError) else ""
    return subprocess.CompletedProcess(arguments, done.exit_code, done.stdout, done.stderr + error)


def pull(service, archive):
    return invoke(service, *MARCH, "--pacs", archive.address)


def test_a_silent_limit_and_a_damaged_study(service):
    images = [past(n) for n in range(7)]
    with Archive([*images, ct_slice()], service.port, limit=3) as archive:
        archive.damaged = {damaged := images[2].StudyInstanceUID}
        first = pull(service, archive)
        assert first.returncode == 1 and "6 pulled, 0 already here, 1 failed" in first.stdout
        assert damaged in first.stderr and "P2" not in first.stderr

        archive.damaged, archive.moved = set(), []
        second = pull(service, archive)
        assert second.returncode == 0 and "1 pulled, 6 already here, 0 failed" in second.stdout
        assert archive.moved == [damaged]
    # This archive does not say on whose behalf it sends.
    assert service.rows("SELECT DISTINCT priority, silent FROM studies") == [(2, True)]


def test_what_cannot_be_split_is_named(service):
    alike = [chest(StudyTime="", PatientID="", AccessionNumber="") for _ in range(3)]
    with Archive(alike, service.port, limit=2) as archive:
        done = pull(service, archive)
    assert done.returncode == 1 and "2 pulled" in done.stdout
    assert "studies of 2024-03-15 may be missing" in done.stderr


def test_it_stops_on_ctrl_c_and_resumes(service):
    with Archive([past(n) for n in range(8)], service.port) as archive:
        command = [*COMMAND, "backfill", *MARCH, "--pacs", archive.address]
        with subprocess.Popen(command, env=service.environment, stderr=subprocess.PIPE, text=True) as process:
            wait_for(lambda: len(archive.moved) >= 2)
            process.send_signal(signal.SIGINT)
            assert process.stderr.read().strip() == "Stopped. The same command resumes."
        assert pull(service, archive).returncode == 0
        assert len(archive.moved) <= 9
    assert service.column("SELECT count(*) FROM images") == [8]


class Paused(Exception):
    pass


class Watcher:
    """Calls `on_pause` where a person would see the reason."""

    def __init__(self, on_pause):
        self.waiting = on_pause

    def advanced(self, days, tally):
        pass

    def failed(self, study, reason):
        self.failure = reason


def in_process(service, archive, watcher, **settings):
    settings = service.settings.model_copy(update=settings)
    source = Destination.model_validate(archive.address)
    run = backfill.Backfill(settings, service.database, source, watcher, silent=True)
    run.run(date(2024, 3, 14), date(2024, 3, 15))
    return run


def stop(reason):
    raise Paused(reason)


def test_todays_studies_are_pulled_only_if_their_results_are_sent(service):
    with Archive([past(1, StudyDate=f"{date.today():%Y%m%d}")], service.port) as archive:
        days = ("--from", "yesterday", "--to", "today", "--pacs", archive.address)
        assert "left to come live" in invoke(service, *days).stderr and not archive.moved
        assert "1 pulled" in invoke(service, *days, "--send").stdout
    assert service.rows("SELECT priority, silent FROM studies") == [(2, False)]


def test_it_waits_for_a_deep_queue(service, monkeypatch):
    monkeypatch.setattr(backfill, "QUEUE_DEPTH", 3)
    with Archive([past(n) for n in range(5)], service.port) as archive:
        with pytest.raises(Paused, match="No worker is running"):
            in_process(service, archive, Watcher(stop))
        assert len(archive.moved) == 3


def test_it_waits_before_the_disk_reaches_its_reserve(service):
    reserve = int(Site(service.settings).files.free_bytes() * 0.75) >> 20
    with Archive([past(1)], service.port) as archive:
        with pytest.raises(Paused, match="disk_reserve_mb"):
            in_process(service, archive, Watcher(stop), disk_reserve_mb=reserve)
        assert not archive.moved


def test_pulled_files_give_way_to_live_ones_on_a_nearly_full_disk(service):
    live, finished, pending = past(1), past(2), past(3)
    service.send(live)
    with Archive([finished, pending], service.port) as archive:
        in_process(service, archive, Watcher(stop))
    with service.database.write() as connection:
        connection.exec_driver_sql(
            "DELETE FROM jobs WHERE study_id IN (SELECT id FROM studies WHERE patient_id <> 'P3')"
        )
    assert expire_files(Site(service.settings)) == 0
    reserve = int(Site(service.settings).files.free_bytes() * 0.75) >> 20
    assert expire_files(Site(service.settings.model_copy(update={"disk_reserve_mb": reserve}))) == 1
    assert service.column("SELECT sop_instance_uid FROM images WHERE file IS NULL") == [
        finished.SOPInstanceUID
    ]


def test_it_outlasts_a_restart_of_the_pacs(service):
    with Archive([past(n) for n in range(3)], service.port) as archive:
        pauses = []
        watcher = Watcher(lambda reason: (pauses.append(reason), archive.start()))
        watcher.advanced = lambda days, tally: tally.total() == 1 and archive.stop()
        assert in_process(service, archive, watcher).tally == {"pulled": 3}
    assert archive.address in pauses[0]


def test_studies_that_go_somewhere_else_do_not_count_as_pulled(service, pacs):
    watcher = Watcher(stop)
    with Archive([past(1)], pacs.port) as archive:
        assert in_process(service, archive, watcher, network_timeout=1).tally == {"failed": 1}
    assert "nothing arrived" in watcher.failure


def test_it_gives_up_on_many_failures_but_gets_past_them_next_time(service, monkeypatch):
    monkeypatch.setattr(backfill, "_FAILURES_IN_A_ROW", 2)
    images = [past(n) for n in (5, 3, 1)]
    with Archive(images, service.port) as archive:
        archive.damaged = {each.StudyInstanceUID for each in images[:2]}
        with pytest.raises(UserError, match="2 studies in a row failed"):
            in_process(service, archive, Watcher(stop))
        assert in_process(service, archive, Watcher(stop)).tally == {"failed": 2, "pulled": 1}


def test_a_pacs_that_does_not_know_us(service, pacs):
    with Archive([past(1)], listener_port=None) as archive:
        assert "Enter it there as a move destination" in pull(service, archive).stderr
    assert "Allow CXR_PACS to query and retrieve" in pull(service, pacs).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (MARCH, "Say where to pull from"),
        ((*MARCH, "--ae-title", "OTHER"), "The listener runs as CXR_PACS"),
        (("--from", "2024-03-02", "--to", "2024-03-01"), "is after --to"),
        (("--from", "today"), "only with --send"),
        (("--from", "2999-01-01", "--send"), "in the future"),
        (("--from", "0224-03-01"), "before the first radiograph"),
        (("--from", "01/02/2024"), "could be 2024-01-02 or 2024-02-01"),
    ],
)
def test_mistakes_are_named(service, arguments, message):
    done = invoke(service, *arguments)
    assert done.returncode and message in done.stderr

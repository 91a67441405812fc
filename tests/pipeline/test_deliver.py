import time

import pytest
from pydicom import uid

from cxr_pacs.pipeline.retry import Retried, retry
from cxr_pacs.store import jobs
from tests.support.bench import Bench
from tests.support.pacs import Pacs
from tests.support.radiographs import chest
from tests.support.servers import free_port


def states(site):
    return site.column("SELECT state FROM deliveries ORDER BY id")


def test_each_destination_has_its_own_objects_and_a_dead_one_delays_no_other(bench, pacs, tmp_path):
    with Pacs("VIEWER") as viewer:
        (tmp_path / "settings.toml").write_text(
            f'pacs = ["DEAD@127.0.0.1:{free_port()}", "{pacs.address}",'
            f' {{address = "{viewer.address}", objects = ["summary"]}}]'
        )
        site = bench(config=tmp_path / "settings.toml")
        site.send(chest(), chest())
        site.work(until=lambda: states(site).count("delivered") == 6)
        assert [each.Modality for each in viewer.objects()] == ["OT", "OT"]
    assert len(pacs.objects()) == 4
    assert site.column("SELECT destination FROM deliveries WHERE state = 'pending'") == ["DEAD"] * 4


def test_an_old_archive_gets_an_older_class_and_a_refused_one_is_parked(bench):
    with Pacs(classes=[uid.EnhancedSRStorage], syntaxes=[uid.ImplicitVRLittleEndian]) as pacs:
        site = bench(pacs=pacs.address)
        site.process(chest())
    assert [each.SOPClassUID for each in pacs.objects()] == [uid.EnhancedSRStorage]
    assert states(site) == ["delivered", "parked"]
    assert "Secondary Capture" in site.column("SELECT error FROM jobs")[0]


def test_a_peer_that_takes_nothing_of_ours_parks_everything(bench):
    with Pacs(classes=[uid.CTImageStorage]) as pacs:
        site = bench(pacs=pacs.address)
        site.process(chest())
    assert states(site) == ["parked", "parked"]


@pytest.mark.parametrize("warning", [0xB000, 0xB006, 0xB007])
def test_a_warning_means_stored(bench, pacs, warning):
    pacs.answer = lambda event: warning
    site = bench(pacs=pacs.address, summary_image=False)
    site.process(chest())
    ((state, detail),) = site.rows("SELECT state, detail FROM deliveries")
    assert (state, len(pacs.received)) == ("delivered", 1)
    assert f"{warning:04X}" in detail


def test_a_refusal_is_parked_until_the_admin_retries(bench, pacs, database_url):
    pacs.answer = lambda event: 0xA900
    site = bench(pacs=pacs.address, database_url=database_url)
    site.process(chest())
    assert (states(site), len(pacs.received)) == (["parked"] * 2, 2)
    pacs.answer = lambda event: 0
    assert retry(site.database, actor="test") == Retried(deliveries=2)
    site.work()
    assert states(site) == ["delivered"] * 2
    assert pacs.received[:2] == pacs.received[2:]


def test_an_object_that_the_pacs_chokes_on_holds_up_no_other(bench, pacs):
    pacs.answer = lambda event: event.assoc.abort() if event.dataset.PatientID == "CHOKE" else 0
    site = bench(pacs=pacs.address, summary_image=False)
    site.send(chest(PatientID="CHOKE"), chest(), chest())
    site.work(until=lambda: states(site) == ["pending", "delivered", "delivered"])


def test_a_study_that_hangs_the_pacs_does_not_keep_the_head_of_the_queue(bench, pacs):
    pacs.answer = lambda event: time.sleep(3) if event.dataset.PatientID == "HANG" else 0
    site = bench(pacs=pacs.address, network_timeout=2)
    site.send(chest(PatientID="HANG"), chest())
    site.work(until=lambda: states(site) == ["pending"] * 2 + ["delivered"] * 2)


def test_a_damaged_result_file_is_parked_alone(bench, pacs):
    pacs.stop()
    site = bench(pacs=pacs.address)
    site.send(chest())
    site.work(until=lambda: states(site))
    site.site.files.path(site.column("SELECT file FROM result_objects ORDER BY id")[0]).write_bytes(b"")
    pacs.start()
    site.work()
    assert states(site) == ["parked", "delivered"]


def test_waiting_results_follow_a_corrected_address(tmp_path, pacs):
    with Bench(tmp_path, pacs=f"PACS@127.0.0.1:{free_port()}") as site:
        site.send(chest())
        site.work(until=lambda: states(site))
    with Bench(tmp_path, pacs=pacs.address) as site:
        site.work()
    assert len(pacs.objects()) == 2


def test_results_for_a_removed_destination_go_elsewhere_only_on_request(tmp_path, pacs, database_url):
    with Bench(tmp_path, pacs=f"OLD@127.0.0.1:{free_port()}", database_url=database_url) as site:
        site.send(chest())
        site.work(until=lambda: states(site))
    with Bench(tmp_path, pacs=pacs.address, database_url=database_url) as site:
        assert states(site) == ["parked"] * 2
        retry(site.database, actor="test")
        site.work()
        assert states(site) == ["cancelled"] * 2 + ["delivered"] * 2


def test_retries_never_wait_more_than_a_minute():
    waits = [jobs.backoff(failures) for failures in (*range(1, 20), 10**6)]
    assert waits == sorted(waits)
    assert 0 < waits[0] < waits[-1] <= 60

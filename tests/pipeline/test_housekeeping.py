import os

from cxr_pacs.pipeline.housekeeping import expire_files, settle_files
from cxr_pacs.pipeline.retry import Retried, retry
from tests.support.pacs import predecessors
from tests.support.radiographs import chest


def test_young_files_stay(bench, pacs):
    site = bench(pacs=pacs.address)
    site.process(chest())
    assert expire_files(site.site) == 0
    assert len(site.stored_files()) == 4


def test_old_files_go_once_no_work_needs_them_and_results_stay(bench, pacs, database_url):
    site, image = bench(pacs=pacs.address, retention_days=0, database_url=database_url), chest()
    pacs.stop()
    site.send(image)
    assert expire_files(site.site) == 0
    site.work(until=lambda: site.rows("SELECT id FROM deliveries"))
    assert expire_files(site.site) == 1
    assert len(site.stored_files()) == 2, "The SR and the summary image wait for the PACS"
    pacs.start()
    site.work()
    results = site.results()
    assert expire_files(site.site) == 2
    assert site.stored_files() == []
    assert site.results() == results

    site.process(image)
    assert len(pacs.reports()) == 1
    site.process(chest(StudyInstanceUID=image.StudyInstanceUID))
    old, new = pacs.reports()
    assert predecessors(new) == [old.SOPInstanceUID]


def test_a_failed_image_can_be_retried_while_its_file_is_kept(bench, pacs):
    site = bench(pacs=pacs.address, retention_days=0)
    site.send(chest())
    (file,) = site.stored_files()
    whole = file.read_bytes()
    file.write_bytes(whole[:5000])
    site.work()
    file.write_bytes(whole)
    assert retry(site.database, actor="test") == Retried(images=1)
    site.work()
    assert site.column("SELECT status FROM studies") == ["analyzed"]
    assert len(pacs.reports()) == 2

    site.process(chest(PixelData=b"\1\2"))
    expire_files(site.site)
    assert retry(site.database, actor="test") == Retried(images_gone=1)


def test_what_a_killed_writer_left_is_deleted_unless_it_got_its_row(bench):
    site = bench()
    site.send(chest())
    (recorded,) = site.stored_files()
    markers = site.settings.data_dir / "unsettled"
    (markers / recorded.name).touch()
    site.site.files.new(".dcm").close(in_doubt=True)
    in_doubt = site.site.files.new(".dcm")
    in_doubt.record()
    in_doubt.close(in_doubt=True)
    with site.site.files.new(".dcm") as being_written:
        for marker in markers.iterdir():
            os.utime(marker, (0, 0))
        assert len(site.stored_files()) == 3
        settle_files(site.site)
        assert set(site.stored_files()) == {recorded, being_written.path}
    assert list(markers.iterdir()) == []

"""Which images share a report, and when a study gets a new one."""

from copy import deepcopy
from datetime import date, timedelta

import numpy as np
import pytest
from pydicom.uid import CTImageStorage, ImplicitVRLittleEndian, RLELossless, generate_uid

from cxr_pacs.pipeline import study_state
from cxr_pacs.reporting.reading import read_report
from cxr_pacs.store import tables
from tests.support.pacs import predecessors
from tests.support.radiographs import chest, film_pixels, leg, to_bytes


@pytest.fixture
def site(bench, pacs, database_url, monkeypatch):
    monkeypatch.setattr(study_state, "_CORRECTION_SECONDS", 0)
    return bench(pacs=pacs.address, database_url=database_url)


def changed(dataset, **attributes):
    copy = deepcopy(dataset)
    copy.update(attributes)
    return copy


def said(report):
    return read_report(to_bytes(report))


def scored(report):
    return {each.sop_instance_uid for each in said(report).findings}


def test_images_that_come_within_the_quiet_time_share_a_report(bench, pacs):
    site, first = bench(pacs=pacs.address, quiet_seconds=3600), chest()
    second = chest(StudyInstanceUID=first.StudyInstanceUID)
    for image in (first, second):
        site.send(image)
        site.work(until=lambda: site.column("SELECT step FROM jobs") == ["report"])
    assert site.column("SELECT status FROM images") == ["analyzed"] * 2
    assert pacs.received == []
    with site.database.write() as connection:
        connection.exec_driver_sql("UPDATE jobs SET due_at = 0")
    site.work()
    (report,) = pacs.reports()
    assert scored(report) == {first.SOPInstanceUID, second.SOPInstanceUID}


def test_a_late_image_gives_a_report_that_names_the_one_it_replaces(site, pacs):
    first = chest()
    site.process(first)
    site.process(chest(StudyInstanceUID=first.StudyInstanceUID))
    old, new = pacs.reports()
    assert (predecessors(old), predecessors(new)) == ([], [old.SOPInstanceUID])
    assert len(scored(new)) == 2


def test_the_same_image_again_changes_nothing(site, pacs):
    image = chest()
    site.process(image, image)
    files = site.stored_files()
    implicit = changed(image, InstitutionName="Added by the PACS")
    implicit.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    site.process(image)
    site.process(implicit)
    assert len(site.rows("SELECT id FROM images")) == 1
    assert site.stored_files() == files
    assert len(pacs.received) == 2


def test_the_same_image_compressed_is_no_second_image(site, pacs):
    image = chest()
    site.process(image)
    image.compress(RLELossless, generate_instance_uid=False)
    site.process(image)
    assert site.rows("SELECT status, uid_conflict FROM images WHERE NOT superseded") == [("analyzed", False)]
    assert len(pacs.reports()) == 1


def test_two_images_under_one_uid_are_both_kept_and_flagged(site, pacs):
    one = chest()
    other = changed(one, PixelData=np.roll(film_pixels(), 9, axis=1).tobytes())
    site.process(one)
    site.process(other)
    assert (
        site.rows("SELECT status, uid_conflict FROM images WHERE NOT superseded") == [("analyzed", True)] * 2
    )
    (report,) = pacs.current_reports()
    assert "same SOP Instance UID" in said(report).summary


@pytest.mark.parametrize("detail", ["PatientID", "PatientName", "IssuerOfPatientID"])
def test_two_patients_under_one_study_uid_never_share_a_report(site, pacs, detail):
    one = chest(**{detail: "One"})
    other = chest(StudyInstanceUID=one.StudyInstanceUID, **{detail: "Other"})
    site.process(one, other)
    reports = {str(each.get(detail)): scored(each) for each in pacs.current_reports()}
    assert reports == {"One": {one.SOPInstanceUID}, "Other": {other.SOPInstanceUID}}


def test_corrected_details_give_a_report_that_replaces_the_old_one(site, pacs):
    image = chest(PatientName="Unknown^Trauma")
    site.process(image)
    site.process(changed(image, PatientName="Roe^Richard", PatientID="PAT-9"))
    (report,) = pacs.current_reports()
    assert (report.PatientName, report.PatientID) == ("Roe^Richard", "PAT-9")
    assert [each["patient_id"] for each in site.results()] == ["PAT-9"]


@pytest.mark.parametrize("twist", ["beside a CT", "one by one", "compressed"])
def test_any_correction_leaves_one_current_report(site, pacs, twist):
    first = chest(PatientID="WRONG")
    same_study = {"PatientID": "WRONG", "StudyInstanceUID": first.StudyInstanceUID}
    images = [first, chest(**same_study)] if twist == "one by one" else [first]
    site.process(
        *images, *[leg(SOPClassUID=CTImageStorage, Modality="CT", **same_study)] * (twist == "beside a CT")
    )
    for image in images:
        image.PatientID = "RIGHT"
        if twist == "compressed":
            image.compress(RLELossless, generate_instance_uid=False)
        site.process(image)
    (report,) = pacs.current_reports()
    assert (report.PatientID, len(scored(report)), said(report).warnings) == ("RIGHT", len(images), ())


def test_one_name_in_two_character_sets_is_one_patient(site, pacs):
    latin = chest(SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Jörg")
    site.process(latin)
    site.process(
        chest(
            SpecificCharacterSet="ISO_IR 192",
            PatientName="Müller^Jörg",
            StudyInstanceUID=latin.StudyInstanceUID,
        )
    )
    assert [len(scored(each)) for each in pacs.current_reports()] == [2]


def test_a_file_that_is_away_for_a_while_fails_nothing_and_a_resend_replaces_it(site, pacs):
    image = chest()
    site.send(image)
    site.stored_files()[0].unlink()
    site.work(until=lambda: site.column("SELECT error FROM jobs")[0])
    assert site.column("SELECT status FROM images") == ["pending"]
    site.process(image)
    assert [len(scored(each)) for each in pacs.reports()] == [1]


def test_a_correction_can_be_taken_back(site, pacs):
    image = chest()
    for version in (image, changed(image, PatientID="WRONG"), image):
        site.process(version)
    assert [each.PatientID for each in pacs.current_reports()] == [image.PatientID]


@pytest.mark.parametrize("reported", [False, True])
def test_nothing_goes_out_under_details_that_were_corrected_meanwhile(site, pacs, reported):
    image = chest(PatientID="WRONG")
    pacs.stop()
    site.send(image)
    if reported:
        site.work(until=lambda: site.rows("SELECT id FROM deliveries"))
    site.send(changed(image, PatientID="RIGHT"))
    pacs.start()
    site.work()
    assert {each.PatientID for each in pacs.objects()} == {"RIGHT"}
    assert [predecessors(each) for each in pacs.reports()] == [[]]


def test_our_own_results_are_acknowledged_and_ignored(site, pacs):
    site.process(chest())
    before = site.stored_files(), site.rows("SELECT * FROM images"), list(pacs.received)
    site.process(*pacs.objects())
    assert (site.stored_files(), site.rows("SELECT * FROM images"), pacs.received) == before


def test_our_summary_under_a_new_uid_starts_no_loop(site, pacs):
    site.process(chest())
    (summary,) = pacs.objects("OT")
    site.process(changed(summary, SOPInstanceUID=generate_uid(), SeriesInstanceUID=generate_uid()))
    assert len(pacs.reports()) == 1


def test_a_ct_study_is_acknowledged_and_not_kept(site, pacs):
    study = generate_uid()
    slices = [leg(SOPClassUID=CTImageStorage, Modality="CT", StudyInstanceUID=study) for _ in range(5)]
    assert site.send(*slices) == [0] * 5
    assert site.rows("SELECT status, reason_code FROM images") == [("skipped", "other_modality")] * 5
    assert site.column("SELECT status FROM studies") == ["skipped"]
    assert site.stored_files() == site.rows("SELECT id FROM jobs") == []


@pytest.mark.parametrize("flaw", [{"PixelData": b"\1\2" * 100}, {"PatientBirthDate": "20200101"}])
def test_a_chest_that_was_not_analysed_gets_a_report_that_says_why(site, pacs, flaw):
    site.process(chest(**flaw))
    (report,) = pacs.objects()
    assert said(report).findings == ()
    assert site.column("SELECT reason FROM images")[0] in said(report).summary


def test_a_study_without_a_uid_is_analysed_and_its_report_parked(site, pacs):
    site.process(chest(StudyInstanceUID=None), chest(StudyInstanceUID=None))
    assert site.column("SELECT status FROM studies") == ["analyzed"] * 2
    assert site.rows("SELECT step, state FROM jobs") == [("report", "parked")] * 2
    assert pacs.received == []


def test_a_live_study_overtakes_old_ones(site, pacs):
    live = chest(StudyDate=date.today().strftime("%Y%m%d"))
    site.send(*(chest() for _ in range(12)), live)
    site.work()
    # Only what was already in the broker, one batch at most, goes first.
    assert [each.StudyInstanceUID for each in pacs.reports()].index(live.StudyInstanceUID) <= 4


def test_a_study_that_was_pulled_in_silence_is_reported_once_the_pacs_pushes_it(site, pacs):
    image, requests = chest(), tables.backfill_requests
    with site.database.write() as connection:
        connection.execute(requests.insert().values((image.StudyInstanceUID, True, tables.now())))
    site.process(image)
    assert pacs.received == []
    with site.database.write() as connection:
        connection.execute(requests.update().values(requested_at=tables.now() - timedelta(days=1)))
    site.process(image)
    site.process(image)
    assert [predecessors(each) for each in pacs.reports()] == [[]]


def test_a_message_that_comes_twice_does_no_harm(site, pacs):
    site.send(chest())
    ids = site.messages.get(timeout=30)
    site.run_jobs(ids)
    site.run_jobs([*ids, 12345])
    site.work()
    assert len(pacs.received) == 2


def test_a_picture_lost_in_a_power_cut_is_made_again(bench, pacs):
    site = bench(pacs=pacs.address, quiet_seconds=1)
    site.send(chest())
    site.work(until=lambda: site.column("SELECT status FROM images") == ["analyzed"])
    site.site.files.path(site.column("SELECT picture_file FROM images")[0]).write_bytes(b"")
    site.work()
    assert len(pacs.objects("OT")) == 1

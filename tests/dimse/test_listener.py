"""Odd and broken senders."""

import os
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydicom import Dataset, uid
from pynetdicom import AE

from cxr_pacs.dimse import listener, wire
from cxr_pacs.dimse.status import StoreStatus
from tests.support import needs
from tests.support.radiographs import chest, save, sloppy
from tests.support.raw_scu import (
    ABORTED,
    ACCEPTED,
    DATA,
    REJECTED,
    RawSender,
    data_set,
    pdu,
    store_command,
    value,
)
from tests.support.servers import wait_for


def is_clean(site):
    return not site.stored_files() and not any((site.settings.data_dir / "unsettled").iterdir())


def test_dcmtk_can_echo_and_store(bench, tmp_path):
    site, image = bench(), chest()
    peer = ["127.0.0.1", str(site.port)]
    subprocess.run([needs.program("echoscu"), *peer], check=True)
    subprocess.run([needs.program("storescu"), *peer, save(image, tmp_path / "a.dcm")], check=True)
    assert site.stored_files()[0].read_bytes().endswith(data_set(image))


def test_the_bytes_are_stored_unchanged_however_they_are_cut_up(bench):
    site = bench()

    @settings(max_examples=15, suppress_health_check=list(HealthCheck))
    @given(st.lists(st.integers(0, 280_000), max_size=6), st.booleans())
    def check(cuts, in_one_pdu):
        before, data = set(site.stored_files()), data_set(chest())
        edges = [0, *sorted(cuts), None]
        values = [value(data[start:end], last=end is None) for start, end in pairwise(edges)]
        values.insert(0, store_command(b"1.2"))
        with RawSender(site.port) as sender:
            sender.associate()
            sender.sendall(
                pdu(DATA, b"".join(values)) if in_one_pdu else b"".join(pdu(DATA, v) for v in values)
            )
            assert sender.status() == 0
        (file,) = set(site.stored_files()) - before
        assert file.read_bytes().endswith(data)

    check()


def test_the_file_is_synced_and_the_row_committed_before_the_answer(bench, monkeypatch):
    site, synced, fsync = bench(), [], os.fsync

    def note(descriptor):
        synced.append((os.fstat(descriptor).st_ino, site.rows("SELECT id FROM images")))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", note)
    assert site.send(chest()) == [0]
    (file,) = site.stored_files()
    assert synced == [(file.stat().st_ino, []), (file.parent.stat().st_ino, [])]
    assert site.column("SELECT file FROM images") == [file.name]


@pytest.mark.parametrize("title", [b"PADDED".ljust(16, b"\0"), b"line\nbreak".ljust(16)])
def test_odd_ae_titles_are_admitted(bench, title):
    site = bench()
    with RawSender(site.port) as sender:
        assert sender.associate(title) == ACCEPTED
        assert sender.store(data_set(chest())) == 0
    assert site.column("SELECT sender FROM images")[0] in ("PADDED@127.0.0.1", "linebreak@127.0.0.1")


@pytest.mark.parametrize(
    "odd", [b"../../etc/passwd", b"1.2.03." + b"9" * 90, b"1.2\0.3", b"1.2\\3.4", b"\xff\xfe", b""]
)
def test_malformed_uids_and_text_are_stored_and_analysed(bench, database_url, odd):
    site = bench(database_url=database_url)
    image = sloppy(
        chest(), SeriesInstanceUID=odd, PatientName=b"A\0B" * 3000, PatientID=odd * 200, StudyDate=odd
    )
    data = data_set(image).replace(
        image.SOPInstanceUID.encode(), odd.ljust(len(image.SOPInstanceUID))[: len(image.SOPInstanceUID)]
    )
    with RawSender(site.port) as sender:
        sender.associate()
        assert sender.store(data, odd) == 0
    site.work()
    assert site.column("SELECT status FROM images") == ["analyzed"]


@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
@pytest.mark.parametrize("rubbish", [b"", b"not DICOM at all", bytes(4000), b"\xff" * 4000])
def test_what_is_no_data_set_is_refused_and_the_association_goes_on(bench, rubbish):
    site = bench()
    with RawSender(site.port) as sender:
        sender.associate()
        assert sender.store(rubbish) == StoreStatus.CANNOT_UNDERSTAND
        assert is_clean(site)
        assert sender.store(data_set(chest())) == 0


@pytest.mark.parametrize("sop_class", [uid.MediaStorageDirectoryStorage, "1.3.12.2.1107.5.9.1"])
def test_a_dicomdir_or_a_private_object_is_acknowledged_and_not_kept(bench, sop_class):
    site, dataset = bench(), Dataset()
    dataset.file_meta = chest().file_meta
    dataset.file_meta.MediaStorageSOPClassUID, dataset.file_meta.MediaStorageSOPInstanceUID = (
        sop_class,
        "1.2.3",
    )
    dataset.update(
        {"FileSetID": "CD"} if sop_class == uid.MediaStorageDirectoryStorage else {"SOPInstanceUID": "1.2.3"}
    )
    with RawSender(site.port) as sender:
        assert sender.associate(sop_class=sop_class) == ACCEPTED
        assert sender.store(data_set(dataset), sop_class=sop_class) == 0
    assert site.column("SELECT status FROM images") == ["skipped"]
    assert is_clean(site)


def test_the_senders_lossless_syntax_wins_and_what_we_cannot_serve_is_refused(bench):
    entity, cr = AE(), uid.ComputedRadiographyImageStorage
    entity.add_requested_context(cr, [uid.JPEGBaseline8Bit, uid.ImplicitVRLittleEndian, uid.JPEGLSLossless])
    entity.add_requested_context(cr, [uid.JPEG2000, uid.ImplicitVRLittleEndian])
    entity.add_requested_context(cr, [uid.DeflatedExplicitVRLittleEndian, uid.MPEG2MPML])
    entity.add_requested_context(uid.VideoEndoscopicImageStorage, [uid.MPEG2MPML])
    entity.add_requested_context("1.2.840.10008.1.20.1")  # Storage Commitment
    association = entity.associate("127.0.0.1", bench().port)
    accepted = [context.transfer_syntax[0] for context in association.accepted_contexts]
    association.release()
    assert accepted == [uid.JPEGLSLossless, uid.ImplicitVRLittleEndian, uid.MPEG2MPML]


@pytest.mark.parametrize("ending", ["closes", "aborts", "stalls"])
def test_a_transfer_that_is_cut_midway_leaves_nothing(bench, ending):
    site = bench(network_timeout=2, max_associations=1)
    with RawSender(site.port) as sender:
        sender.associate()
        sender.sendall(
            pdu(DATA, store_command(b"1.2")) + pdu(DATA, value(data_set(chest())[:9000], last=False))
        )
        wait_for(site.stored_files, "the transfer to begin")
        sender.sendall(pdu(ABORTED, bytes(4)) if ending == "aborts" else pdu(DATA, value(bytes(100)))[:50])
        if ending == "closes":
            sender.close()
        wait_for(lambda: is_clean(site), "the fragment to go")
        wait_for(lambda: site.send(chest()) == [0], "its place to be free")


def test_silent_connections_time_out_and_starve_nobody(bench, monkeypatch):
    monkeypatch.setattr(listener, "MAX_UNASSOCIATED", 20)
    site, threads = bench(network_timeout=3, max_associations=2), threading.active_count()
    with ExitStack() as stack:
        silent = [stack.enter_context(RawSender(site.port)) for _ in range(40)]
        silent[-1].sendall(b"\1\0")
        idle = stack.enter_context(RawSender(site.port))
        assert idle.associate() == ACCEPTED
        assert site.send(chest()) == [0]
        assert {each.answer()[0] for each in (*silent, idle)} <= {None, ABORTED}
    wait_for(lambda: threading.active_count() <= threads + 1, "their threads to end")


def test_one_association_too_many_is_told_to_try_later(bench):
    site = bench(max_associations=1)
    with RawSender(site.port) as first, RawSender(site.port) as second:
        assert (first.associate(), second.associate()) == (ACCEPTED, REJECTED)


@pytest.mark.parametrize("associated", [False, True])
def test_a_huge_pdu_is_refused_on_its_header(bench, associated, caplog):
    with RawSender(bench().port) as sender:
        if associated:
            sender.associate()
        sender.sendall(struct.pack(">BxL", DATA if associated else 1, 2**32 - 1))
        assert sender.answer()[0] == ABORTED
    assert f"a PDU of more than {4096 if associated else 256} kB" in caplog.text


@pytest.mark.parametrize("command", [False, True])
def test_an_endless_object_or_command_is_cut_off(bench, command, caplog):
    site, sent = bench(max_object_mb=5), 0
    with RawSender(site.port) as sender, suppress(ConnectionError):
        sender.associate()
        sender.sendall(b"" if command else pdu(DATA, store_command(b"1.2")))
        while sent < 100:
            sender.sendall(pdu(DATA, value(bytes(wire.MAX_PDU), command=command, last=False)))
            sent += 1
    assert sent < 100
    assert ("no C-STORE" if command else "max_object_mb") in caplog.text
    assert is_clean(site)


def test_under_the_disk_reserve_the_sender_is_told(bench):
    site = bench(disk_reserve_mb=10**9)
    assert site.send(chest(), chest()) == [StoreStatus.OUT_OF_RESOURCES] * 2
    assert is_clean(site)


def test_fifty_senders_at_once_all_succeed(bench, database_url):
    site, together = bench(database_url=database_url), threading.Barrier(50)

    def send(data):
        with RawSender(site.port) as sender:
            sender.associate()
            together.wait(60)
            return sender.store(data)

    with ThreadPoolExecutor(50) as pool:
        assert (
            list(pool.map(send, [data_set(chest(StudyInstanceUID="1.2.3")) for _ in range(50)])) == [0] * 50
        )
    assert (len(site.stored_files()), len(site.rows("SELECT id FROM studies"))) == (50, 1)

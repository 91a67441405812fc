import subprocess
import time
from contextlib import closing
from io import BytesIO

import pytest
from pydicom import dcmread
from pydicom.uid import RLELossless, generate_uid
from sqlalchemy import select

from cxr_pacs.errors import UserError
from cxr_pacs.pipeline.forget import forget
from cxr_pacs.store import backfill_requests, scrub, tables
from cxr_pacs.store.files import FileStore
from tests.support.encodings import encode
from tests.support.history import CLEAR, History
from tests.support.radiographs import chest
from tests.support.servers import free_port, wait_for
from tests.support.service import COMMAND, Service


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def service(request, tmp_path_factory):
    """Its PACS is down, so every result waits for delivery."""
    url = None if request.param == "sqlite" else request.getfixturevalue("postgresql_server").new_database()
    settings = {
        "database_url": url,
        "pacs": f"PACS@127.0.0.1:{free_port()}",
        "workers": 1,
        "quiet_seconds": 0,
    }
    with Service(tmp_path_factory.mktemp("forget"), **settings) as service:
        yield service


def image_of(patient, **attributes):
    names = {
        "PatientID": f"ID-{patient}",
        "PatientName": f"NAME-{patient}^X",
        "AccessionNumber": f"NO-{patient}",
    }
    return chest(**names | attributes)


def corrected(image, patient, **attributes):
    uids = {keyword: image.get(keyword) for keyword in ("StudyInstanceUID", "SOPInstanceUID")}
    return image_of(patient, **uids | attributes)


def send(service, *images):
    assert set(service.send(*images)) == {0}
    # The report on what a correction leaves behind is put off for longer.
    work = "SELECT id FROM jobs WHERE lane = '' AND due_at < :soon"
    wait_for(lambda: not service.rows(work, soon=time.time() + 20))


def erase(service, patient, issuer=None):
    return forget(service.database, FileStore(service.settings), f"ID-{patient}", issuer, actor="admin")


def traces(service, *words):
    """Those that are in any row of any table, or in any file. `grep` leaves our locks on SQLite alone."""
    with service.database.read() as connection:
        rows = repr([connection.execute(select(table)).all() for table in tables.metadata.sorted_tables])
    return [word for word in words if word in rows or holds(service.settings.data_dir, word)]


def holds(folder, word):
    return subprocess.run(["grep", "-rqF", "--devices=skip", word, folder]).returncode == 0


def marks(image):
    return [image.PatientID, image.PatientName.family_name, image.StudyInstanceUID, image.SOPInstanceUID]


def test_a_patient_is_erased_wholly_and_nobody_else(service):
    first, second, other = image_of("ONE"), image_of("ONE"), image_of("ON", AccessionNumber="OTHER")
    send(service, other)
    files, jobs = service.stored_files(), service.column("SELECT id FROM jobs ORDER BY id")
    with service.database.write() as connection:
        backfill_requests.add(connection, first.StudyInstanceUID, silent=True)
    send(service, first, second)
    words = [*marks(first), *marks(second), "NO-ONE"]
    assert traces(service, *words) == words

    done = service.run("forget", " ID-ONE ", "--yes")

    assert "Studies: 2. Files: 8." in done.stdout and "ONE" not in done.stdout + done.stderr + service.log
    assert not traces(service, *words)
    assert service.stored_files() == files and service.column("SELECT id FROM jobs ORDER BY id") == jobs
    assert service.column("SELECT count(*) FROM audit WHERE action = 'erasure'")[0] >= 2
    assert service.send(image_of("AFTERWARDS")) == [0]


def test_earlier_details_go_with_the_patient(service):
    image = image_of("UNKNOWN")
    for each in (image, corrected(image, "TYPO"), corrected(image, "KNOWN", StudyInstanceUID=generate_uid())):
        send(service, each)
    assert len(erase(service, "KNOWN").studies) == 3
    assert not traces(service, *marks(image), "ID-TYPO", "ID-KNOWN")


def test_a_correction_in_another_encoding_is_followed_too(service):
    image = image_of("PLAIN")
    send(service, image)
    send(service, dcmread(BytesIO(encode(corrected(image, "PACKED"), RLELossless))))
    erase(service, "PACKED")
    assert not traces(service, *marks(image))


def test_another_picture_under_the_same_uid_is_left_alone(service):
    image = image_of("FIRST")
    send(service, image, corrected(image, "SECOND"))
    send(service, corrected(image, "THIRD", PixelData=image.PixelData[2:] + b"\0\0"))
    erasure = erase(service, "THIRD")
    assert [row.patient_id for row in erasure.studies] == ["ID-THIRD"]
    assert [row.patient_id for row in erasure.kept] == ["ID-FIRST", "ID-SECOND"]


def test_a_misfiled_study_stays_with_its_true_patient(service):
    image = image_of("WRONG")
    send(service, image)
    send(service, corrected(image, "RIGHT"))
    assert [row.patient_id for row in erase(service, "WRONG").kept] == ["ID-RIGHT"]
    assert not traces(service, "ID-WRONG")
    query = "SELECT status, corrects_study_id FROM studies WHERE patient_id = 'ID-RIGHT'"
    assert service.rows(query) == [("analyzed", None)]


def test_a_misfiled_image_is_taken_out_of_another_patients_study(service):
    own = image_of("HOST")
    stray = image_of("HOST", StudyInstanceUID=own.StudyInstanceUID)
    send(service, own, stray)
    send(service, corrected(stray, "GUEST", StudyInstanceUID=generate_uid()))

    erasure = erase(service, "GUEST")

    assert len(erasure.misfiled) == 1 and erasure.tainted
    assert not traces(service, "ID-GUEST", stray.SOPInstanceUID)
    query = "SELECT file FROM images JOIN studies ON studies.id = study_id WHERE patient_id = 'ID-HOST'"
    (file,) = service.column(query)
    assert FileStore(service.settings).path(file).exists()


def test_one_id_of_two_issuers_is_two_patients(service):
    send(service, image_of("SHARED", IssuerOfPatientID="NORTH"), image_of("SHARED"))
    with pytest.raises(UserError, match="--issuer '' or --issuer 'NORTH'"):
        erase(service, "SHARED")
    erase(service, "SHARED", issuer="")
    assert service.column("SELECT issuer_of_patient_id FROM studies WHERE patient_id = 'ID-SHARED'") == [
        "NORTH"
    ]


def test_an_issuer_that_a_correction_added_is_no_second_patient(service):
    image = image_of("ADDED")
    send(service, image, corrected(image, "ADDED", IssuerOfPatientID="NORTH"))
    assert len(erase(service, "ADDED").studies) == 2


def test_an_id_that_was_corrected_away_is_still_its_issuers(service):
    image = image_of("REUSED", IssuerOfPatientID="NORTH")
    send(service, image, corrected(image, "MOVED"), image_of("REUSED", IssuerOfPatientID="SOUTH"))
    with pytest.raises(UserError, match="Choose one"):
        erase(service, "REUSED")


@pytest.fixture
def history(tmp_path):
    history = History(tmp_path)
    with closing(history.database):
        yield history


def run(history, *arguments, answer=""):
    command = [*COMMAND, "forget", *arguments, "--data-dir", history.settings.data_dir]
    return subprocess.run(command, input=answer, capture_output=True, text=True)


def test_it_asks_first(history):
    history.add(CLEAR, patient_id="P1", patient_name="Doe^\x1b[2JJane")
    for answer in ("", "n\n"):
        done = run(history, "P1", answer=answer)
        assert done.returncode == 1 and "Nothing was erased" in done.stderr
        assert "Doe^?[2JJane" in done.stdout and history.sql("SELECT id FROM studies")
    assert run(history, "P1", answer="y\n").returncode == 0
    assert not history.sql("SELECT id FROM studies")


@pytest.mark.parametrize(("patient", "message"), [(" ", "is empty"), ("P%", "No study has exactly")])
def test_an_id_that_names_nobody_erases_nothing(history, patient, message):
    history.add(CLEAR, patient_id="")
    history.add(CLEAR, patient_id="P1")
    done = run(history, patient, "--yes")
    assert done.returncode == 1 and message in done.stderr
    assert len(history.sql("SELECT id FROM studies")) == 2


def test_a_reader_delays_the_scrub_until_the_next_run(history, monkeypatch):
    monkeypatch.setattr(scrub, "_READERS_SECONDS", 0)
    history.add(CLEAR, patient_id="ID-READ")
    with history.database.read() as reader:
        reader.exec_driver_sql("BEGIN")
        reader.execute(select(tables.studies)).all()
        with pytest.raises(UserError, match="long query or export"):
            erase(history, "READ")
    assert holds(history.settings.data_dir, "ID-READ")
    done = run(history, "ID-READ", "--yes")
    assert done.returncode == 0 and "traces have now been removed" in done.stdout
    assert not holds(history.settings.data_dir, "ID-READ")

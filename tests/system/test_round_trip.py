import os
import signal
import socket
import stat
import subprocess
from io import BytesIO

import psutil
import pytest
from pydicom import dcmread

from cxr_pacs.inference.assessor import Assessor
from cxr_pacs.reporting.reading import read_report
from tests.support.radiographs import CHEST, LEG
from tests.support.servers import Orthanc, free_port
from tests.support.service import COMMAND, Service


def test_orthanc_gets_one_report_in_the_chest_study_and_nothing_in_the_leg_study(serve, size, tmp_path):
    port = free_port()
    with Orthanc(tmp_path / "orthanc", {"ai": ("CXR_PACS", port)}) as orthanc:
        service = serve(pacs=orthanc.address, port=port, **size)
        chest, leg = (orthanc.upload(film.read_bytes()) for film in (CHEST, LEG))
        orthanc.rest("POST", "/modalities/ai/echo", json={})
        orthanc.rest("POST", "/modalities/ai/store", json=[chest, leg])
        service.wait_until_done()
        # A PACS that forwards everything sends the whole study again, with our results in it.
        orthanc.rest("POST", "/modalities/ai/store", json=[chest])
        service.wait_until_done()
        in_chest, in_leg = orthanc.files(chest), orthanc.files(leg)
        assert len(orthanc.rest("GET", "/studies").json()) == 2

    by_modality = {dcmread(BytesIO(data)).Modality: data for data in in_chest}
    assert (len(in_chest), len(in_leg), sorted(by_modality)) == (3, 1, ["CR", "OT", "SR"])
    results = {each["status"]: each for each in service.results()}
    assert len(service.results()) == 2
    assert results["skipped"]["view"] == "other"
    direct = Assessor(device="cpu").assess(CHEST).findings
    findings = read_report(by_modality["SR"]).findings
    assert {each.key for each in findings} == {key for key, score in direct.items() if score.reported}
    for finding in findings:
        assert finding.probability == pytest.approx(direct[finding.key].probability, abs=0.006)
        assert results["analyzed"]["findings"][finding.key]["positive"] == finding.positive
    stored = service.column("SELECT file FROM images WHERE status = 'analyzed'")[0]
    assert (
        dcmread(service.settings.data_dir / "files" / stored[:2] / stored).PixelData
        == dcmread(CHEST).PixelData
    )
    assert len(service.process("worker").children()) == 2
    assert service.stop() == [0] * len(service.processes)
    assert "ERROR" not in service.log
    for path in (service.settings.data_dir, *service.settings.data_dir.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_serve_says_where_it_listens_and_stops_whole_on_ctrl_c(serve, pacs):
    service = serve(pacs=pacs.address)
    assert f"CXR_PACS on 127.0.0.1:{service.port}" in service.log
    assert pacs.address in service.log
    service.process("child")
    family = service.family()
    with socket.create_connection(("127.0.0.1", service.port)):
        os.killpg(service.processes[0].pid, signal.SIGINT)
        assert service.processes[0].wait(60) == 0
    assert not psutil.wait_procs(family, 30)[1]
    assert "Traceback" not in service.log
    assert service.rows("SELECT role FROM processes") == []


def test_a_taken_port_is_a_clear_error(tmp_path):
    service = Service(tmp_path)
    with socket.create_server(("127.0.0.1", service.port)):
        done = service.run("serve", check=False)
    assert done.returncode == 1
    assert f"Error: Cannot listen on 127.0.0.1:{service.port}" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_missing_model_is_a_clear_error(tmp_path):
    done = Service(tmp_path, model=tmp_path / "nowhere").run("work", check=False)
    assert done.returncode == 1
    assert "nowhere" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_demo_shows_the_report_and_ignores_a_sites_own_settings(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path), "CXR_PACS_DATA_DIR": str(tmp_path / "real")}
    output = subprocess.run(
        [*COMMAND, "demo"], env=environment, capture_output=True, text=True, check=True
    ).stdout
    assert "Cardiomegaly" in output
    assert "The leg: skipped" in output
    (report,) = tmp_path.glob("*/pacs/report.dcm")
    assert str(report) in output
    assert not (tmp_path / "real").exists()

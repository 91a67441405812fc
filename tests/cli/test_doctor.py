import shutil
import socket

import pytest
from pydicom.uid import ComprehensiveSRStorage
from typer.testing import CliRunner

from cxr_pacs.cli.app import app
from cxr_pacs.inference.bundle import DEFAULT_FOLDER
from cxr_pacs.store import processes
from tests.support.history import History
from tests.support.pacs import Pacs
from tests.support.servers import Redis, free_port


@pytest.fixture
def doctor(tmp_path):
    """Gives the exit status, and each subject's verdict and words."""

    def run(**settings):
        settings = {
            "data_dir": tmp_path / "data",
            "host": "127.0.0.1",
            "port": free_port(),
            "disk_reserve_mb": 1,
        } | settings
        environment = {f"CXR_PACS_{name.upper()}": str(value) for name, value in settings.items() if value}
        done = CliRunner().invoke(app, ["doctor"], env=environment, catch_exceptions=False)
        return done.exit_code, {line[9:22].strip(): line for line in done.stdout.splitlines()}

    return run


def failure(result, subject):
    status, lines = result
    assert status == 1 and lines[subject].startswith("FAILED"), lines
    return lines[subject]


def test_a_sound_site_before_its_first_start(doctor, tmp_path, database_url):
    with Pacs() as pacs, Redis() as redis:
        status, lines = doctor(
            pacs=pacs.address, database_url=database_url, broker_url=redis.url, senders="localhost"
        )
    assert status == 0 and all(line.startswith("ok") for line in lines.values()), lines
    assert "first start" in lines["Database"] and "takes our results" in lines["Destination"]
    assert not (tmp_path / "data").exists() and not pacs.received


def test_a_port_in_use_is_a_fault_unless_the_service_has_it(doctor, tmp_path):
    history, port = History(tmp_path / "data"), free_port()
    with socket.create_server(("127.0.0.1", port)):
        assert "Choose another `port`" in failure(doctor(port=port), "Port")
        with processes.announced(history.database, "listener", f"CXR_PACS on 127.0.0.1:{port}"):
            status, lines = doctor(port=port)
    assert status == 0 and "is listening" in lines["Port"] and "up to date" in lines["Database"]
    assert lines["Destination"].startswith("warning")


def test_every_fault_is_told_with_its_remedy_and_without_passwords(doctor, tmp_path):
    model = shutil.copytree(DEFAULT_FOLDER, tmp_path / "model")
    (model / "screen.onnx").write_bytes(b"")
    (tmp_path / "file").write_text("")
    result = doctor(
        data_dir=tmp_path / "file" / "data",
        disk_reserve_mb=2**40,
        database_url=f"postgresql://cxr:SECRET@127.0.0.1:{free_port()}/cxr",
        broker_url=f"redis://:SECRET@127.0.0.1:{free_port()}",
        model=model,
        tls_certificate=tmp_path / "file",
        pacs=f"PACS@127.0.0.1:{free_port()}",
    )
    remedies = {"Data folder": "`data_dir`", "Disk": "Free some space", "Database": "`database_url`"}
    remedies |= {"Broker": "`broker_url`", "Model": "Set `model`", "TLS": "PEM", "Destination": "firewall"}
    for subject, remedy in remedies.items():
        assert remedy in failure(result, subject)
    assert "SECRET" not in repr(result)


def test_a_destination_that_answers_but_takes_no_pictures(doctor):
    with Pacs(classes=[ComprehensiveSRStorage]) as pacs:
        assert "takes no Secondary Capture" in failure(doctor(pacs=pacs.address), "Destination")
        assert doctor(pacs=pacs.address, summary_image="false")[0] == 0


def test_invalid_settings(doctor):
    assert "Did you mean workers?" in failure(doctor(worker=2), "Settings")

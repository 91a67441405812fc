import json
import os
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from cxr_pacs.settings import load_settings
from tests.support import needs
from tests.support.pacs import Pacs
from tests.support.radiographs import chest
from tests.support.servers import Redis
from tests.support.service import Service

ROOT = Path(__file__).parents[2]
ROLES = ("listener", "worker", "web")


@pytest.fixture
def config(tmp_path):
    """Runs `docker compose config` on a copy of deploy/, with example.env filled in."""
    folder = shutil.copytree(ROOT / "deploy", tmp_path / "deploy")

    def run(*additions, **variables):
        filled = "".join(f"{name}={value}\n" for name, value in variables.items())
        (folder / ".env").write_text((folder / "example.env").read_text() + filled)
        files = [word for name in ("compose.yml", *additions) for word in ("-f", name)]
        command = [needs.program("docker-compose"), *files, "config", "--format", "json"]
        done = subprocess.run(
            command, cwd=folder, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True
        )
        return json.loads(done.stdout)["services"] if done.returncode == 0 else done.stderr

    return run


def settings_of(service):
    variables = {name.lower(): value for name, value in service["environment"].items() if value}
    return {
        name.removeprefix("cxr_pacs_"): v for name, v in variables.items() if name.startswith("cxr_pacs_")
    }


def test_no_password_has_a_default(config):
    assert "Set PGPASSWORD" in config()
    assert "Set ORTHANC_PASSWORD" in config("compose.orthanc.yml", PGPASSWORD="p")


@pytest.mark.parametrize(
    "additions",
    [(), ("compose.cuda.yml",), ("compose.orthanc.yml",), ("compose.cuda.yml", "compose.orthanc.yml")],
)
def test_only_the_dicom_port_is_open_to_other_machines(config, additions):
    services = config(*additions, PGPASSWORD="p", ORTHANC_PASSWORD="o")
    ports = [port for each in services.values() for port in each.get("ports", ())]
    assert [port["target"] for port in ports if port.get("host_ip") != "127.0.0.1"] == [11112]
    assert all(load_settings(**settings_of(services[role])).broker_url for role in ROLES)


def test_orthanc_and_the_listener_know_each_other(config):
    services = config("compose.orthanc.yml", PGPASSWORD="p", ORTHANC_PASSWORD="o", CXR_PACS_PORT=11113)
    orthanc = json.loads(services["orthanc"]["environment"]["ORTHANC_JSON"])
    settings = load_settings(**settings_of(services["listener"]))
    assert orthanc["DicomModalities"] == {"cxr-pacs": [settings.ae_title, "listener", settings.port]}
    assert [(each.ae_title, each.host) for each in settings.pacs] == [(orthanc["DicomAet"], "orthanc")]


def test_the_roles_run_a_study_as_plain_processes(config, tmp_path, postgresql_server):
    with Pacs() as pacs, Redis() as redis:
        services = config(PGPASSWORD="p", CXR_PACS_PACS=pacs.address, CXR_PACS_WORKERS=1)
        settings = settings_of(services["listener"])
        assert all(settings_of(services[role]) == settings for role in ROLES)
        settings |= {"database_url": postgresql_server.new_database(), "broker_url": redis.url}
        commands = [word for role in ROLES for word in services[role]["command"]]
        with Service(tmp_path, commands, **settings) as service:
            service.send(chest())
            service.wait_until_done()
            assert len(pacs.reports()) == 1
            url = f"http://127.0.0.1:{service.settings.web_port}/readyz"
            assert httpx.get(url, trust_env=False).status_code == 200


def test_the_dockerfile_copies_what_exists_and_is_not_ignored():
    lines = [line.split() for line in (ROOT / "deploy/Dockerfile").read_text().splitlines()]
    copied = {
        name for words in lines if words[:1] == ["COPY"] and "--from" not in words[1] for name in words[1:-1]
    }
    rules = (ROOT / "deploy/Dockerfile.dockerignore").read_text().splitlines()
    assert copied == {rule[1:] for rule in rules if rule.startswith("!")}
    assert all((ROOT / name).exists() for name in copied)
    assert ["USER", "10001:10001"] in lines

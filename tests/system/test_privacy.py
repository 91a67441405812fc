import re
import subprocess
from contextlib import ExitStack

import httpx
import pytest
from pynetdicom.pdu_primitives import UserIdentityNegotiation

from tests.support import needs
from tests.support.radiographs import chest, leg, sloppy
from tests.support.servers import wait_for
from tests.support.service import COMMAND

SECRET = "Zebulon"


def planted_images():
    names = {"PatientName": SECRET, "PatientID": f"{SECRET}-7", "AccessionNumber": f"{SECRET}-ACC"}
    return [
        chest(**names),
        leg(**names),
        chest(**names, PixelData=b"\1\2"),
        chest(**names, StudyInstanceUID=None),
        sloppy(
            chest(), PatientName=b"Zebulon\xff\0x", PatientID=b"Zebulon" * 40, PatientBirthDate=b"Zebulon"
        ),
        sloppy(
            chest(**names), SpecificCharacterSet=b"Zebulon", WindowCenter=b"Zebulon", PatientAge=b"Zebulon"
        ),
    ]


@pytest.mark.filterwarnings("ignore:Unknown encoding")
def test_no_name_id_or_password_reaches_logs_metrics_or_the_broker(
    serve, pacs, redis, postgresql_server, tmp_path
):
    database_url = postgresql_server.new_database().replace("postgres@", f"postgres:{SECRET}@")
    broker_url = redis.url.replace("//", f"//default:{SECRET}@")
    traffic, identity = tmp_path / "broker.txt", UserIdentityNegotiation()
    identity.user_identity_type, identity.primary_field, identity.secondary_field = (
        2,
        b"user",
        SECRET.encode(),
    )
    with ExitStack() as stack:
        watch = [needs.program("redis-cli"), "-p", str(redis.port), "monitor"]
        stack.callback(
            stack.enter_context(subprocess.Popen(watch, stdout=stack.enter_context(traffic.open("w")))).kill
        )
        service = serve(
            pacs=pacs.address, database_url=database_url, broker_url=broker_url, log_level="debug"
        )
        assert service.send(*planted_images(), ext_neg=[identity]) == [0] * 6
        service.wait_until_done()
    web = f"http://127.0.0.1:{service.settings.web_port}"
    token = (service.settings.data_dir / "console-token").read_text().strip()
    with httpx.Client(base_url=web, trust_env=False) as client:
        assert SECRET in client.get("/api/studies", headers={"Authorization": f"Bearer {token}"}).text
        client.get(f"/?q={SECRET}")
        public = "".join(client.get(page).text for page in ("/metrics", "/healthz", "/readyz"))
    redis.stop()
    service.send(chest())
    wait_for(lambda: "the broker did not take" in service.log, "a complaint about the broker")
    service.stop()
    assert "run_jobs" in traffic.read_text()
    assert "cxr_pacs_" in public
    audit = str(service.rows("SELECT * FROM audit"))
    for text in (service.log, traffic.read_text(), public, audit):
        assert SECRET.lower() not in text.lower()
    assert {"receipt", "analysis", "report", "delivery"} <= set(service.column("SELECT action FROM audit"))


def test_a_full_run_connects_to_the_pacs_and_nothing_else(serve, pacs, tmp_path):
    trace = tmp_path / "trace.txt"
    tracer = [
        needs.program("strace"),
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=connect,sendto,sendmsg",
        "-o",
        trace,
    ]
    service = serve([*tracer, *COMMAND], pacs=pacs.address)
    service.send(chest(), leg())
    service.wait_until_done()
    peers = set(re.findall(r"sa_family=AF_INET6?, sin6?_port=htons\((\d+)\).*?\"(.+?)\"", trace.read_text()))
    # The C library "connects" a UDP socket to port 0 to rank local addresses. Nothing is sent.
    assert peers - {("0", "0.0.0.0"), ("0", "::")} == {(str(pacs.port), "127.0.0.1")}

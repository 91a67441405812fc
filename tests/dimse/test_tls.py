"""DICOM TLS in both directions, against DCMTK."""

import subprocess

import pytest

from cxr_pacs.dimse.connection import Unreachable, echo
from cxr_pacs.errors import UserError
from cxr_pacs.settings import load_settings
from tests.support import needs
from tests.support.radiographs import CHEST, chest
from tests.support.raw_scu import RawSender
from tests.support.servers import Server, free_port


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Self-signed pairs, so each certificate is its own authority."""
    folder = tmp_path_factory.mktemp("keys")
    for name, address in {"ours": "127.0.0.1", "pacs": "127.0.0.1", "stranger": "192.0.2.1"}.items():
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
        files = ["-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt"]
        command = [needs.program("openssl"), *request, *files, "-addext", f"subjectAltName=IP:{address}"]
        subprocess.run(command, check=True, capture_output=True)
    return folder


def ours(keys, trusting="pacs"):
    return {
        "tls_certificate": keys / "ours.crt",
        "tls_key": keys / "ours.key",
        "tls_ca": keys / f"{trusting}.crt",
    }


def dcmtk_as(keys, name):
    identity = ["+tls", keys / f"{name}.key", keys / f"{name}.crt"] if name else ["+tla"]
    return [*identity, "+cf", keys / "ours.crt"]


def storescu(site, *options):
    command = [needs.program("storescu"), *options, "127.0.0.1", str(site.port), CHEST]
    return subprocess.run(command, capture_output=True).returncode == 0


def test_the_listener_takes_tls_only_and_a_silent_client_blocks_nobody(bench, keys):
    site = bench(tls=True, **ours(keys))
    with RawSender(site.port):
        assert not storescu(site)
        assert storescu(site, *dcmtk_as(keys, None))
    assert len(site.stored_files()) == 1


def test_client_certificates_can_be_required(bench, keys):
    site = bench(tls=True, tls_client_certificates=True, **ours(keys))
    assert [storescu(site, *dcmtk_as(keys, name)) for name in (None, "stranger", "pacs")] == [
        False,
        False,
        True,
    ]


def storescp(keys, name, folder):
    port = free_port()
    return Server([needs.program("storescp"), *dcmtk_as(keys, name), "-od", folder, port], port)


def test_results_go_out_over_tls_with_our_certificate(bench, keys, tmp_path):
    (received := tmp_path / "received").mkdir()
    with storescp(keys, "pacs", received) as pacs:
        bench(pacs=f"tls://PACS@127.0.0.1:{pacs.port}", **ours(keys)).process(chest())
    assert len(list(received.iterdir())) == 2


@pytest.mark.parametrize(
    "trusting", ["pacs", "stranger"], ids=["unknown signer", "another host's certificate"]
)
def test_nothing_is_sent_to_a_peer_that_cannot_prove_who_it_is(keys, tmp_path, trusting):
    with storescp(keys, "stranger", tmp_path) as impostor:
        settings = load_settings(pacs=f"tls://PACS@127.0.0.1:{impostor.port}", **ours(keys, trusting))
        with pytest.raises(Unreachable, match="tls_ca"):
            echo(settings, settings.pacs[0])


def test_a_key_that_does_not_match_is_a_clear_error(bench, keys):
    with pytest.raises(UserError, match="tls_key"):
        bench(tls=True, **ours(keys) | {"tls_key": keys / "pacs.key"})

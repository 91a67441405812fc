import socket

import pytest

from cxr_pacs.dimse import admission
from cxr_pacs.dimse.admission import Admission
from cxr_pacs.settings import load_settings
from tests.support.raw_scu import ACCEPTED, REJECTED, RawSender


@pytest.mark.parametrize(
    ("host", "title", "admitted"),
    [
        ("127.0.0.1", "ANY", True),
        ("::1", "ANY", True),
        ("192.0.2.5", "ANY", True),
        ("::ffff:192.0.2.5", "ANY", True),
        ("192.0.2.6", "PACS", False),
        ("198.51.100.77", "CR1", True),
        ("198.51.100.77", "CR2", False),
        ("2001:db8::9", "ANY", True),
        ("203.0.113.1", "CR1", False),
    ],
)
def test_only_loopback_the_pacs_and_listed_senders_are_admitted(host, title, admitted):
    settings = load_settings(pacs="PACS@192.0.2.5:104", senders="CR1@198.51.100.0/24, 2001:db8::/64")
    assert Admission(settings).admits(host, title) == admitted


def test_a_host_name_is_followed_when_it_moves_and_remembered_when_lookup_fails(monkeypatch):
    answers = iter(["192.0.2.1", "192.0.2.2"])

    def look_up(name, port):
        for address in answers:
            return [(0, 0, 0, "", (address, 0))]
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(admission, "_LOOKUP_SECONDS", 0)
    rules = Admission(load_settings(pacs="PACS@archive:104"))
    assert [rules.admits(host, "X") for host in ("192.0.2.1", "192.0.2.1", "192.0.2.2")] == [
        True,
        False,
        True,
    ]


def test_a_stranger_is_rejected_and_the_log_says_how_to_admit_it(bench, monkeypatch, caplog):
    address = admission._address
    monkeypatch.setattr(admission, "_address", lambda host: address(host.replace("127.0.0.9", "192.0.2.9")))
    site = bench(senders="KNOWN@192.0.2.9")
    with RawSender(site.port, "127.0.0.9") as stranger, RawSender(site.port, "127.0.0.9") as known:
        assert stranger.associate(b"STRANGER".ljust(16)) == REJECTED
        assert known.associate(b"KNOWN".ljust(16, b"\0")) == ACCEPTED
    assert "add 'STRANGER@127.0.0.9' to `senders`" in caplog.text

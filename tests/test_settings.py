import re
from pathlib import Path

import pytest

from cxr_pacs.errors import UserError
from cxr_pacs.settings import load_settings
from scripts import settings_table

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture
def read(tmp_path):
    def read(text, **flags):
        (tmp_path / "settings.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(tmp_path / "settings.toml", **flags)

    return read


def test_the_table_in_the_docs_is_current():
    assert settings_table.PAGE.read_text() == settings_table.updated_page(), "Run scripts/settings_table.py"


@pytest.mark.parametrize("page", ["settings.md", "connecting.md"])
def test_the_examples_in_the_docs_are_valid(read, tmp_path, page):
    for name in ("cxr-pacs.pem", "cxr-pacs.key", "hospital-ca.pem"):
        (tmp_path / name).touch()
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert examples and all(read(example).pacs for example in examples)


def test_flags_win_over_variables_which_win_over_the_file(read, monkeypatch):
    monkeypatch.setenv("CXR_PACS_PORT", "2")
    monkeypatch.setenv("CXR_PACS_WEB_PORT", "2")
    monkeypatch.setenv("CXR_PACS_MIN_AGE", "")
    settings = read("port = 3\nweb_port = 3\nmin_age = 3", port=1, web_port=None, pacs=[])
    assert (settings.port, settings.web_port, settings.min_age) == (1, 2, 3)


def test_a_variable_names_the_file_and_paths_start_from_it(tmp_path, monkeypatch):
    (tmp_path / "site.toml").write_text('data_dir = "data"\nmodel = "~/model"')
    monkeypatch.setenv("CXR_PACS_CONFIG", str(tmp_path / "site.toml"))
    settings = load_settings()
    assert (settings.data_dir, settings.model) == (tmp_path / "data", Path.home() / "model")
    assert load_settings(data_dir=Path("~/data")).data_dir == Path.home() / "data"


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffpacs = ["A@h:1", "B@h:2"]\r\nweb_port = 81\r\ndevice = "cpu"\r\n',
        '# Our site\n\nPACS = "A@h:1, B@h:2,"\nWeb-Port = "81"\nDEVICE = " CPU "',
        'pacs = ["A@h:1; B@h:2"]\nweb_port = 81.0\ndevice = "cpu"\nmodel = ""',
        'web_port = 81\ndevice = "cpu"\n[[pacs]]\nAddress = "A@h:1"\n'
        '[[pacs]]\nae_title = "B"\nhost = "h"\nport = 2',
    ],
)
def test_a_file_as_people_write_it(read, text):
    assert read(text) == load_settings(pacs=["A@h:1", "B@h:2"], web_port=81, device="cpu")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("retention = 3", "Did you mean retention_days?"),
        ("port = 70000", "Invalid setting port"),
        ("retention_days = false", "retention_days: it cannot be true or false"),
        ("retention_days = nan", "Invalid setting retention_days"),
        ('retention_days = "1,5"', "Invalid setting retention_days"),
        ('web_host = ""', "Invalid setting web_host"),
        ('data_dir = ""', "Invalid setting data_dir"),
        ("port = 1\nPORT = 2", "twice"),
        ("port: 1", "line 1"),
        ("port = 1".encode("utf-16"), "UTF-8"),
        ('pacs = "10.0.0.5:104"', "AET@HOST:PORT"),
        ('pacs = "A@h:1 B@h:2"', "AET@HOST:PORT"),
        ('pacs = "ssl://A@h:1"', "AET@HOST:PORT"),
        ('pacs = "A@10.0.0.300:104"', "not a host name or an IP address"),
        ('pacs = "SEVENTEEN_LETTERS@h:1"', "1 to 16"),
        ('pacs = ["A@h:1", "A@h:1"]', "listed twice"),
        ('[[pacs]]\naddress = "A@h:1"\nport = 11113', "above the first"),
        ('[[pacs]]\naddress = "A@h:1"\nworkers = 2', "above the first"),
        ('[[pacs]]\naddress = "tls://A@h:1"\ntls = false', "already gives tls"),
        ('senders = "10.0.4.*"', "10.0.4.0/24"),
        ('senders = "A@h B@h"', "comma"),
        ("tls = true", "need tls_certificate"),
        ('tls_ca = "absent.pem"', "Invalid setting tls_ca"),
        ('database_url = "mysql://cxr:SECRET@h/cxr"', "postgresql://"),
        ('broker_url = "amqp://:SECRET@h"', "redis://"),
    ],
)
def test_a_mistake_is_named(read, text, message):
    with pytest.raises(UserError, match=re.escape(message)) as raised:
        read(text)
    assert "SECRET" not in str(raised.value)


def test_an_unknown_variable_and_a_missing_file_are_named(tmp_path, monkeypatch):
    with pytest.raises(UserError, match=r"absent\.toml"):
        load_settings(tmp_path / "absent.toml")
    monkeypatch.setenv("CXR_PACS_PROT", "104")
    with pytest.raises(UserError, match=r"CXR_PACS_PROT.*port\?"):
        load_settings()


def test_destinations(read):
    first, second, third = read(
        'pacs = ["TLS://MY PACS@[::1]:2762", "A@h:1", {address = "A@h:2", objects = "SR"}]'
    ).pacs
    assert (first.name, first.host, first.tls, str(first)) == (
        "MY PACS",
        "::1",
        True,
        "tls://MY PACS@[::1]:2762",
    )
    assert (second.name, second.tls, third.name, third.objects) == ("A@h:1", False, "A@h:2", {"sr"})


def test_passwords_stay_out_of_the_settings_text():
    settings = load_settings(database_url="postgres://cxr:SECRET@h/cxr", broker_url="redis://:SECRET@h")
    assert settings.database_url == "postgresql://cxr:SECRET@h/cxr" and "SECRET" not in repr(settings)

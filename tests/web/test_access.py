import stat
import time

import pytest

from cxr_pacs.errors import UserError
from cxr_pacs.web import access, api, pages
from cxr_pacs.web.token import ensure_token, token_path
from tests.support.history import EFFUSION

pytest_plugins = ["tests.support.history_fixtures"]


@pytest.fixture
def stranger(sqlite_history, connect):
    sqlite_history.add(EFFUSION)
    return connect(sqlite_history, with_token=False)


@pytest.fixture
def form(sqlite_history):
    return {"token": ensure_token(sqlite_history.settings)}


def test_the_token_is_made_once_and_kept_private(sqlite_history):
    settings = sqlite_history.settings
    assert ensure_token(settings) == ensure_token(settings)
    assert stat.S_IMODE(token_path(settings).stat().st_mode) == 0o600
    token_path(settings).write_text("\n")
    with pytest.raises(UserError, match="Delete it"):
        ensure_token(settings)


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", b"Bearer \xff", "Basic YTpi"])
def test_every_page_and_api_route_needs_the_token(stranger, header):
    for route in (*api.router.routes, *pages.router.routes):
        [method] = route.methods
        answer = stranger.request(method, route.path.format(study_id=1), headers={"Authorization": header})
        assert answer.status_code == 401 or answer.headers["location"].startswith("/login"), route.path
        assert "PAT-1" not in answer.text


def test_signing_in_leads_back_to_the_page_and_signing_out_ends_the_session(stranger, form):
    login = stranger.get("/studies/1").headers["location"]
    assert stranger.post(login, data={"token": "wrong"}).status_code == 401
    answer = stranger.post(login, data=form)
    assert answer.headers["location"] == "/studies/1"
    assert all(part in answer.headers["set-cookie"].lower() for part in ("httponly", "samesite=strict"))
    assert "PAT-1" in stranger.get("/studies/1").text
    kept = dict(stranger.cookies)
    stranger.post("/logout")
    stranger.cookies = kept
    assert stranger.get("/api/studies").status_code == 401


def test_a_session_runs_out(stranger, form, monkeypatch):
    stranger.post("/login", data=form)
    later = time.time() + access.SESSION_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert stranger.get("/api/studies").status_code == 401


@pytest.mark.parametrize("page", ["//other.test", "https://other.test", "/\\other.test", "/a\r\nb"])
def test_signing_in_leads_to_no_other_site(stranger, form, page):
    assert stranger.post("/login", params={"next": page}, data=form).headers["location"] == "/"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "http://localhost:9090"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:8080"}, 303),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://proxy.test"}, 303),
    ],
)
def test_a_form_from_another_site_is_refused(stranger, form, headers, status):
    stranger.post("/login", data=form)
    assert stranger.post("/studies/1/retry", headers=headers).status_code == status


def test_on_loopback_it_answers_to_its_own_names_only(sqlite_history, connect):
    local, networked = connect(sqlite_history), connect(sqlite_history, web_host="0.0.0.0")
    hosts = {
        "127.0.0.1:80": 200,
        "[::1]:80": 200,
        "LOCALHOST": 200,
        "other.test": 421,
        "localhost.other.test": 421,
    }
    assert {host: local.get("/healthz", headers={"Host": host}).status_code for host in hosts} == hosts
    assert networked.get("/healthz", headers={"Host": "web:8080"}).status_code == 200


def test_a_large_form_is_refused_and_every_answer_has_the_policy(stranger):
    large = stranger.post("/login", data={"token": "x" * 10_000})
    assert large.status_code == 413
    for answer in (stranger.get("/login"), stranger.get("/api/studies"), stranger.get("/docs")):
        assert answer.headers["content-security-policy"].startswith("default-src 'none'")
        assert answer.headers["cache-control"] == "no-store"

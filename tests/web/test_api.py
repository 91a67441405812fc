import re
from pathlib import Path

import pytest

from cxr_pacs.store import history as one_study
from tests.support import reports
from tests.support.history import CLEAR, EFFUSION

pytest_plugins = ["tests.support.history_fixtures"]
MARKUP = "<img src=x>"


def test_a_study_from_the_list_to_its_retry(history, connect):
    history.add(EFFUSION, reports.CORRUPT, delivery="parked")
    client = connect(history)
    [study] = client.get("/api/studies", params={"q": "ACC-1"}).json()["studies"]
    assert (study["flagged"], study["failed_images"], study["delivery"]) == (
        ["pleural_effusion"],
        1,
        "parked",
    )
    path = f"/api/studies/{study['study_id']}"
    detail = client.get(path).json()
    assert detail["study"] == study
    assert detail["images"][0]["findings"]["pleural_effusion"]["probability"] == 0.62
    assert [event["action"] for event in detail["timeline"]] == ["receipt", "analysis"] * 2
    assert [work["error"] for work in detail["unfinished"]] == ["Refused."] * 2
    assert client.post(f"{path}/retry").json() == {
        "images": 1,
        "reports": 0,
        "deliveries": 2,
        "images_gone": 0,
    }
    assert client.get(path).json()["study"]["status"] == "pending"
    views = history.sql("SELECT actor, study_id FROM audit WHERE action = 'view' ORDER BY id")
    assert views == [("api@testclient", None), ("api@testclient", 1), ("api@testclient", 1)]
    assert not any("ACC-1" in detail for (detail,) in history.sql("SELECT detail FROM audit"))


def test_the_summary_image_is_shown_until_it_is_withdrawn_or_deleted(sqlite_history, connect, tmp_path):
    sqlite_history.add(EFFUSION)
    stored = sqlite_history.files.path("ab.dcm")
    stored.write_bytes(reports.results(reports.write_source(tmp_path), EFFUSION)[-1].data)
    sqlite_history.sql("UPDATE result_objects SET file = 'ab.dcm' WHERE kind = 'summary'")
    client, path = connect(sqlite_history), "/api/studies/1/summary.png"
    assert client.get(path).content.startswith(b"\x89PNG")
    data = stored.read_bytes()
    stored.unlink()
    assert client.get(path).status_code == 404
    stored.write_bytes(data)
    sqlite_history.add(EFFUSION, number=1, patient_id="CORRECTED")
    assert client.get(path).status_code == 404


def test_bad_input_is_named(history, connect):
    client = connect(history)
    for query in (
        "status=odd",
        "limit=0",
        "q=%00",
        "before=x",
        "received_from=1/2/24",
        "patient=1",
        "finding=x",
    ):
        answer = client.get(f"/api/studies?{query}")
        assert answer.status_code == 422 and query.partition("=")[0] in answer.json()["detail"], query
        assert client.get(f"/?{query}").status_code == 422
    edges = f"received_from=0001-01-01&received_to=9999-12-31&before={'9' * 17}-{'9' * 18}"
    assert client.get(f"/api/studies?{edges}").json() == {"studies": [], "next": None}
    assert [client.get(f"/studies/{each}").status_code for each in (7, 2**63 - 1, 2**63)] == [404, 404, 422]
    assert client.post("/api/studies/7/retry").status_code == 404


@pytest.mark.parametrize("path", ["/", f"/?q={MARKUP}", "/studies/1", "/overview"])
def test_text_from_a_header_stays_text(sqlite_history, connect, path):
    fields = dict.fromkeys(
        ("patient_name", "patient_id", "accession_number", "description", "scanner"), MARKUP
    )
    sqlite_history.add(EFFUSION, **fields)
    sqlite_history.roll_up()
    page = connect(sqlite_history).get(path).text
    assert MARKUP not in page and "&lt;img src=x&gt;" in page and "not a medical device" in page


def test_a_page_says_why_nothing_has_gone_out(sqlite_history, connect):
    causes = {
        sqlite_history.add(reports.KNEE): "no image was a chest radiograph",
        sqlite_history.add(CLEAR, delivery=None): "no destination was set",
        sqlite_history.add(CLEAR, delivery="pending"): "Connection refused",
    }
    sqlite_history.sql("UPDATE destinations SET error = 'Connection refused.'")
    client = connect(sqlite_history)
    for study_id, cause in causes.items():
        assert cause in client.get(f"/studies/{study_id}").text


def test_no_page_calls_a_study_normal(sqlite_history, connect):
    sqlite_history.add(reports.analyzed({"no_finding": 0.9}))
    sqlite_history.roll_up()
    client = connect(sqlite_history)
    assert "does not rule out disease" in client.get("/studies/1").text
    assert not any("No finding" in client.get(path).text for path in ("/", "/studies/1", "/overview"))


def test_a_large_study_is_cut_short_and_says_so(sqlite_history, connect, monkeypatch):
    monkeypatch.setattr(one_study, "MOST_SHOWN", 4)
    sqlite_history.add(*[reports.KNEE] * 6)
    page = connect(sqlite_history).get("/studies/1").text
    assert "2 more images" in page and "8 more events" in page


def test_a_new_site_has_every_page(sqlite_history, connect):
    client = connect(sqlite_history)
    assert "No study has arrived yet" in client.get("/").text
    assert "nothing delivered yet" in client.get("/overview").text
    assert client.get("/api/overview").json()["scanners"] == []


def test_the_documented_requests_are_the_schemas(sqlite_history, connect):
    paths = connect(sqlite_history).get("/api/openapi.json").json()["paths"]
    actual = {f"{method.upper()} {path}" for path in paths for method in paths[path] if "/api/" in path}
    page = (Path(__file__).parents[2] / "docs" / "console.md").read_text()
    assert set(re.findall(r"`((?:GET|POST) \S+)`", page)) == actual

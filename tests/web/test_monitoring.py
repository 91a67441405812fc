import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.history import EFFUSION
from tests.support.reports import CORRUPT, LATERAL

pytest_plugins = ["tests.support.history_fixtures"]
ROOT = Path(__file__).parents[2]


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_metrics_need_no_login_and_hold_nothing_from_an_image(history, connect):
    history.add(EFFUSION, LATERAL, seconds=2.75)
    history.add(CORRUPT, delivery="parked")
    history.add(None)
    history.roll_up()
    client = connect(history, with_token=False)
    expected = {
        ("cxr_pacs_ready",): 0,
        ("cxr_pacs_database_up",): 1,
        ("cxr_pacs_studies_total",): 3,
        ("cxr_pacs_images_total", "failed"): 1,
        ("cxr_pacs_jobs", "waiting"): 1,
        ("cxr_pacs_deliveries_parked", "PACS"): 2,
        ("cxr_pacs_turnaround_seconds_bucket", "2.5"): 0,
        ("cxr_pacs_turnaround_seconds_bucket", "3.0"): 1,
        ("cxr_pacs_turnaround_seconds_sum",): 2.75,
    }
    assert samples(client).items() >= expected.items()
    assert not re.search("PAT-|ACC-|Doe|ROOM1", client.get("/metrics").text + client.get("/readyz").text)


def test_the_docs_list_every_metric_and_the_alerts_use_no_other(sqlite_history, connect):
    actual = re.findall(r"# TYPE (\w+) (\w+)", connect(sqlite_history).get("/metrics").text)
    documented = re.findall(r"^\| `(cxr_pacs_\w+)` \| (\w+)", (ROOT / "docs/monitoring.md").read_text(), re.M)
    assert documented == actual
    used = re.findall(r"(cxr_pacs_\w+?)(?:_bucket)?\b", (ROOT / "deploy/alerts.yml").read_text())
    assert used and set(used) <= set(dict(actual))


def test_without_the_database_it_is_alive_and_not_ready(sqlite_history, connect):
    client = connect(sqlite_history)
    sqlite_history.database.close()
    sqlite_history.database.file.write_bytes(b"not a database" * 100)
    assert client.get("/healthz").status_code == 200
    unready = client.get("/readyz")
    assert (unready.status_code, unready.json()["problems"]) == (503, ["The database is not answering."])
    assert samples(client)["cxr_pacs_database_up",] == 0
    assert client.get("/").status_code == client.get("/api/studies").status_code == 503

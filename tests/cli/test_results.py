import csv
import io
import json
import os
import subprocess
from datetime import date, timedelta

import pytest
from typer.testing import CliRunner

from cxr_pacs.cli.app import app
from cxr_pacs.errors import UserError
from cxr_pacs.store import results as stored
from cxr_pacs.store.tables import now
from tests.support.history import CLEAR, EFFUSION
from tests.support.reports import CORRUPT, KNEE, analyzed
from tests.support.service import COMMAND

pytest_plugins = ["tests.support.history_fixtures"]


def run(history, *arguments, command="results"):
    environment = {"CXR_PACS_DATABASE_URL": history.settings.database_url}
    arguments = [command, "--data-dir", history.settings.data_dir, *arguments]
    return CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False)


def lines(history, *arguments):
    return [json.loads(line) for line in run(history, "--format", "json", *arguments).stdout.splitlines()]


def test_json_has_the_shape_of_analyze_with_identifiers(history):
    history.add(EFFUSION, None, study_date=date(2024, 1, 2))
    done, waiting = lines(history)
    assert done.items() >= json.loads(json.dumps(EFFUSION.as_json())).items()
    assert (done["sop_instance_uid"], done["patient_id"], done["study_date"]) == (
        "1.2.1.0",
        "PAT-1",
        "2024-01-02",
    )
    assert done["received_at"].endswith("+00:00")
    assert waiting.keys() == done.keys()
    assert (waiting["status"], waiting["findings"], waiting["view"]) == ("pending", {}, None)


def test_filters(history):
    history.add(EFFUSION, study_date=date(2024, 1, 2), ago=timedelta(days=3))
    history.add(analyzed({"pleural_effusion": 0.3, "my_own": 0.95}), study_date=date(2024, 2, 1))
    history.add(CORRUPT, study_date=None)
    day = (now() - timedelta(days=3)).date()
    for arguments, expected in {
        "--from 2024-01-03": "2",
        "--from 20240102 --to 2024/1/2": "1",
        f"--received-to {day}": "1",
        f"--received-from {day + timedelta(days=1)}": "23",
        "--patient PAT-2": "2",
        "--accession ACC-3": "3",
        "--status FAILED": "3",
        "--finding Pleural-Effusion": "1",
        "--finding my_own": "2",
        "--finding pleural_effusion --min-probability 0.3": "12",
        "--finding pleural_effusion --max-probability 50%": "2",
        "--min-probability 0.9": "2",
        "--patient PAT-1 --status failed": "",
    }.items():
        found = "".join(each["accession_number"][-1] for each in lines(history, *arguments.split()))
        assert found == expected, arguments


def test_batches_give_every_current_image_once_and_in_order(history, monkeypatch):
    monkeypatch.setattr(stored, "_STUDIES_AT_ONCE", 2)
    monkeypatch.setattr(stored, "_IMAGES_AT_ONCE", 2)
    history.add(KNEE, number=1, patient_id="WRONG")
    for number in range(1, 5):
        history.add(*[KNEE] * number, number=number)
    expected = [f"1.2.{number}.{index}" for number in range(1, 5) for index in range(number)]
    assert [each["sop_instance_uid"] for each in lines(history, "--received-from", "2020-01-01")] == expected


def test_csv_has_a_column_per_finding_and_no_formula(history):
    history.add(EFFUSION, patient_name="=SUM(A1)^X", patient_id=" @cmd", accession_number='a;"+1,\n-2')
    history.add(KNEE, patient_name="Müller-Lee^Jo")
    first, second = csv.DictReader(io.StringIO(run(history, "--format", "csv").stdout))
    assert (first["patient_name"], first["patient_id"]) == ("'=SUM(A1)^X", "' @cmd")
    assert first["accession_number"] == "a;'\"+1,\n'-2"
    assert (first["flagged"], first["pleural_effusion"], first["mass_threshold"]) == (
        "pleural_effusion",
        "0.62",
        "0.4",
    )
    assert (second["patient_name"], second["pleural_effusion"]) == ("Müller-Lee^Jo", "")
    assert "hernia" not in first


def test_the_table_keeps_text_as_text_and_calls_nothing_normal(sqlite_history):
    assert "No results match" in run(sqlite_history).stdout
    sqlite_history.add(EFFUSION, patient_id="[red]\x1b[2J")
    sqlite_history.add(analyzed({"no_finding": 0.9}), CORRUPT)
    printed = run(sqlite_history)
    _, first, second, third = printed.stdout.splitlines()
    assert "[red]?[2J" in first and first.endswith("pleural_effusion 0.62")
    assert second.endswith("nothing flagged") and third.endswith(CORRUPT.reason)
    assert "not a medical device" in printed.stderr


def test_an_export_is_audited_without_the_patient(sqlite_history):
    run(sqlite_history, "--patient", "PAT-1", "--format", "csv")
    assert sqlite_history.sql("SELECT action, detail FROM audit") == [
        ("export", "results as csv, by patient")
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--from 01/02/2024", "could be 2024-01-02 or 2024-02-01"),
        ("--to 2024-02-30", "not a date"),
        ("--min-probability 80", "from 0 to 1"),
        ("--min-probability nan", "from 0 to 1"),
        ("--max-probability high", "from 0 to 1"),
        ("--patient \udcff", "cannot be printed"),
    ],
)
def test_a_bad_value_is_named(sqlite_history, arguments, message):
    refused = run(sqlite_history, *arguments.split())
    assert refused.exit_code == 2 and message in refused.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--finding efusion", "Did you mean pleural_effusion"),
        ("--from 2024-02-01 --to 2024-01-01", "before it starts"),
        ("--data-dir nowhere", "There is no database"),
    ],
)
def test_a_filter_that_can_match_nothing_is_refused(sqlite_history, arguments, message):
    with pytest.raises(UserError, match=message):
        run(sqlite_history, *arguments.split())


def test_a_closed_pipe_ends_it_quietly(sqlite_history):
    sqlite_history.add(CLEAR)
    reading, writing = os.pipe()
    os.close(reading)
    command = [*COMMAND, "results", "--data-dir", sqlite_history.settings.data_dir]
    with os.fdopen(writing, "w") as closed:
        assert subprocess.run(command, stdout=closed, stderr=subprocess.PIPE).stderr == b""


def test_status(sqlite_history):
    sqlite_history.add(None)
    sqlite_history.add(CLEAR, delivery="parked")
    printed = run(sqlite_history, command="status").stdout
    for part in ("NOT READY", "No worker is running", "1 waiting", "0 pending, 2 parked", "GiB free"):
        assert part in printed
    assert json.loads(run(sqlite_history, "--json", command="status").stdout)["queue"]["waiting"] == 1

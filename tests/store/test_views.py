"""The views, and every query and column that docs/database.md gives for them."""

import re
import uuid
from datetime import date, timedelta
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import inspect

from tests.support.history import CLEAR, EFFUSION, History
from tests.support.reports import CORRUPT, KNEE, analyzed

pytest_plugins = ["tests.support.history_fixtures"]
PAGE = (Path(__file__).parents[2] / "docs" / "database.md").read_text()
*QUERIES, ROLE = re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL)
VIEWS = ("study_results", "image_results", "finding_results")


def test_the_ten_queries(history):
    today, before = date.today(), date(2024, 1, 2)
    history.add(EFFUSION, seconds=2.5)
    history.add(CLEAR, patient_id="PAT-1", study_date=before, scanner="ROOM2", seconds=90)
    history.add(analyzed({"pneumothorax": 0.9}), CORRUPT, delivery="parked")
    history.add(KNEE)
    history.add(CLEAR, seconds=61)
    answers = [history.sql(query) for query in QUERIES]
    story, course, worst, needy, daily, slow, reasons, rates, what_if, new = answers
    assert [(*row[:3], row[4]) for row in story] == [("analyzed", "pleural_effusion", "delivered", 2.5)]
    assert [(str(row[0]), row[1]) for row in course] == [(str(before), "ACC-2"), (str(today), "ACC-1")]
    assert [(row[0], row[2]) for row in worst] == [("ACC-3", 0.9)]
    assert [(row[0], *row[2:]) for row in needy] == [("ACC-3", 1, "parked")]
    assert [row[1:] for row in daily] == [(5, pytest.approx((2.5 + 90 + 61) / 3))]
    assert [(row[0], row[2]) for row in slow] == [("ACC-5", 61)]
    assert reasons == [("ROOM1", "failed", "corrupt", 1), ("ROOM1", "skipped", "not_chest", 1)]
    assert [(row[0], row[2], round(float(row[3]), 2)) for row in rates] == [
        ("ROOM1", 3, 0.33),
        ("ROOM2", 1, 0),
    ]
    assert what_if == [(1, 0)]
    assert new == [("PAT-1", "ACC-1", "pleural_effusion")]


def test_the_documented_columns_are_the_real_ones(history):
    for view in VIEWS:
        section = PAGE.partition(f"### `{view}`")[2].partition("\n#")[0]
        cells = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
        actual = {column["name"] for column in inspect(history.database.engine).get_columns(view)}
        assert set(re.findall(r"\w+", " ".join(cells))) == actual


def test_delivery_is_the_current_reports_and_turnaround_the_first_reports(history):
    history.add(CLEAR, seconds=4)
    history.add(CLEAR, delivery=None)
    history.add(None)
    history.sql("UPDATE studies SET report_number = 2 WHERE id = 1")
    history.sql("UPDATE result_objects SET report_number = 2 WHERE id = 2")
    history.sql("UPDATE deliveries SET state = 'pending' WHERE id = 2")
    rows = history.sql("SELECT status, delivery, turnaround_seconds FROM study_results ORDER BY study_id")
    assert rows == [("analyzed", "pending", 4), ("analyzed", "none", None), ("pending", "none", None)]


def test_a_corrected_image_shows_under_the_right_patient_only(history):
    history.add(EFFUSION, number=1, patient_id="WRONG", ago=timedelta(hours=1))
    history.add(EFFUSION, number=1, patient_id="RIGHT")
    for view in VIEWS:
        assert history.sql(f"SELECT DISTINCT patient_id FROM {view}") == [("RIGHT",)]


def test_the_read_only_role_reads_the_views_and_nothing_else(tmp_path, postgresql_server):
    url, role = postgresql_server.new_database(), f"reader_{uuid.uuid4().hex}"
    history = History(tmp_path, url)
    history.add(EFFUSION)
    history.sql(ROLE.replace("cxr_reader", role))
    tables = inspect(history.database.engine).get_table_names()
    history.database.close()
    with psycopg.connect(url, user=role, autocommit=True) as reader:
        assert [reader.execute(f"SELECT count(*) FROM {view}").fetchone()[0] for view in VIEWS] == [1, 1, 12]
        for statement in ("DELETE FROM study_results", *(f"SELECT * FROM {table}" for table in tables)):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                reader.execute(statement)

from contextlib import closing

import pytest
from typer.testing import CliRunner

from cxr_pacs.cli.app import app
from cxr_pacs.inference.assessment import Assessment, Status
from tests.support.history import CLEAR, History

FAILED = Assessment(Status.FAILED, reason_code="crashed", reason="It crashed.")


@pytest.fixture
def history(tmp_path, database_url):
    history = History(tmp_path, database_url)
    history.add(FAILED)
    history.add(CLEAR, delivery="parked")
    history.add(CLEAR)
    with closing(history.database):
        yield history


def retry(history, *arguments):
    environment = {"CXR_PACS_DATABASE_URL": history.settings.database_url}
    arguments = ["retry", *arguments, "--data-dir", str(history.settings.data_dir)]
    return CliRunner().invoke(app, arguments, env=environment)


def test_every_study(history):
    assert retry(history).stdout == "Queued again: images 1, reports 0, deliveries 2.\n"
    assert history.sql("SELECT DISTINCT state FROM jobs") == [("waiting",)]
    assert retry(history).stdout == "Nothing has failed or is parked.\n"


def test_one_study_by_accession_number_or_uid(history):
    assert "images 0, reports 0, deliveries 2" in retry(history, "ACC-2").stdout
    assert "Nothing has failed" in retry(history, "ACC-3").stdout
    assert "images 1, reports 0, deliveries 0" in retry(history, "1.2.1").stdout


def test_an_image_past_its_retention_is_named(history):
    history.sql("UPDATE images SET file = NULL")
    assert retry(history, "ACC-1").stdout == "Failed images that are no longer stored: 1.\n"


def test_an_empty_or_unknown_name_retries_nothing(history):
    assert "Give an accession number" in str(retry(history, "").exception)
    assert "No study has" in str(retry(history, "ACC-9").exception)
    assert history.sql("SELECT DISTINCT state FROM jobs") == [("parked",)]

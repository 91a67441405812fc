"""A pytest plugin: migrated databases to which a test adds finished studies."""

from contextlib import closing

import pytest

from tests.support.history import History


@pytest.fixture
def history(tmp_path, database_url):
    made = History(tmp_path / "data", database_url)
    with closing(made.database):
        yield made


@pytest.fixture
def sqlite_history(tmp_path):
    """For what no database has a say in."""
    made = History(tmp_path / "data")
    with closing(made.database):
        yield made

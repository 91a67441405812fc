import signal
from contextlib import ExitStack

import pytest
from hypothesis import settings

from tests.support import servers
from tests.support.bench import Bench
from tests.support.pacs import Pacs

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def postgresql_server():
    with servers.PostgreSQL() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """None for the default, SQLite, or else the URL of an empty PostgreSQL database."""
    return None if request.param == "sqlite" else request.getfixturevalue("postgresql_server").new_database()


@pytest.fixture
def pacs():
    with Pacs() as pacs:
        yield pacs


@pytest.fixture
def bench(tmp_path):
    """Starts the pipeline in this process with the given settings, and stops it after the test."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Bench(tmp_path, **settings))

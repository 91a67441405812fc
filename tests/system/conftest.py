from contextlib import ExitStack

import pytest

from tests.support.servers import Redis
from tests.support.service import Service


@pytest.fixture
def redis():
    with Redis() as redis:
        yield redis


@pytest.fixture(params=["embedded", "postgresql+redis"])
def size(request):
    """The settings that choose between the two sizes of the service."""
    if request.param == "embedded":
        return {}
    return {
        "commands": ("listen", "work"),
        "database_url": request.getfixturevalue("postgresql_server").new_database(),
        "broker_url": request.getfixturevalue("redis").url,
    }


@pytest.fixture
def serve(tmp_path):
    """Starts a service with the given settings, and kills it after the test."""
    with ExitStack() as stack:

        def start(launcher=None, **settings):
            service = Service(tmp_path, **settings)
            service.launcher = launcher or service.launcher
            stack.callback(lambda: print(service.log))
            return stack.enter_context(service)

        yield start

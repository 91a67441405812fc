import pytest
from fastapi.testclient import TestClient

from cxr_pacs.web.app import create_app
from cxr_pacs.web.token import ensure_token


@pytest.fixture
def connect():
    """Gives a client of a history's console, which sends the token unless told otherwise."""

    def client(history, *, with_token=True, **settings):
        token = ensure_token(history.settings)
        app = create_app(history.settings.model_copy(update=settings), history.database, token)
        headers = {"Authorization": f"Bearer {token}"} if with_token else {}
        return TestClient(app, base_url="http://localhost:8080", headers=headers, follow_redirects=False)

    return client

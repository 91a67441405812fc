"""The real service and model, with an admin in Chromium."""

import socket

import pytest

from cxr_pacs.errors import UserError
from cxr_pacs.web.server import run
from tests.support.browser import signed_in
from tests.support.pacs import Pacs
from tests.support.radiographs import chest, leg
from tests.support.servers import wait_for
from tests.support.service import Service

pytest_plugins = ["tests.support.history_fixtures"]
CANNOT_UNDERSTAND = 0xC000


def test_an_admin_finds_a_refused_report_and_retries_it(tmp_path):
    with Pacs() as pacs, Service(tmp_path, pacs=pacs.address, workers=1) as service:
        pacs.answer = lambda event: CANNOT_UNDERSTAND
        service.send(chest(PatientID="SECRET-7", AccessionNumber="A7"), leg(PatientID="OTHER"))
        service.wait_until_done()
        with signed_in(service.settings) as page:
            page.get_by_label("Search").fill("secret-7")
            page.get_by_role("button", name="Search").click()
            page.wait_for_url("**/?q=*")
            assert page.locator("tbody tr").count() == 1
            page.get_by_role("link", name="A7").click()
            page.wait_for_function("document.querySelector('.summary img')?.naturalWidth > 500")
            assert page.locator(".scores tbody tr").count() > 5
            assert "parked" in page.locator(".timeline").inner_text()

            pacs.answer = lambda event: 0
            page.get_by_role("button", name="Retry").click()
            page.get_by_text("The work was started again").wait_for()
            service.wait_until_done()
            page.reload()
            assert "delivered" in page.locator(".heading").inner_text()
            assert "console@127.0.0.1" in page.locator(".timeline").inner_text()

            wait_for(lambda: "cxr_pacs_studies_total 2" in page.request.get("/metrics").text(), "the roll-up")
            assert page.request.get("/readyz").ok
            page.get_by_role("link", name="Overview").click()
            assert page.locator(".tiles dd").first.inner_text().startswith("2")
            page.get_by_role("link", name="API").click()
            page.get_by_role("button", name="Sign out").click()
            page.get_by_label("Token").wait_for()
        assert service.stop() == [0]
        assert "secret-7" not in service.log.lower() and "Traceback" not in service.log


def test_a_taken_port_is_named(sqlite_history):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = sqlite_history.settings.model_copy(update={"web_port": taken.getsockname()[1]})
        with pytest.raises(UserError, match="web_port"):
            run(settings, pytest.fail)

"""The console in Chromium."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from cxr_pacs.web.token import ensure_token
from tests.support import needs


@contextmanager
def signed_in(settings):
    """A page at the list of studies. It is a failure if the browser complains or fetches from elsewhere."""
    address, faults = f"http://127.0.0.1:{settings.web_port}/", []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=needs.program("chromium")).new_page(
            base_url=address
        )
        page.set_default_timeout(90_000)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.goto("/")
        page.get_by_label("Token").fill(ensure_token(settings))
        page.get_by_role("button", name="Sign in").click()
        yield page
    assert not faults

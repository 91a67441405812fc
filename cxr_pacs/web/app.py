"""The web application, and how its errors are shown."""

import logging
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from cxr_pacs import DISCLAIMER, __version__
from cxr_pacs.errors import UserError
from cxr_pacs.settings import Settings
from cxr_pacs.store.database import PASSING_FAULTS, Database, describe_fault
from cxr_pacs.web import api, login, monitoring, pages
from cxr_pacs.web.access import Access
from cxr_pacs.web.context import Context
from cxr_pacs.web.guard import Guard
from cxr_pacs.web.rendering import render

log = logging.getLogger(__name__)


def create_app(settings: Settings, database: Database, token: str) -> FastAPI:
    app = FastAPI(
        title="cxr-pacs",
        version=__version__,
        description=DISCLAIMER,
        # FastAPI's own documentation pages load scripts from outside. `api` and `pages` serve ours.
        openapi_url=None,
        # Traces would carry query strings, and with them patient IDs.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        max_body_size=4096,
    )
    app.state.context = Context(settings, database)
    app.state.access = Access(token, settings.web_port)
    for module in (api, monitoring, login, pages):
        app.include_router(module.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.middleware("http")(Guard(settings.web_host))
    for kind in (HTTPException, RequestValidationError, UserError, *PASSING_FAULTS):
        app.add_exception_handler(kind, _show_error)
    return app


async def _show_error(request: Request, error: Exception) -> Response:
    status, message = _explain(error)
    if request.url.path.startswith("/api/") and request.url.path not in ("/api/", "/api/docs"):
        return JSONResponse({"detail": message}, status, getattr(error, "headers", None))
    if status == HTTPStatus.UNAUTHORIZED:
        back = request.method == "GET" and request.url.path != "/"
        return RedirectResponse(f"/login?{urlencode({'next': request.url.path})}" if back else "/login", 303)
    return render(request, "error", status_code=status, title=HTTPStatus(status).phrase, message=message)


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        return 422, " ".join(f"{problem['loc'][-1]}: {problem['msg']}." for problem in error.errors())
    if isinstance(error, UserError):
        return 422, str(error)
    log.warning("The console could not answer: %s", describe_fault(error))
    return 503, "The database or the data folder is not answering. The log gives the cause."

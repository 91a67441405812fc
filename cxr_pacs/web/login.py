"""Signing in and out."""

import logging
import re
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from cxr_pacs.web.rendering import render

log = logging.getLogger(__name__)
router = APIRouter(include_in_schema=False)

_OUR_PAGE = re.compile(r"(/[a-z0-9]+)+")


@router.get("/login")
async def login_form(request: Request) -> Response:
    return render(request, "login")


@router.post("/login")
async def sign_in(
    request: Request, token: Annotated[str, Form()] = "", page: Annotated[str, Query(alias="next")] = "/"
) -> Response:
    if not request.app.state.access.is_token(token):
        log.warning("A sign-in from %s had the wrong token", request.client and request.client.host)
        return render(request, "login", status_code=401, refused=True)
    response = RedirectResponse(page if _OUR_PAGE.fullmatch(page) else "/", 303)
    request.app.state.access.sign_in(request, response)
    return response


@router.post("/logout")
async def sign_out(request: Request) -> Response:
    response = RedirectResponse("/login", 303)
    request.app.state.access.sign_out(request, response)
    return response

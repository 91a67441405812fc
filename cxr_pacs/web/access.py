"""Who may see patient data: a browser that has signed in with the token, or a program that sends it."""

import secrets
import time
from typing import Annotated

from fastapi import Depends, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

SESSION_SECONDS = 12 * 3600


class Access:
    """Sessions live in memory, so signing out really ends one, and a restart ends them all."""

    def __init__(self, token: str, port: int) -> None:
        self._token = token.encode()
        self._sessions: dict[str, float] = {}
        # Browsers share cookies between the ports of a host.
        self._cookie = f"cxr_pacs_{port}"

    def is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.strip().encode(errors="replace"), self._token)

    def is_signed_in(self, request: Request) -> bool:
        return self._sessions.get(request.cookies.get(self._cookie, ""), 0) > time.time()

    def sign_in(self, request: Request, response: Response) -> None:
        session = secrets.token_urlsafe(32)
        current = {key: end for key, end in self._sessions.items() if end > time.time()}
        self._sessions = current | {session: time.time() + SESSION_SECONDS}
        secure = request.url.scheme == "https"
        response.set_cookie(self._cookie, session, httponly=True, samesite="strict", secure=secure)

    def sign_out(self, request: Request, response: Response) -> None:
        self._sessions.pop(request.cookies.get(self._cookie, ""), None)
        response.delete_cookie(self._cookie)


_BEARER = HTTPBearer(auto_error=False, description="The contents of `console-token` in the data folder.")


async def actor(
    request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]
) -> str:
    """The caller as the audit trail names them, if they may come in."""
    access: Access = request.app.state.access
    address = request.client.host if request.client else "unknown"
    if bearer and access.is_token(bearer.credentials):
        return f"api@{address}"
    if access.is_signed_in(request):
        return f"console@{address}"
    message = "Sign in, or send the console's token as `Authorization: Bearer TOKEN`."
    raise HTTPException(401, message, headers={"WWW-Authenticate": "Bearer"})


Actor = Annotated[str, Depends(actor)]

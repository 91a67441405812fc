"""What keeps other sites in the admin's browser away from the console."""

import ipaddress
import socket
from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, web_host: str) -> None:
        # Bound to a network, the console goes by names that we can't know. Its cookie is tied to each.
        address = _address(web_host)
        local = web_host == "localhost" or (address and address.is_loopback)
        self._names = {"localhost", socket.gethostname().lower()} if local else None

    async def __call__(self, request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        if not self._is_our_name(request.headers.get("host", "")):
            response: Response = PlainTextResponse("Open the console as localhost or by its IP address.", 421)
        elif request.method not in ("GET", "HEAD") and _is_from_another_site(request):
            response = PlainTextResponse("A request from another site was refused.", 403)
        else:
            response = await proceed(request)
        response.headers.update(HEADERS)
        return response

    def _is_our_name(self, host: str) -> bool:
        """DNS rebinding points a stranger's name at loopback."""
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].lower()
        return self._names is None or name in self._names or _address(name) is not None


def _is_from_another_site(request: Request) -> bool:
    """Browsers send at least one of these headers with every POST, and a page can forge neither."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None

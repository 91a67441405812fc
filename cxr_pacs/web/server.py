"""The process that serves the console, the API and the monitoring endpoints."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import closing
from types import FrameType

import uvicorn

from cxr_pacs.errors import UserError
from cxr_pacs.settings import Settings
from cxr_pacs.store.schema import open_database
from cxr_pacs.web.app import create_app
from cxr_pacs.web.token import ensure_token


def run(settings: Settings, ready: Callable[[], None]) -> None:
    """Blocks until SIGTERM or SIGINT."""
    with _bind(settings.web_host, settings.web_port) as port, closing(open_database(settings)) as database:
        config = uvicorn.Config(
            create_app(settings, database, ensure_token(settings)),
            log_config=None,
            log_level="error",
            access_log=False,  # Query strings hold patient IDs.
            server_header=False,
            date_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=2,
        )
        _SleepingServer(config, ready).run([port])


def _bind(host: str, port: int) -> socket.socket:
    try:
        bound = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise UserError(
            f"The console cannot listen on {host}:{port}: {reason}. Choose another web_port or web_host."
        ) from None
    # Connections inherit this. Without it, a small page waits 40 ms behind its headers.
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound


class _SleepingServer(uvicorn.Server):
    """Uvicorn wakes ten times a second to see whether it should stop. This sleeps until it is told."""

    def __init__(self, config: uvicorn.Config, ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._ready = ready
        self._wake: Callable[[], object] = lambda: None

    async def main_loop(self) -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        self._wake = lambda: loop.call_soon_threadsafe(stop.set)
        self._ready()
        if not self.should_exit:
            await stop.wait()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.should_exit = True
        self._wake()

"""The processes of the service. Each imports only what it needs."""

import logging
import resource
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from cxr_pacs.pipeline.site import Site
from cxr_pacs.pipeline.trouble import Trouble
from cxr_pacs.settings import Settings
from cxr_pacs.store import processes

logger = logging.getLogger(__name__)

Ready = Callable[[str], None]


def listener(settings: Settings, ready: Ready) -> None:
    from cxr_pacs.dimse.listener import Listener
    from cxr_pacs.pipeline.receive import Receipt

    with suppress(ValueError, OSError):  # An association holds up to five descriptors.
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 16384) if hard > 0 else 10240, hard))
    site = Site(settings)
    server = Listener(settings, partial(Receipt, site))
    address = f"{settings.ae_title} on {settings.host}:{settings.port}{' with TLS' if settings.tls else ''}"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), processes.announced(site.database, "listener", address):
        ready(address)
        server.serve_forever(poll_interval=5)
    server.stop()


def dispatcher(settings: Settings, ready: Ready) -> None:
    from cxr_pacs.pipeline.dispatch import Dispatcher
    from cxr_pacs.workers.app import create_app, publish

    site = Site(settings)
    instance = Dispatcher(site, partial(publish, create_app(settings)))
    # From another thread, since the interrupted one may hold the event's lock.
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=instance.stop).start())
    threading.Thread(target=_keep_house, args=(site,), daemon=True).start()
    with processes.announced(site.database, "dispatcher"):
        ready(", ".join(map(str, settings.pacs)))
        instance.run()


def _keep_house(site: Site) -> None:
    from cxr_pacs.pipeline import housekeeping
    from cxr_pacs.store import rollup

    chores: dict[str, Callable[[], object]] = {
        "Tidying the data folder": partial(housekeeping.settle_files, site),
        "Deleting old files": partial(housekeeping.expire_files, site),
        "Counting for the console": partial(rollup.refresh, site.database),
    }
    troubles = {name: Trouble(logger, name) for name in chores}
    while True:
        for name, chore in chores.items():
            with troubles[name].noted():
                chore()
        time.sleep(5)


def worker(settings: Settings, ready: Ready) -> None:
    from cxr_pacs.workers.worker import run

    run(settings, ready)


def console(settings: Settings, ready: Ready) -> None:
    from cxr_pacs.web.server import run

    host = f"[{settings.web_host}]" if ":" in settings.web_host else settings.web_host
    run(settings, lambda: ready(f"http://{host}:{settings.web_port}/"))

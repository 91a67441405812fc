"""The Celery app. A message carries only job ids, and may be lost or repeated."""

from collections.abc import Sequence
from typing import Any

from celery import Celery
from kombu.exceptions import KombuError
from redis import RedisError

from cxr_pacs.settings import Settings

TASK = "cxr_pacs.run_jobs"
QUEUE = "cxr-pacs"


def create_app(settings: Settings) -> Celery:
    app = Celery("cxr_pacs", set_as_current=False, fixups=[])
    app.conf.update(
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry=False,
        accept_content=["json"],
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        worker_enable_remote_control=False,
        worker_disable_rate_limits=True,
        # A replacement child loads the model before it reports in.
        worker_proc_alive_timeout=120,
        **(_redis(settings.broker_url) if settings.broker_url else _folder(settings)),
    )
    return app


def _redis(url: str) -> dict[str, Any]:
    # Without timeouts, a frozen Redis would hold its caller for ever.
    options = {"socket_timeout": 3, "socket_connect_timeout": 2, "socket_keepalive": True, "max_retries": 0}
    # An acknowledgement that fails while Redis is away would use up a prefetch slot for good.
    options["ack_emulation"] = False
    # kombu would accept any certificate.
    tls = {"ssl_cert_reqs": "required"} if url.startswith("rediss:") else False
    return {
        "broker_url": url,
        "broker_transport_options": options,
        "broker_use_ssl": tls,
        "worker_prefetch_multiplier": 1,
    }


def _folder(settings: Settings) -> dict[str, Any]:
    folder = settings.data_dir.resolve() / "queue"
    folder.mkdir(0o700, exist_ok=True)
    return {
        "broker_url": "filesystem://localhost",
        "broker_transport": "cxr_pacs.workers.folder_transport:Transport",
        "broker_transport_options": {"data_folder_in": str(folder), "data_folder_out": str(folder)},
        # With a limit, this transport stalls until its next poll. The dispatcher's window is the limit.
        "worker_prefetch_multiplier": 0,
    }


def publish(app: Celery, ids: Sequence[int]) -> None:
    try:
        app.send_task(TASK, [list(ids)], ignore_result=True)
    except (KombuError, RedisError) as error:
        raise ConnectionError(f"the broker did not take a message: {error}") from None

"""A Celery worker with a pool of processes, each holding one copy of the model."""

import signal
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache

from celery import signals
from celery.worker import state

from cxr_pacs.cores import usable_cores
from cxr_pacs.inference.assessor import GPU_BATCH_SIZE, Assessor
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.engines import resolve_device
from cxr_pacs.pipeline.site import Site
from cxr_pacs.pipeline.work import run_jobs
from cxr_pacs.reporting import results
from cxr_pacs.settings import Settings
from cxr_pacs.store import processes
from cxr_pacs.workers.app import TASK, create_app
from cxr_pacs.workers.pool import TaskPool
from cxr_pacs.workers.stall import exit_when_stalled

#: A batch shares its transactions and its message. A larger one would keep a live study waiting.
_CPU_BATCH_SIZE = 8


@dataclass(frozen=True)
class Plan:
    device: str
    processes: int
    decoders: int
    batch_size: int

    @classmethod
    def of(cls, settings: Settings) -> "Plan":
        """On a GPU decoding is the limit, so one process holds the model and feeds it from many threads."""
        if resolve_device(settings.device) == "cuda":
            count = settings.workers or 1
            return cls("cuda", count, max(1, usable_cores(GPU_BATCH_SIZE) // count), GPU_BATCH_SIZE)
        return cls("cpu", settings.workers or usable_cores(), 1, _CPU_BATCH_SIZE)


def run(settings: Settings, ready: Callable[[str], None]) -> None:
    plan, bundle, app = Plan.of(settings), Bundle.load(settings.model), create_app(settings)
    bundle.verify()
    summary = f"{plan.processes} on {plan.device}, model {bundle.name} {bundle.version}"

    @cache
    def tools() -> tuple[Site, Assessor]:
        """Made in each child: neither connections nor CUDA survive a fork."""
        return Site(settings), _assessor(settings, plan)

    @app.task(name=TASK)
    def task(ids: Sequence[int]) -> None:
        run_jobs(*tools(), ids)

    def on_ready(consumer: object) -> None:
        site = Site(settings)
        presence.enter_context(
            processes.announced(site.database, "worker", summary, plan.processes, plan.batch_size)
        )
        site.doorbell.ring()
        threading.Thread(target=exit_when_stalled, args=(site.database,), daemon=True).start()

    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_process_init.connect(lambda **_: tools(), weak=False)
    signal.signal(signal.SIGTERM, lambda *_: setattr(state, "should_stop", 0))
    worker = app.WorkController(
        pool_cls=TaskPool,
        concurrency=plan.processes,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
        ready_callback=on_ready,
    )
    ready(summary)
    results.prepare()
    with ExitStack() as presence:
        worker.start()


def _assessor(settings: Settings, plan: Plan) -> Assessor:
    return Assessor(
        settings.model,
        device=plan.device,
        decoders=plan.decoders,
        min_age=settings.min_age,
        report_tuberculosis=settings.report_tuberculosis,
        pictures=settings.summary_image,
    )

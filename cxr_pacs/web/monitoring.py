"""/healthz, /readyz and /metrics. They need no login, so they hold nothing that came from an image."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector
from sqlalchemy import Connection

from cxr_pacs import __version__
from cxr_pacs.inference.assessment import Status
from cxr_pacs.store import drift, rollup
from cxr_pacs.store.database import PASSING_FAULTS
from cxr_pacs.store.health import Health, health
from cxr_pacs.store.tables import now
from cxr_pacs.store.tally import BOUNDS
from cxr_pacs.web.context import Context, Service

router = APIRouter()


@router.get("/healthz")
async def liveness() -> dict[str, bool]:
    """The web process answers."""
    return {"alive": True}


@router.get("/readyz")
def readiness(service: Service) -> JSONResponse:
    """200 if images can be taken in and work is getting done, or else 503 with the reasons."""
    try:
        with service.database.read() as connection:
            problems = health(connection, service.settings).problems
    except PASSING_FAULTS:
        problems = ["The database is not answering."]
    return JSONResponse({"ready": not problems, "problems": problems}, 503 if problems else 200)


@router.get("/metrics", response_class=Response)
def metrics(service: Service) -> Response:
    """The whole service's metrics, for Prometheus."""
    return Response(generate_latest(_Metrics(service)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Metrics(Collector):
    """Read from the database at each scrape, so one target covers every process on every machine."""

    def __init__(self, service: Context) -> None:
        self._service = service

    def collect(self) -> Iterable[Metric]:
        try:
            with self._service.database.read() as connection:
                state = health(connection, self._service.settings)
                found = [*_of_service(state), *_of_destinations(state), *_of_rollup(connection)]
        except PASSING_FAULTS:
            found = []
        return [
            _gauges("build_info", "Always 1.", "version", {__version__: 1}),
            _gauge("database_up", "1 if the database answered.", bool(found)),
            _gauge("ready", "1 if /readyz answers 200.", bool(found) and state.ready),
            *found,
        ]


def _of_service(state: Health) -> Iterator[Metric]:
    listeners = sum(each.role == "listener" for each in state.processes)
    yield _gauge("listeners", "Listeners that are alive.", listeners)
    yield _gauge("workers", "Workers that are alive.", sum(each.capacity for each in state.processes))
    yield _gauges("jobs", "Unfinished analyses and reports.", "state", state.queue)
    yield _gauge("stalled_seconds", "How long work has waited with none finished.", state.stalled_seconds)
    yield _gauge("disk_free_bytes", "Free space in the data folder.", state.disk_free_bytes or 0)
    yield _gauge("disk_reserve_bytes", "Images are refused below this.", state.disk_reserve_bytes)


def _of_destinations(state: Health) -> Iterator[Metric]:
    for name, text, value in (
        ("destination_up", "0 if the last attempt to reach it failed.", lambda each: not each.error),
        ("deliveries_pending", "Objects on their way.", lambda each: each.pending),
        ("deliveries_parked", "Objects that it refused.", lambda each: each.parked),
        ("delivery_stalled_seconds", "How long with none delivered.", lambda each: each.stalled_seconds),
    ):
        yield _gauges(name, text, "destination", {each.name: value(each) for each in state.destinations})


def _of_rollup(connection: Connection) -> Iterator[Metric]:
    totals, today = rollup.totals(connection), now().date()
    yield CounterMetricFamily("cxr_pacs_studies", "Studies received.", totals.get("studies", 0))
    images = CounterMetricFamily("cxr_pacs_images", "Images finished.", labels=["status"])
    for status in Status:
        images.add_metric([status], totals.get(f"images_{status}", 0))
    yield images
    bounds = [*(str(float(bound)) for bound in BOUNDS), "+Inf"]
    counts = accumulate(totals.get(f"turnaround_{index}", 0) for index in range(len(bounds)))
    yield HistogramMetricFamily(
        "cxr_pacs_turnaround_seconds",
        "From a study's first image to the first delivery of its report.",
        list(zip(bounds, counts, strict=True)),
        totals.get("turnaround_seconds", 0),
    )
    scanners = drift.scanners(rollup.tallies(connection, drift.window_start(today)), today)
    yield _gauge("scanners_drifted", "Scanners that have drifted.", sum(each.drifted for each in scanners))


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"cxr_pacs_{name}", text, value)


def _gauges(name: str, text: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"cxr_pacs_{name}", text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family

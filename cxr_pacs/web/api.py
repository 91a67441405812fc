"""The JSON API. The console's pages call these same functions, so both show and audit the same things."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response

from cxr_pacs.pipeline.retry import retry
from cxr_pacs.reporting.reading import summary_png
from cxr_pacs.store import audit
from cxr_pacs.store.files import FileStore
from cxr_pacs.store.health import Health, health
from cxr_pacs.store.history import History, history, summary_file
from cxr_pacs.store.overview import Overview, overview
from cxr_pacs.store.search import Page, Search, search
from cxr_pacs.web.access import Actor, actor
from cxr_pacs.web.context import Context, Service

router = APIRouter(prefix="/api", dependencies=[Depends(actor)])

StudyId = Annotated[int, Path(ge=1, lt=2**63, description="The `study_id` from the list.")]
_NO_STUDY = "There is no such study. It may have been erased."


@router.get("/studies")
def list_studies(wanted: Annotated[Search, Query()], service: Service, caller: Actor) -> Page:
    """Studies, newest first. Pass `next` as `before` until it is null."""
    with service.database.read() as connection:
        page = search(connection, wanted)
    if page.studies:
        shown = ", ".join(str(study.study_id) for study in page.studies)
        _record_view(service, caller, None, f"A list of the studies {shown}")
    return page


@router.get("/studies/{study_id}")
def get_study(study_id: StudyId, service: Service, caller: Actor) -> History:
    """One study, with its images and their findings, its timeline, its deliveries and any unfinished work."""
    with service.database.read() as connection:
        found = history(connection, study_id)
    if not found:
        raise HTTPException(404, _NO_STUDY)
    _record_view(service, caller, study_id, "The study")
    return found


@router.get("/studies/{study_id}/summary.png", response_class=Response)
def get_summary_image(study_id: StudyId, service: Service, caller: Actor) -> Response:
    """The summary image of the current report, until `retention_days` have passed."""
    with service.database.read() as connection:
        name = summary_file(connection, study_id)
    if not name or not (path := FileStore(service.settings).path(name)).exists():
        raise HTTPException(404, "This study has no stored summary image.")
    _record_view(service, caller, study_id, "The summary image")
    return Response(summary_png(path.read_bytes()), media_type="image/png")


@router.post("/studies/{study_id}/retry")
def retry_study(study_id: StudyId, service: Service, caller: Actor) -> dict[str, int]:
    """Run failed and parked work again. Counts `images`, `reports`, `deliveries` and `images_gone`."""
    with service.database.read() as connection:
        if not history(connection, study_id):
            raise HTTPException(404, _NO_STUDY)
    return retry(service.database, actor=caller, study_id=study_id)._asdict()


@router.get("/overview")
def get_overview(service: Service) -> Overview:
    """Thirty days of volume, turnaround, skips and failures, and thirteen weeks of flag rates per scanner."""
    with service.database.read() as connection:
        return overview(connection)


@router.get("/status")
def get_status(service: Service) -> Health:
    """The queue, the processes, the destinations and the disk."""
    with service.database.read() as connection:
        return health(connection, service.settings)


@router.get("/openapi.json", include_in_schema=False)
def get_schema(request: Request) -> dict[str, Any]:
    return request.app.openapi()


def _record_view(service: Context, caller: str, study_id: int | None, detail: str) -> None:
    """Before anything is shown: what cannot be recorded is not shown."""
    with service.database.write() as connection:
        audit.record(connection, audit.Action.VIEW, caller, study_id, detail)

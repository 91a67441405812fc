"""The console's pages."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from cxr_pacs.store.search import Search
from cxr_pacs.web import api
from cxr_pacs.web.access import Actor, actor
from cxr_pacs.web.context import Service
from cxr_pacs.web.rendering import render

router = APIRouter(include_in_schema=False, dependencies=[Depends(actor)])


@router.get("/")
def studies(
    request: Request, wanted: Annotated[Search, Query()], service: Service, caller: Actor
) -> Response:
    page = api.list_studies(wanted, service, caller)
    return render(request, "studies", page=page, wanted=wanted, health=api.get_status(service))


@router.get("/studies/{study_id}")
def study(request: Request, study_id: api.StudyId, service: Service, caller: Actor) -> Response:
    return render(request, "study", history=api.get_study(study_id, service, caller))


@router.post("/studies/{study_id}/retry")
def retry(study_id: api.StudyId, service: Service, caller: Actor) -> Response:
    retried = api.retry_study(study_id, service, caller)
    outcome = "gone" if retried["images_gone"] else "started" if any(retried.values()) else "nothing"
    return RedirectResponse(f"/studies/{study_id}?retry={outcome}", 303)


@router.get("/overview")
def overview(request: Request, service: Service) -> Response:
    return render(request, "overview", overview=api.get_overview(service), health=api.get_status(service))


@router.get("/api/")
@router.get("/api/docs")
def reference(request: Request) -> Response:
    return render(request, "reference", schema=api.get_schema(request))

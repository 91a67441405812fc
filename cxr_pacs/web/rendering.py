"""The templates, and how they word values."""

from datetime import datetime
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from cxr_pacs import DISCLAIMER, __version__
from cxr_pacs.findings import FINDINGS
from cxr_pacs.inference.assessment import Assessment, Score, Status
from cxr_pacs.reporting import wording
from cxr_pacs.store import drift
from cxr_pacs.store.results import Result
from cxr_pacs.store.views import shown
from cxr_pacs.web import charts


def render(request: Request, page: str, /, *, status_code: int = 200, **values: Any) -> HTMLResponse:
    template = _TEMPLATES.get_template(f"{page}.html")
    return HTMLResponse(template.render(request=request, page_name=page, **values), status_code)


def _moment(value: datetime | None) -> str:
    return f"{value:%Y-%m-%d %H:%M:%S}" if value else ""


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.{2 if seconds < 1 else 1}f} s"


def _person(name: str) -> str:
    family, *others = name.strip("=").partition("=")[0].split("^")
    return ", ".join(filter(None, [family, " ".join(filter(None, others))]))


def _assessment(result: Result) -> Assessment:
    """So that a finding has the name, the order and the rounding that it has in the report."""
    scores = {
        key: Score(score["probability"], score["threshold"], score["reported"])
        for key, score in result["findings"].items()
    }
    return Assessment(Status.ANALYZED, findings=scores, not_assessed=tuple(result["not_assessed"]))


_TEMPLATES = Environment(
    loader=PackageLoader("cxr_pacs.web"),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "assessment": _assessment,
    "duration": _duration,
    "finding": wording.name,
    "moment": _moment,
    "number": "{:,}".format,
    "person": _person,
    "rate": lambda share: "\N{EN DASH}" if share is None else f"{share:.1%}",
    "words": lambda code: code.replace("_", " ").capitalize(),
}
_TEMPLATES.globals |= {
    "DISCLAIMER": DISCLAIMER,
    "FINDINGS": shown(FINDINGS),
    "VERSION": __version__,
    "charts": charts,
    "drift": drift,
    "wording": wording,
}

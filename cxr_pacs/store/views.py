"""Studies as the SQL views show them, and the filters that the console and `results` share."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import UTC, date, datetime, time
from typing import Any

from sqlalchemy import ColumnElement, Connection, Date, column, literal_column, select, table

from cxr_pacs.errors import UserError
from cxr_pacs.findings import FINDINGS
from cxr_pacs.store.tables import UTCDateTime, images, scores, studies


@dataclass(frozen=True)
class Study:
    """A row of the view `study_results`."""

    study_id: int
    study_instance_uid: str
    accession_number: str
    patient_id: str
    issuer_of_patient_id: str
    patient_name: str
    study_date: date | None
    description: str
    origin: str
    status: str
    flagged: list[str]
    failed_images: int
    received_at: datetime
    analyzed_at: datetime | None
    report_number: int
    delivery: str
    delivered_at: datetime | None
    turnaround_seconds: float | None


_TYPES: dict[Any, Any] = {datetime: UTCDateTime, datetime | None: UTCDateTime, date | None: Date}
#: `study_results` with the superseded studies, which the console shows to whoever looks one up.
all_studies = table("all_studies", *(column(each.name, _TYPES.get(each.type)) for each in fields(Study)))

#: Spelled out, because a partial index is not used for a bound value.
FAILED_IMAGE = (images.c.status == literal_column("'failed'")) & ~images.c.superseded


def load_studies(connection: Connection, ids: list[int]) -> list[Study]:
    """Newest first."""
    rows = connection.execute(select(all_studies).where(all_studies.c.study_id.in_(ids))).mappings()
    found = [Study(**{**row, "flagged": keys(row["flagged"])}) for row in rows]
    return sorted(found, key=lambda study: (study.received_at, study.study_id), reverse=True)


def keys(flagged: str) -> list[str]:
    return shown(filter(None, flagged.split(",")))


def shown(findings: Iterable[str]) -> list[str]:
    """Without "no finding", a flag on which would call the study normal."""
    return [key for key in findings if key != "no_finding"]


def received(
    first: date | None, last: date | None, moment: ColumnElement[datetime] = studies.c.received_at
) -> list[ColumnElement[bool]]:
    """Studies that began to arrive on these days (UTC), both included."""
    conditions = [moment >= datetime.combine(first, time.min, UTC)] if first else []
    return conditions + ([moment <= datetime.combine(last, time.max, UTC)] if last else [])


def check_period(first: date | None, last: date | None) -> None:
    if first and last and first > last:
        raise UserError(f"The period ends on {last}, before it starts on {first}.")


def finding_key(connection: Connection, name: str) -> str:
    """A mistyped finding would match nothing, which reads as "never flagged", so it is refused."""
    key = re.sub(r"[\s-]+", "_", name.strip().lower())
    known = {entry.name.lower().replace(" ", "_"): entry.key for entry in FINDINGS.values()}
    key = known.get(key, key)
    if key in FINDINGS or connection.scalar(select(scores.c.finding).where(scores.c.finding == key).limit(1)):
        return key
    close = difflib.get_close_matches(key, FINDINGS, n=1)
    hint = f"Did you mean {close[0]}?" if close else f"The usual ones are {', '.join(FINDINGS)}."
    raise UserError(f"There is no finding {name!r}. {hint}")

"""The list of studies, newest first, a page at a time."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator
from sqlalchemy import ColumnElement, Connection, Select, Table, exists, literal, select, tuple_

from cxr_pacs.inference.assessment import Status
from cxr_pacs.store import views
from cxr_pacs.store.jobs import State, Step
from cxr_pacs.store.tables import SUPERSEDED, images, jobs, studies

#: A search by finding, or by a name that more than COMMON studies have, walks back from the newest study.
#: One page looks at no more than HORIZON of them.
HORIZON, COMMON = 50_000, 10_000
_SHORTEST_NAME = 3
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_ORDER = (studies.c.received_at, studies.c.id)
_NEWEST_FIRST = select(*_ORDER).order_by(*(column.desc() for column in _ORDER))

_Text = Annotated[str, Field(max_length=256, pattern=r"^[^\x00-\x1f]*$")]


class Search(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    q: _Text | None = Field(
        None, description="An accession number, patient ID, study or image UID, or the start of a name."
    )
    status: Literal["analyzed", "skipped", "failed", "pending"] | None = Field(
        None, description="`failed` includes an analysed study one of whose images failed."
    )
    finding: _Text | None = Field(None, description="Flagged for this finding.")
    delivery: Literal["pending", "parked"] | None = Field(
        None, description="A result is on its way, or work has stopped until someone retries it."
    )
    received_from: date | None = Field(None, description="The first day of arrival (UTC).")
    received_to: date | None = Field(None, description="The last day of arrival (UTC).")
    limit: int = Field(50, ge=1, le=500, description="Studies on a page.")
    before: str | None = Field(None, pattern=r"^\d{1,17}-\d{1,18}$", description="The last page's `next`.")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A form sends its empty fields too."""
        return {name: value for name, value in values.items() if value != ""}


@dataclass(frozen=True)
class Page:
    studies: list[views.Study]
    #: Where the search goes on, if there may be more. That can be so after a short page.
    next: str | None


def search(connection: Connection, wanted: Search) -> Page:
    views.check_period(wanted.received_from, wanted.received_to)
    query = period = _NEWEST_FIRST.where(*_period(wanted))
    if wanted.finding:
        key = views.finding_key(connection, wanted.finding)
        query = query.where(("," + studies.c.flagged + ",").contains(f",{key},", autoescape=True))
    common, rare = _names(connection, wanted.q or "")
    edge = None
    if common or (wanted.finding and not wanted.q):
        edge = connection.execute(period.offset(HORIZON - 1).limit(1)).first()
        query = query.where(tuple_(*_ORDER) >= tuple(edge)) if edge else query
    # One query for each way to match, so that each is a walk of one index on either database.
    if wanted.q:
        indexed = _narrowed(query, wanted, few=True)
        ways = [way.where(match) for way in indexed for match in (*_numbers(wanted.q), *rare)]
        ways += [way.where(match) for way in _narrowed(query, wanted) for match in common]
    else:
        ways = [way.where(studies.c.status != SUPERSEDED) for way in _narrowed(query, wanted)]
    places = {tuple(row) for way in ways for row in connection.execute(way.limit(wanted.limit + 1))}
    page = sorted(places, reverse=True)[: wanted.limit]
    last = page[-1] if len(places) > wanted.limit else edge
    found = views.load_studies(connection, [study_id for _, study_id in page])
    return Page(found, f"{(last[0] - _EPOCH) // _MICROSECOND}-{last[1]}" if last else None)


def _period(wanted: Search) -> list[ColumnElement[bool]]:
    if not wanted.before:
        return views.received(wanted.received_from, wanted.received_to)
    # In place of the period's end: of two upper bounds, SQLite may seek to the later.
    microseconds, study_id = map(int, wanted.before.split("-"))
    place = _EPOCH + microseconds * _MICROSECOND, study_id
    return [*views.received(wanted.received_from, None), tuple_(*_ORDER) < place]


def _narrowed(query: Select, wanted: Search, *, few: bool = False) -> list[Select]:
    """By status and delivery. If the query has `few` studies already, they are checked one by one."""

    def having(table: Table, condition: ColumnElement[bool]) -> ColumnElement[bool]:
        if few:
            return exists().where(table.c.study_id == studies.c.id, condition)
        return studies.c.id.in_(select(table.c.study_id).where(condition))

    if wanted.delivery:
        query = query.where(having(jobs, _with_job(wanted.delivery)))
    status = _unindexed(studies.c.status) if few or wanted.delivery else studies.c.status
    ways = [query.where(status == wanted.status) if wanted.status else query]
    if wanted.status == Status.FAILED:
        ways.append(query.where(having(images, views.FAILED_IMAGE)))
    return ways


def _with_job(delivery: str) -> ColumnElement[bool]:
    if delivery == State.PARKED:
        return jobs.c.state == State.PARKED
    return (jobs.c.state != State.PARKED) & (jobs.c.step == Step.DELIVER)


def _numbers(term: str) -> list[ColumnElement[bool]]:
    return [
        studies.c.accession_number.in_({term, term.upper()}),
        studies.c.patient_id.in_({term, term.upper()}),
        studies.c.study_instance_uid == term,
        studies.c.id.in_(select(images.c.study_id).where(images.c.sop_instance_uid == term)),
    ]


def _names(connection: Connection, term: str) -> tuple[list[ColumnElement[bool]], list[ColumnElement[bool]]]:
    """Matches for common names, which a walk from the newest study finds sooner, and for rare ones."""
    common, rare, name = [], [], studies.c.patient_name
    spellings = {term, re.sub(r"\s*,\s*", "^", term), re.sub(r"[\s,]+", "^", term)}
    for start in {cased for each in spellings for cased in (each, each.upper(), each.title())}:
        if len(start) >= _SHORTEST_NAME:
            match = _starts(connection, name, start)
            if connection.scalar(select(name).where(match).offset(COMMON).limit(1)):
                common.append(_starts(connection, _unindexed(name), start))
            else:
                rare.append(match)
    return common, rare


def _starts(connection: Connection, name: ColumnElement[str], start: str) -> ColumnElement[bool]:
    """A range of bytes, which the index serves whatever the database's collation."""
    least, below = ("~>=~", "~<~") if connection.dialect.name == "postgresql" else (">=", "<")
    return name.bool_op(least)(literal(start)) & name.bool_op(below)(literal(start + "\U0010ffff"))


def _unindexed(text: ColumnElement[str]) -> ColumnElement[str]:
    return text + ""

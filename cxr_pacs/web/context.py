"""What every route works with."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from cxr_pacs.settings import Settings
from cxr_pacs.store.database import Database


@dataclass(frozen=True)
class Context:
    settings: Settings
    database: Database


async def _context(request: Request) -> Context:
    return request.app.state.context


Service = Annotated[Context, Depends(_context)]

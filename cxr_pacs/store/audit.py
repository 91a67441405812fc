"""The audit trail. An entry names a study by its row, never a patient."""

from enum import StrEnum

from sqlalchemy import Connection

from cxr_pacs.store.tables import audit, now

_INSERT = audit.insert()


class Action(StrEnum):
    RECEIPT = "receipt"
    ANALYSIS = "analysis"
    REPORT = "report"
    DELIVERY = "delivery"
    RETRY = "retry"
    VIEW = "view"
    EXPORT = "export"
    ERASURE = "erasure"


def record(connection: Connection, action: Action, actor: str, study_id: int | None, detail: str) -> None:
    entry = {"at": now(), "action": action, "actor": actor, "study_id": study_id, "detail": detail}
    connection.execute(_INSERT, entry)

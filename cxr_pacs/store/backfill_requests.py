"""Which studies a backfill has asked for, and which it need not ask for."""

from sqlalchemy import Connection, bindparam, select

from cxr_pacs.store.tables import Priority, backfill_requests, images, now, studies

_REQUEST = backfill_requests.c.study_instance_uid == bindparam("uid")
_REQUESTED = select(backfill_requests).where(_REQUEST)
_STUDIES = select(studies.c.id).where(studies.c.study_instance_uid == bindparam("uid"))
_PUSHED = _STUDIES.join(images).where(studies.c.priority != Priority.BACKFILL, images.c.radiograph)
_NEEDLESS = select(_REQUESTED.where(backfill_requests.c.finished_at.is_not(None)).exists() | _PUSHED.exists())
_INSERT = backfill_requests.insert()
_UPDATE = backfill_requests.update().where(_REQUEST)


def is_needless(connection: Connection, uid: str) -> bool:
    """It has been pulled whole, or the PACS sent it unasked."""
    return bool(connection.scalar(_NEEDLESS, {"uid": uid}))


def exists(connection: Connection, uid: str) -> bool:
    return connection.execute(_REQUESTED, {"uid": uid}).first() is not None


def has_arrived(connection: Connection, uid: str) -> bool:
    return connection.execute(_STUDIES, {"uid": uid}).first() is not None


def add(connection: Connection, uid: str, *, silent: bool) -> None:
    row = {"silent": silent, "requested_at": now(), "finished_at": None}
    if not connection.execute(_UPDATE, {"uid": uid, **row}).rowcount:
        connection.execute(_INSERT, {"study_instance_uid": uid, **row})


def finish(connection: Connection, uid: str) -> None:
    connection.execute(_UPDATE, {"uid": uid, "finished_at": now()})

"""Which result object is owed to which destination."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, Row, select

from cxr_pacs.peers import Destination
from cxr_pacs.store import jobs, tables
from cxr_pacs.store.tables import DeliveryState, deliveries, now

_DESTINATIONS = select(*tables.destinations.c["name", "address", "objects"])
_INSERT = deliveries.insert().returning(deliveries.c.id)
_GONE = "This destination is no longer in the settings. `cxr-pacs retry` sends the result to those that are."


def publish(connection: Connection, configured: Sequence[Destination]) -> None:
    """Workers learn the destinations from the database, so the listener's settings alone decide them."""
    table, names = tables.destinations, [each.name for each in configured]
    connection.execute(table.delete().where(table.c.name.not_in(names)))
    for each in configured:
        row = _row(each)
        if not connection.execute(table.update().where(table.c.name == each.name).values(row)).rowcount:
            connection.execute(table.insert().values(row))
    stranded = tables.jobs.c.lane.not_in([jobs.WORKERS, *names])
    parking = deliveries.update().where(deliveries.c.id.in_(select(tables.jobs.c.subject_id).where(stranded)))
    connection.execute(parking.values(state=DeliveryState.PARKED, detail=_GONE, finished_at=now()))
    connection.execute(
        tables.jobs.update().where(stranded).values(state=jobs.State.PARKED, lease=None, error=_GONE)
    )


def is_published(connection: Connection, configured: Sequence[Destination]) -> bool:
    return {tuple(row) for row in destinations(connection)} == {tuple(_row(d).values()) for d in configured}


def _row(destination: Destination) -> dict[str, str]:
    objects = ",".join(sorted(destination.objects))
    return {"name": destination.name, "address": str(destination), "objects": objects}


def destinations(connection: Connection) -> Sequence[Row]:
    return connection.execute(_DESTINATIONS).all()


def post(connection: Connection, cause: jobs.Job | Row, object_id: int, kind: str, to: Iterable[Row]) -> None:
    """Queue an object for those that take its kind, with the study and priority of the job that caused it."""
    for name in (each.name for each in to if kind in each.objects.split(",")):
        row = {"object_id": object_id, "destination": name, "state": DeliveryState.PENDING}
        delivery_id = connection.execute(_INSERT, row).scalar_one()
        jobs.add(connection, jobs.Step.DELIVER, delivery_id, cause.study_id, cause.priority, lane=name)

"""Delete what is past its retention, and what a killed process left behind."""

from datetime import datetime, timedelta

from sqlalchemy import Column, ColumnElement, Connection, Select, Table, exists, or_, select

from cxr_pacs.pipeline.site import Site
from cxr_pacs.store.jobs import Step
from cxr_pacs.store.tables import Priority, images, jobs, now, result_objects, studies

#: Rows in one writer's turn.
_CHUNK = 100


def settle_files(site: Site) -> None:
    def is_recorded(name: str) -> bool:
        # In a writer's turn, so that a commit which is still under way has ended.
        with site.database.write(durable=False) as connection:
            image = images.c.file.is_not(None) & or_(images.c.file == name, images.c.picture_file == name)
            result = result_objects.c.file.is_not(None) & (result_objects.c.file == name)
            return bool(connection.scalar(select(exists().where(image) | exists().where(result))))

    site.files.settle(is_recorded)


def expire_files(site: Site) -> int:
    """Never a file that pending work needs. The results stay in the tables."""
    cutoff = now() - timedelta(days=site.settings.retention_days)
    # The PACS still has what a backfill pulled, so those files go first when live images need the room.
    spare = site.files.is_nearly_full()
    needs_images = exists().where(jobs.c.study_id == images.c.study_id, jobs.c.step != Step.DELIVER)
    old_images = select(images.c.id, images.c.file, images.c.picture_file).where(
        images.c.file.is_not(None), _is_due(images.c.received_at, cutoff, spare), ~needs_images
    )
    old_results = select(result_objects.c.id, result_objects.c.file).where(
        result_objects.c.file.is_not(None),
        _is_due(result_objects.c.created_at, cutoff, spare),
        ~exists().where(jobs.c.study_id == result_objects.c.study_id),
    )
    return _expire(site, images, old_images) + _expire(site, result_objects, old_results)


def _is_due(made_at: Column, cutoff: datetime, backfill_too: bool) -> ColumnElement[bool]:
    pulled = exists().where(studies.c.id == made_at.table.c.study_id, studies.c.priority == Priority.BACKFILL)
    return (made_at < cutoff) | pulled if backfill_too else made_at < cutoff


def _expire(site: Site, table: Table, expired: Select) -> int:
    total = 0
    while True:
        with site.database.read() as connection:
            ids = connection.scalars(expired.limit(_CHUNK)).all()
        if not ids:
            return total
        with site.database.write() as connection:
            total += _delete_files(site, connection, table, expired.where(table.c.id.in_(ids)))


def _delete_files(site: Site, connection: Connection, table: Table, expired: Select) -> int:
    """Files first: if we die before the commit, the next round finds the same rows."""
    rows = connection.execute(expired).all()
    site.files.delete(name for _, *names in rows for name in names)
    cleared = dict.fromkeys(expired.selected_columns.keys()[1:])
    connection.execute(table.update().where(table.c.id.in_([row.id for row in rows])).values(cleared))
    return len(rows)

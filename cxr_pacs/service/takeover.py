"""What `serve` and `listen` do before their processes start."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from cxr_pacs.errors import UserError
from cxr_pacs.pipeline import outbox
from cxr_pacs.settings import Settings
from cxr_pacs.store import jobs
from cxr_pacs.store.database import Database


@contextmanager
def taking_over(settings: Settings, database: Database) -> Iterator[None]:
    """Set the destinations and resume the work, unless a running service would lose its own by that."""
    with (settings.data_dir / "listeners.lock").open("a+b") as presence:
        with database.write() as connection:
            try:
                fcntl.flock(presence, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if not outbox.is_published(connection, settings.pacs):
                    raise UserError(
                        f"A service with other destinations is running on {settings.data_dir}."
                        " Stop it first, or give this one the same --pacs."
                    ) from None
            fcntl.flock(presence, fcntl.LOCK_SH)
            outbox.publish(connection, settings.pacs)
        # Work that an earlier run held starts again now, not when its lease runs out.
        jobs.take_back(database, expired_only=False)
        yield

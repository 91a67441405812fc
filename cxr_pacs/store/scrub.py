"""Leave nothing of deleted rows in SQLite's files.

`secure_delete` zeroes a deleted row, but not the stale copies that splitting its page left behind, nor the
older pages in the write-ahead log. So the file is written anew, and the log is emptied.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cxr_pacs.errors import UserError
from cxr_pacs.store.database import Database

_READERS_SECONDS = 30
_UNFINISHED = "Deleted rows may still be read from the database's files. Run the same command again"


@contextmanager
def afterwards(database: Database) -> Iterator[None]:
    """A marker stands until the work is done, so that `finish` can make up for a crash."""
    if database.file:
        _marker(database).touch(0o600)
    yield
    finish(database)


def finish(database: Database) -> bool:
    """False if there was nothing to do."""
    if not database.file or not _marker(database).exists():
        return False
    _rewrite(database, database.file)
    deadline = time.monotonic() + _READERS_SECONDS
    while not _empty_log(database):
        if time.monotonic() > deadline:
            raise UserError(f"{_UNFINISHED} once the long query or export that is reading it has ended.")
        time.sleep(0.2)
    _marker(database).unlink(missing_ok=True)
    return True


def _marker(database: Database) -> Path:
    return Path(f"{database.file}.unscrubbed")


def _rewrite(database: Database, file: Path) -> None:
    if shutil.disk_usage(file.parent).free < (needed := 2 * file.stat().st_size):
        raise UserError(f"{_UNFINISHED} with {needed >> 20} MB free beside the database.")
    folder = str(file.parent).replace("'", "''")
    with database.write() as connection:
        connection.exec_driver_sql("COMMIT")  # Keeps the writer's turn, outside a transaction.
        # Or the working copy of every patient's rows would go to /var/tmp.
        connection.exec_driver_sql(f"PRAGMA temp_store_directory = '{folder}'")
        connection.exec_driver_sql("VACUUM")
        connection.exec_driver_sql("PRAGMA temp_store_directory = ''")


def _empty_log(database: Database) -> bool:
    with database.write() as connection:
        connection.exec_driver_sql("COMMIT")
        # Waiting for a reader here would keep the listener waiting too.
        patience = connection.exec_driver_sql("PRAGMA busy_timeout").scalar()
        connection.exec_driver_sql("PRAGMA busy_timeout = 100")
        is_blocked = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {patience}")
    return not is_blocked

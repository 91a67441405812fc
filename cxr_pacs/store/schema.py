"""Opening a database: check that its schema is this version's, and migrate it where asked."""

from importlib.resources import files
from pathlib import Path

from sqlalchemy import Connection, inspect, text

from cxr_pacs.errors import UserError
from cxr_pacs.settings import Settings
from cxr_pacs.store.database import PASSING_FAULTS, Database, describe_fault

_MIGRATIONS = Path(str(files("cxr_pacs.migrations")))
REVISIONS = sorted(path.name[:4] for path in _MIGRATIONS.glob("versions/[0-9]*.py"))


def open_database(settings: Settings, *, migrate: bool = False) -> Database:
    """Only the service migrates: other commands must not make an empty database from a mistyped path."""
    database = Database(settings)
    if database.file and not database.file.exists() and not migrate:
        raise UserError(f"There is no database at {database}. Give the service's --data-dir or --config.")
    try:
        with database.read() as connection:
            revision = _revision(connection)
        if revision and revision not in REVISIONS:
            raise UserError(f"The database at {database} was written by a newer cxr-pacs. Upgrade this one.")
        if revision != REVISIONS[-1]:
            if not migrate:
                raise UserError(
                    f"The database at {database} is not up to date. Start the service to migrate it."
                )
            upgrade(database)
    except PASSING_FAULTS as error:
        raise UserError(f"The database at {database} could not be opened: {describe_fault(error)}") from None
    return database


def upgrade(database: Database, target: str = "head") -> None:
    """All in one transaction and one writer's turn, so processes that start together migrate once."""
    from alembic import command, config

    if database.file:
        _prepare_sqlite(database)
    with database.write() as connection:
        options = config.Config(attributes={"connection": connection})
        options.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        command.upgrade(options, target)
        if database.file and connection.exec_driver_sql("PRAGMA foreign_key_check").first():
            raise UserError("The migration would break a reference between tables, so nothing was changed.")
    database.close()


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(text("SELECT version_num FROM alembic_version"))


def _prepare_sqlite(database: Database) -> None:
    database.close()  # Leaves the pool with just the one connection that is prepared here.
    with database.read() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        # Alembic alters a table by rebuilding it, and dropping the old one would cascade to its children.
        connection.exec_driver_sql("PRAGMA foreign_keys = OFF")

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from cxr_pacs.errors import UserError
from cxr_pacs.settings import load_settings
from cxr_pacs.store.database import Database
from cxr_pacs.store.schema import REVISIONS, open_database, upgrade
from cxr_pacs.store.tables import metadata


@pytest.fixture
def settings(tmp_path, database_url):
    return load_settings(data_dir=tmp_path, database_url=database_url)


@pytest.mark.parametrize("start", REVISIONS)
def test_the_migrations_give_the_tables_from_any_revision(settings, start):
    upgrade(Database(settings), start)
    database = open_database(settings, migrate=True)
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    database.close()


def test_a_database_from_a_newer_version_is_left_alone(settings):
    database = open_database(settings, migrate=True)
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    database.close()
    with pytest.raises(UserError, match="newer cxr-pacs"):
        open_database(settings, migrate=True)


def test_a_reading_command_makes_no_database(tmp_path):
    with pytest.raises(UserError, match="There is no database"):
        open_database(load_settings(data_dir=tmp_path))
    assert list(tmp_path.iterdir()) == []


def test_sqlite_commits_are_synced_and_its_references_hold(tmp_path):
    database = open_database(load_settings(data_dir=tmp_path), migrate=True)
    with database.write(durable=False):
        pass
    with database.write() as connection:
        pragmas = [
            connection.exec_driver_sql(f"PRAGMA {name}").scalar()
            for name in ("synchronous", "foreign_keys", "journal_mode")
        ]
    assert pragmas == [2, 1, "wal"]

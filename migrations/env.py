"""Run by Alembic, on the connection and inside the transaction of `cxr_pacs.store.schema.upgrade`."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()

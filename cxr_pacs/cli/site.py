"""How a command reaches the service's database, and under whose name."""

import os
import pwd
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from cxr_pacs.errors import UserError

if TYPE_CHECKING:
    from cxr_pacs.settings import Settings
    from cxr_pacs.store.database import Database


@contextmanager
def database_of(settings: "Settings") -> Iterator["Database"]:
    from cxr_pacs.store.database import PASSING_FAULTS, describe_fault
    from cxr_pacs.store.schema import open_database

    try:
        with closing(open_database(settings)) as database:
            yield database
    except PASSING_FAULTS as error:
        raise UserError(f"{describe_fault(error)}. Mend that, and run the same command again.") from None


def user_name() -> str:
    """For the audit trail."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"

"""For loops that must outlive any fault, and should not fill the log while it lasts."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from cxr_pacs.errors import UserError
from cxr_pacs.store.database import PASSING_FAULTS, describe_fault


class Trouble:
    def __init__(self, logger: logging.Logger, activity: str) -> None:
        self._logger, self._activity = logger, activity
        #: What went wrong on the last turn, if anything.
        self.cause: str | None = None

    @contextmanager
    def noted(self) -> Iterator[None]:
        """Swallows any error. Logs each change of cause, and the recovery."""
        try:
            yield
        except Exception as error:
            cause = describe_fault(error)
            if cause != self.cause:
                unforeseen = None if isinstance(error, (UserError, *PASSING_FAULTS)) else error
                self._logger.error(
                    "%s is held up, and will be retried: %s", self._activity, cause, exc_info=unforeseen
                )
            self.cause = cause
        else:
            if self.cause:
                self._logger.info("%s works again.", self._activity)
            self.cause = None

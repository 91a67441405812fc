"""Logging that cannot name a patient."""

import json
import logging
import time
import traceback
import warnings
from typing import Any

from cxr_pacs.settings import Settings
from cxr_pacs.store.database import describe_fault

# These quote header values, queries and passwords in their messages.
_SILENCED = ("pydicom", "pynetdicom", "highdicom", "psycopg", "sqlalchemy", "multipart", "python_multipart")


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JSONFormatter() if settings.log_format == "json" else _TextFormatter())
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("cxr_pacs").setLevel(level)
    for name in _SILENCED:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    # A filter would be undone by any library that adds one of its own.
    warnings.showwarning = lambda *args, **kwargs: None


class _TextFormatter(logging.Formatter):
    converter = time.gmtime  # type: ignore[assignment]

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)-7s %(processName)s: %(message)s", "%Y-%m-%dT%H:%M:%SZ")

    def formatException(self, ei: Any) -> str:
        return "".join(traceback.format_tb(ei[2])) + describe_fault(ei[1])


class _JSONFormatter(_TextFormatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": self.formatTime(record, self.datefmt),
            "level": record.levelname.lower(),
            "process": record.processName,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)

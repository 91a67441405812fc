"""kombu's filesystem transport, made safe against half-written messages and woken by a doorbell."""

import logging
import os
import time
from functools import cached_property
from pathlib import Path
from queue import Empty
from typing import Any

from celery.worker import state
from kombu.transport import filesystem, virtual
from kombu.utils import json

from cxr_pacs.pipeline.doorbell import Doorbell

logger = logging.getLogger(__name__)


class Channel(filesystem.Channel):
    # There is one queue, so bindings need no files of their own.
    supports_fanout = False
    get_table = virtual.Channel.get_table

    @cached_property
    def _doorbell(self) -> Doorbell:
        return Doorbell(Path(self.data_folder_in).with_suffix(".bell"))

    def _delete(self, *args: Any, **kwargs: Any) -> None:
        """The queue is a folder that stays."""

    def _put(self, queue: str, message: Any, **kwargs: Any) -> None:  # type: ignore[override]
        draft = Path(self.data_folder_out, f"{os.getpid()}.part")
        draft.write_text(json.dumps(message))
        draft.rename(draft.with_name(f"{time.time_ns()}_{os.getpid()}.{queue}.msg"))
        self._doorbell.ring()

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        doorbell = self._doorbell
        for path in sorted(Path(self.data_folder_in).glob(f"*.{queue}.msg")):
            try:
                content = path.read_bytes()
                path.unlink()  # Of two workers that read it, only one succeeds here.
                message = json.loads(content)
                self.Message(message, channel=self)  # Raises on a missing part.
            except FileNotFoundError:
                continue
            except (ValueError, KeyError, TypeError, AttributeError):
                logger.warning("Dropped a damaged message. Its work will be queued again.")
            else:
                return message
        state.maybe_shutdown()
        doorbell.wait(0.25)
        raise Empty


class Transport(filesystem.Transport):
    Channel = Channel
    polling_interval = 0.0

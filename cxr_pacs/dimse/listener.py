"""The Storage and Verification SCP."""

import logging
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydicom import Dataset
from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.transport import ThreadedAssociationServer

from cxr_pacs.dimse import contexts, wire
from cxr_pacs.dimse.admission import Admission
from cxr_pacs.dimse.entity import application_entity, server_tls
from cxr_pacs.errors import UserError
from cxr_pacs.imaging.header import text
from cxr_pacs.settings import Settings

logger = logging.getLogger(__name__)

#: Connections that have not yet asked for an association. One more closes the oldest.
MAX_UNASSOCIATED = 256
#: Four times the legal length.
_MAX_UID = 256

# Result, source and reason of an A-ASSOCIATE-RJ (PS3.8 9.3.4).
_CALLER_NOT_RECOGNIZED = (1, 1, 3)
_LOCAL_LIMIT_EXCEEDED = (2, 3, 2)


@dataclass(frozen=True)
class StoreRequest:
    #: AET@HOST
    sender: str
    sop_class_uid: str
    sop_instance_uid: str
    transfer_syntax_uid: str
    #: Who asked for this object by C-MOVE, where the sender says.
    move_originator: str


class Listener(ThreadedAssociationServer):
    """Binds at once; `serve_forever` then takes associations."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, settings: Settings, open_sink: Callable[[StoreRequest], wire.Sink]) -> None:
        self._settings, self._open_sink = settings, open_sink
        self._admission = Admission(settings)
        self._tls = server_tls(settings) if settings.tls else None
        self._guard = threading.Lock()
        self._unassociated: dict[socket.socket, None] = {}
        self._associated: set[Association] = set()
        entity = application_entity(settings)
        entity.maximum_associations = sys.maxsize  # Its count would include silent connections.
        handlers = [
            wire.handler(settings.network_timeout, self._on_store),
            (evt.EVT_REQUESTED, self._on_request),
        ]
        try:
            super().__init__(entity, (settings.host, settings.port), settings.ae_title, [], None, handlers)
        except OSError as error:
            place = f"{settings.host}:{settings.port}"
            raise UserError(f"Cannot listen on {place}: {error.strerror}. Choose another --port.") from None

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        """The TLS handshake happens here, so that a silent client stalls only its own thread."""
        try:
            request.settimeout(self.ae.acse_timeout)
            if self._tls:
                request = self._tls.wrap_socket(request, server_side=True, do_handshake_on_connect=False)
            self._make_room_for(request)
            if self._tls:
                request.do_handshake()
            self.finish_request(request, client_address)
        except (OSError, RuntimeError) as error:
            logger.warning("Dropped a connection from %s: %s", client_address[0], error)
            self.shutdown_request(request)

    def service_actions(self) -> None:
        """pynetdicom would collect all garbage here."""

    def stop(self) -> None:
        """An object that is cut off was not acknowledged, so its sender still has it."""
        self.server_close()
        for association in self.active_associations:
            wire.cut(association)

    def _make_room_for(self, connection: socket.socket) -> None:
        with self._guard:
            self._unassociated[connection] = None
            if len(self._unassociated) > MAX_UNASSOCIATED:
                oldest = next(iter(self._unassociated))
                del self._unassociated[oldest]
                with suppress(OSError):
                    socket.socket.shutdown(oldest, socket.SHUT_RDWR)

    def _on_request(self, event: evt.Event) -> None:
        association: Any = event.assoc
        try:
            refusal = self._refusal(association)
            if not refusal:
                proposals = association.requestor.primitive.presentation_context_definition_list
                association.acceptor.supported_contexts = contexts.acceptable(proposals)
                return
        except Exception:
            # pynetdicom would log the error and accept.
            logger.exception("Could not judge a request from %s", association.requestor.address)
            refusal = _LOCAL_LIMIT_EXCEEDED
        association.acse.send_reject(*refusal)
        association.kill()

    def _refusal(self, association: Any) -> tuple[int, int, int] | None:
        host, title = association.requestor.address, _calling_title(association)
        if not self._admission.admits(host, title):
            sender = f"{title}@{host}"
            logger.warning("Refused %r, an unknown sender. To admit it, add %r to `senders`.", sender, sender)
            return _CALLER_NOT_RECOGNIZED
        with self._guard:
            self._unassociated.pop(association.dul.socket.socket, None)
            self._associated = {each for each in self._associated if each.is_alive()}
            if len(self._associated) >= self._settings.max_associations:
                logger.warning("Asked %s to try again later: `max_associations` are open.", host)
                return _LOCAL_LIMIT_EXCEEDED
            self._associated.add(association)
        return None

    def _on_store(self, association: Association, command: Dataset, transfer_syntax: str) -> wire.Sink:
        return self._open_sink(
            StoreRequest(
                sender=f"{_calling_title(association)}@{association.requestor.address}",
                sop_class_uid=text(command, "AffectedSOPClassUID")[:_MAX_UID],
                sop_instance_uid=text(command, "AffectedSOPInstanceUID")[:_MAX_UID],
                transfer_syntax_uid=transfer_syntax,
                move_originator=text(command, "MoveOriginatorApplicationEntityTitle"),
            )
        )


def _calling_title(association: Any) -> str:
    return "".join(filter(str.isprintable, association.requestor.primitive.calling_ae_title)).strip()

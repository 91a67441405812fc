"""The one place where pynetdicom's internals are overridden. Its test fails if they change.

As shipped, each association polls every millisecond in two threads, reads 4 kB at a time, copies a data set
five times, holds it in memory, and has no limit on size or on a stall. Here both threads sleep until there is
something to do, a C-STORE's data set streams to its sink, and one that we send goes in one write.
Negotiation, the state machine and the command sets remain pynetdicom's.
"""

import logging
import select
import socket
import ssl
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from typing import Any, Protocol, cast

from pydicom import Dataset
from pynetdicom import _config, evt
from pynetdicom.association import Association
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.pdu import P_DATA_TF
from pynetdicom.pdu_primitives import P_DATA

from cxr_pacs.imaging.header import text

logger = logging.getLogger(__name__)

MAX_PDU = 2**20
#: Some senders overshoot the length that we announce. PDUs and messages held in memory stop here.
MAX_IN_MEMORY = 4 * MAX_PDU
#: Room for 128 presentation contexts with every transfer syntax. Anyone may send this much.
_MAX_OTHER_PDU = 2**18

_P_DATA_TF, _COMMAND, _LAST = 0x04, 0b01, 0b10
# States and events of PS3.8 9.2.
_DATA_TRANSFER, _AWAITING_CLOSE, _CLOSED, _INVALID_PDU = "Sta6", "Sta13", "Evt17", "Evt19"

# The standard handlers log passwords, and the identifiers of a query name patients.
_config.LOG_HANDLER_LEVEL = "none"
_config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False
# Real devices pad AE titles with NULs and make over-long UIDs. Neither is a reason to lose an image.
_config.VALIDATORS["AE"] = _config.VALIDATORS["UI"] = lambda value: (True, "")
logging.getLogger("pynetdicom").setLevel(logging.CRITICAL)


class Sink(Protocol):
    """Takes the data set of one C-STORE."""

    def write(self, fragment: memoryview) -> None: ...

    def finish(self) -> int:
        """The status to answer with."""

    def abandon(self) -> None: ...


class LimitExceeded(Exception):
    """Aborts the association."""


#: From the association, the command set and the transfer syntax.
OpenSink = Callable[[Association, Dataset, str], Sink]


def handler(timeout: float, open_sink: OpenSink | None = None) -> Any:
    """The event handler that puts a `Wire` under each new connection."""
    return evt.EVT_CONN_OPEN, lambda event: Wire(event.assoc, timeout, open_sink)


def send_c_store(
    association: Association, context_id: int, sop: tuple[str, str], data_set: bytes
) -> int | None:
    """Send these very bytes, which pynetdicom would decode and encode again. None: no answer came."""
    request = C_STORE()
    request.MessageID, request.Priority, request.DataSet = 1, 0, BytesIO(data_set)
    request.AffectedSOPClassUID, request.AffectedSOPInstanceUID = sop
    message, whole = C_STORE_RQ(), P_DATA()
    message.primitive_to_message(request)
    # One turn of the state machine for the message: a turn for each 16 kB PDU costs more than the sending.
    for fragment in message.encode_msg(context_id, association.dimse.maximum_pdu_size):
        whole.presentation_data_value_list.extend(fragment.presentation_data_value_list)
    association.dul.send_pdu(whole)
    _, response = association.dimse.get_msg(block=True)
    return response.Status if isinstance(response, C_STORE) else None


def cut(association: Association) -> None:
    """End an association now. pynetdicom's abort would wait for a stalled peer."""
    with suppress(OSError, TypeError):
        socket.socket.shutdown(cast(Any, association.dul.socket).socket, socket.SHUT_RDWR)


class Wire:
    def __init__(self, association: Association, timeout: float, open_sink: OpenSink | None) -> None:
        self._association, self._timeout, self._open_sink = association, timeout, open_sink
        self._dul: Any = association.dul
        self._socket: socket.socket = cast(Any, association.dul.socket).socket
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._socket.settimeout(timeout)
        self._buffer = memoryview(b"")
        self._first = b""
        self._sink: Sink | None = None
        self._message_bytes = 0
        self._broken = False
        self._alarm, self._alarm_button = socket.socketpair()
        self._alarm_button.setblocking(False)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._poll.register(self._alarm, select.POLLIN)
        self._override()

    def _override(self) -> None:
        association, dul, send_pdu = self._association, self._dul, self._dul.send_pdu

        def send_and_wake(primitive: object) -> None:
            send_pdu(primitive)
            with suppress(OSError):
                self._alarm_button.send(b"!")

        dul.send_pdu, dul._is_transport_event, dul._run_loop_delay = send_and_wake, self._await_pdu, 0
        dul._send = self._send
        association._reactor_checkpoint = self._checkpoint = _Checkpoint(association)
        association.bind(evt.EVT_CONN_CLOSE, lambda event: self._close())
        if association.is_requestor:
            # A requestor serves nothing, and its reactor must not take a response from whoever awaits it.
            get_msg = association.dimse.get_msg
            association.dimse.get_msg = lambda block=False: get_msg(True) if block else (None, None)  # type: ignore[method-assign]

    def _send(self, pdu: Any) -> None:
        """Each data value goes in a PDU of its own (PS3.8 9.3.5), so that none is too long for the peer."""
        if not isinstance(pdu, P_DATA_TF):
            self._dul.socket.send(pdu.encode())
            return
        values = (item.encode() for item in pdu.presentation_data_value_items)
        parts = [part for value in values for part in (struct.pack(">BxL", _P_DATA_TF, len(value)), value)]
        self._dul.socket.send(memoryview(b"".join(parts)))

    def _close(self) -> None:
        if self._sink:
            self._sink.abandon()
        self._sink, self._buffer, self._broken, self._dul._run_loop_delay = None, memoryview(b""), True, 0.001
        self._alarm.close()
        self._alarm_button.close()
        self._association.dimse.msg_queue.put((None, None))
        self._checkpoint.news.set()

    def _await_pdu(self) -> bool:
        """True if the peer sent something."""
        if not self._dul.event_queue.empty():
            return False
        if self._broken or self._dul.state_machine.current_state == _AWAITING_CLOSE:
            self._dul.socket.close()
            return True
        if self._checkpoint.has_work():
            self._checkpoint.news.set()
        if not self._is_readable():
            return False
        try:
            self._read_pdu()
            while self._sink and self._dul.event_queue.empty() and self._dul.to_provider_queue.empty():
                self._dul._idle_timer.restart()
                self._read_pdu()
        except OSError:
            self._fail(_CLOSED)
        except Exception as error:
            cause = error if isinstance(error, LimitExceeded) else "it sent something that is not valid DICOM"
            logger.warning("Aborted the association with %s: %s.", self._association.remote["address"], cause)
            self._fail(_INVALID_PDU)
        return True

    def _fail(self, event: str) -> None:
        self._close()
        self._dul.event_queue.put(event)

    def _is_readable(self) -> bool:
        if isinstance(self._socket, ssl.SSLSocket) and self._socket.pending():
            return True
        ready = dict(self._poll.poll(1000))
        if ready.pop(self._alarm.fileno(), None):
            self._alarm.recv(4096)
        return bool(ready) and self._has_data()

    def _has_data(self) -> bool:
        """TLS sends records of its own, such as session tickets, that carry none."""
        self._socket.settimeout(0)
        try:
            self._first = self._socket.recv(1)
        except (ssl.SSLWantReadError, BlockingIOError):
            return False
        except OSError:
            self._first = b""
        finally:
            self._socket.settimeout(self._timeout)
        return True

    def _read_pdu(self) -> None:
        # One deadline for the whole PDU, so that a trickle can't hold a connection for ever.
        deadline = time.monotonic() + self._timeout
        first, self._first = self._first, b""
        if hasattr(socket, "TCP_QUICKACK") and not self._sink:
            # DCMTK writes a PDU in two parts, and holds the second until the first is acknowledged: 40 ms.
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        header = first + self._read(6 - len(first), deadline)
        kind, length = struct.unpack(">BxL", header)
        if not 1 <= kind <= 7:
            raise ValueError("not a PDU")
        is_data = kind == _P_DATA_TF and self._dul.state_machine.current_state == _DATA_TRANSFER
        if length > (limit := MAX_IN_MEMORY if is_data else _MAX_OTHER_PDU):
            raise LimitExceeded(f"it sent a PDU of more than {limit >> 10} kB")
        body = self._read(length, deadline)
        if is_data:
            self._take_values(body)
        else:
            pdu, event = self._dul._decode_pdu(header + body)
            self._dul._recv_pdu.put(pdu)
            self._dul.event_queue.put(event)

    def _read(self, length: int, deadline: float) -> memoryview:
        if len(self._buffer) < length:
            self._buffer = memoryview(bytearray(length))
        rest = self._buffer[:length]
        while rest:
            if time.monotonic() > deadline or not (count := self._socket.recv_into(rest)):
                raise ConnectionError
            rest = rest[count:]
        return self._buffer[:length]

    def _take_values(self, body: memoryview) -> None:
        """The items of a P-DATA-TF PDU (PS3.8 9.3.5)."""
        while body:
            length, context_id, control = struct.unpack_from(">LBB", body)
            if not 2 <= length <= len(body) - 4 or (self._sink and control & _COMMAND):
                raise ValueError("a broken item")
            value, body = body[5 : 4 + length], body[4 + length :]
            if not self._sink:
                self._pass_on(context_id, value)
                continue
            self._sink.write(value[1:])
            if control & _LAST:
                sink, self._sink = self._sink, None
                self._answer(sink.finish())

    def _pass_on(self, context_id: int, value: memoryview) -> None:
        dimse, primitive = self._association.dimse, P_DATA()
        self._message_bytes += len(value)
        if self._message_bytes > MAX_IN_MEMORY:
            raise LimitExceeded(f"it sent a message of more than {MAX_IN_MEMORY >> 20} MB that is no C-STORE")
        primitive.presentation_data_value_list.append((context_id, bytes(value)))
        dimse.receive_primitive(primitive)
        if dimse.message is None:
            self._message_bytes = 0
        elif self._open_sink and isinstance(dimse.message, C_STORE_RQ):
            syntax = self._association._accepted_cx[context_id].transfer_syntax[0]
            self._sink = self._open_sink(self._association, dimse.message.command_set, syntax)

    def _answer(self, status: int) -> None:
        dimse: Any = self._association.dimse
        request, dimse.message, self._message_bytes = dimse.message, None, 0
        response: Any = C_STORE()
        response.MessageIDBeingRespondedTo = request.command_set.MessageID
        response.AffectedSOPClassUID = text(request.command_set, "AffectedSOPClassUID")
        response.AffectedSOPInstanceUID = text(request.command_set, "AffectedSOPInstanceUID")
        response.Status = status
        dimse.send_msg(response, request.context_id)


class _Checkpoint(threading.Event):
    """The association's reactor passes here on each turn, and now stays until it has work."""

    def __init__(self, association: Association) -> None:
        super().__init__()
        self._association = association
        self.news = threading.Event()
        self.set()

    def has_work(self) -> bool:
        association = self._association
        asked = association.is_acceptor and not association.dimse.msg_queue.empty()
        return asked or not association.dul.to_user_queue.empty()

    def wait(self, timeout: float | None = None) -> bool:
        if not self.has_work():
            self.news.wait(1)
        self.news.clear()
        return super().wait(timeout)

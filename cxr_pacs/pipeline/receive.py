"""Success means stored: the bytes are synced and the row is committed before the sender gets its answer."""

import logging
import struct

from cxr_pacs import uids
from cxr_pacs.dimse.listener import StoreRequest
from cxr_pacs.dimse.status import StoreStatus
from cxr_pacs.dimse.wire import LimitExceeded
from cxr_pacs.imaging.errors import UnreadableImage
from cxr_pacs.inference.eligibility import Skip
from cxr_pacs.pipeline.arrival import read_arrival
from cxr_pacs.pipeline.register import register
from cxr_pacs.pipeline.site import Site
from cxr_pacs.store.database import PASSING_FAULTS, describe_fault
from cxr_pacs.store.files import NewFile

logger = logging.getLogger(__name__)

_RESERVE_CHECK_BYTES = 64 * 2**20


class Receipt:
    """One object on its way in. After a fault it drops the rest, so that the sender hears a status."""

    def __init__(self, site: Site, request: StoreRequest) -> None:
        self._site, self._request = site, request
        self._size = 0
        self._file: NewFile | None = None
        try:
            site.files.check_reserve()
            self._file = site.files.new(".dcm")
            self._file.write(_file_header(request))
        except OSError as fault:
            self._give_up(fault)

    def write(self, fragment: memoryview) -> None:
        self._size += len(fragment)
        if self._size > self._site.settings.max_object_mb * 2**20:
            raise LimitExceeded("it sent an object larger than `max_object_mb`")
        try:
            if self._file:
                self._file.write(fragment)
                if self._size % _RESERVE_CHECK_BYTES < len(fragment):
                    self._site.files.check_reserve()
        except OSError as fault:
            self._give_up(fault)

    def finish(self) -> StoreStatus:
        if not self._file:
            return StoreStatus.OUT_OF_RESOURCES
        try:
            with self._file as file:
                self._store(file)
        except UnreadableImage as error:
            logger.warning("Refused an object from %r. %s", self._request.sender, error)
            return StoreStatus.CANNOT_UNDERSTAND
        except Exception as fault:
            self._log(fault)
            return StoreStatus.OUT_OF_RESOURCES
        return StoreStatus.SUCCESS

    def abandon(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _store(self, file: NewFile) -> None:
        arrival = read_arrival(file.path, self._request)
        if arrival.ruled_out and arrival.ruled_out.reason_code == Skip.OWN_RESULT:
            return
        if not arrival.ruled_out:
            file.sync()
        moved_for = self._request.move_originator
        with self._site.database.write() as connection:
            register(connection, arrival, file, moved_for_us=moved_for == self._site.settings.ae_title)
        self._site.doorbell.ring()

    def _give_up(self, fault: OSError) -> None:
        self._log(fault)
        self.abandon()

    def _log(self, fault: Exception) -> None:
        unforeseen = None if isinstance(fault, PASSING_FAULTS) else fault
        sender, cause = self._request.sender, describe_fault(fault)
        logger.error("Told %r that we are out of resources: %s", sender, cause, exc_info=unforeseen)


def _file_header(request: StoreRequest) -> bytes:
    """The preamble and File Meta Information (PS3.10 7.1), with the request's UIDs however odd they are."""
    values = {
        0x02: request.sop_class_uid,
        0x03: request.sop_instance_uid,
        0x10: request.transfer_syntax_uid,
        0x12: uids.IMPLEMENTATION_CLASS_UID,
    }
    group = struct.pack("<HH2sxxL2s", 2, 0x01, b"OB", 2, b"\0\1")
    for element, value in values.items():
        encoded = value.encode("ascii", "replace")[:256]
        padded = encoded + b"\0" * (len(encoded) % 2)
        group += struct.pack("<HH2sH", 2, element, b"UI", len(padded)) + padded
    return struct.pack("<128x4sHH2sHL", b"DICM", 2, 0x00, b"UL", 4, len(group)) + group

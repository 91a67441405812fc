"""Success means stored: the bytes are synced and the row is committed before the sender gets its answer."""

import logging

from cxr_pacs.dimse.listener import StoreRequest
from cxr_pacs.dimse.status import StoreStatus
from cxr_pacs.dimse.wire import LimitExceeded
from cxr_pacs.imaging.errors import UnreadableImage
from cxr_pacs.inference.eligibility import Skip
from cxr_pacs.pipeline.arrival import read_arrival
from cxr_pacs.pipeline.register import register
from cxr_pacs.pipeline.site import Site
from cxr_pacs.reporting.encoding import file_header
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
            self._file.write(
                file_header(request.sop_class_uid, request.sop_instance_uid, request.transfer_syntax_uid)
            )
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
            register(
                connection,
                self._site.files,
                arrival,
                file,
                moved_for_us=moved_for == self._site.settings.ae_title,
            )
        self._site.doorbell.ring()

    def _give_up(self, fault: OSError) -> None:
        self._log(fault)
        self.abandon()

    def _log(self, fault: Exception) -> None:
        unforeseen = None if isinstance(fault, PASSING_FAULTS) else fault
        sender, cause = self._request.sender, describe_fault(fault)
        logger.error("Told %r that we are out of resources: %s", sender, cause, exc_info=unforeseen)

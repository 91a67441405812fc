"""The Study Root Query/Retrieve SCU (PS3.4 C): C-FIND and C-MOVE over one association."""

from typing import NamedTuple

from pydicom import Dataset
from pynetdicom import build_context
from pynetdicom.association import Association
from pynetdicom.status import QR_FIND_SERVICE_CLASS_STATUS, QR_MOVE_SERVICE_CLASS_STATUS

from cxr_pacs.dimse import status, wire
from cxr_pacs.dimse.connection import NothingAccepted, Unreachable, associate
from cxr_pacs.errors import UserError
from cxr_pacs.imaging.header import text
from cxr_pacs.peers import Destination
from cxr_pacs.settings import Settings

_FIND, _MOVE = "1.2.840.10008.5.1.4.1.2.2.1", "1.2.840.10008.5.1.4.1.2.2.2"
_SUCCESS, _UNKNOWN_DESTINATION = 0x0000, 0xA801
_PENDING = (0xFF00, 0xFF01)
_LOW_PRIORITY = 2
_NO_ANSWER = "an abort, or no answer within `network_timeout`"

#: The text of each requested key, by its keyword.
Match = dict[str, str]


class Answer(NamedTuple):
    matches: list[Match]
    #: How the query ended, unless in success. Archives say "too many matches" with all sorts of statuses.
    failure: str | None = None


class Archive:
    """Connects when it is needed, and again after a loss. Any call may raise `Unreachable`."""

    def __init__(self, settings: Settings, peer: Destination) -> None:
        self._settings, self.peer = settings, peer
        self._association: Association | None = None
        self._has_answered = False

    def open(self) -> Association:
        if self._association and self._association.is_established and self._association.dul.is_alive():
            return self._association
        refusal = UserError(
            f"{self.peer} does not offer us Study Root C-FIND and C-MOVE. "
            f"Allow {self._settings.ae_title} to query and retrieve there."
        )
        try:
            association = associate(self._settings, self.peer, [build_context(_FIND), build_context(_MOVE)])
        except NothingAccepted:
            raise refusal from None
        if association.rejected_contexts:
            association.release()
            raise refusal
        self._association, self._has_answered = association, False
        return association

    def find(self, level: str, **keys: str) -> Answer:
        """An empty key matches anything. Every key comes back in each match."""
        matches, code = [], None
        try:
            for response, found in self.open().send_c_find(_identifier(level, keys), _FIND):
                code = response.get("Status")
                if code in _PENDING:
                    matches.append({keyword: text(found or Dataset(), keyword) for keyword in keys})
        except RuntimeError:  # The association ended just before the request.
            code = None
        return Answer(matches, self._failure(code, QR_FIND_SERVICE_CLASS_STATUS))

    def move(self, level: str, **keys: str) -> str | None:
        """Have objects sent to our own AE title. Gives the failure, if there is one."""
        title, last = self._settings.ae_title, Dataset()
        try:
            *_, (last, _) = self.open().send_c_move(
                _identifier(level, keys), title, _MOVE, priority=_LOW_PRIORITY
            )
        except RuntimeError:
            return self._failure(None, {})
        if last.get("Status") == _UNKNOWN_DESTINATION:
            raise UserError(
                f"{self.peer} does not know where {title} is. "
                "Enter it there as a move destination, with the listener's host and port."
            )
        if failed := last.get("NumberOfFailedSuboperations"):
            return f"{failed} of its objects could not be sent"
        return self._failure(last.get("Status"), QR_MOVE_SERVICE_CLASS_STATUS)

    def close(self) -> None:
        if self._association and self._association.is_established:
            self._association.release()
        self._association = None

    def cut(self) -> None:
        """A release would wait for the request that is under way."""
        if self._association:
            wire.cut(self._association)
        self._association = None

    def _failure(self, code: int | None, meanings: dict) -> str | None:
        if code is not None:
            self._has_answered = True
            return None if code == _SUCCESS else status.describe(code, meanings)
        self.cut()
        # Only on a fresh association is the request itself to blame.
        if self._has_answered:
            raise Unreachable(f"The connection to {self.peer} was lost.")
        return _NO_ANSWER


def _identifier(level: str, keys: dict[str, str]) -> Dataset:
    identifier = Dataset()
    if not "".join(keys.values()).isascii():
        identifier.SpecificCharacterSet = "ISO_IR 192"
    identifier.QueryRetrieveLevel = level
    for keyword, value in keys.items():
        setattr(identifier, keyword, value)
    return identifier

"""The Storage SCU: one association to one destination, kept open while there is work."""

import struct
import time
from collections.abc import Sequence

from pynetdicom import build_context
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext

from cxr_pacs.dimse import wire
from cxr_pacs.dimse.connection import NothingAccepted, associate
from cxr_pacs.peers import Destination
from cxr_pacs.settings import Settings

#: Some archives show a study only once its association has ended, so none lasts long.
_LONGEST_SECONDS = 10
_GROUP_LENGTH = struct.Struct("<140xL")


class Sender:
    def __init__(
        self, settings: Settings, peer: Destination, classes: Sequence[str], syntaxes: Sequence[str]
    ) -> None:
        self._settings, self._peer, self._syntaxes = settings, peer, list(syntaxes)
        # One syntax to a context leaves the choice with us.
        self._contexts = [build_context(sop_class, syntax) for sop_class in classes for syntax in syntaxes]
        self._association: Association | None = None
        self._opened_at = 0.0

    def open(self) -> None:
        """Raises `Unreachable`. A peer that takes none of our classes counts as open, with no context."""
        if not self.is_open or time.monotonic() - self._opened_at > _LONGEST_SECONDS:
            self.close()
            try:
                self._association = associate(self._settings, self._peer, self._contexts)
            except NothingAccepted:
                return
            self._opened_at = time.monotonic()

    @property
    def is_open(self) -> bool:
        return bool(
            self._association and self._association.is_established and self._association.dul.is_alive()
        )

    def context_for(self, classes: Sequence[str]) -> PresentationContext | None:
        """The best that the peer accepted, where `classes` are best first."""
        accepted = self._association.accepted_contexts if self._association else []
        return min(
            (c for c in accepted if c.abstract_syntax in classes and c.transfer_syntax[0] in self._syntaxes),
            key=lambda c: (classes.index(c.abstract_syntax), self._syntaxes.index(c.transfer_syntax[0])),
            default=None,
        )

    def send(self, context: PresentationContext, sop_instance_uid: str, file: bytes) -> int | None:
        """The status, or None if no answer came, when the peer may or may not have stored the object."""
        assert self._association and context.context_id and context.abstract_syntax
        data_set = file[_GROUP_LENGTH.size + _GROUP_LENGTH.unpack_from(file)[0] :]
        sop = context.abstract_syntax, sop_instance_uid
        status = wire.send_c_store(self._association, context.context_id, sop, data_set)
        if status is None:
            wire.cut(self._association)
            self._association = None
        return status

    def close(self) -> None:
        if self._association and self.is_open:
            self._association.release()
        self._association = None

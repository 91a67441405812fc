"""Associations that we request."""

import socket
from collections.abc import Sequence

from pynetdicom import build_context, evt
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext

from cxr_pacs.dimse import wire
from cxr_pacs.dimse.contexts import VERIFICATION
from cxr_pacs.dimse.entity import application_entity, client_tls
from cxr_pacs.errors import UserError
from cxr_pacs.peers import Destination
from cxr_pacs.settings import Settings


class Unreachable(UserError):
    """A peer is down, or has not been told about us. Either may pass."""


class NothingAccepted(Unreachable):
    """A peer answered, and takes none of the proposed SOP classes."""


def associate(settings: Settings, peer: Destination, contexts: Sequence[PresentationContext]) -> Association:
    opened: list[evt.Event] = []
    try:
        association = application_entity(settings).associate(
            peer.host,
            peer.port,
            contexts=list(contexts),
            ae_title=peer.ae_title,
            max_pdu=wire.MAX_PDU,
            tls_args=(client_tls(settings), peer.host) if peer.tls else None,
            evt_handlers=[wire.handler(settings.network_timeout), (evt.EVT_CONN_OPEN, opened.append)],
        )
    except (socket.gaierror, UnicodeError):
        raise Unreachable(f"The host name {peer.host} was not found.") from None
    if association.is_established:
        return association
    if not opened:
        hint = ", and that `tls_ca` signs a certificate for that host name" if peer.tls else ""
        raise Unreachable(f"Could not connect to {peer}. Check the host, the port and the firewall{hint}.")
    if association.is_rejected:
        reason = association.acceptor.primitive.reason_str  # type: ignore[union-attr]
        raise Unreachable(
            f"{peer} rejected us ({reason}). Check its AE title, and that it knows {settings.ae_title}."
        )
    if association.rejected_contexts:
        raise NothingAccepted(f"{peer} accepts none of the SOP classes that we proposed.")
    raise Unreachable(f"{peer} did not answer as a DICOM peer. Check the port, and whether it expects TLS.")


def echo(settings: Settings, peer: Destination) -> None:
    association = associate(settings, peer, [build_context(VERIFICATION)])
    try:
        if association.send_c_echo().get("Status") != 0:
            raise Unreachable(f"{peer} did not answer the C-ECHO with success.")
    finally:
        association.release()

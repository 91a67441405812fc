"""What all our associations have in common: identity, limits and TLS."""

import ssl

from pynetdicom import AE

from cxr_pacs import uids
from cxr_pacs.dimse.wire import MAX_PDU
from cxr_pacs.errors import UserError
from cxr_pacs.settings import Settings

#: For connecting, the TLS handshake and negotiation, where a live peer is quick.
_OPENING_SECONDS = 10


def application_entity(settings: Settings) -> AE:
    entity = AE(settings.ae_title)
    entity.implementation_class_uid = uids.IMPLEMENTATION_CLASS_UID
    entity.implementation_version_name = uids.IMPLEMENTATION_VERSION_NAME
    entity.maximum_pdu_size = MAX_PDU
    entity.connection_timeout = entity.acse_timeout = min(_OPENING_SECONDS, settings.network_timeout)
    entity.dimse_timeout = entity.network_timeout = settings.network_timeout
    return entity


def server_tls(settings: Settings) -> ssl.SSLContext:
    context = _tls(settings, ssl.Purpose.CLIENT_AUTH)
    if settings.tls_client_certificates:
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def client_tls(settings: Settings) -> ssl.SSLContext:
    """Verifies the peer's certificate and its host name."""
    return _tls(settings, ssl.Purpose.SERVER_AUTH)


def _tls(settings: Settings, purpose: ssl.Purpose) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(purpose, cafile=settings.tls_ca)
        if settings.tls_certificate:
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")
    except OSError as error:
        raise UserError(
            f"tls_certificate, tls_key and tls_ca must be matching, unencrypted PEM files: {error}"
        ) from None
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    return context

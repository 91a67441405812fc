"""Who may associate: loopback, the destinations' hosts and the listed senders."""

import socket
import time
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

from cxr_pacs.peers import Sender
from cxr_pacs.settings import Settings

_LOOKUP_SECONDS = 10


class Admission:
    def __init__(self, settings: Settings) -> None:
        senders = [*settings.senders, *(Sender(host=each.host) for each in settings.pacs)]
        # Addresses first: they need no name server.
        self._senders = sorted(senders, key=lambda sender: sender.network is None)
        self._looked_up: dict[str, tuple[float, set[IPv4Address | IPv6Address]]] = {}

    def admits(self, host: str, ae_title: str) -> bool:
        address = _address(host)
        return address.is_loopback or any(
            sender.ae_title in (None, ae_title)
            and address in (sender.network or self._addresses(sender.host))
            for sender in self._senders
        )

    def _addresses(self, name: str) -> set[IPv4Address | IPv6Address]:
        """A container or a failover can move a name. If the name server is down, the last answer stands."""
        expiry, addresses = self._looked_up.get(name, (0, set()))
        if time.monotonic() >= expiry:
            with suppress(OSError, UnicodeError):
                addresses = {_address(str(found[4][0])) for found in socket.getaddrinfo(name, None)}
            self._looked_up[name] = time.monotonic() + _LOOKUP_SECONDS, addresses
        return addresses


def _address(host: str) -> IPv4Address | IPv6Address:
    address = ip_address(host.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address

"""The DICOM peers that an admin names in the settings: where results go, and who may send."""

import ipaddress
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_ADDRESS = re.compile(
    r"(?i)(?P<tls>tls://)?(?!.*://)(?P<ae_title>[^@]+)@\[?(?P<host>[\w.:%-]+?)\]?:(?P<port>\d+)"
)
#: In TOML, every line below `[[pacs]]` belongs to that table.
BELOW_A_TABLE = "The service's own settings go above the first [[table]]"
_HOST_NAME = re.compile(r"(?=.*[A-Za-z])[\w-]{1,63}(\.[\w-]{1,63})*\.?")


def _checked_ae_title(title: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title.strip()):
        raise ValueError("an AE title is 1 to 16 ASCII characters with no backslash")
    return title.strip()


def _checked_host(host: str) -> str:
    if "/" in host or not (_network(host) or _HOST_NAME.fullmatch(host)):
        raise ValueError(f"{host!r} is not a host name or an IP address")
    return host


def _network(host: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
    try:
        return ipaddress.ip_network(host, strict=False)
    except ValueError:
        return None


def listed(value: Any) -> Any:
    """One item, a list, or items joined by commas, as a variable has them."""
    items = [value] if isinstance(value, str | dict) else value
    if not isinstance(items, list | tuple):
        return value
    parts = (
        part for item in items for part in (re.split("[,;\n]", item) if isinstance(item, str) else [item])
    )
    return [part for part in parts if not isinstance(part, str) or part.strip()]


def lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


AETitle = Annotated[str, AfterValidator(_checked_ae_title)]
Host = Annotated[str, AfterValidator(_checked_host)]
_Kind = Annotated[Literal["sr", "summary"], BeforeValidator(lower_case)]


class Destination(BaseModel):
    """Written `AET@HOST:PORT`, or as a table with `address` and any of `name`, `objects` and `tls`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    ae_title: AETitle
    host: Host
    port: int = Field(ge=1, le=65535)
    #: Deliveries are queued under this name, so they follow a destination whose address is corrected.
    name: str = Field(min_length=1)
    objects: Annotated[frozenset[_Kind], BeforeValidator(listed)] = Field(
        frozenset({"sr", "summary"}), min_length=1
    )
    tls: bool = False

    @model_validator(mode="before")
    @classmethod
    def _split_address(cls, value: Any) -> Any:
        table = (
            {key.lower(): each for key, each in value.items()}
            if isinstance(value, dict)
            else {"address": value}
        )
        if "address" in table:
            if not (match := _ADDRESS.fullmatch(str(table.pop("address")).strip())):
                raise ValueError("write it as AET@HOST:PORT, such as PACS@10.0.0.5:104")
            parts = {key: part for key, part in match.groupdict().items() if part}
            if again := sorted(parts.keys() & table.keys()):
                raise ValueError(f"`address` already gives {again[0]}. {BELOW_A_TABLE}")
            table = parts | ({"tls": True} if match["tls"] else {}) | table
        return {"name": str(table.get("ae_title", "")).strip(), **table}

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'tls://' if self.tls else ''}{self.ae_title}@{host}:{self.port}"


class Sender(BaseModel):
    """Written as a host or a network, with an optional AE title before it: `CR1@10.0.4.0/24`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    host: str
    ae_title: AETitle | None = None

    @model_validator(mode="before")
    @classmethod
    def _split_title(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        ae_title, at, host = value.strip().rpartition("@")
        if "@" in ae_title:
            raise ValueError("put a comma between two senders")
        return {"host": host, "ae_title": ae_title if at else None}

    @model_validator(mode="after")
    def _check_host(self) -> "Sender":
        if self.network is None and not _HOST_NAME.fullmatch(self.host):
            raise ValueError(f"{self.host!r} is not a host, or a network such as 10.0.4.0/24")
        return self

    @property
    def network(self) -> ipaddress.IPv4Network | ipaddress.IPv6Network | None:
        """None for a host name."""
        return _network(self.host)

    def __str__(self) -> str:
        return f"{self.ae_title}@{self.host}" if self.ae_title else self.host

"""Every setting. Flags win over `CXR_PACS_<NAME>` variables, which win over the TOML file."""

import difflib
import os
import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from cxr_pacs.errors import UserError
from cxr_pacs.peers import BELOW_A_TABLE, AETitle, Destination, Host, Sender, listed, lower_case

ENVIRONMENT_PREFIX = "CXR_PACS_"
_PATHS = ("data_dir", "model", "tls_certificate", "tls_key", "tls_ca")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    pacs: tuple[Destination, ...] = Field((), description="Where results go. Their hosts may also send.")
    senders: tuple[Sender, ...] = Field((), description="Who else may send, besides loopback.")
    host: Host = Field("0.0.0.0", description="The address that the DICOM listener binds.")
    port: int = Field(11112, ge=1, le=65535, description="The DICOM listener's port.")
    ae_title: AETitle = Field("CXR_PACS", description="Our AE title.")

    data_dir: Path = Field(Path("cxr-pacs-data"), description="The folder for stored files.")
    database_url: str | None = Field(
        None, repr=False, description="A `postgresql://` URL. Without one, SQLite in the data folder."
    )
    broker_url: str | None = Field(
        None, repr=False, description="A `redis://` URL. Without one, a queue in the data folder."
    )
    retention_days: float = Field(
        7, ge=0, le=36500, description="Days that files are kept. 0: until their work ends."
    )
    disk_reserve_mb: int = Field(1024, ge=0, description="Images are refused when less than this is free.")

    model: Path | None = Field(None, description="A bundle's folder. Without one, the shipped model.")
    device: Literal["auto", "cpu", "cuda"] = Field("auto", description="`auto`, `cpu` or `cuda`.")
    workers: int | None = Field(
        None, ge=1, le=256, description="Worker processes. By default one per core, up to 8, or one on a GPU."
    )
    analysis_timeout: float = Field(30, ge=1, description="Seconds after which an analysis counts as hung.")
    min_age: int = Field(16, ge=0, le=150, description="Younger patients are skipped.")
    quiet_seconds: float = Field(2, ge=0, le=86400, description="A report waits this long for more images.")
    summary_image: bool = Field(True, description="Make a summary image beside the SR.")
    report_tuberculosis: bool = Field(False, description="Put the tuberculosis score into reports.")

    max_associations: int = Field(128, ge=1, le=1024, description="More senders at once are told to retry.")
    max_object_mb: int = Field(2048, ge=1, description="A larger object aborts its association.")
    network_timeout: float = Field(60, gt=0, le=86400, description="Seconds that a peer may stay silent.")
    tls: bool = Field(False, description="The listener accepts TLS only.")
    tls_certificate: FilePath | None = Field(None, description="Our certificate chain (PEM), for both ways.")
    tls_key: FilePath | None = Field(None, description="Its private key (PEM), if in a file of its own.")
    tls_ca: FilePath | None = Field(None, description="Who signs peers' certificates (PEM).")
    tls_client_certificates: bool = Field(False, description="Senders need a certificate from `tls_ca`.")

    web_host: Host = Field("127.0.0.1", description="The address that the console binds.")
    web_port: int = Field(8080, ge=1, le=65535, description="The console's port.")
    log_format: Literal["text", "json"] = Field("text", description="`text` or `json`.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="The least level logged."
    )

    _listed = field_validator("pacs", "senders", mode="before")(listed)
    _lower_case = field_validator("device", "log_format", "log_level", mode="before")(lower_case)

    @field_validator("*", mode="before")
    @classmethod
    def _as_meant(cls, value: Any, info: ValidationInfo) -> Any:
        # `retention_days = false` would read as 0, and delete every image at once.
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation is not bool:
            raise ValueError("it cannot be true or false")
        value = value.strip() if isinstance(value, str) else value
        if info.field_name in _PATHS and isinstance(value, str | Path):
            return _expanded(value) if value else None
        return value

    @field_validator("pacs")
    @classmethod
    def _named_apart(cls, destinations: tuple[Destination, ...]) -> tuple[Destination, ...]:
        uses = Counter(each.name for each in destinations)
        named = [d if uses[d.name] == 1 else d.model_copy(update={"name": str(d)}) for d in destinations]
        if len({each.name for each in named}) < len(named):
            raise ValueError("a destination is listed twice")
        return tuple(named)

    @field_validator("database_url")
    @classmethod
    def _known_database(cls, url: str | None) -> str | None:
        url = url and re.sub("^postgres://", "postgresql://", url)
        if url and not url.startswith(("postgresql://", "postgresql+psycopg://", "sqlite:///")):
            raise ValueError("it must start with postgresql:// or sqlite:///")
        return url

    @field_validator("broker_url")
    @classmethod
    def _known_broker(cls, url: str | None) -> str | None:
        if url and not url.startswith(("redis://", "rediss://", "redis+socket://")):
            raise ValueError("it must start with redis://, rediss:// or redis+socket://")
        return url

    @model_validator(mode="after")
    def _whole_tls(self) -> "Settings":
        if (self.tls or self.tls_key) and not self.tls_certificate:
            raise ValueError("tls and tls_key need tls_certificate")
        if self.tls_client_certificates and not (self.tls and self.tls_ca):
            raise ValueError("tls_client_certificates needs tls and tls_ca")
        return self


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Flags that are None or empty were not given."""
    environment = {
        name.upper().removeprefix(ENVIRONMENT_PREFIX).lower(): value
        for name, value in os.environ.items()
        if name.upper().startswith(ENVIRONMENT_PREFIX) and value
    }
    file = environment.pop("config", None)
    given = {name: value for name, value in flags.items() if value not in (None, [], ())}
    try:
        return Settings.model_validate(_read_file(config or file) | environment | given)
    except ValidationError as error:
        # Pydantic's own text quotes the value, which may hold a password.
        raise UserError("\n".join(dict.fromkeys(map(_explain, error.errors())))) from None
    except OSError as error:
        raise UserError(
            f"{error.filename}, named in the settings, cannot be read: {error.strerror}."
        ) from None


def _read_file(path: Path | str | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"The settings file {path} could not be read as UTF-8 TOML: {error}") from None
    values = {name.lower().replace("-", "_"): value for name, value in table.items()}
    if len(values) < len(table):
        raise UserError(f"The settings file {path} gives one setting twice, in two spellings.")
    for name in _PATHS:
        if isinstance(values.get(name), str) and values[name].strip():
            values[name] = Path(path).parent / _expanded(values[name].strip())
    return values


def _expanded(path: Path | str) -> Path:
    """`Path.expanduser` raises for an unknown user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _explain(problem: Any) -> str:
    name = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] == "extra_forbidden" and "." in name:
        hint = f" {BELOW_A_TABLE}." if problem["loc"][-1] in Settings.model_fields else ""
        return f"Unknown setting {name}.{hint}"
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(name, Settings.model_fields, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        return f"Unknown setting {name} ({ENVIRONMENT_PREFIX}{name.upper()}).{hint}"
    return f"Invalid setting{' ' if name else 's'}{name}: {problem['msg'].removeprefix('Value error, ')}."

"""The secret that opens the console and the API."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from cxr_pacs.errors import UserError
from cxr_pacs.settings import Settings

_SHORTEST = 20


def token_path(settings: Settings) -> Path:
    return settings.data_dir.resolve() / "console-token"


def ensure_token(settings: Settings) -> str:
    path = token_path(settings)
    try:
        if not path.exists():
            _create(path)
        token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise UserError(f"The console's token at {path} cannot be used: {error.strerror}.") from None
    if len(token) < _SHORTEST or not (token.isascii() and token.isprintable()):
        raise UserError(f"{path} must hold {_SHORTEST} or more ASCII characters. Delete it for a new token.")
    return token


def _create(path: Path) -> None:
    """Linked into place whole, so processes that start together agree on one token."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
        print(secrets.token_urlsafe(32), file=draft, flush=True)
        os.fsync(draft.fileno())
        path.hardlink_to(draft.name)

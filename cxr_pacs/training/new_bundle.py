"""A bundle around a new classifier. It takes its screen from the default one."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cxr_pacs.errors import UserError
from cxr_pacs.inference import screen_spec
from cxr_pacs.inference.bundle import Bundle, save
from cxr_pacs.inference.manifest import NAME_PATTERN, Manifest


def check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise UserError(f"{name!r} can't name a model: use up to 64 letters, digits, dots and dashes.")


def save_new(out: Path, files: Mapping[str, bytes], **fields: Any) -> Bundle:
    default = Bundle.load()
    screen_files = {name: default.read(name) for name in screen_spec.FILES}
    return save(out, Manifest(screen=default.manifest.screen, **fields), {**files, **screen_files})

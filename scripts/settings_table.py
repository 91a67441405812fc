"""Write the table of settings into docs/settings.md. A test fails while the two differ.

python scripts/settings_table.py
"""

import re
from pathlib import Path

from pydantic.fields import FieldInfo

from cxr_pacs.settings import Settings

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
HEADER = "| Setting | Default | Range | Meaning |\n|---|---|---|---|\n"
BOUNDS = {"ge": "from", "gt": "above", "le": "to"}


def row(name: str, field: FieldInfo) -> str:
    default = str(field.default).lower() if isinstance(field.default, bool) else field.default
    shown = "" if default in (None, ()) else f"`{default}`"
    limits = [
        f"{word} {getattr(m, key)}" for m in field.metadata for key, word in BOUNDS.items() if hasattr(m, key)
    ]
    return f"| `{name}` | {shown} | {' '.join(limits)} | {field.description} |\n"


def updated_page() -> str:
    table = HEADER + "".join(row(*each) for each in Settings.model_fields.items())
    before, after = re.split(re.escape(HEADER) + r"(?:\|.*\n)*", PAGE.read_text())
    return before + table + after


if __name__ == "__main__":
    PAGE.write_text(updated_page())

"""The UIDs that identify this software and the objects that it makes."""

import secrets

# UUID-derived (PS3.5 B.2), so it needs no registration.
ROOT = "2.25.553568910093281637282441128663833352"
IMPLEMENTATION_CLASS_UID = f"{ROOT}.1"
IMPLEMENTATION_VERSION_NAME = "CXR_PACS_0.1"

_OBJECTS = f"{ROOT}.2."


def new_uid() -> str:
    """A fresh UID under our root, by which the object is known again if a PACS forwards it back."""
    digits = 64 - len(_OBJECTS)
    return f"{_OBJECTS}{10 ** (digits - 1) + secrets.randbelow(9 * 10 ** (digits - 1))}"


def is_ours(uid: str) -> bool:
    return uid.startswith(_OBJECTS)

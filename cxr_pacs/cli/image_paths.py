"""The files that a command's PATH arguments stand for."""

import os
from collections.abc import Iterator

from cxr_pacs.errors import UserError

# What file managers leave in folders.
_LITTER = frozenset({"thumbs.db", "desktop.ini", "__macosx"})


def image_paths(arguments: list[str]) -> list[str]:
    """Files as they were given, and each folder's files in order of name, without hidden ones.

    Paths stay strings, since `Path` would drop a `./` that the caller expects to see again.
    """
    paths = []
    for argument in arguments:
        found = list(_walk(argument, ()))
        if not found:
            raise UserError(f"There are no files in the folder {argument}.")
        paths += found
    return paths


def _walk(path: str, ancestors: tuple[str, ...]) -> Iterator[str]:
    try:
        names = sorted(os.listdir(path))  # noqa: PTH208
    except OSError:
        # A file, or something unreadable, which then fails with its cause like any other.
        yield path
        return
    real = os.path.realpath(path)
    if real in ancestors:
        return
    for name in names:
        if not name.startswith(".") and name.lower() not in _LITTER:
            yield from _walk(os.path.join(path, name), (*ancestors, real))  # noqa: PTH118

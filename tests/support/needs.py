"""What a test needs from the machine. A lack skips the test, except in CI, where it fails it."""

import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
_SERVER_FOLDERS = ["/usr/sbin", *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))]


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    # pynetdicom installs scripts with the names of DCMTK's, beside the interpreter.
    folders = [f for f in os.get_exec_path() if not Path(f, "activate").exists() and ".pyenv" not in f]
    return shutil.which(name, path=os.pathsep.join(folders + _SERVER_FOLDERS)) or missing(
        f"{name} is not installed"
    )


def shared(relative):
    path = SHARED / relative
    return path if path.exists() else missing(f"shared/{relative} is not beside the checkout")

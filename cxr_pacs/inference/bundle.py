"""A model on disk: a folder of networks, and a manifest that holds their checksums. No pickle."""

import hashlib
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cxr_pacs.errors import UserError
from cxr_pacs.inference.manifest import Manifest

DEFAULT_FOLDER = Path(__file__).parent.parent / "default_model"
MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def load(cls, path: Path | str | None = None) -> "Bundle":
        """The bundle in a folder, or the one that ships in the package."""
        folder = DEFAULT_FOLDER if path is None else Path(path)
        try:
            return cls(folder, Manifest.model_validate_json((folder / MANIFEST).read_bytes()))
        except OSError as error:
            raise UserError(f"{folder} is not a model bundle: {MANIFEST}: {error.strerror}.") from error
        except ValidationError as error:
            raise UserError(f"{folder / MANIFEST} is not a valid manifest: {_first_fault(error)}.") from error

    @property
    def name(self) -> str:
        return self.manifest.name

    @property
    def version(self) -> str:
        return self.manifest.version

    def read(self, name: str) -> bytes:
        """The bytes of one of the bundle's files, once they have matched their checksum."""
        try:
            data = (self.folder / name).read_bytes()
        except OSError as error:
            raise UserError(f"The model in {self.folder} is incomplete: {name}: {error.strerror}.") from error
        if hashlib.sha256(data).hexdigest() != self.manifest.checksums.get(name):
            raise UserError(f"The model in {self.folder} is damaged: {name} does not match its checksum.")
        return data

    def verify(self) -> None:
        for name in self.manifest.checksums:
            self.read(name)

    def revise(self, out: Path, files: Mapping[str, bytes] | None = None, **changes: Any) -> "Bundle":
        """Save the next version in `out`: this bundle with some files and manifest fields replaced."""
        kept = {name: self.read(name) for name in self.manifest.checksums}
        return save(out, self.manifest.model_copy(update=changes), kept | dict(files or {}))


def check_vacant(out: Path) -> None:
    """Refuse, before any long work, a place where a new bundle can't go. A service may be using it."""
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        if out.exists() and any(out.iterdir()):
            raise UserError(f"{out} is not empty. A bundle is never overwritten: name a new folder.")
    except OSError as error:
        raise UserError(f"A bundle can't be written to {out}: {error.strerror}.") from error


def save(out: Path, manifest: Manifest, files: Mapping[str, bytes]) -> Bundle:
    """Write a bundle under its next version. The folder appears whole or not at all."""
    check_vacant(out)
    checksums = {name: hashlib.sha256(data).hexdigest() for name, data in sorted(files.items())}
    manifest = manifest.model_copy(update={"checksums": checksums})
    manifest = Manifest.model_validate(manifest.model_dump() | {"version": _next_version(manifest)})
    partial = out.absolute().with_name(f".{out.absolute().name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        partial.mkdir()
        for name, data in {**files, MANIFEST: f"{manifest.model_dump_json(indent=1)}\n".encode()}.items():
            (partial / name).write_bytes(data)
        partial.replace(out.absolute())
    except OSError as error:
        raise UserError(f"A bundle can't be written to {out}: {error.strerror}.") from error
    return Bundle(out, manifest)


def _next_version(manifest: Manifest) -> str:
    """The digest tells apart two revisions of one parent, so that a stored result names exactly one model."""
    revision = manifest.version.partition("+")[0]
    digest = hashlib.sha256(manifest.model_dump_json().encode()).hexdigest()
    return f"{int(revision) + 1 if revision.isdigit() else 1}+{digest[:8]}"


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))

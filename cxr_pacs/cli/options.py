"""Options that several commands share. None means "not given", so a variable or the file can decide."""

from pathlib import Path
from typing import Annotated

from typer import Option

Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML file of settings.")]
DataDir = Annotated[Path | None, Option(metavar="DIR", help="The data folder. [default: cxr-pacs-data]")]
Pacs = Annotated[list[str] | None, Option(metavar="AET@HOST:PORT", help="Where results go. May be repeated.")]
Senders = Annotated[
    list[str] | None,
    Option("--sender", metavar="[AET@]HOST", help="Another host or network that may send. May be repeated."),
]
Port = Annotated[int | None, Option(help="The DICOM port. [default: 11112]")]
AETitle = Annotated[str | None, Option(help="Our AE title. [default: CXR_PACS]")]
WebPort = Annotated[int | None, Option(help="The console's port. [default: 8080]")]
Model = Annotated[Path | None, Option(metavar="DIR", help="A model bundle. [default: the shipped one]")]
Device = Annotated[
    str | None, Option(metavar="auto|cpu|cuda", help="Where the networks run. [default: auto]")
]
Workers = Annotated[int | None, Option(help="Worker processes. [default: one per core, up to 8]")]

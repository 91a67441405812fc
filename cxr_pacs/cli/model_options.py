"""What the `model` commands share: their options, and the first steps from options to values."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from cxr_pacs.cores import usable_cores
from cxr_pacs.errors import UserError

if TYPE_CHECKING:
    from cxr_pacs.inference.bundle import Bundle
    from cxr_pacs.training.scoring import Hardware

Data = Annotated[
    list[Path],
    Argument(
        metavar="DATA...", help="A CSV of labels, or the folder of NIH, CheXpert, Shenzhen or Montgomery."
    ),
]
Out = Annotated[Path, Option(metavar="DIR", help="A new folder for the bundle.")]
Name = Annotated[str, Option(help="The model's name in reports.")]
Only = Annotated[
    Path | None, Option("--list", metavar="FILE", help="Use only the images named here, one a line.")
]
Images = Annotated[
    Path | None, Option(metavar="DIR", help="Where the table's file names start. [default: its folder]")
]
Uncertain = Annotated[Literal["ones", "zeros", "ignore"], Option(help="What an uncertain label counts as.")]
Ignored = Annotated[
    list[str] | None,
    Option("--ignore-column", metavar="NAME", help="A column to leave out. May be repeated."),
]
Sensitivity = Annotated[float | None, Option(help="Set thresholds to this sensitivity, such as 0.9.")]
Specificity = Annotated[float | None, Option(help="Set thresholds to this specificity, such as 0.95.")]
Threads = Annotated[int | None, Option(min=1, max=256, help="CPU threads. [default: one per core, up to 16]")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Decides every random choice.")]


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around imports that need one of the package's extras."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(f"This command needs {error.name}: pip install 'cxr-pacs[{name}]'") from error


def hardware(device: str | None, threads: int | None, config: Path | None) -> "Hardware":
    from cxr_pacs.inference.engines import resolve_device
    from cxr_pacs.settings import load_settings
    from cxr_pacs.training.scoring import Hardware

    device = resolve_device(load_settings(config, device=device).device)
    return Hardware(device, threads or usable_cores(16))


def load_bundle(model: Path | None, config: Path | None) -> "Bundle":
    """The bundle that the service would run with the same settings."""
    from cxr_pacs.inference.bundle import Bundle
    from cxr_pacs.settings import load_settings

    return Bundle.load(load_settings(config, model=model).model)


def finding_keys(names: Iterable[str] | None) -> list[str]:
    """The key of each known finding, or the key that a new one gets."""
    from cxr_pacs.training.columns import key_for

    return [key_for(name) for name in names or ()]

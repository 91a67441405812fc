"""`cxr-pacs model train-screen`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cxr_pacs.cli import model_options as shared
from cxr_pacs.cli import options


def train_screen(
    views: Annotated[Path, Argument(help="A CSV with file and view: frontal_chest, lateral_chest or other.")],
    out: shared.Out,
    chests: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="More frontal chests: any set that `train` reads. May be repeated."),
    ] = None,
    steps: Annotated[int, Option(min=1, help="Batches of 64 images.")] = 7000,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="Decides every random choice.")] = 0,
    threads: shared.Threads = None,
    model: options.Model = None,
    config: options.Config = None,
) -> None:
    """Train the screen that picks out frontal chests, and save it in a copy of a bundle."""
    from cxr_pacs.inference.bundle import check_vacant

    base = shared.load_bundle(model, config)
    check_vacant(out)
    with shared.extra("torch"):
        import torch

        from cxr_pacs.training.screen_table import training_films
        from cxr_pacs.training.screen_train import replace_screen

    threads = shared.hardware("cpu", threads, None).threads
    torch.set_num_threads(threads)
    bundle = replace_screen(base, out, training_films(views, chests or (), threads), steps, seed)
    print(f"Saved {bundle.name} {bundle.version} with a new screen. To use it: --model {out}")

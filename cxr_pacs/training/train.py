"""`model train`: from labelled images and random weights to a calibrated bundle."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from cxr_pacs.errors import UserError
from cxr_pacs.inference.bundle import Bundle, check_vacant
from cxr_pacs.inference.engines import resolve_device
from cxr_pacs.inference.manifest import Epoch, Step
from cxr_pacs.training.assembly import assemble
from cxr_pacs.training.cases import Cases
from cxr_pacs.training.fit import Fit
from cxr_pacs.training.new_bundle import check_name
from cxr_pacs.training.progress import say
from cxr_pacs.training.recipe import Recipe
from cxr_pacs.training.scoring import Hardware
from cxr_pacs.training.tensors import TensorCache

LEAST_PATIENTS = 10


def train(cases: Cases, recipe: Recipe, out: Path, name: str, hardware: Hardware) -> Bundle:
    check_name(name)
    check_vacant(out)
    device = resolve_device(hardware.device)
    if (patients := cases.patients.max() + 1) < LEAST_PATIENTS:
        raise UserError(f"Training needs at least {LEAST_PATIENTS} patients, and there are {patients}.")
    held_out = cases.held_out(recipe.validation_share)
    say(f"Training on {(~held_out).sum()} images and validating on {held_out.sum()}, on {device}.")
    with _work_folder(out) as work:
        cache = TensorCache(cases.paths, recipe.size, work, hardware.threads)
        fit = Fit(cases, held_out, cache, recipe, Hardware(device, hardware.threads))
        network = fit.run(work / "checkpoint.pt")
        step = Step(
            action="train",
            data=cases.source,
            images=len(cases),
            settings=asdict(recipe),
            epochs=tuple(Epoch(**epoch) for epoch in fit.position.history),
        )
        return assemble(network, recipe.size, cases.where(held_out), step, out, name, hardware.threads)


@contextmanager
def _work_folder(out: Path) -> Iterator[Path]:
    """Holds the checkpoint and the decoded images, for one run at a time. It stays only if the run fails."""
    work = out.absolute().with_name(f"{out.absolute().name}.work")
    try:
        work.mkdir(mode=0o700, exist_ok=True)
        with (work / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield work
    except BlockingIOError as error:
        raise UserError(f"Another run is training in {work}.") from error
    except OSError as error:
        raise UserError(
            f"Training can't go on in {work}: {error.strerror}. The same command resumes it."
        ) from error
    for pattern in ("tensors*", "checkpoint.*", "lock"):
        for file in work.glob(pattern):
            file.unlink()
    if not any(work.iterdir()):
        work.rmdir()

"""`model train`: from labelled images and random weights to a calibrated bundle."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from cxr_pacs.errors import UserError
from cxr_pacs.inference.bundle import Bundle, check_vacant
from cxr_pacs.inference.engines import CHESTNET, OnnxEngine, resolve_device
from cxr_pacs.inference.manifest import CLASSIFIER, Epoch, Estimate, FindingSpec, NetworkSpec, Step
from cxr_pacs.inference.networks import Served
from cxr_pacs.training.calibration import Specs, fit_probabilities, set_thresholds
from cxr_pacs.training.cases import Cases
from cxr_pacs.training.export import to_onnx, to_safetensors
from cxr_pacs.training.fit import Fit
from cxr_pacs.training.metrics import Scored, bootstrap, mean
from cxr_pacs.training.new_bundle import check_name, save_new
from cxr_pacs.training.progress import say
from cxr_pacs.training.recipe import Recipe
from cxr_pacs.training.scoring import Hardware
from cxr_pacs.training.tensors import TensorCache
from cxr_pacs.training.thresholds import Target

LEAST_PATIENTS = 10


def train(cases: Cases, recipe: Recipe, out: Path, name: str, hardware: Hardware) -> Bundle:
    check_name(name)
    check_vacant(out)
    device = resolve_device(hardware.device)
    if (patients := cases.patients.max() + 1) < LEAST_PATIENTS:
        raise UserError(f"Training needs at least {LEAST_PATIENTS} patients, and there are {patients}.")
    held_out = cases.held_out(recipe.validation_share, recipe.seed)
    say(f"Training on {(~held_out).sum()} images and validating on {held_out.sum()}, on {device}.")
    torch.set_num_threads(hardware.threads)
    with _work_folder(out) as work:
        cache = TensorCache(cases.paths, recipe.size, work, hardware.threads)
        fit = Fit(cases, held_out, cache, recipe, device)
        network = fit.run(work / "checkpoint.pt")
        onnx = to_onnx(Served(network), recipe.size, Served.OUTPUTS)
        engine = OnnxEngine(onnx, hardware.threads)
        logits = np.concatenate(
            [engine.run(cache.read(part)[:, None])["logits"] for part in fit.validation_parts]
        )
        step = Step(
            action="train",
            data=cases.source,
            images=len(cases),
            settings=asdict(recipe),
            measured=_mean_auroc(cases.where(held_out), logits),
            epochs=tuple(Epoch(**epoch) for epoch in fit.position.history),
        )
        return save_new(
            out,
            {f"{CLASSIFIER}.onnx": onnx, f"{CLASSIFIER}.safetensors": to_safetensors(network)},
            name=name,
            input_size=recipe.size,
            networks={CLASSIFIER: NetworkSpec(architecture=CHESTNET, outputs=cases.findings)},
            findings=_calibrate(cases.where(held_out), logits),
            history=[step],
        )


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


def _calibrate(validation: Cases, logits: NDArray) -> Specs:
    columns = dict(zip(validation.findings, logits.T, strict=True))
    specs = {key: fit_probabilities(FindingSpec(), validation.column(key), columns[key]) for key in columns}
    if validation.normal.any():
        return set_thresholds(specs, columns, validation, Target())
    say("No validation film is normal, so each threshold is set alone, to a specificity of 0.95.")
    return set_thresholds(specs, columns, validation, Target(specificity=0.95))


def _mean_auroc(validation: Cases, logits: NDArray) -> dict[str, Estimate | None]:
    columns = [Scored(*column) for column in zip(validation.labels.T, logits.T, strict=True)]
    return bootstrap(
        lambda weights: {"validation_mean_auroc": mean(column.auroc(weights) for column in columns)},
        validation.patients,
    )

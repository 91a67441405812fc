"""A trained network as a bundle, calibrated on its validation patients."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.engines import CHESTNET, OnnxEngine
from cxr_pacs.inference.manifest import CLASSIFIER, Estimate, FindingSpec, NetworkSpec, Step
from cxr_pacs.inference.networks import Ensemble
from cxr_pacs.training.calibration import Specs, fit_probabilities, set_thresholds
from cxr_pacs.training.cases import Cases
from cxr_pacs.training.export import to_onnx, to_safetensors
from cxr_pacs.training.metrics import Scored, bootstrap, mean
from cxr_pacs.training.new_bundle import save_new
from cxr_pacs.training.progress import say
from cxr_pacs.training.tensors import read_batches
from cxr_pacs.training.thresholds import Target


def assemble(
    network: Ensemble,
    size: int,
    validation: Cases,
    step: Step,
    out: Path,
    name: str,
    threads: int,
) -> Bundle:
    files = network_files(network, size)
    engine = OnnxEngine(files[f"{CLASSIFIER}.onnx"], threads)
    batches = read_batches(validation.paths, size, threads)
    logits = np.concatenate([engine.run(batch[:, None])["logits"] for batch in batches])
    return save_new(
        out,
        files,
        name=name,
        input_size=size,
        networks={CLASSIFIER: NetworkSpec(architecture=CHESTNET, outputs=validation.findings)},
        findings=_calibrate(validation, logits),
        history=[step.model_copy(update={"measured": _mean_auroc(validation, logits)})],
    )


def network_files(network: Ensemble, size: int) -> dict[str, bytes]:
    """Kernels are rounded to 16 bits, which halves one file, and both files then hold the same numbers."""
    for weight in network.parameters():
        weight.data = weight.data.half() if weight.ndim == 4 else weight.data
    weights = to_safetensors(network)
    return {
        f"{CLASSIFIER}.safetensors": weights,
        f"{CLASSIFIER}.onnx": to_onnx(network.float(), size, Ensemble.OUTPUTS),
    }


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

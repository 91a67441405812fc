"""`model adapt`: teach a bundle one more finding, with a small head on a frozen network."""

import io
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from cxr_pacs.errors import UserError
from cxr_pacs.inference.bundle import Bundle, check_vacant
from cxr_pacs.inference.classifier import NO_FINDING
from cxr_pacs.inference.engines import Engine, OnnxEngine, open_engine
from cxr_pacs.inference.heads import head_file, head_logits
from cxr_pacs.inference.manifest import (
    CLASSIFIER,
    Estimate,
    FindingSpec,
    HeadKind,
    HeadSpec,
    NetworkSpec,
    Step,
)
from cxr_pacs.training.augment import augment
from cxr_pacs.training.calibration import fit_probabilities, set_thresholds
from cxr_pacs.training.cases import Cases
from cxr_pacs.training.export import to_onnx
from cxr_pacs.training.head_fitting import fit_pipeline, to_arrays
from cxr_pacs.training.metrics import Scored, bootstrap
from cxr_pacs.training.progress import track
from cxr_pacs.training.scoring import Hardware
from cxr_pacs.training.tensors import read_batches
from cxr_pacs.training.thresholds import Target

FOLDS = 5


@dataclass(frozen=True)
class Lesson:
    finding: str
    target: Target
    head: HeadKind = "logistic"
    #: A timm model's name, or None for the bundle's own classifier.
    backbone: str | None = None
    #: How many augmented copies of each image the head also learns from.
    copies: int = 2
    seed: int = 0


def adapt(bundle: Bundle, cases: Cases, lesson: Lesson, out: Path, hardware: Hardware) -> Bundle:
    check_vacant(out)
    key, manifest = lesson.finding, bundle.manifest
    cases = _labelled(cases, lesson)
    labels = cases.column(key).astype(int)
    torch.set_num_threads(hardware.threads)
    network, spec, files = _frozen_network(bundle, lesson.backbone)
    engine = (
        OnnxEngine(files[f"{network}.onnx"], hardware.threads)
        if files
        else open_engine(bundle, network, hardware.device, hardware.threads)
    )
    features = _features(engine, cases, manifest.input_size, lesson, hardware.threads)
    unseen = _cross_validate(features, labels, cases.patients, lesson)
    finding = fit_probabilities(FindingSpec(head=HeadSpec(network=network, kind=lesson.head)), labels, unseen)
    archive = io.BytesIO()
    np.savez_compressed(
        archive, allow_pickle=False, **to_arrays(fit_pipeline(lesson.head, features, labels, lesson.seed))
    )
    settings = asdict(lesson)
    settings |= settings.pop("target")
    measured = _figures(Scored(labels, unseen), cases.patients)
    step = Step(action="adapt", data=cases.source, images=len(cases), settings=settings, measured=measured)
    return bundle.revise(
        out,
        files | {head_file(key): archive.getvalue()},
        networks=manifest.networks | {network: spec},
        findings=manifest.findings | set_thresholds({key: finding}, {key: unseen}, cases, lesson.target),
        history=(*manifest.history, step),
    )


def _labelled(cases: Cases, lesson: Lesson) -> Cases:
    key = lesson.finding
    if key == NO_FINDING or key not in cases.findings:
        raise UserError(
            f"{cases.source} has no labels for a finding {key}. It has {', '.join(cases.findings)}."
        )
    cases = cases.where(np.isfinite(cases.column(key)))
    labels = cases.column(key)
    if problem := lesson.target.shortfall(labels):
        raise UserError(f"Too few cases: {key} {problem}.")
    if min(len(set(cases.patients[labels == label])) for label in (0, 1)) < 2 * FOLDS:
        raise UserError(f"Too few patients: {key} needs {2 * FOLDS} with it and {2 * FOLDS} without.")
    return cases


def _frozen_network(bundle: Bundle, backbone: str | None) -> tuple[str, NetworkSpec, dict[str, bytes]]:
    """Its name and entry in the manifest, and its file if the bundle lacks it."""
    if backbone is None:
        return CLASSIFIER, bundle.manifest.networks[CLASSIFIER], {}
    from cxr_pacs.training.backbones import Backbone

    onnx = to_onnx(Backbone(backbone), bundle.manifest.input_size, ["features"])
    # Named by content, so that heads on one network share it and a head never gets another's weights.
    name = f"backbone-{zlib.crc32(onnx):08x}"
    return name, NetworkSpec(architecture=backbone), {f"{name}.onnx": onnx}


def _features(engine: Engine, cases: Cases, size: int, lesson: Lesson, threads: int) -> NDArray:
    """`[images, copies, features]`, where the first copy is the image as it is."""
    torch.manual_seed(lesson.seed)
    parts = []
    for batch in read_batches(cases.paths, size, threads):
        images = torch.from_numpy(batch)[:, None]
        copies = [images, *(augment(images) for _ in range(lesson.copies))]
        parts.append(np.stack([engine.run(copy.numpy())["features"] for copy in copies], axis=1))
    return np.concatenate(parts)


def _cross_validate(features: NDArray, labels: NDArray, patients: NDArray, lesson: Lesson) -> NDArray:
    """Each image's logit from a head, PCA included, that never saw its patient."""
    folds = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=lesson.seed).split(
        labels, labels, patients
    )
    logits = np.empty(len(labels))
    for seen, unseen in track(folds, "Cross-validating", FOLDS):
        head = to_arrays(fit_pipeline(lesson.head, features[seen], labels[seen], lesson.seed))
        logits[unseen] = head_logits(lesson.head, head, features[unseen, 0])
    return logits


def _figures(scored: Scored, patients: NDArray) -> dict[str, Estimate | None]:
    """Accuracy is at the head's own boundary, so that no threshold was chosen on these cases."""
    return bootstrap(
        lambda weights: {
            "auroc": scored.auroc(weights),
            "accuracy": scored.at_threshold(0, weights)["accuracy"],
        },
        patients,
    )

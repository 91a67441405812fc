"""A bundle's raw outputs on many files, by the code that the service runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.classifier import Classifier
from cxr_pacs.training.tensors import read_batches


@dataclass(frozen=True)
class Hardware:
    device: str = "cpu"
    threads: int = 1


def read_logits(bundle: Bundle, paths: Sequence[Path], hardware: Hardware) -> dict[str, NDArray]:
    classifier = Classifier(bundle, hardware.device, hardware.threads)
    batches = read_batches(paths, classifier.input_size, hardware.threads)
    parts = [classifier.logits_and_maps(batch)[0] for batch in batches]
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}

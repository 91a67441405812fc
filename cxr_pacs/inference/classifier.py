"""Tensors to findings: calibrated probabilities, their thresholds, and heat maps from the same pass."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cxr_pacs.findings import FINDINGS
from cxr_pacs.inference.assessment import Score
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.engines import open_engine
from cxr_pacs.inference.heads import head_file, head_logits, load_head
from cxr_pacs.inference.manifest import CLASSIFIER, FindingSpec

#: CheXpert's label for a normal film. It is stored, but the product never calls a study normal.
NO_FINDING = "no_finding"
UNCALIBRATED = "This model is not calibrated: its scores rank images, but they are not probabilities."
#: What a reader expects of this product, so a model that lacks one of them has to say so.
_EXPECTED = tuple(key for key, finding in FINDINGS.items() if finding.nih)


@dataclass(frozen=True)
class Prediction:
    #: Every assessed finding.
    findings: dict[str, Score]
    #: Rows of 0..1 values over the whole field, for flagged findings whose maps can be trusted.
    heat_maps: dict[str, list[list[float]]] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


def probabilities(spec: FindingSpec, logits: NDArray) -> NDArray[np.float64]:
    """Rounded as they are stored, so that a flag can be worked out again. Never quite 0 or 1."""
    values = 0.5 + 0.5 * np.tanh((spec.scale * logits.astype(np.float64) + spec.offset) / 2)
    return values.round(6).clip(1e-6, 1 - 1e-6)


def heat_map(cells: NDArray) -> NDArray:
    """Each cell's part in the pooled score, with the largest as 1."""
    return np.exp(cells.astype(np.float64) - cells.max())


class Classifier:
    def __init__(self, bundle: Bundle, device: str = "cpu", threads: int = 1) -> None:
        manifest = bundle.manifest
        self.input_size = manifest.input_size
        self._specs = manifest.findings
        self._assessed = {key: spec for key, spec in self._specs.items() if not spec.withheld}
        self.not_assessed = tuple(sorted({*_EXPECTED, *self._specs} - {*self._assessed, NO_FINDING}))
        self._warnings = () if all(spec.calibrated for spec in self._assessed.values()) else (UNCALIBRATED,)
        self._outputs = manifest.networks[CLASSIFIER].outputs
        self._engines = {name: open_engine(bundle, name, device, threads) for name in manifest.networks}
        self._heads = {
            key: load_head(bundle.read(head_file(key))) for key, spec in self._specs.items() if spec.head
        }

    def classify(self, batch: NDArray[np.float32]) -> list[Prediction]:
        """A prediction for each of `[n, size, size]` tensors."""
        logits, maps = self.logits_and_maps(batch)
        columns = {key: probabilities(spec, logits[key]).tolist() for key, spec in self._assessed.items()}
        predictions = []
        for row in range(len(batch)):
            scores = {key: self._score(key, column[row]) for key, column in columns.items()}
            drawn = [key for key, score in scores.items() if score.positive and self._specs[key].heat_map]
            heat_maps = {key: heat_map(maps[key][row]).round(3).tolist() for key in drawn if key in maps}
            predictions.append(Prediction(scores, heat_maps, self._warnings))
        return predictions

    def logits_and_maps(self, batch: NDArray[np.float32]) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        """The uncalibrated outputs for every finding, assessed or not."""
        images = np.ascontiguousarray(batch[:, None], np.float32)
        outputs = {name: engine.run(images) for name, engine in self._engines.items()}
        logits, maps = {}, {}
        for key, spec in self._specs.items():
            if spec.head:
                logits[key] = head_logits(
                    spec.head.kind, self._heads[key], outputs[spec.head.network]["features"]
                )
                continue
            column = self._outputs.index(key)
            logits[key] = outputs[CLASSIFIER]["logits"][:, column]
            if "maps" in outputs[CLASSIFIER]:
                maps[key] = outputs[CLASSIFIER]["maps"][:, column]
        # A NaN is below every threshold, and would pass for a negative result.
        if not all(np.isfinite(values).all() for values in logits.values()):
            raise FloatingPointError("The network gave a score that is not a number.")
        return logits, maps

    def _score(self, key: str, probability: float) -> Score:
        if key == NO_FINDING:
            return Score(probability, threshold=1.0, reported=False)
        return Score(probability, self._specs[key].threshold)

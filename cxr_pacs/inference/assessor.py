"""From a file to its assessment: header rules, decoding, the screen, the classifier."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from cxr_pacs.imaging.errors import Fault, UnreadableImage
from cxr_pacs.imaging.radiograph import Radiograph
from cxr_pacs.imaging.reader import open_image
from cxr_pacs.inference import eligibility
from cxr_pacs.inference.assessment import Assessment, Status, View
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.classifier import Classifier, Prediction
from cxr_pacs.inference.engines import resolve_device
from cxr_pacs.inference.screen import Screen

GPU_BATCH_SIZE = 32
#: The reason code of a failure that is not the file's fault.
ANALYSIS_ERROR = "analysis_error"

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class _Chest:
    """An upright frontal chest, waiting for its scores."""

    tensor: NDArray[np.float32]
    assessment: Assessment


class Assessor:
    """Loads a model once. Whatever is wrong with a file becomes its outcome, never an exception."""

    def __init__(
        self,
        model: Path | None = None,
        *,
        device: str = "auto",
        threads: int = 1,
        decoders: int = 1,
        batch_size: int | None = None,
        min_age: int = 16,
        report_tuberculosis: bool = False,
        pictures: bool = False,
    ) -> None:
        self.device = resolve_device(device)
        self.bundle = Bundle.load(model)
        #: A GPU needs batches to be kept busy. A CPU gains nothing from them.
        self.batch_size = batch_size or (GPU_BATCH_SIZE if self.device == "cuda" else 1)
        self._classifier = Classifier(self.bundle, self.device, threads)
        self._screen = Screen(self.bundle)
        self._decoders = decoders
        self._min_age = min_age
        self._unreported = set() if report_tuberculosis else {"tuberculosis"}
        self._pictures = pictures

    def assess(self, path: Path | str) -> Assessment:
        return self._finish([self._prepare(path)])[0]

    def assess_many(self, paths: Iterable[Path | str]) -> Iterator[Assessment]:
        """In order, and only a few files ahead of the caller, so that memory stays level."""
        ahead = self.batch_size + 2 * self._decoders
        if self.batch_size > 1:
            prepared = _in_parallel(self._prepare, paths, self._decoders, ahead)
            while batch := list(islice(prepared, self.batch_size)):
                yield from self._finish(batch)
        elif self._decoders > 1:
            yield from _in_parallel(self.assess, paths, self._decoders, ahead)
        else:
            yield from map(self.assess, paths)

    def _prepare(self, path: Path | str) -> Assessment | _Chest:
        dataset = Dataset()
        try:
            with open_image(path) as image:
                dataset = image.dataset
                if outcome := eligibility.ruled_out(dataset):
                    return outcome
                radiograph = image.radiograph(self._classifier.input_size, picture=self._pictures)
            return eligibility.too_small(dataset, radiograph.shape) or self._judge(radiograph, dataset)
        except UnreadableImage as error:
            if error.fault is Fault.COLOUR:
                return eligibility.in_colour(dataset, error.reason)
            return _failed(error.fault, error.reason, owes_report=eligibility.may_be_a_chest(dataset))
        except Exception as error:
            # One odd file must not stop the others. Only the type is given, as the text may quote the header.
            reason = f"The analysis stopped on an unexpected {type(error).__name__}."
            return _failed(ANALYSIS_ERROR, reason, owes_report=eligibility.may_be_a_chest(dataset))

    def _judge(self, radiograph: Radiograph, dataset: Dataset) -> Assessment | _Chest:
        tensor = radiograph.tensor(self._classifier.input_size)
        verdict = self._screen.judge(tensor)
        seen = Assessment(
            Status.SKIPPED,
            verdict.view,
            verdict.reason_code,
            verdict.reason,
            owes_report=verdict.accepted or verdict.owes_report,
            warnings=radiograph.grey.warnings,
            model_name=self.bundle.name,
            model_version=self.bundle.version,
            grey_mapping=radiograph.grey.mapping,
        )
        if refusal := eligibility.after_screen(dataset, seen, self._min_age):
            return refusal
        picture = verdict.upright(radiograph.picture()) if self._pictures else None
        warnings = seen.warnings + verdict.warnings
        return _Chest(verdict.upright(tensor), replace(seen, warnings=warnings, picture=picture))

    def _finish(self, batch: list[Assessment | _Chest]) -> list[Assessment]:
        scored = iter(self._score([each for each in batch if isinstance(each, _Chest)]))
        return [next(scored) if isinstance(each, _Chest) else each for each in batch]

    def _score(self, chests: list[_Chest]) -> list[Assessment]:
        if not chests:
            return []
        try:
            predictions = self._classifier.classify(np.stack([chest.tensor for chest in chests]))
        except FloatingPointError as error:
            if len(chests) > 1:
                return [self._score([chest])[0] for chest in chests]
            return [replace(_failed(ANALYSIS_ERROR, str(error), owes_report=True), view=View.FRONTAL_CHEST)]
        return [self._analyzed(*pair) for pair in zip(chests, predictions, strict=True)]

    def _analyzed(self, chest: _Chest, prediction: Prediction) -> Assessment:
        return replace(
            chest.assessment,
            status=Status.ANALYZED,
            warnings=chest.assessment.warnings + prediction.warnings,
            findings={
                key: replace(score, reported=False) if key in self._unreported else score
                for key, score in prediction.findings.items()
            },
            not_assessed=self._classifier.not_assessed,
            heat_maps={
                key: rows for key, rows in prediction.heat_maps.items() if key not in self._unreported
            },
        )


def _failed(code: str, reason: str, *, owes_report: bool) -> Assessment:
    return Assessment(Status.FAILED, reason_code=code, reason=reason, owes_report=owes_report)


def _in_parallel(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int, ahead: int
) -> Iterator[_Result]:
    """Threads suffice: the decoders, numpy and the engines all release the interpreter's lock."""
    pool = ThreadPoolExecutor(threads, thread_name_prefix="decoder")
    pending: deque[Future[_Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)

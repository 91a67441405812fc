"""Decides from pixels alone whether an image is a frontal chest that the classifier may score."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cxr_pacs.imaging.resample import area_average
from cxr_pacs.inference import screen_verdict as verdicts
from cxr_pacs.inference.assessment import View
from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.inference.engines import OnnxEngine
from cxr_pacs.inference.novelty import NoveltyGuard
from cxr_pacs.inference.quality import measure, quality_warnings
from cxr_pacs.inference.screen_outputs import FRONTAL, LATERAL, OTHER, Reading
from cxr_pacs.inference.screen_spec import GUARD, NETWORK
from cxr_pacs.inference.screen_verdict import Verdict

#: The share of the grey scale that an image must span to be scored.
_LEAST_SPAN = 0.1
#: A chest that is called something else gets no report at all, so a small chance of one is enough to say so.
_PERHAPS_FRONTAL = 0.15
_SURELY_UPRIGHT = 0.7
_SURELY_MIRRORED = 0.95


class Screen:
    def __init__(self, bundle: Bundle) -> None:
        self._spec = bundle.manifest.screen
        self._engine = OnnxEngine(bundle.read(NETWORK))
        self._guard = NoveltyGuard.from_bytes(bundle.read(GUARD))

    def judge(self, tensor: NDArray[np.float32]) -> Verdict:
        """The verdict on a whole field of 0..1 values. Blur is judged well from 128 px up."""
        small = area_average(tensor, self._spec.input_size, self._spec.input_size)
        dark, bright = _span(small)
        if bright - dark < _LEAST_SPAN:
            return self._judge_faint(((small - dark) / max(bright - dark, 1e-4)).clip(0, 1))
        reading, features = self._read(small)
        verdict = Verdict(View.FRONTAL_CHEST)
        if self._is_frontal(reading):
            verdict = replace(
                verdict, turns=int(reading.turns.argmax()), negative=bool(reading.negative.argmax())
            )
        if verdict.turns or verdict.negative:
            # A correction stands only if its result passes as an upright chest in its own right.
            reading, features = self._read(verdict.upright(small))
        return self._refusal(reading, features) or replace(
            verdict, warnings=self._warn(verdict, reading, tensor)
        )

    def _read(self, small: NDArray[np.float32]) -> tuple[Reading, NDArray[np.float32]]:
        outputs = self._engine.run(small[None, None])
        return Reading.from_logits(outputs["logits"][0]), outputs["features"][0]

    def _is_frontal(self, reading: Reading) -> bool:
        return bool(reading.view[FRONTAL] >= self._spec.frontal_threshold)

    def _judge_faint(self, stretched: NDArray[np.float32]) -> Verdict:
        """The stretched copy is never scored. It only tells a chest in a wrong window from an empty frame."""
        return verdicts.BLANK if self._read(stretched)[0].view[OTHER] >= 0.5 else verdicts.TOO_FAINT

    def _refusal(self, reading: Reading, features: NDArray[np.float32]) -> Verdict | None:
        if not self._is_frontal(reading):
            if reading.view.argmax() == LATERAL:
                return verdicts.LATERAL_VIEW
            return (
                verdicts.VIEW_UNCLEAR if reading.view[FRONTAL] >= _PERHAPS_FRONTAL else verdicts.NOT_A_CHEST
            )
        if reading.turns[0] * reading.negative[0] < _SURELY_UPRIGHT:
            return verdicts.POSE_UNCLEAR
        if self._guard.familiarity(features) < self._spec.familiar_threshold:
            return verdicts.UNFAMILIAR
        return None

    def _warn(self, verdict: Verdict, reading: Reading, tensor: NDArray[np.float32]) -> tuple[str, ...]:
        pose = (
            verdicts.TURNED.get(verdict.turns),
            verdicts.INVERTED if verdict.negative else None,
            verdicts.MIRRORED if reading.mirrored[1] >= _SURELY_MIRRORED else None,
        )
        return (*filter(None, pose), *quality_warnings(measure(verdict.upright(tensor)), self._spec.quality))


def _span(small: NDArray[np.float32]) -> tuple[float, float]:
    """The darkest and brightest values, but for the few that a burnt-in label may hold."""
    ordered = np.sort(small, axis=None)
    tail = len(ordered) // 50
    return float(ordered[tail]), float(ordered[-tail])

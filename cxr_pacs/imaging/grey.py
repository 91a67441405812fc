"""The grey scale: modality transform, VOI transform, one inversion, worked out once per possible word."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from cxr_pacs.imaging.header import items, text
from cxr_pacs.imaging.layout import Layout
from cxr_pacs.imaging.resample import strips
from cxr_pacs.imaging.transforms import (
    Lut,
    Rescale,
    Values,
    modality_transform,
    raw_words,
    voi_transforms,
    whole_depth,
)

UNUSABLE_VOI = "The image's own window is unusable, so its full range of values was used."
POLARITY_CONFLICT = "The header contradicts itself on whether the image is inverted. Check how it is shown."

_OVERLAY_ROWS = 0x60000010
_LEAST_GREYS = 8
_TABLE_WHITE = 2**16 - 1


@dataclass(frozen=True)
class Grey:
    """Integers that rise or fall evenly from `black` to `white`, so that they can be averaged as they are."""

    values: NDArray
    black: float
    white: float
    mapping: str
    warnings: tuple[str, ...] = ()


def plain_grey(values: NDArray) -> Grey:
    """For a picture without a header."""
    white = whole_depth(int(values.max()))
    return Grey(values, 0, white, _range_in_words(0, white))


def tolerates_blending(dataset: Dataset) -> bool:
    """Whether neighbouring words may be blended before the grey scale is applied."""
    has_special_words = _OVERLAY_ROWS in dataset or "PixelPaddingValue" in dataset
    # Without a VOI transform, the one brightest word sets the scale.
    return not has_special_words and bool(voi_transforms(dataset))


def dicom_grey(words: NDArray, layout: Layout, dataset: Dataset, hidden: NDArray[np.bool_] | None) -> Grey:
    """Overwrites `words`. Padding, and what `hidden` marks, become black."""
    span = np.arange(int(words.min()), int(words.max()) + 1, dtype=np.int32)
    stored = layout.stored_values(span)
    padding = _padding(stored, layout, dataset)
    modality = modality_transform(dataset)
    values = modality(stored.astype(np.float64))
    warnings = []
    if not (voi := _first_usable_voi(dataset, values)):
        # Where the extreme words are also the extreme values, there is no need to look for others.
        is_simple = isinstance(modality, Rescale) and layout.is_plain(span[0], span[-1])
        counted = ~padding
        if not is_simple or hidden is not None or padding.any():
            counted &= _present(words, span, hidden)
        voi = _full_range(values, stored, counted, modality)
        if items(dataset, "VOILUTSequence") or text(dataset, "WindowWidth"):
            warnings.append(UNUSABLE_VOI)
    levels, voi_in_words = voi
    inverted = layout.photometric == "MONOCHROME1"
    if text(dataset, "PresentationLUTShape").upper() == ("IDENTITY" if inverted else "INVERSE"):
        warnings.append(POLARITY_CONFLICT)
    levels = np.where(padding, 0, 1 - levels if inverted else levels)
    steps = [str(modality), voi_in_words, "inverted" * inverted]
    steps += ["padding black" * bool(padding.any()), "shutter black" * (hidden is not None)]
    return Grey(*_apply(words, span, levels, hidden), "; ".join(filter(None, steps)), tuple(warnings))


def _padding(stored: NDArray[np.int32], layout: Layout, dataset: Dataset) -> NDArray[np.bool_]:
    ends = np.concatenate(
        [raw_words(dataset, key)[:1] for key in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    )
    if not len(ends):
        return np.zeros(len(stored), np.bool_)
    limits = ends.view(np.int16) if layout.signed else ends
    return (limits.min() <= stored) & (stored <= limits.max())


def _first_usable_voi(dataset: Dataset, values: Values) -> tuple[Values, str] | None:
    """A transform is unusable if it misses the data, leaving hardly a grey between its extremes."""
    for transform in voi_transforms(dataset):
        levels = transform.levels(values)
        greys = np.count_nonzero((levels.min() < levels) & (levels < levels.max()))
        if greys >= min(_LEAST_GREYS, len(values) // 4):
            return levels, str(transform)
    return None


def _present(words: NDArray, span: NDArray[np.int32], hidden: NDArray[np.bool_] | None) -> NDArray[np.bool_]:
    """Which words of the span are in view anywhere."""
    seen = np.zeros(2**16, np.bool_)
    for strip in strips(*words.shape):
        seen[words[strip] if hidden is None else words[strip][~hidden[strip]]] = True
    return seen[span]


def _full_range(
    values: Values, stored: NDArray[np.int32], counted: NDArray[np.bool_], modality: Lut | Rescale
) -> tuple[Values, str]:
    """The smallest whole bit depth that holds the data."""
    if not counted.any():
        return np.zeros_like(values), "no data"
    low, high = _whole_range(values[counted])
    if isinstance(modality, Rescale) and (
        low < 0 or (abs(modality.slope) < 1 and values[counted].max() < 128)
    ):
        # Such values are a physical unit, not a bit depth, so the depth is that of the stored ones.
        low, high = sorted(modality(np.array(_whole_range(stored[counted]), np.float64)))
    return ((values - low) / ((high - low) or 1)).clip(0, 1), _range_in_words(low, high)


def _whole_range(values: NDArray) -> tuple[float, float]:
    lowest, highest = float(values.min()), float(values.max())
    if lowest >= 0:
        return 0, whole_depth(highest)
    top = whole_depth(max(2 * highest + 1, -2 * lowest - 1)) // 2
    return -top - 1, top


def _range_in_words(low: float, high: float) -> str:
    return f"full range {low:g} to {high:g}"


def _apply(
    words: NDArray, span: NDArray[np.int32], levels: Values, hidden: NDArray[np.bool_] | None
) -> tuple[NDArray, float, float]:
    """The values, their black and their white."""
    if hidden is None and (ramp := _ramp(levels)):
        first, last = ramp
        if (first, last) != (0, len(levels) - 1):
            words.clip(int(span[first]), int(span[last]), out=words)
        per_level = (last - first) / (levels[last] - levels[first])
        black = span[first] - levels[first] * per_level
        return words, float(black), float(black + per_level)
    table = np.zeros(2**16, np.uint16)
    table[span] = np.rint(levels * _TABLE_WHITE)
    values = words.view(np.uint16) if words.itemsize == 2 else np.empty(words.shape, np.uint16)
    for strip in strips(*words.shape):
        values[strip] = table.take(words[strip], mode="wrap")
    if hidden is not None:
        np.copyto(values, 0, where=hidden)
    return values, 0, _TABLE_WHITE


def _ramp(levels: Values) -> tuple[int, int] | None:
    """The ends of the one straight slope in a table that is flat elsewhere, so that no look-up is needed."""
    first = int((levels != levels[0]).argmax()) - 1
    last = len(levels) - int((levels[::-1] != levels[-1]).argmax())
    if first < 0 or levels[first] == levels[last]:
        return None
    straight = np.linspace(levels[first], levels[last], last - first + 1)
    # A window whose edge falls between two words bends the line by less than one of them.
    tolerance = min(abs(levels[last] - levels[first]) / (last - first), 1 / 4096)
    return (first, last) if np.abs(levels[first : last + 1] - straight).max() <= tolerance else None

"""Blur and exposure, measured on the middle of a chest, away from borders and labels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cxr_pacs.imaging.resample import area_average
from cxr_pacs.inference.screen_spec import QualityLimits

SIZE = 128
_MIDDLE = slice(SIZE // 6, -(SIZE // 6))
_MOST_CLIPPED = 0.25


class Quality(NamedTuple):
    #: Fine detail over coarse detail, in the worse direction. Exposure cancels out of it.
    sharpness: float
    contrast: float
    brightness: float
    #: The shares of pixels at either end of the grey scale.
    black: float
    white: float


def measure(tensor: NDArray[np.float32]) -> Quality:
    middle = area_average(tensor, SIZE, SIZE)[_MIDDLE, _MIDDLE]
    ordered = np.sort(middle, axis=None)
    tail = len(ordered) // 20
    return Quality(
        sharpness=min(_detail(rows, 1) / _detail(rows, 4) for rows in (middle, middle.T)),
        contrast=float(ordered[-tail] - ordered[tail]),
        brightness=float(ordered.mean()),
        black=float(np.mean(ordered < 0.02)),
        white=float(np.mean(ordered > 0.98)),
    )


def quality_warnings(quality: Quality, limits: QualityLimits) -> list[str]:
    dark = quality.brightness < limits.least_brightness or quality.black > _MOST_CLIPPED
    bright = quality.brightness > limits.most_brightness or quality.white > _MOST_CLIPPED
    flat = quality.contrast < limits.least_contrast and not (dark or bright)
    faults = {
        "is blurred or of low resolution": quality.sharpness < limits.least_sharpness,
        "is too dark (exposure or window)": dark,
        "is too bright (exposure or window)": bright,
        "has very low contrast (exposure or window)": flat,
    }
    return [f"The image {fault}, so findings may be missed." for fault, found in faults.items() if found]


def _detail(rows: NDArray[np.float32], step: int) -> float:
    """The mean size of second differences between rows that lie `step` apart."""
    return float(np.abs(rows[2 * step :] - 2 * rows[step:-step] + rows[: -2 * step]).mean()) + 1e-6

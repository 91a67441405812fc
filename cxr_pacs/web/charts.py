"""The geometry of the charts. The templates draw them as SVG, so the console needs no script."""

import math
from collections.abc import Iterable, Sequence


def ceiling(values: Iterable[float | None]) -> float:
    """A round number at or above every value, whose half is round too."""
    highest = max([value for value in values if value] or [1])
    unit = 10.0 ** math.floor(math.log10(highest))
    return next(step * unit for step in (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10) if step * unit >= highest)


def line(values: Sequence[float | None], top: float, width: float, height: float) -> str:
    """A path through the middle of each value's slot, broken at gaps. A lone value is a dash."""
    steps, padded = [], [None, *values, None]
    for index, value in enumerate(values):
        if value is not None:
            point = f"{(index + 0.5) * width / len(values):.1f} {height * (1 - value / top):.1f}"
            start = f"M{point}m-4 0h8" if padded[index + 2] is None else f"M{point}"
            steps.append(start if padded[index] is None else f"L{point}")
    return "".join(steps)

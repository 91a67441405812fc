"""The display shutter (PS3.3 C.7.6.11): what a viewer would hide."""

import math

import numpy as np
from numpy.typing import NDArray
from pydicom.dataset import Dataset

from cxr_pacs.imaging.header import numbers, text
from cxr_pacs.imaging.layout import MAX_SIDE, Shape

_EDGES = (
    "ShutterUpperHorizontalEdge",
    "ShutterLowerHorizontalEdge",
    "ShutterLeftVerticalEdge",
    "ShutterRightVerticalEdge",
)
_MAX_VERTICES = 200
# Devices write zeros for "no shutter", which would hide everything.
_LEAST_OPEN_SHARE = 0.01


def hidden_pixels(dataset: Dataset, shape: Shape, step: int = 1) -> NDArray[np.bool_] | None:
    """A mask over every `step`th pixel, or None if nothing is hidden. An unusable shape hides nothing."""
    names = text(dataset, "ShutterShape").upper()
    # DICOM counts rows and columns from one.
    rows, columns = np.ogrid[1 : shape.rows + 1 : step, 1 : shape.columns + 1 : step]
    hidden = None
    for name, opening_of in (("RECTANGULAR", _rectangle), ("CIRCULAR", _circle), ("POLYGONAL", _polygon)):
        opening = opening_of(dataset, rows, columns) if name in names else None
        if opening is not None and _LEAST_OPEN_SHARE <= np.count_nonzero(opening) / opening.size < 1:
            hidden = ~opening if hidden is None else hidden | ~opening
    return hidden


def _rectangle(dataset: Dataset, rows: NDArray, columns: NDArray) -> NDArray[np.bool_] | None:
    edges = _coordinates(dataset, *_EDGES)
    if len(edges) != 4:
        return None
    top, bottom, left, right = edges
    return ((top <= rows) & (rows <= bottom)) & ((left <= columns) & (columns <= right))


def _circle(dataset: Dataset, rows: NDArray, columns: NDArray) -> NDArray[np.bool_] | None:
    circle = _coordinates(dataset, "CenterOfCircularShutter", "RadiusOfCircularShutter")
    if len(circle) != 3:
        return None
    row, column, radius = circle
    return (columns - column) ** 2 <= radius**2 - (rows - row) ** 2


def _polygon(dataset: Dataset, rows: NDArray, columns: NDArray) -> NDArray[np.bool_] | None:
    """A pixel is inside if an odd number of sides cross its row to its left."""
    flat = _coordinates(dataset, "VerticesOfThePolygonalShutter")
    if len(flat) % 2 or not 3 <= len(flat) // 2 <= _MAX_VERTICES:
        return None
    vertices = np.reshape(flat, (-1, 2))
    crossings = np.zeros((rows.size, columns.size + 1), np.bool_)
    for (row_a, column_a), (row_b, column_b) in zip(vertices, np.roll(vertices, 1, axis=0), strict=True):
        (crossed,) = np.nonzero((row_a <= rows[:, 0]) != (row_b <= rows[:, 0]))
        at = column_a + (rows[crossed, 0] - row_a) * (column_b - column_a) / ((row_b - row_a) or 1)
        crossings[crossed, np.searchsorted(columns[0], at)] ^= True
    return np.logical_xor.accumulate(crossings[:, :-1], axis=1)


def _coordinates(dataset: Dataset, *keywords: str) -> list[float]:
    found = [value for keyword in keywords for value in numbers(dataset, keyword)]
    return [] if any(math.isnan(value) or abs(value) > 10 * MAX_SIDE for value in found) else found

"""Exact area averaging: each new pixel is the mean of the part of the picture that it covers."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray


def area_average(array: NDArray, rows: int, columns: int) -> NDArray[np.float32]:
    """The whole of a two-dimensional array on a new grid, smaller or larger, in the array's own units."""
    return np.ascontiguousarray(_average_rows(_average_rows(array, rows).T.copy(), columns).T)


def _average_rows(array: NDArray, rows: int) -> NDArray[np.float32]:
    sources, weights = _overlaps(len(array), rows)
    return np.einsum("rk,rkc->rc", weights, array[sources].astype(np.float32, copy=False))


@lru_cache(maxsize=64)
def _overlaps(old: int, new: int) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """For each new row, the old rows that it touches and the share that each contributes."""
    # In units of 1/new of an old row, every edge is a whole number.
    starts = np.arange(new)[:, None] * old
    first = starts // new
    sources = first + np.arange(((starts + old - 1) // new - first).max() + 1)
    overlap = np.minimum((sources + 1) * new, starts + old) - np.maximum(sources * new, starts)
    return np.minimum(sources, old - 1), (overlap.clip(0) / old).astype(np.float32)

"""Exact area averaging: each new pixel is the mean of the part of the picture that it covers."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

# As float32, a strip and its temporaries stay in a core's own cache.
_STRIP_VALUES = 80_000


def strips(rows: int, row_values: int) -> Iterator[slice]:
    height = max(1, _STRIP_VALUES // row_values)
    return (slice(start, min(start + height, rows)) for start in range(0, rows, height))


def area_average(
    array: NDArray, rows: int, columns: int, *, step: int = 1, full_shape: tuple[int, int] | None = None
) -> NDArray[np.float32]:
    """The whole of a two-dimensional array on a new grid, smaller or larger, in the array's own units.

    An array that holds smoothed samples at every `step`th pixel of a picture of `full_shape`, as a wavelet's
    low band does, gives the grid that the picture itself would have.
    """
    full_rows, full_columns = full_shape or array.shape
    shorter = _average_rows(array, full_rows, rows, step)
    return np.ascontiguousarray(_average_rows(shorter.T.copy(), full_columns, columns, step).T)


def block_sums(array: NDArray, factor: int) -> NDArray[np.float32]:
    """The sum of each square block, in an array whose sides are multiples of `factor`."""
    rows = array[::factor].astype(np.float32)
    for offset in range(1, factor):
        rows += array[offset::factor].astype(np.float32)
    return sum((rows[:, offset::factor] for offset in range(1, factor)), rows[:, ::factor])


def _average_rows(array: NDArray, old: int, new: int, step: int) -> NDArray[np.float32]:
    sources, weights = _overlaps(old, new, step)
    result = np.empty((new, array.shape[1]), np.float32)
    for strip in strips(new, sources.shape[1] * array.shape[1]):
        touched = array[sources[strip]].astype(np.float32, copy=False)
        np.einsum("rk,rkc->rc", weights[strip], touched, out=result[strip])
    return result


@lru_cache(maxsize=64)
def _overlaps(old: int, new: int, step: int) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """For each new row, the samples that it touches and the share that each contributes."""
    # In units of 1/(2 new) of an old row, every edge is a whole number.
    length, sample = 2 * old, 2 * new * step
    starts = np.arange(new)[:, None] * length + (step - 1) * new
    first = starts // sample
    sources = first + np.arange(((starts + length - 1) // sample - first).max() + 1)
    overlap = np.minimum((sources + 1) * sample, starts + length) - np.maximum(sources * sample, starts)
    return np.minimum(sources, (old - 1) // step), (overlap.clip(0) / length).astype(np.float32)

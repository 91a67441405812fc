import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from cxr_pacs.imaging.resample import area_average, block_sums

sides = st.integers(1, 24)


@given(sides, sides, sides, sides)
def test_area_average_is_the_mean_over_a_common_finer_grid(rows, columns, new_rows, new_columns):
    array = np.random.default_rng(0).integers(0, 2**16, (rows, columns), np.uint16)
    fine = array.repeat(new_rows, axis=0).repeat(new_columns, axis=1)
    expected = fine.reshape(new_rows, rows, new_columns, columns).mean(axis=(1, 3))
    assert_allclose(area_average(array, new_rows, new_columns), expected, rtol=1e-5)


def test_strips_join_without_a_seam():
    array = np.random.default_rng(0).random((900, 1200))
    assert_allclose(
        area_average(array, 100, 100), array.reshape(100, 9, 100, 12).mean(axis=(1, 3)), rtol=1e-5
    )


def test_samples_of_a_picture_give_the_grid_of_the_picture_itself():
    slope = np.add.outer(np.arange(403.0), np.arange(401.0))
    sampled = area_average(slope[::4, ::4], 20, 20, step=4, full_shape=slope.shape)
    assert_allclose(sampled, area_average(slope, 20, 20), atol=0.3)


@given(st.integers(1, 5))
def test_block_sums_do_not_overflow(factor):
    assert (block_sums(np.full((60, 120), 65535, np.uint16), factor) == 65535 * factor**2).all()

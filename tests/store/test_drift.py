from datetime import date, timedelta

import numpy as np
import pytest

from cxr_pacs.store.drift import has_drifted, scanners
from cxr_pacs.store.tally import Flags, Tally

TODAY = date(2025, 6, 30)


def day(analyzed, flagged, model="m 1"):
    return Tally(flags=[Flags(scanner="ROOM1", model=model, analyzed=analyzed, flagged={"mass": flagged})])


def judge(past, recent):
    return scanners({TODAY - timedelta(days=7): past, TODAY - timedelta(days=6): recent}, TODAY)


@pytest.mark.parametrize(
    ("past", "recent", "drifted"),
    [
        (day(2000, 100), day(200, 40), True),
        (day(2000, 400), day(200, 0), True),
        (day(2000, 0), day(200, 200), True),
        (day(2000, 100), day(200, 14), False),
        (day(2000, 0), day(200, 0), False),
        (day(10**6, 100_000), day(10**5, 11_000), False),
        (day(2000, 100), day(29, 29), False),
        (day(99, 0), day(200, 200), False),
    ],
)
def test_a_change_must_be_sure_and_large(past, recent, drifted):
    assert [each.drifted for each in judge(past, recent)] == [drifted]


def test_a_new_model_is_not_compared_with_the_old():
    found = judge(day(2000, 100), day(200, 100, model="m 2"))
    assert [(each.model, each.judged, each.drifted) for each in found] == [
        ("m 2", False, False),
        ("m 1", False, False),
    ]


def test_steady_scanners_are_not_marked_by_chance():
    random = np.random.default_rng(0)
    rates, images = random.uniform(0.002, 0.4, 20_000), random.integers(30, 1000, 20_000)
    cases = zip(
        random.binomial(images, rates), images, random.binomial(12 * images, rates), 12 * images, strict=True
    )
    assert sum(has_drifted(*map(int, case)) for case in cases) <= 1

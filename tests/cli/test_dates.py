from datetime import date, timedelta

import pytest
from typer import BadParameter

from cxr_pacs.cli.dates import parse_date


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31",
        "20240131",
        " 2024/1/31 ",
        "31/01/2024",
        "1/31/2024",
        "31.1.2024",
        "31 Jan 2024",
        "31-JAN-2024",
        "January 31st, 2024",
    ],
)
def test_spellings_of_one_day(text):
    assert parse_date(text) == date(2024, 1, 31)


def test_a_day_that_reads_the_same_both_ways():
    assert parse_date("03/03/2024") == date(2024, 3, 3)


def test_yesterday():
    assert parse_date("Yesterday") == date.today() - timedelta(1)


def test_an_ambiguity_is_named():
    with pytest.raises(BadParameter, match="2024-01-02 or 2024-02-01"):
        parse_date("01/02/2024")


@pytest.mark.parametrize("text", ["", "2024", "2024-02", "31/01/24", "2023-02-29", "31/31/2024", "soon"])
def test_what_is_no_day_is_refused(text):
    with pytest.raises(BadParameter, match="not a date"):
        parse_date(text)

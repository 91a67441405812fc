"""Dates on the command line."""

import re
from datetime import date

from typer import BadParameter

_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(\d{4})(\d\d)(\d\d)")


def parse_date(text: str) -> date:
    """Year first only, because 01/02/2024 is two different days."""
    if not (match := _YEAR_FIRST.fullmatch(text.strip())):
        raise BadParameter(f"{text!r} is not a date with the year first, such as 2024-01-31.")
    try:
        return date(*map(int, filter(None, match.groups())))
    except ValueError as error:
        raise BadParameter(f"{text!r} is not a date: {error}.") from None

"""Days as people write them. A spelling that could be two days is refused, with both."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta

from typer import BadParameter

_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(\d{4})(\d\d)(\d\d)")
_DAYS_AGO = {"today": 0, "yesterday": 1}
_FORMATS = ("%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%Y %B %d")


def parse_date(text: str) -> date:
    words = re.findall(r"\d+|[^\W\d]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text.lower()))
    if (spelling := " ".join(words)) in _DAYS_AGO:
        return date.today() - timedelta(_DAYS_AGO[spelling])
    days = set()
    for pattern in _FORMATS:
        with suppress(ValueError):
            days.add(datetime.strptime(spelling, pattern).date())
    if len(days) > 1:
        raise BadParameter(f"{text!r} could be {min(days)} or {max(days)}. Write the one that you mean.")
    return days.pop() if days else _year_first(text)


def _year_first(text: str) -> date:
    if not (match := _YEAR_FIRST.fullmatch(text.strip())):
        raise BadParameter(f"{text!r} is not a date with the year first, such as 2024-01-31.")
    try:
        return date(*map(int, filter(None, match.groups())))
    except ValueError as error:
        raise BadParameter(f"{text!r} is not a date: {error}.") from None

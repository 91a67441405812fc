"""Days as people write them. A spelling that could be two days is refused, with both."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta

from typer import BadParameter

from cxr_pacs.cli.dates import parse_date

_DAYS_AGO = {"today": 0, "yesterday": 1}
_FORMATS = ("%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%Y %B %d")


def parse_written_date(text: str) -> date:
    words = re.findall(r"\d+|[^\W\d]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text.lower()))
    if (spelling := " ".join(words)) in _DAYS_AGO:
        return date.today() - timedelta(_DAYS_AGO[spelling])
    days = set()
    for pattern in _FORMATS:
        with suppress(ValueError):
            days.add(datetime.strptime(spelling, pattern).date())
    if len(days) > 1:
        raise BadParameter(f"{text!r} could be {min(days)} or {max(days)}. Write the one that you mean.")
    return days.pop() if days else parse_date(text)

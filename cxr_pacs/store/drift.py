"""Each finding's flag rate per scanner, week by week, and whether the last week departs from those before."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta

from cxr_pacs.store.tally import Tally

#: The last seven days, and twelve weeks before them.
WEEKS = 13
LEAST_RECENT, LEAST_PAST = 30, 100
# A site makes hundreds of comparisons a day, so a change must be beyond doubt (p < 1e-5), and large.
_LEAST_EVIDENCE = 19.5
_LEAST_ODDS_RATIO = 1.5


@dataclass(frozen=True)
class FlagRate:
    finding: str
    #: Oldest first, and None for a week with no image.
    weekly: list[float | None]
    past: float | None
    recent: float | None
    drifted: bool


@dataclass(frozen=True)
class Scanner:
    """A new model flags differently, so it starts a past of its own."""

    scanner: str
    model: str
    weekly_images: list[int]
    #: There are enough images, in the last week and before it, to look for drift.
    judged: bool
    drifted: bool
    findings: list[FlagRate]


def window_start(today: date) -> date:
    return today - timedelta(weeks=WEEKS, days=-1)


def scanners(tallies: Mapping[date, Tally], today: date) -> list[Scanner]:
    """Those that have drifted first, then the busiest."""
    analyzed: dict[tuple[str, str], list[int]] = defaultdict(_no_weeks)
    flagged: dict[tuple[str, str, str], list[int]] = defaultdict(_no_weeks)
    findings: dict[str, set[str]] = defaultdict(set)
    for day, tally in tallies.items():
        week = (day - window_start(today)).days // 7
        for each in tally.flags if 0 <= week < WEEKS else ():
            analyzed[each.scanner, each.model][week] += each.analyzed
            findings[each.model].update(each.flagged)
            for key, count in each.flagged.items():
                flagged[each.scanner, each.model, key][week] += count
    found = []
    for (scanner, model), images in analyzed.items():
        judged = images[-1] >= LEAST_RECENT and sum(images[:-1]) >= LEAST_PAST
        rates = [_rate(key, flagged[scanner, model, key], images, judged) for key in sorted(findings[model])]
        found.append(Scanner(scanner, model, images, judged, any(rate.drifted for rate in rates), rates))
    return sorted(found, key=lambda each: (not each.drifted, -each.weekly_images[-1], each.scanner))


def has_drifted(flags: int, images: int, past_flags: int, past_images: int) -> bool:
    """A G-test, which holds up better than a z-test where flags are rare."""
    pooled = (flags + past_flags) / (images + past_images)
    cells = [
        (flags, images * pooled),
        (images - flags, images * (1 - pooled)),
        (past_flags, past_images * pooled),
        (past_images - past_flags, past_images * (1 - pooled)),
    ]
    evidence = 2 * sum(seen * math.log(seen / expected) for seen, expected in cells if seen)
    odds = sorted((flags * (past_images - past_flags), past_flags * (images - flags)))
    return evidence >= _LEAST_EVIDENCE and odds[1] >= _LEAST_ODDS_RATIO * odds[0]


def _rate(key: str, flags: list[int], images: list[int], judged: bool) -> FlagRate:
    weekly = [_share(*week) for week in zip(flags, images, strict=True)]
    past = sum(flags[:-1]), sum(images[:-1])
    drifted = judged and has_drifted(flags[-1], images[-1], *past)
    return FlagRate(key, weekly, _share(*past), weekly[-1], drifted)


def _share(flags: int, images: int) -> float | None:
    return round(flags / images, 4) if images else None


def _no_weeks() -> list[int]:
    return [0] * WEEKS

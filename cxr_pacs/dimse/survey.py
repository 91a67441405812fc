"""List every study of some days, from an archive that may cut its answers short without saying so.

An answer is whole if it ended in success and is shorter than the longest one seen, which no limit can be
under. Any other query is split into narrower ones: by day, then by time, then by how an identifier ends.
"""

import string
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from cxr_pacs import uids
from cxr_pacs.dimse.query import Answer, Match
from cxr_pacs.errors import UserError

_DAY_SECONDS = 86400
#: Enough for some 15,000 studies a day under a limit of 25. It stops the splitting if nothing helps.
_QUERIES_PER_DAY = 2000
_CHARACTERS = frozenset(string.digits + string.ascii_letters + "-_./")
_NOT_LITERAL = frozenset("*?\\")
_FIELDS = {"StudyTime": "seconds", "PatientID": "patient", "AccessionNumber": "accession"}

Studies = dict[str, Match]


@dataclass(frozen=True)
class Query:
    first: date
    last: date
    seconds: tuple[int, int] = (0, _DAY_SECONDS)
    #: Patterns: the last characters after a `*`, or a whole value.
    patient: str = "*"
    accession: str = "*"

    def keys(self) -> dict[str, str]:
        times = "-".join(_clock(each, "") if each % _DAY_SECONDS else "" for each in self.seconds)
        return {
            "StudyDate": "-".join(dict.fromkeys(f"{day:%Y%m%d}" for day in (self.first, self.last))),
            "StudyTime": "" if times == "-" else times,
            "PatientID": "" if self.patient == "*" else self.patient,
            "AccessionNumber": "" if self.accession == "*" else self.accession,
            "StudyInstanceUID": "",
            # Only read, never matched on: archives differ in whether "CR" matches a study with "CR\SR".
            "ModalitiesInStudy": "",
        }

    def __str__(self) -> str:
        """Without the patterns, which hold parts of patients' IDs."""
        start, end = (_clock(each, ":") for each in self.seconds)
        return f"{self.first} {start} to {end}"


class Survey:
    """`ask` makes a C-FIND at the study level with the given keys."""

    def __init__(self, ask: Callable[[dict[str, str]], Answer]) -> None:
        self._ask = ask
        #: No archive has a limit of one.
        self._longest = 2
        self._asked: Counter[date] = Counter()
        #: The days or moments whose studies may not all have been listed.
        self.gaps: list[str] = []

    def studies(self, first: date, last: date) -> list[Match]:
        found: Studies = {}
        query = Query(first, last)
        gaps = self._complete(query, self._answer(query, found), found)
        whole_days = {gap.first for gap in gaps if gap.seconds == query.seconds}
        self.gaps += dict.fromkeys(str(gap.first if gap.first in whole_days else gap) for gap in gaps)
        return list(found.values())

    def _answer(self, query: Query, found: Studies) -> Answer:
        self._asked[query.first] += 1
        answer = self._ask(query.keys())
        if answer.failure and not answer.matches:
            self._check_that_queries_work(query)
        self._longest = max(self._longest, len(answer.matches))
        found |= _by_uid(answer.matches)
        return answer

    def _check_that_queries_work(self, query: Query) -> None:
        """A query that matches nothing can't have had too many matches."""
        if failure := self._ask(query.keys() | {"StudyInstanceUID": uids.new_uid()}).failure:
            raise UserError(f"The PACS answers every C-FIND with {failure}. Allow us to query it.")

    def _complete(self, query: Query, answer: Answer, found: Studies) -> list[Query]:
        """Add to `found` what the answer may have left out. Gives the queries where that fails."""
        if not answer.failure and len(answer.matches) < self._longest:
            return []
        if query.first < query.last:
            halves = _halve_days(query)
            return [gap for half in halves for gap in self._complete(half, self._answer(half, found), found)]
        # A key in which the matches differ is the likeliest to part them.
        for keyword in sorted(_FIELDS, key=lambda keyword: len({m[keyword] for m in answer.matches}) == 1):
            if self._asked[query.first] > _QUERIES_PER_DAY:
                return [Query(query.first, query.last)]
            if (gaps := self._split(query, answer.matches, keyword, found)) is not None:
                return gaps
        return [query]

    def _split(self, query: Query, seen: list[Match], keyword: str, found: Studies) -> list[Query] | None:
        """None if the key is of no use: studies lack it, or the archive does not match on it as it should."""
        values = [match[keyword] for match in seen]
        parts = list(_parts(query, keyword, values)) if all(values) else []
        if not parts:
            return None
        within: Studies = {}
        answers = [self._answer(part, within) for part in parts[:2]]
        is_ignored = bool(seen) and all(_by_uid(a.matches).keys() == _by_uid(seen).keys() for a in answers)
        gaps = []
        if not is_ignored:
            answers += [self._answer(part, within) for part in parts[2:]]
            gaps = [gap for pair in zip(parts, answers, strict=True) for gap in self._complete(*pair, within)]
        found |= within
        return None if is_ignored or not (gaps or _by_uid(seen).keys() <= within.keys()) else gaps


def _halve_days(query: Query) -> list[Query]:
    middle = query.first + timedelta((query.last - query.first).days // 2)
    return [replace(query, last=middle), replace(query, first=middle + timedelta(1))]


def _parts(query: Query, keyword: str, values: Sequence[str]) -> Iterator[Query]:
    if keyword == "StudyTime":
        start, end = query.seconds
        if end - start > 1:
            # The halves share their edge, so that no fraction of a second falls between them.
            middle = (start + end) // 2
            yield from (replace(query, seconds=half) for half in ((start, middle), (middle, end)))
        return
    pattern: str = getattr(query, _FIELDS[keyword])
    if pattern.startswith("*") and values:
        # Identifiers start alike and end differently.
        ending = pattern[1:]
        characters = (_CHARACTERS | {c for value in values for c in value}) - _NOT_LITERAL
        for narrower in [*(f"*{c}{ending}" for c in sorted(characters)), *filter(None, [ending])]:
            yield replace(query, **{_FIELDS[keyword]: narrower})  # type: ignore[arg-type]


def _by_uid(matches: list[Match]) -> Studies:
    return {match["StudyInstanceUID"]: match for match in matches if match["StudyInstanceUID"]}


def _clock(seconds: int, separator: str) -> str:
    return separator.join(f"{part:02}" for part in (seconds // 3600, seconds // 60 % 60, seconds % 60))

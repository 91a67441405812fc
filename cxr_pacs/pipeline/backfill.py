"""Pull past radiographs from a PACS into the running listener, newest first and behind live work.

The database says which studies are done, so a run that is stopped at any step resumes by running again.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import date
from enum import StrEnum
from functools import partial
from typing import Protocol, TypeVar

from cxr_pacs.dimse.connection import Unreachable
from cxr_pacs.dimse.query import Archive, Match
from cxr_pacs.dimse.survey import Survey
from cxr_pacs.errors import UserError
from cxr_pacs.peers import Destination
from cxr_pacs.settings import Settings
from cxr_pacs.store import backfill_requests, jobs, processes
from cxr_pacs.store.database import Database
from cxr_pacs.store.files import FileStore

MODALITIES = ("CR", "DX")
#: Enough due jobs to keep the workers in full batches, and few enough to be done in seconds.
QUEUE_DEPTH = 64
_DAYS_AT_ONCE = 8
_FAILURES_IN_A_ROW = 10
_PAUSE_SECONDS = 0.25
#: A PACS may answer a C-MOVE first and send afterwards.
_ARRIVAL_SECONDS = 10

_T = TypeVar("_T")


class Outcome(StrEnum):
    PULLED = "pulled"
    KNOWN = "already here"
    FAILED = "failed"


class Watcher(Protocol):
    def advanced(self, days: float, tally: Counter[Outcome]) -> None: ...

    def waiting(self, reason: str) -> None: ...

    def failed(self, study: Match, reason: str) -> None: ...


class Backfill:
    def __init__(
        self, settings: Settings, database: Database, pacs: Destination, watcher: Watcher, *, silent: bool
    ) -> None:
        self._settings, self._database, self._watcher, self._silent = settings, database, watcher, silent
        self._files, self._archive = FileStore(settings), Archive(settings, pacs)
        self._failures_in_a_row = 0
        self.survey = Survey(lambda keys: self._patiently(partial(self._archive.find, "STUDY", **keys)))
        self.tally: Counter[Outcome] = Counter()

    def run(self, first: date, last: date) -> None:
        self._files.check_exists()
        self._archive.open()  # At the start, a PACS that can't be reached is a mistake, not an outage.
        try:
            for start, end in _periods(first, last):
                studies = filter(_may_hold_radiographs, self.survey.studies(start, end))
                self._pull_all(sorted(studies, key=_taken, reverse=True), (end - start).days + 1)
            self._archive.close()
        finally:
            self._archive.cut()

    def _pull_all(self, studies: list[Match], days: int) -> None:
        for study in studies:
            if outcome := self._pull(study):
                self.tally[outcome] += 1
            self._watcher.advanced(days / len(studies), self.tally)
        if not studies:
            self._watcher.advanced(days, self.tally)

    def _pull(self, study: Match) -> Outcome | None:
        """None for a study that turns out to hold no radiograph."""
        uid = study["StudyInstanceUID"]
        with self._database.read() as connection:
            if backfill_requests.is_needless(connection, uid):
                return Outcome.KNOWN
            is_new = not backfill_requests.exists(connection, uid)
        moves, failure = self._patiently(partial(self._moves, study))
        if not moves and not failure:
            return None
        for move in moves:
            self._wait_for_room()
            failure = self._patiently(partial(self._move, move)) or failure
        if failure := failure or self._await_arrival(uid):
            self._fail(study, failure, is_new)
            return Outcome.FAILED
        with self._database.write(durable=False) as connection:
            backfill_requests.finish(connection, uid)
        self._failures_in_a_row = 0
        return Outcome.PULLED

    def _moves(self, study: Match) -> tuple[list[Match], str | None]:
        """The whole study, or only its radiographs where it may hold a CT or our own results as well."""
        whole = {"StudyInstanceUID": study["StudyInstanceUID"]}
        if (modalities := _modalities(study)) and modalities.issubset(MODALITIES):
            return [whole], None
        series, failure = self._archive.find("SERIES", **whole, SeriesInstanceUID="", Modality="")
        wanted = (each["SeriesInstanceUID"] for each in series if each["Modality"].upper() in MODALITIES)
        moves = [whole | {"SeriesInstanceUID": uid} for uid in dict.fromkeys(wanted) if uid]
        if failure and modalities:
            return [whole], None  # The list of series was cut short, and a radiograph is known to be there.
        return moves, failure

    def _move(self, keys: Match) -> str | None:
        self._archive.open()
        # Committed first: the listener treats any study without this row as live, and reports it.
        with self._database.write() as connection:
            backfill_requests.add(connection, keys["StudyInstanceUID"], silent=self._silent)
        return self._archive.move("SERIES" if "SeriesInstanceUID" in keys else "STUDY", **keys)

    def _await_arrival(self, uid: str) -> str | None:
        deadline = time.monotonic() + min(_ARRIVAL_SECONDS, self._settings.network_timeout)
        while time.monotonic() < deadline:
            with self._database.read() as connection:
                if backfill_requests.has_arrived(connection, uid):
                    return None
            time.sleep(_PAUSE_SECONDS / 5)
        return "the PACS said that it was sent, but nothing arrived"

    def _fail(self, study: Match, reason: str, is_new: bool) -> None:
        self._watcher.failed(study, reason)
        # Those that failed in an earlier run don't count, or ten bad studies would bar the way for good.
        self._failures_in_a_row += is_new
        if self._failures_in_a_row >= _FAILURES_IN_A_ROW:
            raise UserError(
                f"{_FAILURES_IN_A_ROW} studies in a row failed. Check that the PACS has this listener's host "
                f"and port for {self._settings.ae_title}, and look for refusals in the service's log."
            )

    def _wait_for_room(self) -> None:
        while obstacle := self._obstacle():
            self._watcher.waiting(obstacle)
            time.sleep(_PAUSE_SECONDS)

    def _obstacle(self) -> str | None:
        if self._files.is_nearly_full():
            return "The data folder's disk is near `disk_reserve_mb`."
        with self._database.read() as connection:
            alive = processes.alive(connection)
            if not any(each.role == "listener" for each in alive):
                return "No listener is running."
            if len(jobs.due(connection, jobs.WORKERS, QUEUE_DEPTH)) < QUEUE_DEPTH:
                return None
        return "The workers are busy." if any(each.capacity for each in alive) else "No worker is running."

    def _patiently(self, request: Callable[[], _T]) -> _T:
        """A run may take days, so it outlasts a restart of the PACS."""
        failures = 0
        while True:
            try:
                return request()
            except Unreachable as error:
                failures += 1
                self._watcher.waiting(str(error))
                time.sleep(jobs.backoff(failures))


def _periods(first: date, last: date) -> Iterator[tuple[date, date]]:
    for end in range(last.toordinal(), first.toordinal() - 1, -_DAYS_AT_ONCE):
        yield date.fromordinal(max(first.toordinal(), end - _DAYS_AT_ONCE + 1)), date.fromordinal(end)


def _modalities(study: Match) -> set[str]:
    """Empty if the PACS does not say."""
    return set(study["ModalitiesInStudy"].upper().replace("\\", " ").replace(",", " ").split())


def _may_hold_radiographs(study: Match) -> bool:
    return not (modalities := _modalities(study)) or not modalities.isdisjoint(MODALITIES)


def _taken(study: Match) -> tuple[str, str]:
    return study["StudyDate"], study["StudyTime"]

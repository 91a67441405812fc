from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cxr_pacs.dimse.query import Answer
from cxr_pacs.dimse.survey import Survey
from cxr_pacs.errors import UserError
from tests.support.archive import matches

FIRST, LAST = date(2024, 3, 1), date(2024, 3, 8)


def study(number, day=1, time="101500", **others):
    return {
        "StudyInstanceUID": f"1.2.{number}",
        "StudyDate": f"202403{day:02}",
        "StudyTime": time,
        "PatientID": f"PAT-{number:04}",
        "AccessionNumber": f"A{number}",
        "ModalitiesInStudy": "CR",
    } | others


class Limited:
    """`manner` is how it treats a query with too many matches."""

    def __init__(self, studies, limit, manner="silent", ignored=()):
        self.studies, self.limit, self.manner, self.ignored, self.queries = studies, limit, manner, ignored, 0

    def __call__(self, keys):
        self.queries += 1
        used = {keyword: key for keyword, key in keys.items() if key and keyword not in self.ignored}
        found = [each for each in self.studies if all(matches(each[k], key) for k, key in used.items())]
        if len(found) <= self.limit or self.manner == "silent":
            return Answer(found[: self.limit])
        return Answer(found[: self.limit] if self.manner == "says" else [], "status A700")


def survey(archive):
    """The UIDs that were missed, and the gaps that were named."""
    instance = Survey(archive)
    found = [each["StudyInstanceUID"] for each in instance.studies(FIRST, LAST)]
    assert len(found) == len(set(found))
    return {each["StudyInstanceUID"] for each in archive.studies} - set(found), instance.gaps


TIMES = st.sampled_from(["000000", "0830", "115959.999", "120000", "120000.5", "120001", "235959.9", "17"])


@given(st.lists(st.tuples(st.integers(1, 8), TIMES), max_size=40), st.integers(2, 12), st.booleans())
def test_every_study_is_found_under_any_limit(moments, limit, says):
    studies = [study(number, *moment) for number, moment in enumerate(moments)]
    assert survey(Limited(studies, limit, "says" if says else "silent")) == (set(), [])


def test_an_archive_that_refuses_large_queries():
    studies = [study(n, n % 3 + 1, f"{n % 24:02}{n % 60:02}00") for n in range(100)]
    assert survey(Limited(studies, 10, "refuses")) == (set(), [])


def test_an_archive_without_a_limit_is_asked_little():
    archive = Limited([study(n, n % 8 + 1) for n in range(200)], 10**6)
    assert survey(archive) == (set(), [])
    assert archive.queries == 3


@pytest.mark.parametrize(
    ("time", "ignored"),
    [("000000", ()), ("", ()), (None, ("StudyTime",))],
    ids=["one time", "none", "ignored"],
)
def test_patient_ids_part_what_times_cannot(time, ignored):
    studies = [study(n, time=f"10{n:02}00" if time is None else time) for n in range(40)]
    assert survey(Limited(studies, 5, ignored=ignored)) == (set(), [])


def test_accession_numbers_part_one_patients_studies():
    assert survey(Limited([study(n, PatientID="P") for n in range(12)], 5)) == (set(), [])


def test_a_moment_that_cannot_be_split_is_named_and_the_rest_is_found():
    alike = [study(n, 2, PatientID="P7", AccessionNumber="") for n in range(6)]
    missed, gaps = survey(Limited([*alike, study(10, 2, "180000"), study(11, 2), study(12, 5)], 5))
    assert missed == {"1.2.5"}
    (gap,) = gaps
    assert gap.startswith("2024-03-02 10:1") and "P7" not in gap


@pytest.mark.parametrize("manner", ["silent", "says", "refuses"])
def test_a_day_is_named_if_the_archive_matches_on_nothing_else(manner):
    ignored = ("StudyTime", "PatientID", "AccessionNumber")
    archive = Limited([study(n, 3, f"10{n:02}00") for n in range(9)], 5, manner, ignored)
    missed, gaps = survey(archive)
    assert missed and "2024-03-03" in gaps and len(gaps) == 1
    assert archive.queries < 5000


def test_an_archive_that_refuses_every_query_is_not_split_for_ever():
    with pytest.raises(UserError, match="every C-FIND with status 0124"):
        Survey(lambda keys: Answer([], "status 0124")).studies(FIRST, LAST)

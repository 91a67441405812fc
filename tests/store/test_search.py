from datetime import timedelta

import pytest

from cxr_pacs.errors import UserError
from cxr_pacs.store import search as searching
from cxr_pacs.store.search import Search, search
from cxr_pacs.store.tables import now
from tests.support.history import CLEAR, EFFUSION
from tests.support.reports import CORRUPT, KNEE, analyzed

pytest_plugins = ["tests.support.history_fixtures"]


def found(history, **wanted):
    return [study.study_id for study in history.read(search, Search(**wanted)).studies]


def pages(history, **wanted):
    page = history.read(search, Search(**wanted))
    rest = pages(history, **wanted | {"before": page.next}) if page.next else []
    return [[study.study_id for study in page.studies], *rest]


def test_a_study_is_found_by_any_of_its_names(history):
    smith = history.add(CLEAR, patient_name="SMITH^JOHN")
    muller = history.add(CLEAR, patient_name="Müller^Jürgen")
    berg = history.add(CLEAR, patient_name="VAN DEN BERG^EVA")
    for term in (
        "ACC-1",
        " acc-1 ",
        "PAT-1",
        "1.2.1",
        "1.2.1.0",
        "smi",
        "Smith, J",
        "smith john",
        "SMITH^JO",
    ):
        assert found(history, q=term) == [smith], term
    assert found(history, q="müller") == [muller]
    assert found(history, q="van den berg, e") == [berg]
    for term in ("ACC", "sm", "john", "%%%", "S_ITH", "' OR '1'='1"):
        assert found(history, q=term) == [], term


def test_filters(history):
    old = history.add(EFFUSION, ago=timedelta(days=3))
    mixed = history.add(EFFUSION, CORRUPT, delivery="parked")
    failed, knee, waiting = history.add(CORRUPT, delivery="pending"), history.add(KNEE), history.add(None)
    history.add(analyzed({"pleural_effusion_x": 0.9}))
    day = (now() - timedelta(days=3)).date()
    assert found(history, status="failed") == [failed, mixed]
    assert found(history, status="skipped") == [knee]
    assert found(history, status="pending") == [waiting]
    assert found(history, finding="Pleural effusion") == [mixed, old]
    assert found(history, delivery="parked") == [mixed]
    assert found(history, delivery="pending") == [failed]
    assert found(history, received_from=day, received_to=day) == [old]
    assert found(history, q="doe", status="failed", finding="pleural_effusion", delivery="") == [mixed]
    assert found(history, q="doe", delivery="parked") == [mixed]
    with pytest.raises(UserError, match="Did you mean pneumothorax"):
        found(history, finding="pneumotorax")


def test_pages_hold_each_study_once_even_when_times_are_equal(history):
    ids = [history.add(CLEAR) for _ in range(5)][::-1]
    history.sql("UPDATE studies SET received_at = (SELECT min(received_at) FROM studies)")
    assert pages(history, limit=2) == [ids[:2], ids[2:4], ids[4:]]
    assert pages(history, limit=5, q="doe", received_to=now().date()) == [ids]


def test_a_search_for_a_rare_finding_goes_on_past_the_horizon(history, monkeypatch):
    monkeypatch.setattr(searching, "HORIZON", 2)
    ids = [history.add(each) for each in (EFFUSION, CLEAR, CLEAR, EFFUSION, CLEAR)]
    assert pages(history, finding="pleural_effusion") == [[ids[3]], [], [ids[0]]]


def test_so_does_a_search_for_a_common_name_but_not_for_a_rare_one(history, monkeypatch):
    monkeypatch.setattr(searching, "HORIZON", 2)
    monkeypatch.setattr(searching, "COMMON", 1)
    ids = [history.add(CLEAR, patient_name=name) for name in ("RARE^A", "SMITH^A", "DOE", "DOE", "SMITH^B")]
    assert pages(history, q="smith") == [[ids[4]], [ids[1]], []]
    assert pages(history, q="rare") == [[ids[0]]]


def test_a_superseded_study_is_not_listed_but_can_be_looked_up(history):
    wrong = history.add(EFFUSION, number=1, patient_id="WRONG")
    right = history.add(EFFUSION, number=1, patient_id="RIGHT")
    assert found(history) == [right]
    [study] = history.read(search, Search(q="WRONG")).studies
    assert (study.study_id, study.status, study.flagged) == (wrong, "superseded", [])

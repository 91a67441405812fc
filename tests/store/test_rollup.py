from datetime import timedelta

from benchmarks import made_up_site
from cxr_pacs.pipeline.retry import retry
from cxr_pacs.store import rollup
from cxr_pacs.store.overview import overview
from cxr_pacs.store.tally import BOUNDS, quantile
from tests.support.history import CLEAR, EFFUSION
from tests.support.reports import CORRUPT, KNEE, LATERAL

pytest_plugins = ["tests.support.history_fixtures"]


def counted(history):
    history.roll_up()
    return history.read(overview)


def test_the_overview_counts_each_day(history):
    history.add(EFFUSION, LATERAL, seconds=2.1, ago=timedelta(days=2))
    history.add(CLEAR, seconds=2.2)
    failed = history.add(CORRUPT, delivery="pending")
    history.add(KNEE)
    history.add(EFFUSION, ago=timedelta(days=40))
    seen = counted(history)
    assert [day.total for day in seen.days[-3:]] == [1, 0, 3]
    assert seen.studies == {"analyzed": 2, "failed": 1, "skipped": 1}
    assert (seen.skipped, seen.failed) == ({"lateral": 1, "not_chest": 1}, {"corrupt": 1})
    assert seen.turnaround.reports == 2 and 2 < seen.turnaround.median_seconds < 2.25
    assert [each.study_id for each in seen.latest_failures] == [failed]
    [scanner] = seen.scanners
    assert [(rate.finding, rate.past, rate.recent) for rate in scanner.findings] == [
        ("pleural_effusion", 1, 0.5)
    ]


def test_retries_corrections_and_erasures_reach_old_days_but_lower_no_total(history):
    history.add(CORRUPT, ago=timedelta(days=5))
    erased = history.add(EFFUSION, ago=timedelta(days=4))
    history.add(CLEAR, number=9, patient_id="WRONG", ago=timedelta(days=3))
    assert counted(history).studies == {"analyzed": 2, "failed": 1}
    before = history.read(rollup.totals)
    retry(history.database, actor="admin")
    history.erase(erased)
    history.add(CLEAR, number=9, patient_id="RIGHT")
    seen = counted(history)
    assert [day.studies for day in seen.days[-6:]] == [{"pending": 1}, {}, {}, {}, {}, {"analyzed": 1}]
    assert all(history.read(rollup.totals)[name] >= value for name, value in before.items())


def test_backfill_counts_in_the_volume_only(sqlite_history):
    sqlite_history.add(EFFUSION, seconds=4000)
    sqlite_history.sql("UPDATE studies SET priority = 2")
    seen = counted(sqlite_history)
    assert (seen.studies, seen.turnaround.reports, seen.scanners) == ({"analyzed": 1}, 0, [])


def test_an_idle_refresh_writes_nothing(sqlite_history, monkeypatch):
    sqlite_history.add(CLEAR)
    sqlite_history.roll_up()
    monkeypatch.delattr(type(sqlite_history.database), "write")
    assert not rollup.refresh(sqlite_history.database)


def test_two_processes_that_refresh_at_once_count_once(history, monkeypatch):
    count_day = rollup.count_day

    def overtaken(*arguments):
        monkeypatch.undo()
        rollup.refresh(history.database)
        return count_day(*arguments)

    history.add(CLEAR)
    monkeypatch.setattr(rollup, "count_day", overtaken)
    rollup.refresh(history.database)
    assert history.read(rollup.totals)["studies"] == 1


def test_a_site_agrees_with_plain_sql_and_its_changed_scanner_is_marked(history):
    made_up_site.fill(history.database, studies=2500, days=25, scanners=3)
    seen = counted(history)
    assert seen.images == dict(history.sql("SELECT status, count(*) FROM image_results GROUP BY status"))
    marked = [
        (each.scanner[-5:], rate.finding) for each in seen.scanners for rate in each.findings if rate.drifted
    ]
    assert marked == [("ROOM2", "cardiomegaly")]


def test_quantiles():
    histogram = [0] * (len(BOUNDS) + 1)
    assert quantile(histogram, 0.5) is None
    histogram[BOUNDS.index(5)], histogram[-1] = 8, 2
    assert (quantile(histogram, 0.4), quantile(histogram, 0.95)) == (4.5, BOUNDS[-1])

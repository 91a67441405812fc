import json
import os
import pty
import subprocess
import sys

import imagecodecs
import pytest
from pydicom import dcmread
from typer.testing import CliRunner

from cxr_pacs.cli.app import app
from cxr_pacs.errors import UserError
from cxr_pacs.reporting.reading import read_report
from tests.support.radiographs import chest, film_pixels, leg, save


@pytest.fixture(autouse=True)
def films(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "films"
    (folder / "more").mkdir(parents=True)
    save(chest(), folder / "chest.dcm")
    save(leg(), folder / "leg.dcm")
    (folder / "more" / "scan.png").write_bytes(imagecodecs.png_encode(film_pixels()))
    (folder / ".DS_Store").write_bytes(b"litter")
    return folder


def analyze(*arguments, **environment):
    return CliRunner().invoke(app, ["analyze", *arguments], env=environment, catch_exceptions=False)


def lines_of(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_json_has_a_line_per_file_with_the_path_as_it_was_given(films):
    (films / "more" / "loop").symlink_to(films)
    result = analyze("./films", "films//chest.dcm", "--json")
    lines = lines_of(result)
    assert result.exit_code == 0
    assert [(line["path"], line["status"], line["view"]) for line in lines] == [
        ("./films/chest.dcm", "analyzed", "frontal_chest"),
        ("./films/leg.dcm", "skipped", "other"),
        ("./films/more/scan.png", "analyzed", "frontal_chest"),
        ("films//chest.dcm", "analyzed", "frontal_chest"),
    ]
    effusion = lines[0]["findings"]["pleural_effusion"]
    assert effusion["positive"] == (effusion["probability"] >= effusion["threshold"])
    assert lines[2]["findings"] == lines[0]["findings"]
    assert lines[1]["findings"] == {}


def test_bad_files_fail_with_their_cause_and_the_rest_go_on(films):
    (films / "notes.txt").write_text("Not an image")
    (films / "cut.dcm").write_bytes((films / "chest.dcm").read_bytes()[:100_000])
    result = analyze("films/notes.txt", "films/cut.dcm", "missing.dcm", "films/chest.dcm", "--json")
    assert result.exit_code == 1
    codes = [line["reason_code"] for line in lines_of(result)]
    assert codes == ["unknown_format", "truncated", "unreadable_file", None]


def test_one_file_gets_a_table_of_its_findings():
    output = analyze("films/chest.dcm").stdout
    assert all(words in output for words in ("Pleural effusion", "Threshold", "not a medical device"))


def test_a_folder_gets_a_row_per_file_and_names_stay_text(films):
    save(leg(), films / os.fsdecode(b"[red]\x1b[2J\xff"))
    output = analyze("films", COLUMNS="200").stdout
    assert r"films/[red]\x1b[2J\udcff" in output
    assert "2 analyzed, 2 skipped, 0 failed." in output


def test_an_empty_folder_is_an_error(tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(UserError, match="no files in the folder empty"):
        analyze("empty")


def test_settings_apply():
    (line,) = lines_of(analyze("films/chest.dcm", "--json", CXR_PACS_MIN_AGE="90"))
    assert line["reason_code"] == "under_age"


def test_output_holds_the_results_of_chest_studies_and_overwrites_nothing(tmp_path):
    result = analyze("films", "--output", "out", "--json")
    written = {"chest.sr.dcm", "chest.summary.dcm", "chest.summary.png", "scan.summary.png"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == written
    assert "Wrote 4 files to out.\nNo SR for 1 image" in result.stderr
    sr = (tmp_path / "out" / "chest.sr.dcm").read_bytes()
    scores = lines_of(result)[0]["findings"]
    assert read_report(sr).findings
    for finding in read_report(sr).findings:
        assert finding.probability == pytest.approx(scores[finding.key]["probability"], abs=0.005)
    analyze("films/chest.dcm", "--output", "out")
    assert (tmp_path / "out" / "chest.sr.dcm").read_bytes() == sr
    assert (tmp_path / "out" / "chest-2.sr.dcm").exists()


def test_output_has_one_sr_per_study_and_patient(tmp_path):
    for name, patient in (("a", "ONE"), ("b", "TWO"), ("c", "ONE")):
        save(chest(StudyInstanceUID="1.2.3", PatientID=patient), tmp_path / name)
    save(chest(PatientID="THREE", PatientAge="003Y"), tmp_path / "d")
    analyze("a", "b", "c", "d", "--output", "out", CXR_PACS_SUMMARY_IMAGE="false")
    reports = {
        dcmread(path).PatientID: read_report(path.read_bytes()) for path in (tmp_path / "out").iterdir()
    }
    images = {
        key: len({each.sop_instance_uid for each in report.findings}) for key, report in reports.items()
    }
    assert images == {"ONE": 2, "TWO": 1, "THREE": 0}
    assert "under 16" in reports["THREE"].summary


def test_a_terminal_gets_a_progress_bar_while_piped_json_stays_clean_and_torch_stays_out():
    script = "import sys; sys.modules['torch'] = None; from cxr_pacs.cli.app import main; main()"
    terminal, stderr = pty.openpty()
    try:
        command = [sys.executable, "-c", script, "analyze", "films", "--json"]
        environment = os.environ | {"TERM": "xterm"}
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, env=environment, check=True)
        assert b"Analyzing" in os.read(terminal, 4096)
    finally:
        os.close(terminal)
        os.close(stderr)
    assert len(lines_of(result)) == 3

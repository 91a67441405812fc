"""Every kind of object that we send, before three validators that share no code with us."""

import subprocess
from pathlib import Path

import pytest
from pydicom import dcmread, uid

from cxr_pacs.findings import FINDINGS
from cxr_pacs.inference.assessment import Score
from cxr_pacs.inference.classifier import UNCALIBRATED
from cxr_pacs.reporting import codes
from cxr_pacs.reporting.content import Kind, Reference, ReportedImage, StudyReport
from cxr_pacs.reporting.results import build_results
from cxr_pacs.reporting.transcode import SR_CLASSES, TRANSFER_SYNTAXES, acceptable_classes, transcode
from tests.support import needs
from tests.support.radiographs import CHEST
from tests.support.reports import (
    CHARACTER_SETS,
    CORRUPT,
    HEADER,
    KNEE,
    LATERAL,
    analyzed,
    reference,
    results,
    spot,
    write_source,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom.charset")

PIXELMED = Path("/usr/share/java/pixelmed.jar")
# PixelMed's rules are a larger stylesheet than a current JDK compiles by default.
JAVA_OPTIONS = [f"-Djdk.xml.xpath{limit}Limit=0" for limit in ("TotalOp", "ExprOp", "ExprGrp")]


def _cases(folder):
    plain = analyzed(findings={}, not_assessed=("hernia",))
    one = analyzed(findings={"edema": Score(0.001, 0.02)})
    every = analyzed(dict.fromkeys([*FINDINGS, "a_finding_that_a_site_taught_it"], 0.5), not_assessed=())
    mapped = analyzed({"mass": 0.5}, heat_maps={"mass": spot(3, 3)}, warnings=(UNCALIBRATED,))
    source = write_source(folder)
    earlier = Reference("1.2.826.0.1.2", uid.Comprehensive3DSRStorage, "1.2.826.0.1.2.1")
    yield "full", results(source, mapped, LATERAL, KNEE, one, number=2, replaces=(earlier,))
    yield "short", results(source, CORRUPT)
    yield "withdrawn", results(source, number=2, replaces=(earlier,))
    yield "vocabulary", results(source, every, kinds=[Kind.SR])
    yield "unflagged", results(CHEST, analyzed())
    strangers = (
        ReportedImage(reference(1, "1.2.826.0.1.99"), plain),
        ReportedImage(reference(2, uid.GrayscaleSoftcopyPresentationStateStorage), KNEE),
        ReportedImage(Reference("", "", ""), CORRUPT),
    )
    yield "strangers", build_results(StudyReport(source, strangers), list(Kind))
    bare = dict.fromkeys(HEADER.keys() - {"StudyInstanceUID"})
    yield "bare", results(write_source(folder, **bare), plain)
    odd = {"PatientSex": "U", "PatientBirthDate": "00000000", "StudyDate": "2024-01-02", "StudyTime": "9:5"}
    misspelt = {"SpecificCharacterSet": "ISO IR 100", "PatientName": b"M\xfcller^J"}
    yield "odd", results(write_source(folder, **odd, **misspelt), plain)
    for case, (declared, name) in CHARACTER_SETS.items():
        yield case, results(write_source(folder, SpecificCharacterSet=declared, PatientName=name), plain)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """By kind. The full and the short report are there in every class and syntax."""
    folder = tmp_path_factory.mktemp("objects")
    paths = {kind: [] for kind in Kind}
    for case, objects in _cases(folder):
        for number, result in enumerate(objects):
            classes = acceptable_classes(result.reference.sop_class_uid)
            forms = [(sop_class, syntax) for sop_class in classes for syntax in TRANSFER_SYNTAXES]
            for index, form in enumerate(forms if case in ("full", "short") else forms[:1]):
                paths[result.kind].append(folder / f"{case}-{number}-{index}.dcm")
                paths[result.kind][-1].write_bytes(transcode(result.data, *form))
    return paths


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=240)
    return done.returncode, done.stdout, done.stderr


def lines(output, *starts):
    return [line for line in output.splitlines() if line.startswith(starts)]


def test_dciodvfy(files):
    recognised = set()
    for path in files[Kind.SR] + files[Kind.SUMMARY]:
        _, _, output = run(needs.program("dciodvfy"), path)
        assert not lines(output, "Error", "Abort"), path.name
        recognised.update(line for line in output.splitlines() if " " not in line)
    assert recognised == {"Comprehensive3DSR", "ComprehensiveSR", "EnhancedSR", "SCImage"}


def test_dsrdump(files):
    for path in files[Kind.SR]:
        status, output, complaints = run(needs.program("dsrdump"), path)
        assert (status, lines(complaints, "E:", "F:")) == (0, []), path.name
        assert codes.TITLE.meaning in output


def _with_the_usual_title(path):
    """PixelMed checks the rows of TID 1500 only under a title that it knows."""
    document = dcmread(path)
    title = document.ConceptNameCodeSequence[0]
    title.CodeValue, title.CodingSchemeDesignator = "126000", "DCM"
    title.CodeMeaning = "Imaging Measurement Report"
    document.save_as(path.with_suffix(".retitled"))
    return path.with_suffix(".retitled")


def test_pixelmed(files):
    if not PIXELMED.exists():
        needs.missing("pixelmed-apps is not installed")
    by_name = {path.stem: path for path in files[Kind.SR]}
    # Each file takes about a second, so not every class is paired with every case and syntax.
    paths = [
        path for name, path in by_name.items() if name.endswith("-0-0") or name in ("full-0-3", "full-0-4")
    ]
    paths += [_with_the_usual_title(by_name[name]) for name in ("full-0-0", "short-0-5", "strangers-0-0")]
    driver = Path(__file__).with_name("ValidateReports.java")
    quick = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    status, output, complaints = run(
        needs.program("java"), *quick, *JAVA_OPTIONS, "-cp", PIXELMED, driver, *paths
    )
    assert status == 0, complaints
    verdicts = dict(zip(paths, output.split("\f")[1:], strict=True))
    for path, verdict in verdicts.items():
        assert not lines(verdict, "Error"), path.name
        assert "Found Root Template TID_1500" in verdict
        if path.suffix == ".retitled":
            assert '"Imaging Measurements"): Content Item not in template' not in verdict
    assert {dcmread(path).SOPClassUID for path in paths} == set(SR_CLASSES)

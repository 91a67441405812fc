from cxr_pacs.reporting.reading import read_report
from tests.support import labelled, radiographs
from tests.support.pacs import Pacs
from tests.support.service import Service


def test_chexperts_labels_and_a_taught_finding_reach_the_pacs_in_an_sr(tmp_path):
    files = sorted(labelled.chexpert_folder().rglob("*.jpg"))
    rows = [[file, int(number % 3 == 0)] for number, file in enumerate(files)]
    table = labelled.write_csv(tmp_path / "labels.csv", [["file", "Central venous catheter"], *rows])
    lesson = ["--finding", "Central venous catheter", "--copies", 0, "--model", labelled.chexpert_bundle()]
    labelled.model("adapt", table, *lesson, "--out", tmp_path / "bundle")

    with (
        Pacs() as pacs,
        Service(tmp_path, pacs=pacs.address, model=tmp_path / "bundle", workers=1) as service,
    ):
        service.send(radiographs.chest())
        service.wait_until_done()
        reports = [
            data for data, found in zip(pacs.received, pacs.objects(), strict=True) if found.Modality == "SR"
        ]
        stored = service.results()[0]["findings"]

    report = read_report(reports[0])
    assert {found.key for found in report.findings} == {
        "pleural_effusion",
        "cardiomegaly",
        "central_venous_catheter",
    }
    assert {"fracture", "support_devices", "mass"} <= set(report.not_assessed)
    assert not stored["no_finding"]["positive"]

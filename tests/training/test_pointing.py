from pathlib import Path

import numpy as np

from cxr_pacs.inference.bundle import Bundle
from cxr_pacs.training.pointing import hit_rates, peak
from tests.support import labelled


def test_the_peak_is_x_then_y():
    cells = np.zeros((4, 4))
    cells[3, 0] = 1
    assert peak(cells).tolist() == [0.125, 0.875]


def test_peaks_are_measured_beside_the_best_fixed_point():
    left, right = (0.1, 0.1, 0.2, 0.2), (0.6, 0.1, 0.2, 0.2)
    boxes = {Path(f"{number}_0.png"): [box] for number, box in enumerate([left, left, left, right])}
    rates = hit_rates(boxes, dict.fromkeys(boxes, np.array([0.7, 0.2])))
    assert (rates["peak"].value, rates["usual_place"].value) == (0.25, 0.75)


def test_only_maps_that_hit_are_turned_on(tmp_path):
    files = sorted(labelled.chexpert_folder().rglob("*.jpg"))[:20]
    rows = [
        [file, *box]
        for file in files
        for box in (["Effusion", 0, 0, 1024, 1024], ["Cardiomegaly", 0, 0, 9, 9])
    ]
    table = labelled.write_csv(tmp_path / "boxes.csv", [["Image Index", "Finding Label", *"xywh"], *rows])
    labelled.model("check-maps", table, "--model", labelled.chexpert_bundle(), "--out", tmp_path / "out")
    findings = Bundle.load(tmp_path / "out").manifest.findings
    assert [key for key, spec in findings.items() if spec.heat_map] == ["pleural_effusion"]

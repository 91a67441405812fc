"""CPU time and size of a study's result objects, beside the same report built with highdicom each time.

python benchmarks/reports.py
"""

import time
from collections.abc import Callable
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from random import Random
from statistics import median

import data_store
import highdicom as hd
import numpy as np
from pydicom import dcmread

from cxr_pacs.findings import FINDINGS
from cxr_pacs.inference.assessment import Assessment, Score, Status
from cxr_pacs.reporting import codes, wording
from cxr_pacs.reporting.content import Kind, Reference, ReportedImage, StudyReport
from cxr_pacs.reporting.results import build_results

CHEST = Path(data_store.__file__).parent / "data" / "RG1_UNCR.dcm"
SOURCE = dcmread(CHEST)
REFERENCE = Reference(SOURCE.SeriesInstanceUID, SOURCE.SOPClassUID, SOURCE.SOPInstanceUID)
PICTURE = (255 - (SOURCE.pixel_array[::2, ::2] >> 7)).astype(np.uint8)
HEAT = np.outer(*[np.exp(-((np.arange(14) - 8) ** 2) / 8)] * 2).tolist()
RUNS = 50


def assessment(seed: int) -> Assessment:
    """Fourteen findings whose scores differ from study to study. The first is flagged."""
    random = Random(seed)
    findings = {key: Score(random.random() ** 4, 0.4) for key, entry in FINDINGS.items() if entry.nih}
    findings["atelectasis"] = Score(random.uniform(0.4, 1), 0.4)
    return Assessment(Status.ANALYZED, findings=findings, model_name="a", model_version="1", picture=PICTURE)


def ours(kind: Kind, assessed: Assessment) -> bytes:
    return build_results(StudyReport(CHEST, (ReportedImage(REFERENCE, assessed),)), [kind])[0].data


def plain_highdicom(assessed: Assessment) -> bytes:
    """The measurement groups alone: no summary, and no check of the final bytes."""
    source = dcmread(CHEST, stop_before_pixels=True)
    algorithm = hd.sr.AlgorithmIdentification(*wording.model(assessed))
    groups = [
        hd.sr.MeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(hd.UID(), row.name),
            finding_type=codes.of_finding(row.key),
            measurements=[
                hd.sr.Measurement(name, value, codes.ZERO_TO_ONE, algorithm_id=algorithm)
                for name, value in ((codes.PROBABILITY, row.probability), (codes.THRESHOLD, row.threshold))
            ],
            source_images=[hd.sr.SourceImageForMeasurementGroup.from_source_image(source)],
        )
        for row in wording.rows(assessed)
    ]
    content = hd.sr.MeasurementReport(hd.sr.ObservationContext(), codes.IMAGING_PROCEDURE, groups)
    output = BytesIO()
    hd.sr.Comprehensive3DSR([source], content, hd.UID(), 1, hd.UID(), 1).save_as(output)
    return output.getvalue()


def measure(name: str, build: Callable[[Assessment], bytes]) -> None:
    seconds = []
    for assessed in map(assessment, range(RUNS)):
        start = time.process_time()
        data = build(assessed)
        seconds.append(time.process_time() - start)
    print(f"{name:32}{median(seconds) * 1000:7.1f} ms{len(data) / 1000:8.0f} kB")


if __name__ == "__main__":
    measure("SR", lambda assessed: ours(Kind.SR, assessed))
    measure("SR, highdicom each time", plain_highdicom)
    measure("Summary, no heat map", lambda assessed: ours(Kind.SUMMARY, assessed))
    measure(
        "Summary, one heat map", lambda a: ours(Kind.SUMMARY, replace(a, heat_maps={"atelectasis": HEAT}))
    )

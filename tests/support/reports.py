"""Sources and assessments to build reports from, without a model."""

from io import BytesIO

import numpy as np
from pydicom import dcmread
from pydicom.uid import DigitalXRayImageStorageForPresentation, ExplicitVRLittleEndian

from cxr_pacs.findings import FINDINGS
from cxr_pacs.inference.assessment import Assessment, Score, Status, View
from cxr_pacs.reporting import encoding
from cxr_pacs.reporting.content import Kind, Reference, ReportedImage, StudyReport
from cxr_pacs.reporting.results import build_results

HEADER = {
    "SOPClassUID": DigitalXRayImageStorageForPresentation,
    "SOPInstanceUID": "1.2.826.0.1.1.1.1",
    "SeriesInstanceUID": "1.2.826.0.1.1.1",
    "StudyInstanceUID": "1.2.826.0.1.1",
    "PatientName": "Doe^Jane",
    "PatientID": "P-1",
    "IssuerOfPatientID": "GENERAL",
    "PatientBirthDate": "19600229",
    "PatientSex": "F",
    "AccessionNumber": "A-1",
    "StudyID": "S-1",
    "StudyDate": "20240102",
    "StudyTime": "101112",
    "SeriesNumber": "1",
}
#: A declaration, and a name in it.
CHARACTER_SETS = {
    "Latin-1": ("ISO_IR 100", "Müller^Jörg".encode("latin-1")),
    "Cyrillic": ("ISO_IR 144", "Иванов^Юрий".encode("iso8859-5")),
    "UTF-8": ("ISO_IR 192", "王^小東".encode()),
    "Japanese": ("\\ISO 2022 IR 87", "山田^太郎".encode("iso2022_jp")),
    "Korean": (
        "\\ISO 2022 IR 149",
        b"\x1b$)C" + "홍".encode("euc_kr") + b"^\x1b$)C" + "길동".encode("euc_kr"),
    ),
}
LATERAL = Assessment(Status.SKIPPED, View.LATERAL_CHEST, "lateral", "It is a lateral view.", owes_report=True)
CORRUPT = Assessment(Status.FAILED, None, "corrupt", "The pixel data is cut short.", owes_report=True)
KNEE = Assessment(Status.SKIPPED, View.OTHER, "not_chest", "It is not a chest radiograph.")


def write_source(folder, **changes):
    """A header with exactly these bytes, valid or not. None leaves an attribute out."""
    values = {key: value for key, value in (HEADER | changes).items() if value is not None}
    meta = encoding.file_header(HEADER["SOPClassUID"], HEADER["SOPInstanceUID"], ExplicitVRLittleEndian)
    path = folder / "source.dcm"
    path.write_bytes(meta + encoding.item(**values))
    return path


def spot(row, column, size=10):
    rows, columns = np.mgrid[:size, :size]
    return np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / 4).tolist()


def analyzed(probabilities=None, **fields):
    """Twelve findings below a threshold of 0.4, but for those given."""
    keys = [key for key, entry in FINDINGS.items() if entry.nih and key not in ("hernia", "pneumonia")]
    values = {key: 0.011 * (index + 1) for index, key in enumerate(keys)} | (probabilities or {})
    defaults = {
        "findings": {key: Score(value, 0.4) for key, value in values.items()},
        "not_assessed": ("hernia", "pneumonia"),
        "model_name": "test-model",
        "model_version": "1.2",
        "picture": np.full((1024, 1000), 100, np.uint8),
    }
    return Assessment(Status.ANALYZED, View.FRONTAL_CHEST, owes_report=True, **(defaults | fields))


def reference(number, sop_class_uid=DigitalXRayImageStorageForPresentation):
    return Reference(HEADER["SeriesInstanceUID"], sop_class_uid, f"{HEADER['SeriesInstanceUID']}.{number}")


def study(source, *assessments, **fields):
    images = (ReportedImage(reference(number), entry) for number, entry in enumerate(assessments, 1))
    return StudyReport(source, tuple(images), **fields)


def results(source, *assessments, kinds=tuple(Kind), **fields):
    return build_results(study(source, *assessments, **fields), kinds)


def parsed(result):
    return dcmread(BytesIO(result.data))

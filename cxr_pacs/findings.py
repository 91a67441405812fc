"""The vocabulary: each finding's key, display name, code, and its name in each public data set."""

from typing import NamedTuple

PRIVATE_SCHEME = "99CXRPACS"


class Finding(NamedTuple):
    key: str
    name: str
    scheme: str
    code: str
    nih: str | None = None
    chexpert: str | None = None


# Codes are pinned here because pydicom's Cardiomegaly and Edema are other disorders.
_VOCABULARY = (
    Finding("atelectasis", "Atelectasis", "SCT", "46621007", "Atelectasis", "Atelectasis"),
    Finding("cardiomegaly", "Cardiomegaly", "SCT", "8186001", "Cardiomegaly", "Cardiomegaly"),
    Finding("consolidation", "Consolidation", "SCT", "95436008", "Consolidation", "Consolidation"),
    Finding("edema", "Pulmonary edema", "SCT", "19242006", "Edema", "Edema"),
    Finding("emphysema", "Pulmonary emphysema", "SCT", "87433001", "Emphysema"),
    Finding("fibrosis", "Fibrosis of lung", "SCT", "51615001", "Fibrosis"),
    Finding("hernia", "Diaphragmatic hernia", "SCT", "39839004", "Hernia"),
    Finding("infiltration", "Infiltrate", "DCM", "112121", "Infiltration"),
    Finding("mass", "Mass", "SCT", "4147007", "Mass"),
    Finding("nodule", "Nodule", "SCT", "27925004", "Nodule"),
    Finding("pleural_effusion", "Pleural effusion", "SCT", "60046008", "Effusion", "Pleural Effusion"),
    Finding("pleural_thickening", "Pleural thickening", "RADLEX", "RID34771", "Pleural_Thickening"),
    Finding("pneumonia", "Pneumonia", "SCT", "233604007", "Pneumonia", "Pneumonia"),
    Finding("pneumothorax", "Pneumothorax", "SCT", "36118008", "Pneumothorax", "Pneumothorax"),
    Finding("tuberculosis", "Pulmonary tuberculosis", "SCT", "154283005"),
    Finding(
        "enlarged_cardiomediastinum",
        "Enlarged cardiomediastinum",
        PRIVATE_SCHEME,
        "ENLARGED_CM",
        chexpert="Enlarged Cardiomediastinum",
    ),
    Finding("lung_opacity", "Abnormal opacity", "DCM", "112033", chexpert="Lung Opacity"),
    Finding("lung_lesion", "Lesion", "SCT", "52988006", chexpert="Lung Lesion"),
    Finding(
        "pleural_other", "Other pleural finding", PRIVATE_SCHEME, "PLEURAL_OTHER", chexpert="Pleural Other"
    ),
    Finding("fracture", "Fracture", "SCT", "125605004", chexpert="Fracture"),
    Finding("support_devices", "Support devices", PRIVATE_SCHEME, "DEVICES", chexpert="Support Devices"),
    Finding("no_finding", "No finding", PRIVATE_SCHEME, "NO_FINDING", chexpert="No Finding"),
)
FINDINGS = {entry.key: entry for entry in _VOCABULARY}


def finding(key: str) -> Finding:
    """The entry for a key. A finding that a site taught its own model gets a private code."""
    return FINDINGS.get(key) or Finding(key, key.replace("_", " ").capitalize(), PRIVATE_SCHEME, key.upper())

"""The coded concepts of a report, other than the findings' own."""

from pydicom.sr.coding import Code

from cxr_pacs.findings import PRIVATE_SCHEME, finding
from cxr_pacs.reporting import wording
from cxr_pacs.reporting.encoding import plain

# CID 7021 is extensible. Under its usual title, DCM 126000, OHIF looks for geometry and shows no text.
TITLE = Code("AI_REPORT", PRIVATE_SCHEME, "Chest X-ray AI report")
SUMMARY = Code("55112-7", "LN", "Summary")
PROCEDURE_REPORTED = Code("121058", "DCM", "Procedure reported")
# LN 43468-8 is closer, but PixelMed's validator predates its entry in CID 100 and calls it an error.
IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
IMAGE_LIBRARY = Code("111028", "DCM", "Image Library")
IMAGE_LIBRARY_GROUP = Code("126200", "DCM", "Image Library Group")
SOURCE = Code("260753009", "SCT", "Source")
IMAGING_MEASUREMENTS = Code("126010", "DCM", "Imaging Measurements")
MEASUREMENT_GROUP = Code("125007", "DCM", "Measurement Group")
TRACKING_IDENTIFIER = Code("112039", "DCM", "Tracking Identifier")
TRACKING_UID = Code("112040", "DCM", "Tracking Unique Identifier")
SOURCE_OF_MEASUREMENT = Code("121112", "DCM", "Source of Measurement")

FLAGGED = Code("121071", "DCM", "Finding")
BELOW_THRESHOLD = Code("373572006", "SCT", "Clinical finding absent")
NOT_ASSESSED = Code("NOT_ASSESSED", PRIVATE_SCHEME, "Not assessed")
PROBABILITY = Code("122157", "DCM", "Probability")
#: In place of the probability, for a model that is not calibrated.
CERTAINTY = Code("111012", "DCM", "Certainty of Finding")
THRESHOLD = Code("THRESHOLD", PRIVATE_SCHEME, "Threshold")
ZERO_TO_ONE = Code("{0:1}", "UCUM", "range: 0:1")
PERCENT = Code("%", "UCUM", "Percent")
LUNG = Code("39607008", "SCT", "Lung")
#: Findings whose own codes name no organ.
IN_THE_LUNG = frozenset({"mass", "nodule", "lung_lesion"})

WARNING = Code("WARNING", PRIVATE_SCHEME, "Warning")
SKIPPED = Code("SKIPPED", PRIVATE_SCHEME, "Not analyzed")
MODEL = Code("MODEL", PRIVATE_SCHEME, "Model")
PROCESSING_ALGORITHM = Code("109102", "DCM", "Processing Equipment")

OUTCOME = Code("111017", "DCM", "CAD Processing and Findings Summary")
NOTHING_RAN = Code("111245", "DCM", "No algorithms succeeded; without findings")
#: By whether any image failed, and whether anything is flagged.
OUTCOMES = {
    (False, False): Code("111241", "DCM", "All algorithms succeeded; without findings"),
    (False, True): Code("111242", "DCM", "All algorithms succeeded; with findings"),
    (True, False): Code("111243", "DCM", "Not all algorithms succeeded; without findings"),
    (True, True): Code("111244", "DCM", "Not all algorithms succeeded; with findings"),
}


def of_finding(key: str) -> Code:
    entry = finding(key)
    return Code(plain(entry.code), entry.scheme, wording.name(key))

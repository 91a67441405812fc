"""From a study's assessments to the objects that go back to the PACS."""

from collections.abc import Collection

from highdicom._standard_utils import get_module_attribute_map

from cxr_pacs.inference.eligibility import study_owes_report
from cxr_pacs.reporting.content import Kind, ResultObject, StudyReport
from cxr_pacs.reporting.identity import Identity
from cxr_pacs.reporting.sr import build_sr, document_template
from cxr_pacs.reporting.summary import build_summaries, capture_template


def prepare() -> None:
    """Build the templates now, and let go of the 80 MB of tables that highdicom loads for it."""
    document_template()
    for colour in (False, True):
        capture_template(colour=colour)
    get_module_attribute_map.cache_clear()


def build_results(report: StudyReport, kinds: Collection[Kind]) -> list[ResultObject]:
    """One SR, then a summary image for each analysed image that has a picture.

    A study with no chest radiograph in it gets nothing. Raises `UnreportableStudy` if the source does
    not say which study it belongs to, and `OSError` if its file cannot be opened.
    """
    if not (report.replaces or study_owes_report([image.assessment for image in report.images])):
        return []
    identity = Identity.read(report.source)
    results = [build_sr(report, identity)] if Kind.SR in kinds else []
    if Kind.SUMMARY in kinds:
        results += build_summaries(report, identity)
    return results

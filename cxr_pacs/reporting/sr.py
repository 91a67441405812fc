"""The structured report: TID 1500 in a Comprehensive 3D SR, encoded as IHE AI Results describes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

import highdicom as hd
from pydicom.sr.coding import Code
from pydicom.uid import Comprehensive3DSRStorage

from cxr_pacs import PRODUCT, uids
from cxr_pacs.findings import PRIVATE_SCHEME
from cxr_pacs.inference.assessment import Status
from cxr_pacs.reporting import codes, instances, wording
from cxr_pacs.reporting import sr_items as items
from cxr_pacs.reporting.content import Kind, Reference, ResultObject, StudyReport
from cxr_pacs.reporting.encoding import Template, Value, item
from cxr_pacs.reporting.identity import Identity


def build_sr(report: StudyReport, identity: Identity) -> ResultObject:
    study = identity.elements["StudyInstanceUID"]
    values: dict[str, Value] = {"ContentSequence": list(_content(report))}
    if evidence := _hierarchy(study, (image.reference for image in report.images)):
        values["CurrentRequestedProcedureEvidenceSequence"] = evidence
    if report.replaces:
        values["PredecessorDocumentsSequence"] = _hierarchy(study, report.replaces)
    reference = Reference(uids.new_uid(), Comprehensive3DSRStorage, uids.new_uid())
    return instances.finish(Kind.SR, document_template(), reference, report, identity, **values)


@cache
def document_template() -> Template:
    root = hd.sr.ContainerContentItem(codes.TITLE, is_content_continuous=False, template_id="1500")
    root.ContentSequence = hd.sr.ContentSequence([hd.sr.TextContentItem(codes.SUMMARY, "-", items.CONTAINS)])
    scheme = hd.coding_schemes.CodingSchemeIdentificationItem(
        PRIVATE_SCHEME, name=f"{PRODUCT} private codes", responsible_organization=PRODUCT
    )
    document = hd.sr.Comprehensive3DSR(
        evidence=[instances.blank_image()],
        content=root,
        record_evidence=False,
        is_complete=True,
        coding_schemes=[scheme],
        **instances.COMMON_ARGUMENTS,
    )
    return Template(document, without=["ContributingEquipmentSequence"])


def _content(report: StudyReport) -> Iterator[bytes]:
    # The order of TID 1500 is not significant, so what people read comes before what programs need.
    yield items.text(codes.SUMMARY, "\r\n".join(wording.summary(report)))
    yield items.container(codes.IMAGING_MEASUREMENTS, _groups(report))
    for warning in wording.warnings(report):
        yield items.text(codes.WARNING, warning)
    for sentence, images in wording.skipped_by_reason(report.skipped).items():
        sources = (items.source(codes.SOURCE, image.reference, items.INFERRED_FROM) for image in images)
        yield items.text(codes.SKIPPED, sentence, (entry for source in sources for entry in source))
    for name, version in instances.models(report):
        yield items.text(codes.MODEL, f"{name}, version {version}")
    yield items.code(codes.OUTCOME, _outcome(report))
    yield from items.context()
    yield _image_library(report)


def _groups(report: StudyReport) -> list[bytes]:
    """One TID 1501 group for each finding of each image: flagged, then the others, then not assessed."""
    flagged: list[bytes] = []
    below: list[bytes] = []
    unassessed: list[bytes] = []
    for prefix, image in wording.labelled(report):
        source = items.source(codes.SOURCE_OF_MEASUREMENT, image.reference)
        model = wording.model(image.assessment)
        calibrated = wording.is_calibrated(image.assessment)
        name, unit = (
            (codes.PROBABILITY, codes.ZERO_TO_ONE) if calibrated else (codes.CERTAINTY, codes.PERCENT)
        )
        for row in wording.rows(image.assessment):
            details = [
                items.score(name, row.probability, unit, model),
                items.score(codes.THRESHOLD, row.threshold, unit, model),
                *source,
            ]
            if row.flagged:
                flagged.append(_group(f"{prefix}{row.name}, flagged", codes.FLAGGED, row.key, details))
            else:
                label = f"{prefix}{row.name}, below threshold"
                below.append(_group(label, codes.BELOW_THRESHOLD, row.key, details))
        for key in wording.not_assessed(image.assessment):
            label = f"{prefix}{wording.name(key)}, not assessed"
            unassessed.append(_group(label, codes.NOT_ASSESSED, key, source))
    return flagged + below + unassessed


def _group(label: str, verdict: Code, key: str, details: list[bytes]) -> bytes:
    site = items.lung_site() if key in codes.IN_THE_LUNG else []
    content = [*items.tracking(label), items.code(verdict, codes.of_finding(key)), *site, *details]
    return items.container(codes.MEASUREMENT_GROUP, content, ObservationUID=uids.new_uid())


def _outcome(report: StudyReport) -> Code:
    if not report.analyzed:
        return codes.NOTHING_RAN
    failed = any(image.assessment.status == Status.FAILED for image in report.skipped)
    flagged = any(row.flagged for image in report.analyzed for row in wording.rows(image.assessment))
    return codes.OUTCOMES[failed, flagged]


def _image_library(report: StudyReport) -> bytes:
    """TID 1600, without descriptors: the images' files may be gone."""
    images = [
        image.reference for image in report.images if image.is_chest and items.is_image(image.reference)
    ]
    entries = [entry for reference in images for entry in items.source(codes.SOURCE, reference)]
    groups = [items.container(codes.IMAGE_LIBRARY_GROUP, entries)] if entries else []
    return items.container(codes.IMAGE_LIBRARY, groups)


def _hierarchy(study_uid: Value, references: Iterable[Reference]) -> list[bytes]:
    """The Hierarchical SOP Instance Reference Macro, for instances of one study."""
    by_series = defaultdict(list)
    for reference in dict.fromkeys(references):
        if reference.is_complete:
            by_series[reference.series_instance_uid].append(items.instance(reference))
    series = [item(SeriesInstanceUID=uid, ReferencedSOPSequence=found) for uid, found in by_series.items()]
    return [item(StudyInstanceUID=study_uid, ReferencedSeriesSequence=series)] if series else []

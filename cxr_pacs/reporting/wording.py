"""The words and numbers that a reader sees, the same in the SR and on the summary image."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from cxr_pacs.findings import finding
from cxr_pacs.inference.assessment import Assessment, Score
from cxr_pacs.inference.classifier import UNCALIBRATED
from cxr_pacs.reporting.content import ReportedImage, StudyReport
from cxr_pacs.reporting.encoding import plain

NOTICE = "AI-generated and unverified. Research software, not a medical device."
NOTHING_FLAGGED = "None of the assessed findings reached its threshold."
NOT_EXCLUDED = "This does not rule out disease."
NOT_ANALYZED = "Not analyzed: no finding was assessed in this study."

# A flag on "no finding" would call the study normal.
_NEVER_SHOWN = "no_finding"


class Row(NamedTuple):
    """One assessed finding, rounded for display."""

    key: str
    name: str
    probability: float
    threshold: float
    flagged: bool


def name(key: str) -> str:
    return plain(finding(key).name)[:64]


def rows(assessment: Assessment) -> list[Row]:
    """Flagged findings, then the others; each most probable first."""
    shown = [item for item in assessment.findings.items() if item[1].reported and item[0] != _NEVER_SHOWN]
    shown.sort(key=lambda item: (not item[1].positive, -item[1].probability))
    return [Row(key, name(key), *_rounded(score), bool(score.positive)) for key, score in shown]


def not_assessed(assessment: Assessment) -> list[str]:
    """Leaves out what was scored, even if it is kept out of reports."""
    return [key for key in assessment.not_assessed if key != _NEVER_SHOWN and key not in assessment.findings]


def _rounded(score: Score) -> tuple[float, float]:
    """To about two figures, or as many more as it takes for the numbers to agree with the flag."""
    values = float(score.probability), float(score.threshold)
    for extra in range(4):
        probability, threshold = (round(value, (2 if value >= 0.1 else 3) + extra) for value in values)
        if threshold > 0 and (probability >= threshold) == score.positive:
            break
    return probability, threshold


def percent(value: float) -> str:
    """Rounding never claims certainty."""
    return "<0.1%" if value == 0 else ">99%" if value == 1 else f"{value * 100:g}%"


def is_calibrated(assessment: Assessment) -> bool:
    return UNCALIBRATED not in assessment.warnings


def model(assessment: Assessment) -> tuple[str, str]:
    return plain(assessment.model_name or "") or "unknown", plain(assessment.model_version or "") or "unknown"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def image_label(position: int, total: int) -> str:
    return f"Image {position} of {total}" if total > 1 else ""


def skipped_by_reason(images: Sequence[ReportedImage]) -> dict[str, list[ReportedImage]]:
    """One sentence for each reason, so that a CT in the same study takes one line and not a thousand."""
    groups = defaultdict(list)
    for image in images:
        groups[plain(image.assessment.reason or "") or "No reason was recorded."].append(image)
    return {f"{count(len(group), 'image')} skipped: {reason}": group for reason, group in groups.items()}


def replacement(report: StudyReport) -> list[str]:
    return [f"Report {report.number}: replaces the earlier AI report."] if report.replaces else []


def labelled(report: StudyReport) -> list[tuple[str, ReportedImage]]:
    """The analysed images, each with what to put before a sentence about it."""
    images = report.analyzed
    labels = (image_label(position, len(images)) for position in range(1, len(images) + 1))
    return [(label and f"{label}: ", image) for label, image in zip(labels, images, strict=True)]


def warnings(report: StudyReport) -> list[str]:
    return [
        prefix + text
        for prefix, image in labelled(report)
        for text in map(plain, image.assessment.warnings)
        if text
    ]


def summary(report: StudyReport) -> list[str]:
    """The lines that open the SR: all that a reader needs who reads no further."""
    lines = [prefix + line for prefix, image in labelled(report) for line in _verdict(image.assessment)]
    owed = [image for image in report.skipped if image.assessment.owes_report]
    return [
        *(lines or [NOT_ANALYZED]),
        *(f"Warning: {text}" for text in warnings(report)),
        *skipped_by_reason(owed if lines else report.skipped),
        *replacement(report),
        NOTICE,
    ]


def _verdict(assessment: Assessment) -> list[str]:
    assessed = rows(assessment)
    lines = [
        f"Flagged: {row.name} {percent(row.probability)} (threshold {percent(row.threshold)})"
        for row in assessed
        if row.flagged
    ]
    if not lines:
        lines = [f"{NOTHING_FLAGGED} {NOT_EXCLUDED}" if assessed else "No finding was assessed."]
    if missing := not_assessed(assessment):
        lines.append(f"Not assessed: {', '.join(map(name, missing))}.")
    return lines

"""Assessments into rows and back."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from cxr_pacs.inference.assessment import Assessment, Score, Status, View
from cxr_pacs.store.tables import images, now, scores

_PLAIN = ("reason_code", "reason", "owes_report", "model_name", "model_version", "grey_mapping")
_UPDATE = images.update().where(images.c.id == bindparam("image"))
_INSERT_SCORES = scores.insert()
_SCORES = select(scores).where(scores.c.image_id.in_(bindparam("ids", expanding=True)))


def columns(assessment: Assessment) -> dict[str, Any]:
    """All but the scores, as columns of `images`."""
    return {name: getattr(assessment, name) for name in _PLAIN} | {
        "status": assessment.status,
        "view": assessment.view,
        "flagged": ",".join(assessment.flagged),
        "warnings": assessment.warnings,
        "not_assessed": assessment.not_assessed,
        "heat_maps": assessment.heat_maps or None,
        "finished_at": now(),
    }


def save(connection: Connection, image_id: int, assessment: Assessment, picture_file: str | None) -> None:
    connection.execute(_UPDATE, {"image": image_id, "picture_file": picture_file, **columns(assessment)})
    rows = [
        {"image_id": image_id, "finding": key, "positive": score.positive, **vars(score)}
        for key, score in assessment.findings.items()
    ]
    if rows:
        connection.execute(_INSERT_SCORES, rows)


def load(connection: Connection, rows: Sequence[Row]) -> list[Assessment]:
    """For rows of `images` whose analysis has ended."""
    findings: dict[int, dict[str, Score]] = {row.id: {} for row in rows}
    for image_id, key, probability, threshold, _, reported in connection.execute(
        _SCORES, {"ids": list(findings)}
    ):
        findings[image_id][key] = Score(probability, threshold, reported)
    return [
        Assessment(
            status=Status(row.status),
            view=row.view and View(row.view),
            warnings=tuple(row.warnings),
            findings=dict(sorted(findings[row.id].items())),
            not_assessed=tuple(row.not_assessed),
            heat_maps=row.heat_maps or {},
            **{name: getattr(row, name) for name in _PLAIN},
        )
        for row in rows
    ]

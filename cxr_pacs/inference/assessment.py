"""What became of one image: the value that is printed, stored and reported."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Status(StrEnum):
    ANALYZED = "analyzed"
    SKIPPED = "skipped"
    FAILED = "failed"


class View(StrEnum):
    FRONTAL_CHEST = "frontal_chest"
    LATERAL_CHEST = "lateral_chest"
    OTHER = "other"


@dataclass(frozen=True)
class Score:
    probability: float
    threshold: float
    #: False for a finding that is stored but kept out of reports, as tuberculosis is by default.
    reported: bool = True

    @property
    def positive(self) -> bool:
        return self.probability >= self.threshold


@dataclass(frozen=True)
class Assessment:
    status: Status
    view: View | None = None
    #: Why the image was skipped or failed: a stable word for programs, and a sentence for people.
    #: Neither quotes a patient's details.
    reason_code: str | None = None
    reason: str | None = None
    #: The image is, or may be, a chest radiograph, so silence about it could pass for a normal result.
    owes_report: bool = False
    warnings: tuple[str, ...] = ()
    findings: dict[str, Score] = field(default_factory=dict)
    not_assessed: tuple[str, ...] = ()
    model_name: str | None = None
    model_version: str | None = None
    #: How stored values became 0..1, in words.
    grey_mapping: str | None = None
    #: Rows of 0..1 values over the whole upright field, for flagged findings whose maps can be trusted.
    heat_maps: dict[str, list[list[float]]] = field(default_factory=dict)
    #: The upright radiograph for the summary image, about 1024 px, where one was asked for.
    picture: "NDArray[np.uint8] | None" = field(default=None, compare=False, repr=False)

    @property
    def flagged(self) -> list[str]:
        """The reported findings that reached their threshold, most probable first."""
        keys = [key for key, score in self.findings.items() if score.reported and score.positive]
        return sorted(keys, key=lambda key: -self.findings[key].probability)

    def as_json(self) -> dict[str, Any]:
        """The keys that `analyze --json` and `results --format json` share."""
        return {
            "status": self.status,
            "view": self.view,
            "reason": self.reason,
            "reason_code": self.reason_code,
            "warnings": list(self.warnings),
            "findings": {
                key: {
                    "probability": score.probability,
                    "threshold": score.threshold,
                    "positive": score.positive,
                    "reported": score.reported,
                }
                for key, score in self.findings.items()
            },
            "not_assessed": list(self.not_assessed),
            "model_name": self.model_name,
            "model_version": self.model_version,
            "grey_mapping": self.grey_mapping,
        }

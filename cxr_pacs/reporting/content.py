"""What goes into a study's report, and what comes out."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from cxr_pacs.inference.assessment import Assessment, Status

_UID = re.compile(r"[0-9.]{1,64}")


class Kind(StrEnum):
    """The objects that a destination can choose from."""

    SR = "sr"
    SUMMARY = "summary"


@dataclass(frozen=True)
class Reference:
    series_instance_uid: str
    sop_class_uid: str
    sop_instance_uid: str

    @property
    def is_complete(self) -> bool:
        """A reference with a missing or malformed UID would get the whole report refused."""
        return all(map(_UID.fullmatch, (self.series_instance_uid, self.sop_class_uid, self.sop_instance_uid)))


@dataclass(frozen=True)
class ReportedImage:
    reference: Reference
    assessment: Assessment

    @property
    def is_chest(self) -> bool:
        """It is, or may be, a chest radiograph."""
        return self.assessment.status == Status.ANALYZED or self.assessment.owes_report


@dataclass(frozen=True)
class StudyReport:
    #: The DICOM file whose patient and study the results belong to. The other images' files may be gone.
    source: Path
    images: tuple[ReportedImage, ...]
    #: 1 for a study's first report, 2 for the one that replaces it, and so on.
    number: int = 1
    #: The SRs that this one replaces: the last, and after a correction also the last under the old details.
    replaces: tuple[Reference, ...] = ()

    @property
    def analyzed(self) -> list[ReportedImage]:
        return [image for image in self.images if image.assessment.status == Status.ANALYZED]

    @property
    def skipped(self) -> list[ReportedImage]:
        """Failed images too."""
        return [image for image in self.images if image.assessment.status != Status.ANALYZED]


@dataclass(frozen=True)
class ResultObject:
    kind: Kind
    reference: Reference
    #: A whole DICOM file in Explicit VR Little Endian.
    data: bytes

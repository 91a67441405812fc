"""What a header says of who and what was imaged. Any of it may be missing or wrong."""

import re
from datetime import date
from enum import Enum, auto

from pydicom.dataset import Dataset

from cxr_pacs.imaging.header import items, text


class BodyPart(Enum):
    CHEST = auto()
    OTHER = auto()
    UNKNOWN = auto()


_CHEST = re.compile(r"CHEST|TH?[OÓ]RAX|TORACE|\bCXR|\bLUNG|PULMO|POUMON|\bRIBS?\b|\bHEART\b")
_OTHER = re.compile(
    r"\b(ABDOMEN|ABDOMENPELVIS|ANKLE|ARM|BREAST|CALCANEUS|CLAVICLE|COCCYX|ELBOW|EXTREMITY|FACE|FEMUR|FIBULA|FINGER"
    r"|FOOT|FOREARM|HAND|HEAD|HIP|HUMERUS|JAW|KNEE|KUB|LEG|MANDIBLE|NECK|ORBIT|PATELLA|PELVIS|SACRUM|SCAPULA"
    r"|SHOULDER|SINUS|SKULL|[CTLS]{0,2}SPINE|TEETH|THIGH|THUMB|TIBIA|TMJ|TOE|WRIST|(UP|LOW) EXM)S?\b"
)
_AGE = re.compile(r"(\d{1,4}(?:\.\d+)?) *([DWMY]?)[A-Z]*")
_PER_YEAR = {"D": 365.25, "W": 52.18, "M": 12, "Y": 1, "": 1}
_DATE = re.compile(r"(\d{4})[-./]?(\d\d)[-./]?(\d\d)")
_EXPOSURE_DATES = ("StudyDate", "AcquisitionDate", "SeriesDate", "ContentDate")
# Anonymisers write 1900 or 1901 for every date.
_FIRST_REAL_YEAR = 1902


def body_part(dataset: Dataset) -> BodyPart:
    """One mention of the chest outweighs any other body part."""
    keywords = ("BodyPartExamined", "SeriesDescription", "StudyDescription", "ProtocolName")
    names = [text(dataset, keyword) for keyword in keywords]
    names += [text(item, "CodeMeaning") for item in items(dataset, "AnatomicRegionSequence")]
    words = " ".join(names).upper().replace("_", " ")
    if _CHEST.search(words):
        return BodyPart.CHEST
    return BodyPart.OTHER if _OTHER.search(words) else BodyPart.UNKNOWN


def age_in_years(dataset: Dataset) -> float | None:
    """The younger of the stated age and the one that the dates give."""
    ages = [age for age in (_stated_age(dataset), _age_from_dates(dataset)) if age is not None]
    # Zero is also what devices write for "unknown", so it counts only where nothing contradicts it.
    return min([age for age in ages if age > 0] or ages, default=None)


def _stated_age(dataset: Dataset) -> float | None:
    match = _AGE.fullmatch(text(dataset, "PatientAge").upper())
    return float(match[1]) / _PER_YEAR[match[2]] if match else None


def _age_from_dates(dataset: Dataset) -> float | None:
    born = _date(dataset, "PatientBirthDate")
    if born is None:
        return None
    # Whoever is a child today was a child on the day of the study.
    day = next(filter(None, (_date(dataset, keyword) for keyword in _EXPOSURE_DATES)), date.today())
    if day < born:
        return None
    # As YYYYMMDD numbers, the difference passes a multiple of 10,000 exactly on each birthday.
    return (int(f"{day:%Y%m%d}") - int(f"{born:%Y%m%d}")) / 10_000


def _date(dataset: Dataset, keyword: str) -> date | None:
    match = _DATE.match(text(dataset, keyword))
    if not match or int(match[1]) < _FIRST_REAL_YEAR:
        return None
    try:
        return date(int(match[1]), int(match[2]), int(match[3]))
    except ValueError:
        return None

"""Encoded SR content items. highdicom builds each kind once; a report fills in the values that vary."""

from collections.abc import Iterable
from functools import cache, lru_cache

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import UID

from cxr_pacs import PRODUCT, __version__, uids
from cxr_pacs.reporting import codes
from cxr_pacs.reporting.content import Reference
from cxr_pacs.reporting.encoding import Template, Value, item

CONTAINS = "CONTAINS"
HAS_CONCEPT_MOD = "HAS CONCEPT MOD"
HAS_OBS_CONTEXT = "HAS OBS CONTEXT"
INFERRED_FROM = "INFERRED FROM"

DEVICE_UID = f"{uids.ROOT}.3"


def _encoded(content: Iterable[Dataset]) -> list[bytes]:
    return [Template(entry).fill() for entry in content]


def _children(children: list[bytes]) -> dict[str, Value]:
    return {"ContentSequence": children} if children else {}


@cache
def _template(value_type: str, name: Code, relationship: str) -> Template:
    match value_type:
        case "TEXT":
            return Template(sr.TextContentItem(name, "-", relationship))
        case "UIDREF":
            return Template(sr.UIDRefContentItem(name, DEVICE_UID, relationship))
        case "NUM":
            return Template(sr.NumContentItem(name, 0, codes.ZERO_TO_ONE, relationship_type=relationship))
        case "IMAGE":
            return Template(sr.ImageContentItem(name, DEVICE_UID, DEVICE_UID, relationship_type=relationship))
        case "COMPOSITE":
            return Template(sr.CompositeContentItem(name, DEVICE_UID, DEVICE_UID, relationship))
    template_id = "1501" if name == codes.MEASUREMENT_GROUP else None
    return Template(sr.ContainerContentItem(name, False, template_id, relationship))


@cache
def concept(value: Code) -> bytes:
    return Template(sr.CodedConcept.from_code(value)).fill()


def container(name: Code, children: list[bytes], **values: Value) -> bytes:
    return _template("CONTAINER", name, CONTAINS).fill(**_children(children), **values)


def text(name: Code, value: str, children: Iterable[bytes] = (), relationship: str = CONTAINS) -> bytes:
    return _template("TEXT", name, relationship).fill(TextValue=value, **_children(list(children)))


@cache
def code(name: Code, value: Code, relationship: str = CONTAINS) -> bytes:
    return Template(sr.CodeContentItem(name, value, relationship)).fill()


@lru_cache(maxsize=4096)
def score(name: Code, fraction: float, unit: Code, model: tuple[str, str]) -> bytes:
    """TID 300, for a number from 0 to 1 that a model gave."""
    value = fraction * 100 if unit is codes.PERCENT else fraction
    measured = item(NumericValue=f"{value:g}", MeasurementUnitsCodeSequence=[concept(unit)])
    return _template("NUM", name, CONTAINS).fill(
        MeasuredValueSequence=[measured], ContentSequence=algorithm(model)
    )


def tracking(label: str) -> list[bytes]:
    """TID 4108, with a new UID."""
    return [
        text(codes.TRACKING_IDENTIFIER, label, relationship=HAS_OBS_CONTEXT),
        _template("UIDREF", codes.TRACKING_UID, HAS_OBS_CONTEXT).fill(UID=uids.new_uid()),
    ]


def instance(reference: Reference, **values: Value) -> bytes:
    """The SOP Instance Reference Macro."""
    return item(
        ReferencedSOPClassUID=reference.sop_class_uid,
        ReferencedSOPInstanceUID=reference.sop_instance_uid,
        **values,
    )


@lru_cache(maxsize=256)
def _value_type(sop_class_uid: str) -> str:
    return "IMAGE" if "Image Storage" in UID(sop_class_uid, validation_mode=0).name else "COMPOSITE"


def is_image(reference: Reference) -> bool:
    return reference.is_complete and _value_type(reference.sop_class_uid) == "IMAGE"


def source(name: Code, reference: Reference, relationship: str = CONTAINS) -> list[bytes]:
    """A reference to an instance, or nothing if its UIDs are unusable."""
    if not reference.is_complete:
        return []
    template = _template(_value_type(reference.sop_class_uid), name, relationship)
    return [template.fill(ReferencedSOPSequence=[instance(reference)])]


@cache
def algorithm(model: tuple[str, str]) -> list[bytes]:
    """TID 4019."""
    return _encoded(sr.AlgorithmIdentification(*model))


@cache
def lung_site() -> list[bytes]:
    return _encoded([sr.FindingSite(codes.LUNG)])


@cache
def context() -> list[bytes]:
    """Rows 2 to 4 of TID 1500: the language, the device that observed, and the procedure."""
    device = sr.DeviceObserverIdentifyingAttributes(DEVICE_UID, name=f"{PRODUCT} {__version__}")
    return [
        *_encoded(sr.LanguageOfContentItemAndDescendants(sr.templates.DEFAULT_LANGUAGE)),
        *_encoded(sr.ObserverContext(sr.CodedConcept("121007", "DCM", "Device"), device)),
        code(codes.PROCEDURE_REPORTED, codes.IMAGING_PROCEDURE, HAS_CONCEPT_MOD),
    ]

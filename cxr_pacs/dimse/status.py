"""C-STORE statuses (PS3.4 B.2.3 and PS3.7 C): those that we give, and what we make of those that we get."""

from enum import Enum, IntEnum, auto

from pynetdicom.status import STATUS_WARNING, STORAGE_SERVICE_CLASS_STATUS, code_to_category


class StoreStatus(IntEnum):
    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700
    CANNOT_UNDERSTAND = 0xC000


class Outcome(Enum):
    STORED = auto()
    TRY_AGAIN = auto()
    REFUSED = auto()


_PROCESSING_FAILURE, _DUPLICATE_INSTANCE, _RESOURCE_LIMITATION = 0x0110, 0x0111, 0x0213


def outcome(status: int) -> Outcome:
    if status in (StoreStatus.SUCCESS, _DUPLICATE_INSTANCE) or code_to_category(status) == STATUS_WARNING:
        return Outcome.STORED
    if status & 0xFF00 == StoreStatus.OUT_OF_RESOURCES or status in (
        _PROCESSING_FAILURE,
        _RESOURCE_LIMITATION,
    ):
        return Outcome.TRY_AGAIN
    return Outcome.REFUSED


def describe(status: int, meanings: dict = STORAGE_SERVICE_CLASS_STATUS) -> str:
    category, meaning = meanings.get(status, ("unknown", ""))
    return f"status {status:04X} ({meaning or category})"

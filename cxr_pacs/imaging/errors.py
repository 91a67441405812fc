"""Why a file gives no picture."""

from enum import StrEnum

from cxr_pacs.errors import UserError


class Fault(StrEnum):
    """The reason codes of a `failed` image."""

    UNREADABLE_FILE = "unreadable_file"
    UNKNOWN_FORMAT = "unknown_format"
    BAD_HEADER = "bad_header"
    UNSUPPORTED_ENCODING = "unsupported_encoding"
    TOO_LARGE = "too_large"
    TRUNCATED = "truncated"
    CORRUPT_PIXELS = "corrupt_pixels"


class UnreadableImage(UserError):
    """The message never quotes a value that could identify a patient."""

    def __init__(self, fault: Fault, reason: str) -> None:
        super().__init__(fault, reason)
        self.fault = fault
        self.reason = reason

    def __str__(self) -> str:
        return self.reason

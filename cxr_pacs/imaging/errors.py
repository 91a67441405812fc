"""Why a file gives no picture."""

from collections.abc import Iterator
from contextlib import contextmanager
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
    #: Not a failure of the file: the image is skipped.
    COLOUR = "colour"


class UnreadableImage(UserError):
    """The message never quotes a value that could identify a patient."""

    def __init__(self, fault: Fault, reason: str) -> None:
        super().__init__(fault, reason)
        self.fault = fault
        self.reason = reason

    def __str__(self) -> str:
        return self.reason


@contextmanager
def file_errors() -> Iterator[None]:
    """Gives the system's reason without the path, which may hold a patient's name."""
    try:
        yield
    except OSError as error:
        reason = f"The file could not be read: {error.strerror or type(error).__name__}."
        raise UnreadableImage(Fault.UNREADABLE_FILE, reason) from None


@contextmanager
def decoder_errors(codec: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, SyntaxError, ValueError) as error:
        raise corrupt(f"the {codec} decoder refused it ({error})") from None


def corrupt(cause: str) -> UnreadableImage:
    return UnreadableImage(Fault.CORRUPT_PIXELS, f"The pixel data is corrupt: {cause}.")


def truncated(cause: str) -> UnreadableImage:
    return UnreadableImage(Fault.TRUNCATED, f"The pixel data is truncated: {cause}.")


def unsupported(what: str) -> UnreadableImage:
    return UnreadableImage(Fault.UNSUPPORTED_ENCODING, f"The image uses {what}, which is not supported.")

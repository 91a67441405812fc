"""The one way from a file to a tensor."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cxr_pacs.imaging.errors import Fault, UnreadableImage
from cxr_pacs.imaging.resample import area_average


def read_tensor(path: Path | str, size: int) -> NDArray[np.float32]:
    """The whole field as a square of values from 0 to 1, bone bright."""
    try:
        with Image.open(path, formats=("PNG", "JPEG")) as image:
            values = np.asarray(image if image.mode in ("L", "I;16") else image.convert("L"))
    except OSError as error:
        raise UnreadableImage(Fault.UNREADABLE_FILE, f"The file could not be read: {error}") from error
    white = 2 ** max(8, int(values.max()).bit_length()) - 1
    return (area_average(values, size, size) / np.float32(white)).clip(0, 1)

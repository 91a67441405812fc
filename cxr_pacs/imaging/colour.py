"""Grey pictures that were saved with three samples."""

import numpy as np
from numpy.typing import NDArray

from cxr_pacs.imaging.errors import Fault, UnreadableImage

# A faint tint or a small coloured marker leaves a picture grey.
_TINT = 0.1
_COLOURED_SHARE = 0.02


def colour_image() -> UnreadableImage:
    return UnreadableImage(Fault.COLOUR, "The picture is in colour, so it is not a plain radiograph.")


def grey_channel(pixels: NDArray, bits: int) -> NDArray:
    """The grey of RGB or YCbCr pixels, whichever they prove to be. Raises if they are really in colour."""
    sample = pixels[::4, ::4].astype(np.float32) / 2**bits
    as_rgb = np.ptp(sample, axis=2)
    as_ycbcr = 2 * np.abs(sample[..., 1:] - 0.5).max(axis=2)
    spread, channel = (as_rgb, 1) if as_rgb.mean() <= as_ycbcr.mean() else (as_ycbcr, 0)
    if (spread > _TINT).mean() > _COLOURED_SHARE:
        raise colour_image()
    return pixels[..., channel].copy()

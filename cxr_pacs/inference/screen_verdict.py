"""What the screen decides, and the words that it gives for it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cxr_pacs.inference.assessment import View


@dataclass(frozen=True)
class Verdict:
    view: View
    #: Both None for an image that may be scored.
    reason_code: str | None = None
    reason: str | None = None
    owes_report: bool = True
    warnings: tuple[str, ...] = ()
    #: How the image arrived: quarter turns anticlockwise, and whether bone was dark.
    turns: int = 0
    negative: bool = False

    @property
    def accepted(self) -> bool:
        return self.reason_code is None

    def upright(self, array: NDArray) -> NDArray:
        """The image put right, from values of 0..1 or an 8-bit picture of any shape."""
        if self.negative:
            array = (255 if array.dtype == np.uint8 else 1) - array
        return np.ascontiguousarray(np.rot90(array, -self.turns))


LATERAL_VIEW = Verdict(
    View.LATERAL_CHEST,
    "lateral_chest",
    "The image looks like a lateral chest. Only frontal (PA or AP) chests are analysed.",
)
NOT_A_CHEST = Verdict(
    View.OTHER,
    "not_a_chest",
    "The image does not look like a radiograph of the whole chest.",
    owes_report=False,
)
BLANK = Verdict(View.OTHER, "blank", "The image is blank or nearly so.", owes_report=False)
TOO_FAINT = Verdict(
    View.OTHER,
    "too_faint",
    "The image may be a chest, but has almost no contrast. Check the exposure and the window.",
)
VIEW_UNCLEAR = Verdict(
    View.OTHER,
    "view_unclear",
    "The image could not be recognised with confidence as a frontal chest with both lungs in view.",
)
UNFAMILIAR = Verdict(
    View.OTHER,
    "unfamiliar",
    "The image is too unlike the chest radiographs that the model learnt from.",
)
POSE_UNCLEAR = Verdict(
    View.FRONTAL_CHEST,
    "pose_unclear",
    "The chest may be turned or shown as a negative, and could not be put right with confidence.",
)

TURNED = {
    1: "The image was on its side, and was turned 90 degrees clockwise for analysis.",
    2: "The image was upside down, and was turned 180 degrees for analysis.",
    3: "The image was on its side, and was turned 90 degrees anticlockwise for analysis.",
}
INVERTED = "The image was a negative (bone dark), and was inverted for analysis."
MIRRORED = "The image may be mirrored, or the heart may lie on the right. Check the side marker."

"""A decoded image, and the two things made from it: the network's tensor and a picture for people."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cxr_pacs.imaging.grey import Grey
from cxr_pacs.imaging.resample import area_average, block_sums, strips

PICTURE_SIDE = 1024


@dataclass(frozen=True)
class Radiograph:
    grey: Grey
    #: Rows and columns of the full image. `grey` holds every `step`th of them.
    shape: tuple[int, int]
    step: int = 1

    def tensor(self, size: int) -> NDArray[np.float32]:
        """The whole field as a square of values from 0 to 1, bone bright."""
        grey = self.grey
        means = area_average(grey.values, size, size, step=self.step, full_shape=self.shape)
        return ((means - np.float32(grey.black)) / np.float32(grey.white - grey.black)).clip(0, 1)

    def picture(self) -> NDArray[np.uint8]:
        """Eight bits, for display only, reduced by the whole factor that comes nearest to `PICTURE_SIDE`."""
        values, black, white = self.grey.values, self.grey.black, self.grey.white
        factor = min(max(1, round(max(values.shape) / PICTURE_SIDE)), *values.shape)
        rows, columns = (side // factor for side in values.shape)
        gain = 255 / (white - black)
        picture = np.empty((rows, columns), np.uint8)
        for strip in strips(rows, columns * factor):
            sums = block_sums(values[strip.start * factor : strip.stop * factor, : columns * factor], factor)
            sums *= gain / factor**2
            sums += 0.5 - black * gain
            picture[strip] = sums
        return picture

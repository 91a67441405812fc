"""Pictures that are no radiographs at all. The photographs ship with scikit-image."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from skimage import data

from cxr_pacs.imaging.resample import area_average

_PHOTOGRAPHS = ("astronaut", "brick", "camera", "cat", "clock", "coffee", "coins", "moon", "retina", "rocket")


def novelties(size: int, count: int) -> dict[str, list[NDArray[np.float32]]]:
    """`count` pictures of each kind."""
    random = np.random.default_rng(0)
    photographs = [
        np.asarray(Image.fromarray(getattr(data, name)()).convert("L")) / 255 for name in _PHOTOGRAPHS
    ]
    makers: dict[str, Callable[[int], NDArray]] = {
        "blanks": lambda _: random.normal(random.random(), random.uniform(0, 0.02), (size, size)),
        "noise": lambda _: random.random(random.integers(8, 256, 1).repeat(2)),
        "forms": lambda _: _form(random),
        "photographs": lambda index: _crop(photographs[index % len(photographs)], random),
    }
    return {
        kind: [area_average(make(index), size, size).clip(0, 1) for index in range(count)]
        for kind, make in makers.items()
    }


def _crop(picture: NDArray, random: Generator) -> NDArray:
    rows, columns = (np.array(picture.shape) * random.uniform(0.3, 1)).astype(int)
    top, left = random.integers(np.array(picture.shape) - (rows, columns) + 1)
    return picture[top : top + rows, left : left + columns]


def _form(random: Generator) -> NDArray:
    page = Image.new("L", (420, 594), int(random.integers(200, 256)))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(int(random.integers(9, 20)))
    for top in range(30, 560, int(random.integers(20, 60))):
        left = int(random.integers(20, 200))
        if random.random() < 0.3:
            draw.rectangle((left, top, 400, top + int(random.integers(15, 120))), outline=0, width=2)
        draw.text(
            (left + 4, top), "Examination requested: ______"[: random.integers(8, 30)], fill=0, font=font
        )
    values = np.asarray(page.rotate(random.normal(0, 2))) / 255
    return 1 - values if random.random() < 0.2 else values

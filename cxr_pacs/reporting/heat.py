"""Heat maps on the radiograph: a tint, and for grey monitors an outline and a number."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from cxr_pacs.reporting.lettering import BADGE, Colour, badge

#: Light enough for black digits, and distinct under the common colour blindnesses.
COLOURS: tuple[Colour, ...] = ((255, 176, 0), (86, 200, 255), (255, 140, 200), (90, 225, 160), (245, 240, 90))
#: The outline is where a map falls to half of its peak.
_EDGE = 128
_OPACITY = [0 if level < _EDGE else 20 + (level - _EDGE) * 70 // (255 - _EDGE) for level in range(256)]


def draw_heat_maps(film: Image.Image, maps: Sequence[tuple[list[list[float]], int, Colour]]) -> None:
    """Each map covers the whole film. The most probable finding's is drawn last, on top."""
    places: dict[tuple[int, int], Image.Image] = {}
    for values, number, colour in reversed(maps):
        heat = np.nan_to_num(np.asarray(values, np.float32)).clip(0)
        if heat.any():
            levels = Image.fromarray((heat * (255 / heat.max())).round().astype(np.uint8))
            _tint(film, levels, colour)
            places[_free_place(film, heat, list(places))] = badge(number, colour)
    for place, image in places.items():
        film.paste(image, place)


def _tint(film: Image.Image, levels: Image.Image, colour: Colour) -> None:
    """Enlarges only the part of the map that will show."""
    rows, columns = np.nonzero(np.asarray(levels) >= _EDGE * 3 // 4)
    cells = (
        max(columns.min() - 0.5, 0),
        max(rows.min() - 0.5, 0),
        min(columns.max() + 1.5, levels.width),
        min(rows.max() + 1.5, levels.height),
    )
    scales = (film.width / levels.width, film.height / levels.height) * 2
    left, top, right, bottom = (round(cell * scale) for cell, scale in zip(cells, scales, strict=True))
    region = levels.resize((max(right - left, 1), max(bottom - top, 1)), Image.Resampling.BICUBIC, cells)
    film.paste(colour, (left, top), region.point(_OPACITY))
    inside = np.asarray(region) >= _EDGE
    # A dark edge on both sides keeps the line visible over bone and the heart.
    for ink, reach in (((0, 0, 0), 3), (colour, 1)):
        film.paste(ink, (left, top), _outline(inside, reach))


def _outline(inside: np.ndarray, reach: int) -> Image.Image:
    line = np.zeros_like(inside)
    line[reach:-reach] = inside[2 * reach :] != inside[: -2 * reach]
    line[:, reach:-reach] |= inside[:, 2 * reach :] != inside[:, : -2 * reach]
    return Image.fromarray(line)


def _free_place(film: Image.Image, heat: np.ndarray, taken: list[tuple[int, int]]) -> tuple[int, int]:
    """For a map's number: at its peak, or beside the numbers that are already there."""
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    x = int((column + 0.5) * film.width / heat.shape[1]) - BADGE // 2
    y = int((row + 0.5) * film.height / heat.shape[0]) - BADGE // 2
    step = BADGE if x < film.width // 2 else -BADGE
    while any(abs(x - other_x) < BADGE and abs(y - other_y) < BADGE for other_x, other_y in taken):
        x += step
    return x, y

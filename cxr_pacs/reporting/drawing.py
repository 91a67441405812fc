"""The summary picture: the radiograph with its heat maps, and the panel beside it."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from cxr_pacs.inference.assessment import Assessment
from cxr_pacs.reporting import panel, wording
from cxr_pacs.reporting.heat import COLOURS, draw_heat_maps

SIDE = 1024
# Resampling costs more than all the rest, so a picture of about the right size is used as it is.
_NEAR_ENOUGH = range(700, 1281)


def draw_summary(assessment: Assessment, notes: Sequence[str] = ()) -> Image.Image:
    """In colour if there is a heat map to draw. Otherwise grey, which is a third of the bytes."""
    film = _film(assessment)
    rows = wording.rows(assessment)
    mapped = [row.key for row in rows if row.flagged and row.key in assessment.heat_maps]
    marks = {key: (number, COLOURS[(number - 1) % len(COLOURS)]) for number, key in enumerate(mapped, 1)}
    side = panel.draw_panel(assessment, rows, marks, notes, film.height)
    # Some viewers shear an image whose rows are not a multiple of four bytes.
    canvas = Image.new(side.mode, (-(-film.width // 4) * 4 + side.width, side.height))
    film = film.convert(side.mode) if marks else film
    draw_heat_maps(film, [(assessment.heat_maps[key], *mark) for key, mark in marks.items()])
    canvas.paste(film, (0, (canvas.height - film.height) // 2))
    canvas.paste(side, (canvas.width - side.width, 0))
    return canvas


def _film(assessment: Assessment) -> Image.Image:
    film = Image.fromarray(np.asarray(assessment.picture, np.uint8))
    if max(film.size) in _NEAR_ENOUGH:
        return film
    width, height = (max(1, round(length * SIDE / max(film.size))) for length in film.size)
    return film.resize((width, height), Image.Resampling.BILINEAR)

"""The panel of findings. Brightness and position carry the meaning, so it reads on a grey monitor."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from PIL import Image

from cxr_pacs.inference.assessment import Assessment
from cxr_pacs.reporting import wording
from cxr_pacs.reporting.lettering import BADGE, Colour, Mark, badge, lettering, shortened, wrapped
from cxr_pacs.reporting.wording import Row, percent

WIDTH = 448
_LEFT, _RIGHT = 20, WIDTH - 20
_BACKGROUND, _CARD, _TRACK, _DIM, _TEXT, _BRIGHT = 18, 46, 72, 160, 205, 255

_Box = tuple[int, int] | tuple[int, int, int, int]


class _Sheet:
    """Lays out from the top down, and paints once the height is known."""

    def __init__(self) -> None:
        self.y = 14
        self._strokes: list[Callable[[Image.Image], None]] = []

    def _paint(self, ink: int | Colour, box: _Box, mask: Image.Image | None = None) -> None:
        self._strokes.append(partial(_paste, ink=ink, box=box, mask=mask))

    def box(self, left: int, right: int, top: int, height: int, ink: int | Colour) -> None:
        self._paint(ink, (left, self.y + top, right, self.y + top + height))

    def text(self, text: str, size: int, ink: int, x: int = _LEFT, top: int = 0, bold: bool = False) -> None:
        """A negative `x` is where the text ends."""
        mask = lettering(text, size, bold)
        self._paint(ink, (x if x >= 0 else -x - mask.width, self.y + top), mask)

    def badge(self, mark: Mark, top: int) -> None:
        place = (_LEFT, self.y + top)
        self._strokes.append(lambda image: image.paste(badge(*mark), place))

    def paragraph(self, text: str, size: int, ink: int, bold: bool = False) -> None:
        for line in wrapped(text, size, _RIGHT - _LEFT):
            self.text(line, size, ink, bold=bold)
            self.y += size * 4 // 3
        self.y += 4

    def heading(self, text: str, beside: str = "") -> None:
        self.y += 10
        self.box(_LEFT, _RIGHT, 0, 1, _TRACK)
        self.text(text, 16, _DIM, top=8, bold=True)
        self.text(beside, 15, _DIM, -_RIGHT, top=9)
        self.y += 36

    def paint(self, mode: str, height: int) -> Image.Image:
        image = Image.new(mode, (WIDTH, max(height, self.y + 10)), _ink(mode, _BACKGROUND))
        for stroke in self._strokes:
            stroke(image)
        return image


def _ink(mode: str, ink: int | Colour) -> int | Colour:
    return (ink, ink, ink) if mode == "RGB" and isinstance(ink, int) else ink


def _paste(image: Image.Image, ink: int | Colour, box: _Box, mask: Image.Image | None) -> None:
    image.paste(_ink(image.mode, ink), box, mask)


def draw_panel(
    assessment: Assessment, rows: list[Row], marks: Mapping[str, Mark], notes: Sequence[str], height: int
) -> Image.Image:
    """At least `height` tall, and taller if that is what it takes to leave nothing out."""
    sheet = _Sheet()
    flagged = [row for row in rows if row.flagged]
    sheet.paragraph("Chest X-ray AI", 28, _BRIGHT, bold=True)
    sheet.paragraph(wording.NOTICE, 16, _TEXT)
    for warning in assessment.warnings:
        sheet.paragraph(f"Warning: {wording.plain(warning)}", 17, _BRIGHT, bold=True)
    sheet.heading("FLAGGED" if flagged else "NOTHING FLAGGED")
    for row in flagged:
        _flagged_row(sheet, row, marks.get(row.key))
    if rows and not flagged:
        sheet.paragraph(wording.NOTHING_FLAGGED, 22, _BRIGHT)
        sheet.paragraph(wording.NOT_EXCLUDED, 17, _TEXT)
    if others := rows[len(flagged) :]:
        sheet.heading("BELOW THRESHOLD", f"{_measure(assessment)} / threshold")
        for row in others:
            _other_row(sheet, row)
    if missing := wording.not_assessed(assessment):
        sheet.heading("NOT ASSESSED")
        sheet.paragraph(", ".join(map(wording.name, missing)), 17, _TEXT)
    _footer(sheet, assessment, notes, has_maps=bool(marks))
    return sheet.paint("RGB" if marks else "L", height)


def _measure(assessment: Assessment) -> str:
    return "probability" if wording.is_calibrated(assessment) else "score"


def _flagged_row(sheet: _Sheet, row: Row, mark: Mark | None) -> None:
    sheet.box(_LEFT - 10, _RIGHT + 10, 0, 60, _CARD)
    left = _LEFT + (BADGE + 6 if mark else 0)
    if mark:
        sheet.badge(mark, 5)
    sheet.text(shortened(row.name, 22, _RIGHT - 72 - left), 22, _BRIGHT, left, top=4, bold=True)
    sheet.text(percent(row.probability), 22, _BRIGHT, -_RIGHT, top=4, bold=True)
    _bar(sheet, row, _LEFT, _RIGHT - 128, 40, 11, mark[1] if mark else _BRIGHT)
    sheet.text(f"threshold {percent(row.threshold)}", 15, _TEXT, -_RIGHT, top=35)
    sheet.y += 65


def _other_row(sheet: _Sheet, row: Row) -> None:
    sheet.text(shortened(row.name, 17, 202), 17, _TEXT)
    _bar(sheet, row, _LEFT + 208, _RIGHT - 116, 9, 7, _DIM)
    sheet.text(percent(row.probability), 16, _TEXT, -(_RIGHT - 56), top=1)
    sheet.text(f"/ {percent(row.threshold)}", 15, _DIM, _RIGHT - 54, top=2)
    sheet.y += 27


def _bar(sheet: _Sheet, row: Row, left: int, right: int, top: int, height: int, ink: int | Colour) -> None:
    """From 0 to 100%, with a tick at the threshold."""
    end, tick = (left + round(value * (right - left)) for value in (row.probability, row.threshold))
    sheet.box(left, right, top, height, _TRACK)
    sheet.box(left, end, top, height, ink)
    sheet.box(tick - 2, tick + 2, top, height, 0)
    sheet.box(tick - 1, tick + 1, top - 4, height + 8, _BRIGHT)


def _footer(sheet: _Sheet, assessment: Assessment, notes: Sequence[str], has_maps: bool) -> None:
    sheet.y += 10
    sheet.box(_LEFT, _RIGHT, 0, 1, _TRACK)
    sheet.y += 10
    for note in notes:
        sheet.paragraph(note, 16, _BRIGHT)
    sheet.paragraph(f"Bars show {_measure(assessment)}. Ticks mark thresholds.", 15, _DIM)
    if has_maps:
        sheet.paragraph("Numbered areas show where the model looked, not the extent of disease.", 15, _DIM)
    name, version = wording.model(assessment)
    sheet.paragraph(f"Model {name}, version {version}", 15, _DIM)

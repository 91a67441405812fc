"""Text for the summary picture. Rendering is slow and the words repeat, so each is rendered once."""

from functools import cache, lru_cache

from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
#: A finding's number and colour, which tie its heat map to its row in the panel.
Mark = tuple[int, Colour]

BADGE = 28
# Hinting spaces small letters unevenly, so they are drawn large and reduced.
_OVERSAMPLING = 3


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    font = ImageFont.load_default(size * _OVERSAMPLING)  # Aileron, which is part of Pillow
    assert isinstance(font, ImageFont.FreeTypeFont)
    return font


def _width(text: str, size: int) -> int:
    return int(_font(size).getlength(text)) // _OVERSAMPLING


@lru_cache(maxsize=4096)
def lettering(text: str, size: int, bold: bool = False) -> Image.Image:
    """A mask of one line. All masks of a size have the same height and baseline."""
    mask = Image.new("L", ((_width(text, size) + 3) * _OVERSAMPLING, size * 4 // 3 * _OVERSAMPLING))
    start = (_OVERSAMPLING, size * _OVERSAMPLING)
    ImageDraw.Draw(mask).text(start, text, 255, _font(size), "ls", stroke_width=int(bold))
    return mask.reduce(_OVERSAMPLING)


@lru_cache(maxsize=1024)
def wrapped(text: str, size: int, width: int) -> tuple[str, ...]:
    lines = [""]
    for word in text.split():
        longer = f"{lines[-1]} {word}".lstrip()
        if _width(longer, size) <= width or not lines[-1]:
            lines[-1] = longer
        else:
            lines.append(word)
    return tuple(shortened(line, size, width) for line in lines)


@lru_cache(maxsize=1024)
def shortened(text: str, size: int, width: int) -> str:
    text = text[:width]  # no letter is narrower than a pixel
    while len(text) > 4 and _width(text, size) > width:
        text = text[:-4] + "..."
    return text


@cache
def badge(number: int, colour: Colour) -> Image.Image:
    image = Image.new("RGB", (BADGE, BADGE), colour)
    ImageDraw.Draw(image).rectangle((0, 0, BADGE - 1, BADGE - 1), outline="black", width=2)
    digits = lettering(str(number), 19, bold=True)
    image.paste("black", ((BADGE - digits.width + 1) // 2, 1), digits)
    return image

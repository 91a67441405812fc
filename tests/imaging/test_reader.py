import io
import os
import struct

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from cxr_pacs.imaging import reader
from cxr_pacs.imaging.errors import Fault, UnreadableImage
from cxr_pacs.imaging.reader import read_tensor
from tests.support.radiographs import CHEST, film_pixels, radiograph

WORDS = film_pixels()
BYTES = (WORDS >> 4).astype(np.uint8)


def saved(mode, kind, **options):
    buffer = io.BytesIO()
    Image.fromarray(BYTES).convert(mode).save(buffer, kind, **options)
    return buffer.getvalue()


def test_a_tensor_is_the_whole_field_with_bone_bright():
    tensor = read_tensor(CHEST, 64)
    assert (tensor.shape, tensor.dtype) == ((64, 64), np.float32)
    spine, lung = tensor[20, 31], tensor[20, 20]
    assert 0 <= lung < spine <= 1


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_png_in_any_mode(levels, mode):
    assert_allclose(levels(saved(mode, "PNG")), BYTES / 255)


@pytest.mark.parametrize(
    ("words", "white"),
    [(WORDS, 4095), (WORDS * 16, 65535), (np.dstack([WORDS * 16] * 3), 65535)],
    ids=["12", "16", "RGB"],
)
def test_png_keeps_all_its_bits(levels, words, white):
    assert_allclose(levels(bytes(imagecodecs.png_encode(words))), np.atleast_3d(words)[..., 0] / white)


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str)
def test_jpeg(levels, mode, options):
    assert np.abs(levels(saved(mode, "JPEG", quality=95, **options)) - BYTES / 255).mean() < 0.005


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [("L", "PNG", {}), ("L", "JPEG", {}), ("RGB", "JPEG", {}), ("L", "JPEG", {"progressive": True})],
)
def test_half_a_picture_is_truncated(read, mode, kind, options):
    data = saved(mode, kind, **options)
    with pytest.raises(UnreadableImage, match="truncated"):
        read(data[: len(data) // 2])


def test_a_thumbnails_end_marker_does_not_vouch_for_the_picture(read):
    data = saved("L", "JPEG", progressive=True, comment=b"\xff\xd9")
    with pytest.raises(UnreadableImage, match="truncated"):
        read(data[:-2000])


def test_a_png_with_a_wrong_byte_is_corrupt(read):
    data = bytearray(saved("L", "PNG"))
    data[5000] ^= 1
    with pytest.raises(UnreadableImage, match="corrupt"):
        read(bytes(data))


def test_a_png_past_the_limit_is_refused(read):
    data = bytearray(saved("L", "PNG"))
    struct.pack_into(">II", data, 16, 100_000, 100_000)
    with pytest.raises(UnreadableImage, match="100000 x 100000, past the limit"):
        read(bytes(data))


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(reader, "MAX_FILE_BYTES", 5_000_000)
    with pytest.raises(UnreadableImage, match="the limit is 5 MB"):
        read_tensor(CHEST, 8)


def test_a_coloured_marker_leaves_a_picture_grey_and_a_heat_map_does_not(read, levels):
    pixels = np.dstack([BYTES] * 3)
    pixels[:20, :20] = (255, 0, 0)
    assert_allclose(levels(radiograph(pixels))[20:], BYTES[20:] / 255)
    pixels[100:200, 100:200, 2] = 0
    with pytest.raises(UnreadableImage) as raised:
        read(radiograph(pixels))
    assert raised.value.fault is Fault.COLOUR


def test_a_window_on_rgb_is_ignored(levels):
    image = radiograph(np.dstack([BYTES] * 3), WindowCenter=2048, WindowWidth=4096)
    assert_allclose(levels(image), BYTES / 255)


def test_what_cannot_be_opened_says_why_without_its_name(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in (("Doe", "No such file"), ("pipe", "not a regular file"), ("", "not a regular file")):
        with pytest.raises(UnreadableImage, match=cause) as raised:
            read_tensor(tmp_path / name, 8)
        assert "Doe" not in str(raised.value)


def test_the_picture_has_the_films_shape_and_the_tensors_greys(read):
    film = read(CHEST.read_bytes())
    picture = film.picture()
    assert (picture.shape, picture.dtype) == ((977, 920), np.uint8)
    assert picture.mean() / 255 == pytest.approx(film.tensor(32).mean(), abs=0.001)


def test_the_picture_reaches_black_and_white_without_wrapping(read):
    words = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    picture = read(radiograph(words, WindowCenter=2000.3, WindowWidth=999.9)).picture().ravel()
    assert (picture[0], picture[-1]) == (0, 255)
    assert (np.diff(picture.astype(int)) >= 0).all()

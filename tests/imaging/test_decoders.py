import contextlib
import struct
import subprocess
import tracemalloc

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import uid

from cxr_pacs.imaging.errors import Fault, UnreadableImage
from tests.support import needs
from tests.support.encodings import COMPRESSED, LOSSLESS, compress, encode, with_stream
from tests.support.radiographs import CHEST, FILMS, chest, film_pixels, radiograph, save

SMALL = film_pixels(rows=67, columns=53).copy()
# DCMTK's lossy encoder would stretch anything less than the full range.
SMALL[0, :2] = 0, 4095
BYTES = (SMALL >> 4).astype(np.uint8)
WINDOW = {"WindowCenter": 2048, "WindowWidth": 4096}
END = b"\xff\xd9"


def name(value):
    return value.keyword if isinstance(value, uid.UID) else None


def fault_of(read, image, size=None):
    with pytest.raises(UnreadableImage) as raised:
        read(image, size)
    return raised.value.fault


@pytest.mark.parametrize("syntax", LOSSLESS, ids=name)
@pytest.mark.parametrize(
    "words",
    [BYTES, (BYTES - 128).view(np.int8), SMALL, (SMALL - 2048).view(np.int16), np.dstack([BYTES] * 3)],
    ids=["8", "signed 8", "12", "signed 12", "RGB"],
)
def test_lossless_syntaxes_give_the_same_levels(levels, syntax, words):
    image = radiograph(words)
    if syntax == uid.ExplicitVRBigEndian and words.itemsize == 1:
        image["PixelData"].VR = "OB"
    expected = BYTES / 255 if words.itemsize == 1 else SMALL / 4095
    assert_allclose(levels(encode(image, syntax, fragments=3)), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("command", "tolerance"),
    [
        ("dcmconv +tb", 0),
        ("dcmconv +ti --write-dataset", 0),
        ("dcmconv +tb --write-dataset", 0),
        ("dcmconv +td", 0),
        ("dcmcrle", 0),
        ("dcmcjpeg +e1 +fs 1", 0),
        ("dcmcjpeg +el +sv 6", 0),
        ("dcmcjpls", 0),
        ("dcmcjpls +en", 0.01),
        ("dcmcjpeg +ee", 0.02),
    ],
)
@pytest.mark.parametrize("words", [BYTES, SMALL, np.dstack([BYTES] * 3)], ids=["8", "12", "RGB"])
def test_what_dcmtk_encodes_is_read(levels, tmp_path, command, tolerance, words):
    program, *options = command.split()
    source, target = save(radiograph(words), tmp_path / "a.dcm"), tmp_path / "b.dcm"
    subprocess.run([needs.program(program), *options, source, target], check=True)
    assert np.abs(levels(target.read_bytes()) - levels(source.read_bytes())).mean() <= tolerance


def test_colour_planes_and_subsampling(levels):
    neutral = np.full_like(BYTES, 128)
    planes = radiograph(np.dstack([BYTES] * 3), PlanarConfiguration=1, PhotometricInterpretation="YBR_FULL")
    planes.PixelData = np.stack([BYTES, neutral, neutral]).tobytes()
    assert_allclose(levels(planes), BYTES / 255)
    even = BYTES[:, :52]
    pairs = radiograph(np.dstack([even] * 3), PhotometricInterpretation="YBR_FULL_422")
    pairs.PixelData = np.dstack([even[:, ::2], even[:, 1::2], neutral[:, :26], neutral[:, :26]]).tobytes()
    assert_allclose(levels(pairs), even / 255)


@pytest.mark.parametrize("syntax", LOSSLESS, ids=name)
@pytest.mark.parametrize("kept", [0.5, 0.99])
def test_a_file_cut_short_is_truncated(read, syntax, kept):
    data = encode(chest(), syntax)
    assert fault_of(read, data[: int(len(data) * kept)]) in (Fault.TRUNCATED, Fault.CORRUPT_PIXELS)


@pytest.mark.parametrize("syntax", [*COMPRESSED, uid.JPEGExtended12Bit], ids=name)
@pytest.mark.parametrize("kept", [0.5, 0.9])
@pytest.mark.parametrize("size", [None, 64], ids=["full", "reduced"])
def test_a_stream_cut_short_is_refused_even_with_its_end_marker(read, syntax, kept, size):
    image = chest(**WINDOW)
    stream = compress(image, syntax)
    damaged = with_stream(image, syntax, stream[: int(len(stream) * kept)] + END)
    assert fault_of(read, damaged, size) in (Fault.TRUNCATED, Fault.CORRUPT_PIXELS)


@pytest.mark.parametrize(
    "syntax", [uid.RLELossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit, uid.JPEGLSLossless], ids=name
)
@pytest.mark.parametrize("junk", [bytes(4000), np.random.default_rng(0).bytes(4000)], ids=["zeros", "noise"])
def test_an_overwritten_stretch_is_refused(read, syntax, junk):
    image = chest()
    stream = bytearray(compress(image, syntax))
    middle = len(stream) // 2
    stream[middle : middle + len(junk)] = junk
    assert fault_of(read, with_stream(image, syntax, stream)) in (Fault.TRUNCATED, Fault.CORRUPT_PIXELS)


@pytest.mark.parametrize(
    ("attributes", "fault"),
    [
        ({"Rows": 65535, "Columns": 65535}, Fault.TOO_LARGE),
        ({"Rows": 8000, "Columns": 8000}, Fault.TOO_LARGE),
        ({"Rows": 0}, Fault.BAD_HEADER),
        ({"Rows": None}, Fault.BAD_HEADER),
        ({"Rows": 385}, Fault.TRUNCATED),
        ({"Rows": 192}, Fault.CORRUPT_PIXELS),
        ({"Columns": 359}, Fault.CORRUPT_PIXELS),
        ({"PixelData": None}, Fault.TRUNCATED),
        ({"BitsAllocated": 32}, Fault.UNSUPPORTED_ENCODING),
        ({"NumberOfFrames": 2}, Fault.UNSUPPORTED_ENCODING),
    ],
    ids=str,
)
def test_a_header_that_does_not_fit_its_pixels_is_refused(read, attributes, fault):
    assert fault_of(read, chest(**attributes)) is fault


def test_a_little_padding_after_the_pixels_is_ignored(levels):
    assert_allclose(levels(radiograph(SMALL, PixelData=SMALL.tobytes() + bytes(16))), SMALL / 4095)


def test_an_unknown_transfer_syntax_is_named(read):
    with pytest.raises(UnreadableImage, match="MPEG2 Main Profile"):
        read(with_stream(chest(), uid.MPEG2MPML, bytes(100)))


@pytest.mark.parametrize(
    ("syntax", "marker", "offset", "form"),
    [
        (uid.JPEGLosslessSV1, b"\xff\xc3", 5, ">HH"),
        (uid.JPEGLSLossless, b"\xff\xf7", 5, ">HH"),
        (uid.JPEG2000Lossless, b"\xff\x51", 6, ">II"),
    ],
    ids=["JPEG", "JPEG-LS", "JPEG 2000"],
)
@pytest.mark.parametrize(("side", "fault"), [(60000, Fault.TOO_LARGE), (5000, Fault.CORRUPT_PIXELS)])
def test_dimensions_that_only_the_stream_claims_allocate_nothing(
    read, syntax, marker, offset, form, side, fault
):
    image = radiograph(SMALL)
    stream = bytearray(compress(image, syntax))
    struct.pack_into(form, stream, stream.index(marker) + offset, side, side)
    data = with_stream(image, syntax, stream)
    tracemalloc.start()
    try:
        assert fault_of(read, data) is fault
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=300)
@given(
    st.sampled_from(LOSSLESS), st.lists(st.tuples(st.integers(128, 1200), st.integers(0, 255)), max_size=6)
)
def test_damage_anywhere_gives_a_picture_or_a_reason(read, syntax, changes):
    data = bytearray(encode(radiograph(SMALL, **WINDOW), syntax))
    for offset, value in changes:
        data[offset] = value
    with contextlib.suppress(UnreadableImage):
        assert np.isfinite(read(bytes(data), 8).tensor(8)).all()


def test_jpeg_2000_is_decoded_only_as_finely_as_it_is_used(read):
    data = (FILMS / "RG1_J2KR.dcm").read_bytes()
    for_scores, for_picture = read(data, 224), read(data, 224, picture=True)
    assert (for_scores.step, for_picture.step) == (4, 2)
    assert for_picture.picture().shape == (978, 921)
    assert np.abs(for_scores.tensor(224) - read(CHEST.read_bytes()).tensor(224)).mean() < 0.001


@pytest.mark.parametrize("syntax", [uid.JPEG2000Lossless, uid.HTJ2KLossless], ids=name)
@pytest.mark.parametrize("signed", [False, True])
def test_reduced_decoding_keeps_the_grey_scale(read, syntax, signed):
    words = film_pixels() // 2 + 1000
    image = radiograph(
        (words - 2048).view(np.int16) if signed else words, RescaleIntercept=2048 * signed, **WINDOW
    )
    reduced = read(encode(image, syntax), 48)
    assert reduced.step == 2
    assert np.abs(reduced.tensor(48) - read(image).tensor(48)).mean() < 0.001


@pytest.mark.parametrize(
    "image",
    [chest(), radiograph(film_pixels() | (film_pixels() % 2) << 14, **WINDOW)],
    ids=["no window", "junk in unused bits"],
)
def test_words_that_must_not_be_blended_are_decoded_in_full(read, image):
    assert_array_equal(read(encode(image, uid.JPEG2000Lossless), 48).tensor(48), read(image).tensor(48))


def test_a_codestream_in_jp2_boxes_or_with_the_wrong_sign_is_read(levels):
    signed = (SMALL - 2048).view(np.int16)
    stream = imagecodecs.jpeg2k_encode(signed.view(np.uint16) & 0xFFF, codecformat="jp2", bitspersample=12)
    assert_allclose(
        levels(with_stream(radiograph(signed), uid.JPEG2000Lossless, stream)), SMALL / 4095, atol=1e-4
    )

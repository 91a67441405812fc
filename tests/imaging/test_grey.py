import subprocess

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pydicom import Dataset
from pydicom.pixels import apply_windowing
from pydicom.uid import ExplicitVRBigEndian, ImplicitVRLittleEndian

from cxr_pacs.imaging.grey import POLARITY_CONFLICT, UNUSABLE_VOI
from tests.support import needs
from tests.support.encodings import encode
from tests.support.radiographs import CHEST, LEG, radiograph, sloppy, to_bytes

RAMP = np.arange(4096, dtype=np.uint16).reshape(64, 64)
SIGNED = (RAMP - 2048).view(np.int16)
EVEN = RAMP / 4095
CURVE = np.rint(np.sqrt(EVEN.ravel()) * 4095).astype(np.uint16)
WINDOW = {"WindowCenter": 1800, "WindowWidth": 2500}


def lut(entries, *, count=None, first=0, bits=12, vr="OW"):
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [len(entries) if count is None else count, first % 2**16, bits])
    item.add_new("LUTData", vr, entries.tobytes() if vr == "OW" else entries.tolist())
    return [item]


RENDERINGS = {
    "no VOI": (radiograph(RAMP), []),
    "window": (radiograph(RAMP, **WINDOW), ["+Wi", "1"]),
    "several windows": (radiograph(RAMP, WindowCenter=[900, 3000], WindowWidth=[700, 50]), ["+Wi", "1"]),
    "sigmoid": (radiograph(RAMP, **WINDOW, VOILUTFunction="SIGMOID"), ["+Wi", "1"]),
    "MONOCHROME1": (radiograph(RAMP, **WINDOW, PhotometricInterpretation="MONOCHROME1"), ["+Wi", "1"]),
    "MONOCHROME1 and INVERSE": (
        radiograph(RAMP, **WINDOW, PhotometricInterpretation="MONOCHROME1", PresentationLUTShape="INVERSE"),
        ["+Wi", "1"],
    ),
    "signed": (radiograph(SIGNED), []),
    "rescale": (radiograph(SIGNED, **WINDOW, RescaleSlope=1.5, RescaleIntercept=1000), ["+Wi", "1"]),
    "negative slope": (radiograph(RAMP, **WINDOW, RescaleSlope=-1, RescaleIntercept=4095), ["+Wi", "1"]),
    "rescale alone": (radiograph(RAMP, RescaleSlope=1, RescaleIntercept=-1024), []),
    "modality LUT": (radiograph(RAMP, **WINDOW, ModalityLUTSequence=lut(CURVE)), ["+Wi", "1"]),
    "VOI LUT": (radiograph(RAMP, **WINDOW, VOILUTSequence=lut(CURVE[::2], first=500)), ["+Wl", "1"]),
    "signed VOI LUT": (radiograph(SIGNED, VOILUTSequence=lut(CURVE, first=-2048)), ["+Wl", "1"]),
    "high bit 15": (radiograph(RAMP << 4 | 5, **WINDOW, HighBit=15), ["+Wi", "1"]),
    "overlay bit": (radiograph(RAMP | (RAMP % 3 == 0) * np.uint16(0x8000), **WINDOW), ["+Wi", "1"]),
    "real chest": (CHEST, ["+Wi", "1"]),
    "real leg": (LEG, ["+Wi", "1"]),
}


@pytest.mark.parametrize("name", RENDERINGS)
def test_the_grey_scale_is_dcmtks(name, levels, tmp_path):
    image, options = RENDERINGS[name]
    data = to_bytes(image) if isinstance(image, Dataset) else image.read_bytes()
    source, rendered = tmp_path / "a.dcm", tmp_path / "a.png"
    source.write_bytes(data)
    subprocess.run([needs.program("dcm2pnm"), "--write-16-bit-png", *options, source, rendered], check=True)
    assert np.abs(levels(data) - imagecodecs.png_decode(rendered.read_bytes()) / 65535).max() < 0.001


@given(
    st.floats(500, 3500).map(lambda value: round(value, 2)),
    st.floats(50, 9000).map(lambda value: round(value, 2)),
    st.sampled_from(["LINEAR", "LINEAR_EXACT", "SIGMOID"]),
)
def test_any_window_follows_the_standard(levels, centre, width, function):
    image = radiograph(RAMP, WindowCenter=centre, WindowWidth=width, VOILUTFunction=function)
    assert_allclose(levels(image), apply_windowing(RAMP, image) / 4095, atol=3e-4)


def test_images_that_are_equal_at_8_bits_give_different_tensors(read):
    coarse = RAMP << 4 & 0xFF00
    first, second = (read(radiograph(words, BitsStored=16)).tensor(16) for words in (coarse, coarse + 1))
    assert_allclose(second - first, 1 / 65535, rtol=0.05)


def test_a_darker_exposure_stays_darker(levels):
    assert levels(radiograph(RAMP // 4 + 2048)).max() == pytest.approx(0.75, abs=1e-3)


@pytest.mark.parametrize(
    "attributes",
    [
        {"VOILUTSequence": lut(CURVE, vr="US")},
        {"VOILUTSequence": lut(CURVE, bits=16)},
        {"VOILUTSequence": lut(CURVE, bits=8)},
        {"VOILUTSequence": lut(CURVE, count=0)},
        {"VOILUTSequence": lut(CURVE, count=5000)},
        {"VOILUTSequence": lut(CURVE >> 4, bits=8)},
        {"VOILUTSequence": lut((CURVE >> 4).astype(np.uint8), bits=8)},
        {"VOILUTSequence": lut(CURVE * 0) + lut(CURVE)},
        {"ModalityLUTSequence": lut(CURVE)},
    ],
    ids=["US", "too deep", "too shallow", "count 0", "short", "8 bits", "packed", "flat first", "modality"],
)
def test_a_table_is_read_whatever_its_descriptor_says(levels, attributes):
    image = radiograph(RAMP, **attributes)
    for data in (to_bytes(image), encode(image, ImplicitVRLittleEndian)):
        assert_allclose(levels(data), np.sqrt(EVEN), atol=0.004)


def test_a_big_endian_table(levels):
    image = radiograph(RAMP, VOILUTSequence=lut(CURVE, vr="US"))
    assert_allclose(levels(encode(image, ExplicitVRBigEndian)), np.sqrt(EVEN), atol=0.001)


@pytest.mark.parametrize(
    "values",
    [
        {"WindowCenter": b"1800,0", "WindowWidth": b"2500,0"},
        {"WindowCenter": b"NaN\\1800", "WindowWidth": b"5\\2500"},
        {"RescaleSlope": b"", "RescaleIntercept": b""},
        {"RescaleSlope": b"0"},
        {"VOILUTFunction": b""},
        {"NumberOfFrames": b"0", "PixelSpacing": b"abc", "InstanceNumber": b"1.5", "PixelPaddingValue": b""},
        {"HighBit": b"\x0c\0"},
        {"ShutterShape": b"RECTANGULAR", "ShutterLeftVerticalEdge": b"x"},
    ],
    ids=lambda values: "-".join(values),
)
def test_sloppy_values_change_nothing(levels, values):
    clean = radiograph(RAMP, **WINDOW)
    assert_allclose(levels(sloppy(clean, **values)), levels(clean))


@pytest.mark.parametrize(
    ("centre", "width"), [(b"2048", b"0"), (b"NaN", b"NaN"), (b"90000", b"100"), (b"9", b"1")]
)
def test_an_unusable_window_gives_the_full_range_and_a_warning(read, levels, centre, width):
    image = sloppy(radiograph(RAMP), WindowCenter=centre, WindowWidth=width)
    assert_allclose(levels(image), EVEN)
    assert read(image).grey.warnings == (UNUSABLE_VOI,)


@pytest.mark.parametrize(
    "image",
    [
        radiograph(RAMP, BitsStored=16),
        radiograph(RAMP.view(np.int16), BitsStored=16),
        radiograph(SIGNED, BitsStored=16),
        radiograph(SIGNED, RescaleSlope=1, RescaleIntercept=2048),
        radiograph(RAMP + 1000, BitsStored=13, RescaleSlope=1, RescaleIntercept=-1000),
        radiograph(RAMP, RescaleSlope=0.001, RescaleIntercept=0),
        radiograph(4095 - RAMP, BitsStored=16, PhotometricInterpretation="MONOCHROME1"),
        radiograph(RAMP | 0xA000),
    ],
    ids=["16", "signed type", "signed", "intercept", "offset", "units", "inverted", "junk"],
)
def test_without_a_voi_the_range_is_the_smallest_depth_that_holds_the_data(levels, image):
    assert_allclose(levels(image), EVEN, atol=1e-4)


@pytest.mark.parametrize(("photometric", "shape"), [("MONOCHROME1", "IDENTITY"), ("MONOCHROME2", "INVERSE")])
def test_a_contradiction_in_polarity_is_flagged(read, levels, photometric, shape):
    image = radiograph(RAMP, PhotometricInterpretation=photometric, PresentationLUTShape=shape)
    assert levels(image)[0, 0] == pytest.approx(1 if photometric == "MONOCHROME1" else 0)
    assert read(image).grey.warnings == (POLARITY_CONFLICT,)


@pytest.mark.parametrize(("dtype", "ends"), [(np.uint16, (60000, 60003)), (np.int16, (-2003, -2000))])
def test_padding_is_black_and_outside_the_range(levels, dtype, ends):
    words = RAMP.astype(dtype)
    words[10:12] = np.array(ends)[:, None]
    image = radiograph(words, BitsStored=16, PhotometricInterpretation="MONOCHROME1")
    for keyword, value in zip(("PixelPaddingValue", "PixelPaddingRangeLimit"), ends, strict=True):
        image.add_new(keyword, "US" if value > 0 else "SS", value)
    expected = 1 - EVEN
    expected[10:12] = 0
    assert_allclose(levels(image), expected, atol=1e-4)


def rectangle(top, bottom, left, right):
    edges = ("UpperHorizontal", "LowerHorizontal", "LeftVertical", "RightVertical")
    return dict(zip((f"Shutter{edge}Edge" for edge in edges), (top, bottom, left, right), strict=True))


ROWS, COLUMNS = np.mgrid[1:65, 1:65]
CIRCLE = {"CenterOfCircularShutter": [30, 40], "RadiusOfCircularShutter": 20}
IN_CIRCLE = np.hypot(ROWS - 30, COLUMNS - 40) <= 20


@pytest.mark.parametrize(
    ("shape", "attributes", "shown"),
    [
        ("RECTANGULAR", rectangle(5, 64, 1, 50), (ROWS >= 5) & (COLUMNS <= 50)),
        ("RECTANGULAR", rectangle(0, 0, 0, 0), ROWS > 0),
        ("CIRCULAR", CIRCLE, IN_CIRCLE),
        (["CIRCULAR", "RECTANGULAR"], CIRCLE | rectangle(25, 64, 1, 64), IN_CIRCLE & (ROWS >= 25)),
        ("POLYGONAL", {"VerticesOfThePolygonalShutter": [0, 0, 0, 80, 80, 0]}, ROWS + COLUMNS < 80),
    ],
)
def test_a_shutter_hides_pixels_from_view_and_from_the_range(levels, shape, attributes, shown):
    words = np.where(shown, 1023, 4095).astype(np.uint16)
    assert_allclose(levels(radiograph(words, ShutterShape=shape, **attributes)), shown)


def test_the_mapping_is_put_in_words(read):
    image = radiograph(
        RAMP, **WINDOW, RescaleSlope=2, RescaleIntercept=-5, PhotometricInterpretation="MONOCHROME1"
    )
    assert read(image).grey.mapping == "rescale by 2 and -5; linear window at 1800, 2500 wide; inverted"

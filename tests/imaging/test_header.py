import io
import subprocess
import sys

import numpy as np
import pytest
from pydicom.uid import DeflatedExplicitVRLittleEndian

from cxr_pacs.imaging import header
from cxr_pacs.imaging.errors import Fault, UnreadableImage
from cxr_pacs.imaging.header import items, number, numbers, read_header, text
from cxr_pacs.imaging.subject import BodyPart, age_in_years, body_part
from tests.support.encodings import NATIVE, encode
from tests.support.radiographs import CHEST, chest, save, sloppy, to_bytes


def parsed(dataset):
    return read_header(io.BytesIO(to_bytes(dataset)))


def test_a_header_has_no_pixels():
    dataset = read_header(CHEST)
    assert (text(dataset, "Modality"), number(dataset, "Rows", 0)) == ("CR", 1955)
    assert "PixelData" not in dataset


@pytest.mark.parametrize("syntax", NATIVE)
def test_every_byte_order_reads_alike(syntax):
    source = chest(SpecificCharacterSet="ISO_IR 144", PatientName="Иванов^Иван", WindowCenter=[1, 2.5])
    dataset = read_header(io.BytesIO(encode(source, syntax)))
    assert text(dataset, "PatientName") == "Иванов^Иван"
    assert numbers(dataset, "WindowCenter") + numbers(dataset, "Rows") == [1, 2.5, 384]
    assert dataset.file_meta.TransferSyntaxUID == syntax


def test_getters_survive_sloppy_values():
    values = {
        "WindowCenter": b"2047,5\\abc",
        "Columns": b"\1\2\3",
        "PatientID": b"A\\B\0C",
        "RescaleSlope": b"inf",
    }
    dataset = parsed(sloppy(chest(), **values, VOILUTSequence=b"junk"))
    np.testing.assert_equal(numbers(dataset, "WindowCenter"), [2047.5, np.nan])
    assert text(dataset, "PatientID") == "A\\BC"
    assert number(dataset, "RescaleSlope", 1) == 1
    assert text(dataset, "SeriesDescription") == ""
    assert items(dataset, "VOILUTSequence") == []


def test_bad_values_reach_neither_warnings_nor_logs(tmp_path):
    path = save(
        sloppy(chest(), PatientName=b"Secret\xff" * 20, SpecificCharacterSet=b"ISO_IR 192"), tmp_path / "a"
    )
    script = (
        "import logging, sys; logging.basicConfig(level='DEBUG'); from cxr_pacs.imaging.header import *;"
        "assert 'Secret' in text(read_header(sys.argv[1]), 'PatientName')"
    )
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert result.returncode == 0
    assert not any(word in result.stderr.lower() for word in ("secret", "warning"))


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (b"", Fault.UNKNOWN_FORMAT),
        (b"Dear colleague" * 20, Fault.UNKNOWN_FORMAT),
        (bytes(128) + b"DICM" + bytes(400_000), Fault.BAD_HEADER),
        (to_bytes(chest(PixelData=None)) + bytes(400_000), Fault.BAD_HEADER),
    ],
    ids=["empty", "text", "zeros", "zeros after a header"],
)
def test_what_is_not_a_header_is_refused(data, fault):
    with pytest.raises(UnreadableImage) as raised:
        read_header(io.BytesIO(data))
    assert raised.value.fault is fault


def test_inflation_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(header, "MAX_INFLATED_BYTES", 200_000)
    with pytest.raises(UnreadableImage, match="inflates to more than"):
        read_header(io.BytesIO(encode(chest(), DeflatedExplicitVRLittleEndian)))


@pytest.mark.parametrize(
    ("age", "born", "day", "years"),
    [
        ("062Y", "", "", 62),
        ("62", "", "", 62),
        ("18 months", "", "", 1.5),
        ("003D", "", "", 0),
        ("unknown", "", "20240315", None),
        ("", "20080315", "20240315", 16),
        ("", "2008-03-16", "2024.03.15", 15),
        ("045Y", "20200101", "20240315", 4),
        ("000Y", "19600101", "20240315", 64),
        ("050Y", "20240315", "20240315", 50),
        ("", "19010101", "19010101", None),
        ("", "20250101", "20240315", None),
        ("", "00000000", "20240315", None),
    ],
)
def test_age(age, born, day, years):
    values = {"PatientAge": age, "PatientBirthDate": born, "StudyDate": day}
    found = age_in_years(parsed(sloppy(chest(), **{key: value.encode() for key, value in values.items()})))
    assert found is None if years is None else int(found) == int(years)


@pytest.mark.parametrize(
    ("part", "description", "expected"),
    [
        ("CHEST", "", BodyPart.CHEST),
        ("", "Rö Thorax in 2 Ebenen", BodyPart.CHEST),
        ("ABDOMEN", "XR_CHEST_AND_ABDOMEN", BodyPart.CHEST),
        ("KNEE", "", BodyPart.OTHER),
        ("LSPINE", "", BodyPart.OTHER),
        ("", "XR both hands", BodyPart.OTHER),
        ("", "Pharmacy trial", BodyPart.UNKNOWN),
        ("", "", BodyPart.UNKNOWN),
    ],
)
def test_body_part(part, description, expected):
    assert body_part(parsed(chest(BodyPartExamined=part, StudyDescription=description))) is expected

"""Distinct one-image studies made from the 7 MB chest of pydicom-data."""

import os

from pydicom import dcmread
from pydicom.uid import ExplicitVRLittleEndian

from tests.support.encodings import encode
from tests.support.radiographs import CHEST

_STEM = "2.25.1234567890123456789"


def write_studies(folder, count, syntax=ExplicitVRLittleEndian):
    film = dcmread(CHEST)
    film.StudyInstanceUID, film.SeriesInstanceUID, film.SOPInstanceUID = (
        f"{_STEM}000000.{n}" for n in (1, 2, 3)
    )
    data = encode(film, syntax)
    folder.mkdir()
    for number in range(count):
        header = data[:8000].replace(f"{_STEM}000000".encode(), f"{_STEM}{number:06}".encode())
        (folder / f"{number:06}.dcm").write_bytes(header + data[8000:])
    os.sync()
    return sorted(folder.iterdir())

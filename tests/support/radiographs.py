"""Real films from pydicom-data, and small DICOM images made from them."""

import io
from functools import cache
from pathlib import Path

import data_store
import numpy as np
from pydicom import Dataset, FileMetaDataset, dcmread
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from pydicom.uid import ComputedRadiographyImageStorage, ExplicitVRLittleEndian, generate_uid

from cxr_pacs.imaging.resample import area_average

FILMS = Path(data_store.__file__).parent / "data"
CHEST = FILMS / "RG1_UNCR.dcm"
LEG = FILMS / "RG3_UNCR.dcm"


@cache
def film_pixels(film=CHEST, rows=384, columns=360):
    """A film through its own window as 12-bit values, bone bright. Read-only, since it is shared."""
    source = dcmread(film)
    shown = 0.5 - (source.pixel_array.astype(np.float32) - source.WindowCenter) / source.WindowWidth
    pixels = np.rint(area_average(shown.clip(0, 1), rows, columns) * 4095).astype(np.uint16)
    pixels.flags.writeable = False
    return pixels


def radiograph(pixels, **attributes):
    """An adult's CR image in a study of its own. An attribute given as None is left out."""
    bits = 8 * pixels.itemsize
    defaults = {
        "SOPClassUID": ComputedRadiographyImageStorage,
        "SOPInstanceUID": generate_uid(),
        "StudyInstanceUID": generate_uid(),
        "SeriesInstanceUID": generate_uid(),
        "Modality": "CR",
        "PatientName": "Doe^Jane",
        "PatientID": "PAT-0001",
        "PatientBirthDate": "19600412",
        "PatientSex": "F",
        "StudyDate": "20240315",
        "StudyTime": "101500",
        "StudyID": "1",
        "AccessionNumber": "ACC-0001",
        "ReferringPhysicianName": "",
        "SeriesNumber": 1,
        "InstanceNumber": 1,
        "Rows": pixels.shape[0],
        "Columns": pixels.shape[1],
        "SamplesPerPixel": 1 if pixels.ndim == 2 else 3,
        "PlanarConfiguration": None if pixels.ndim == 2 else 0,
        "PhotometricInterpretation": "MONOCHROME2" if pixels.ndim == 2 else "RGB",
        "BitsAllocated": bits,
        "BitsStored": attributes.get("BitsStored") or min(bits, 12),
        "HighBit": (attributes.get("BitsStored") or min(bits, 12)) - 1,
        "PixelRepresentation": int(pixels.dtype.kind == "i"),
        "PixelData": pixels.tobytes(),
    }
    dataset = Dataset()
    dataset.update({key: value for key, value in (defaults | attributes).items() if value is not None})
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def chest(**attributes):
    """A real PA chest, 276 kB."""
    return radiograph(film_pixels(CHEST), **{"BodyPartExamined": "CHEST", "ViewPosition": "PA"} | attributes)


def leg(**attributes):
    return radiograph(film_pixels(LEG), **{"BodyPartExamined": "LEG", "ViewPosition": "AP"} | attributes)


def sloppy(dataset, **values):
    """A copy with the given bytes as values, which pydicom would refuse or repair."""
    dataset = dcmread(io.BytesIO(to_bytes(dataset)))
    for keyword, value in values.items():
        tag, value = Tag(keyword), value + b" " * (len(value) % 2)
        dataset[tag] = RawDataElement(tag, dictionary_VR(tag)[:2], len(value), value, 0, False, True)
    return dataset


def to_bytes(dataset):
    """A whole DICOM file."""
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def save(dataset, path):
    path.write_bytes(to_bytes(dataset))
    return path

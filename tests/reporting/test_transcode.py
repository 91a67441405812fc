from io import BytesIO

import pytest
from pydicom import dcmread, uid

from cxr_pacs.reporting.transcode import SR_CLASSES, TRANSFER_SYNTAXES, acceptable_classes, transcode
from tests.support.reports import LATERAL, analyzed, parsed, results, spot, write_source


@pytest.fixture
def objects(tmp_path):
    source = write_source(tmp_path)
    (earlier,) = results(source, LATERAL)
    assessment = analyzed({"mass": 0.5}, heat_maps={"mass": spot(2, 2)})
    return results(source, assessment, number=2, replaces=(earlier.reference,))


def test_classes_come_best_first():
    assert acceptable_classes(uid.Comprehensive3DSRStorage) == (
        uid.Comprehensive3DSRStorage,
        uid.ComprehensiveSRStorage,
        uid.EnhancedSRStorage,
    )
    assert acceptable_classes(uid.SecondaryCaptureImageStorage) == (uid.SecondaryCaptureImageStorage,)


@pytest.mark.parametrize("syntax", TRANSFER_SYNTAXES)
@pytest.mark.parametrize("sop_class", SR_CLASSES)
def test_a_report_changes_only_its_class_and_its_predecessors(objects, sop_class, syntax):
    data = transcode(objects[0].data, sop_class, syntax)
    assert data == transcode(objects[0].data, sop_class, syntax)
    found, expected = dcmread(BytesIO(data)), parsed(objects[0])
    (earlier,) = expected.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence
    expected.SOPClassUID = earlier.ReferencedSOPClassUID = sop_class
    assert found.to_json_dict() == expected.to_json_dict()
    meta = found.file_meta
    assert (meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID) == (sop_class, syntax)
    assert meta.MediaStorageSOPInstanceUID == expected.SOPInstanceUID


def test_a_summary_keeps_its_pixels_in_implicit_vr(objects):
    data = transcode(objects[1].data, uid.SecondaryCaptureImageStorage, uid.ImplicitVRLittleEndian)
    assert (dcmread(BytesIO(data)).pixel_array == parsed(objects[1]).pixel_array).all()


@pytest.mark.parametrize(
    ("sop_class", "syntax"),
    [(uid.BasicTextSRStorage, uid.ExplicitVRLittleEndian), (uid.EnhancedSRStorage, uid.ExplicitVRBigEndian)],
)
def test_other_targets_are_refused(objects, sop_class, syntax):
    with pytest.raises(ValueError, match="cannot be sent as"):
        transcode(objects[0].data, sop_class, syntax)

from dataclasses import replace
from io import BytesIO

import highdicom as hd
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom.uid import BasicTextSRStorage, Comprehensive3DSRStorage

from cxr_pacs import uids
from cxr_pacs.inference.assessment import Score
from cxr_pacs.inference.classifier import UNCALIBRATED
from cxr_pacs.reporting import codes, wording
from cxr_pacs.reporting.content import Kind, Reference, ReportedImage, StudyReport
from cxr_pacs.reporting.reading import read_report
from cxr_pacs.reporting.results import build_results
from tests.support.reports import CORRUPT, KNEE, LATERAL, analyzed, parsed, reference, results, write_source


@pytest.fixture
def source(tmp_path):
    return write_source(tmp_path)


def sr(source, *assessments, **fields):
    (result,) = results(source, *assessments, kinds=[Kind.SR], **fields)
    return result


def test_it_opens_with_the_flags_and_lists_them_first(source):
    result = sr(source, analyzed({"nodule": 0.43, "pleural_effusion": 0.6249}, warnings=("It is small.",)))
    report = read_report(result.data)
    assert report.summary.splitlines() == [
        "Flagged: Pleural effusion 62% (threshold 40%)",
        "Flagged: Nodule 43% (threshold 40%)",
        "Not assessed: Diaphragmatic hernia, Pneumonia.",
        "Warning: It is small.",
        wording.NOTICE,
    ]
    assert [(f.key, f.probability, f.threshold, f.positive) for f in report.findings[:3]] == [
        ("pleural_effusion", 0.62, 0.4, True),
        ("nodule", 0.43, 0.4, True),
        ("pneumothorax", 0.13, 0.4, False),
    ]
    assert {f.sop_instance_uid for f in report.findings} == {reference(1).sop_instance_uid}
    assert (report.not_assessed, report.warnings) == (("hernia", "pneumonia"), ("It is small.",))
    assert report.models == ("test-model, version 1.2",)
    assert parsed(result).ContentSequence[0].TextValue.startswith("Flagged")


def test_it_is_marked_unverified_and_names_the_algorithm(source):
    result = sr(source, analyzed())
    document = parsed(result)
    assert (document.VerificationFlag, document.PreliminaryFlag) == ("UNVERIFIED", "PRELIMINARY")
    assert document.ContentQualification == "RESEARCH"
    (equipment,) = document.ContributingEquipmentSequence
    assert equipment.PurposeOfReferenceCodeSequence[0].CodeValue == "109102"
    assert (equipment.ManufacturerModelName, equipment.SoftwareVersions) == ("test-model", "1.2")
    assert uids.is_ours(document.SOPInstanceUID)
    assert result.reference == Reference(
        document.SeriesInstanceUID, Comprehensive3DSRStorage, document.file_meta.MediaStorageSOPInstanceUID
    )


def test_highdicom_reads_it_as_a_measurement_report_with_only_the_flags_positive(source):
    content = hd.sr.srread(BytesIO(sr(source, analyzed({"mass": 0.5})).data)).content
    groups = content.get_image_measurement_groups()
    assert len(groups) == len({group[0].ObservationUID for group in groups}) == 14
    assert len({group.tracking_uid for group in groups}) == 14
    assert [group.finding_type.value for group in groups if group.finding_type] == ["4147007"]
    assert [(m.name.value, m.value) for m in groups[0].get_measurements()] == [
        ("122157", 0.5),
        ("THRESHOLD", 0.4),
    ]
    assert groups[0].finding_sites[0].value == codes.LUNG
    assert groups[0].source_images[0].referenced_sop_instance_uid == reference(1).sop_instance_uid
    assert groups[1].get_qualitative_evaluations(codes.BELOW_THRESHOLD)[0].value.value == "36118008"


def test_a_joined_group_equals_the_one_that_highdicom_builds(source):
    group = parsed(sr(source, analyzed({"edema": 0.75}))).ContentSequence[1].ContentSequence[0]
    algorithm = hd.sr.AlgorithmIdentification("test-model", "1.2")
    (expected,) = hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(group.ContentSequence[1].UID, "Pulmonary edema, flagged"),
        finding_type=codes.of_finding("edema"),
        measurements=[
            hd.sr.Measurement(name, value, codes.ZERO_TO_ONE, algorithm_id=algorithm)
            for name, value in ((codes.PROBABILITY, 0.75), (codes.THRESHOLD, 0.4))
        ],
        source_images=[
            hd.sr.SourceImageForMeasurementGroup(reference(1).sop_class_uid, reference(1).sop_instance_uid)
        ],
    )
    expected.ObservationUID, expected.ContinuityOfContent = group.ObservationUID, "SEPARATE"
    for number in expected.ContentSequence[3:5]:
        del number.MeasuredValueSequence[0].FloatingPointValue
    assert group.to_json_dict() == expected.to_json_dict()


def test_pydicom_writes_the_same_bytes_after_decoding_every_element(source):
    for result in results(source, analyzed({"mass": 0.5}), LATERAL, replaces=(reference(9),)):
        document, output = parsed(result), BytesIO()
        document.decode()
        document.save_as(output, enforce_file_format=True)
        assert output.getvalue() == result.data


def test_no_flag_is_not_called_normal(source):
    result = sr(source, analyzed())
    assert read_report(result.data).summary.startswith("None of the assessed findings reached its threshold.")
    assert b"normal" not in result.data.lower()


def test_an_uncalibrated_score_is_not_called_a_probability(source):
    data = sr(source, analyzed({"mass": 0.57}, warnings=(UNCALIBRATED,))).data
    first = read_report(data).findings[0]
    assert (first.probability, first.threshold) == (0.57, 0.4)
    assert b"Certainty of Finding" in data
    assert b"Probability" not in data


def test_unreported_scores_and_no_finding_stay_out(source):
    findings = {"tuberculosis": Score(0.9, 0.1, reported=False), "no_finding": Score(0.9, 0.1)}
    assessment = analyzed(findings=findings | {"mass": Score(0.1, 0.4)}, not_assessed=("no_finding",))
    data = sr(source, assessment).data
    assert [found.key for found in read_report(data).findings] == ["mass"]
    assert not any(
        word in data.lower() for word in (b"tubercul", b"no finding", b"flagged", b"with findings")
    )


@pytest.mark.parametrize("assessment", [LATERAL, CORRUPT])
def test_a_chest_that_was_not_analysed_gets_only_a_short_report_that_says_why(source, assessment):
    (result,) = results(source, assessment)
    report = read_report(result.data)
    assert report.summary.splitlines()[:2] == [wording.NOT_ANALYZED, f"1 image skipped: {assessment.reason}"]
    assert not report.findings
    assert codes.NOTHING_RAN.value.encode() in result.data


def test_another_body_part_gets_nothing(source):
    assert results(source, KNEE, KNEE) == []


def test_several_images_keep_their_own_findings_and_skipped_ones_are_counted(source):
    second = analyzed({"pneumothorax": 0.9}, model_version="1.3")
    result = sr(source, analyzed(), CORRUPT, second, *[KNEE] * 50)
    report = read_report(result.data)
    assert report.summary.startswith(f"Image 1 of 2: {wording.NOTHING_FLAGGED}")
    assert "Image 2 of 2: Flagged: Pneumothorax 90%" in report.summary
    assert CORRUPT.reason in report.summary
    assert (report.findings[0].key, report.findings[0].sop_instance_uid) == (
        "pneumothorax",
        reference(3).sop_instance_uid,
    )
    assert report.skipped == (f"1 image skipped: {CORRUPT.reason}", f"50 images skipped: {KNEE.reason}")
    assert len(report.models) == 2
    assert codes.OUTCOMES[True, True].value.encode() in result.data
    (series,) = parsed(result).CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    assert len(series.ReferencedSOPSequence) == 53


def test_a_later_report_names_the_one_it_replaces_and_has_a_later_series(source):
    first = sr(source, LATERAL)
    second = sr(source, LATERAL, analyzed(), number=2, replaces=(first.reference,))
    assert read_report(first.data).replaces is None
    assert read_report(second.data).replaces == first.reference.sop_instance_uid
    assert "replaces the earlier" in read_report(second.data).summary
    assert second.reference.series_instance_uid != first.reference.series_instance_uid
    assert parsed(second).SeriesNumber > parsed(first).SeriesNumber


def test_images_without_uids_or_pixels_are_still_reported(source):
    images = (
        ReportedImage(replace(reference(1), series_instance_uid="no UID"), analyzed({"mass": 0.5})),
        ReportedImage(reference(2, BasicTextSRStorage), KNEE),
    )
    (result,) = build_results(StudyReport(source, images), [Kind.SR])
    assert read_report(result.data).findings[0].sop_instance_uid is None
    assert parsed(result).ContentSequence[2].ContentSequence[0].ValueType == "COMPOSITE"


def test_a_sites_own_finding_and_model_name_survive_any_character_set(source):
    findings = {"calcified_granuloma_of_lung": Score(np.float32(0.7), np.float32(0.2))}
    report = read_report(sr(source, analyzed(findings=findings, model_name="Zürich\\2\r\n\u2013 b")).data)
    assert (report.findings[0].key, report.findings[0].probability) == ("calcified_granuloma_of_lung", 0.7)
    assert report.models == ("Zurich/2 - b, version 1.2",)


@given(st.floats(0, 1), st.floats(0.0001, 1), st.sampled_from([None, 0, -1e-3, -1e-9, 1e-9]))
def test_rounded_numbers_never_contradict_the_flag(probability, threshold, gap):
    score = Score(probability if gap is None else min(max(threshold + gap, 0), 1), threshold)
    (row,) = wording.rows(analyzed(findings={"mass": score}))
    assert (row.probability >= row.threshold) == row.flagged == score.positive
    assert row.probability == pytest.approx(score.probability, abs=0.0051)
    assert row.threshold == pytest.approx(score.threshold, abs=0.0051)


def test_percentages_claim_no_certainty():
    assert [wording.percent(value) for value in (0, 0.004, 0.07, 1)] == ["<0.1%", "0.4%", "7%", ">99%"]

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from io import BytesIO
from pathlib import Path

import pytest
from pydicom import dcmread, dcmwrite, uid
from pydicom.data import DATA_ROOT

from cxr_pacs.reporting import encoding
from cxr_pacs.reporting.content import Kind
from cxr_pacs.reporting.errors import UnreportableStudy
from cxr_pacs.reporting.identity import Identity
from cxr_pacs.reporting.reading import read_report
from cxr_pacs.reporting.transcode import TRANSFER_SYNTAXES, acceptable_classes, transcode
from tests.support.reports import CHARACTER_SETS, HEADER, LATERAL, analyzed, parsed, results, write_source
from tests.support.servers import Orthanc

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom.charset")

IDENTIFIERS = ("PatientName", "PatientID", "IssuerOfPatientID", "AccessionNumber", "StudyID")
MISLABELLED = {
    "UTF-8 called Latin-1": ("ISO_IR 100", "Müller".encode()),
    "Latin-1 called UTF-8": ("ISO_IR 192", "Müller".encode("latin-1")),
    "undeclared": (None, "Иванов".encode("cp1251")),
    "misspelt": ("ISO IR 144", "Иванов".encode("iso8859-5")),
    "unknown": ("WINDOWS-1251", "Иванов".encode("cp1251")),
}


def every_form(source):
    for result in results(source, analyzed()):
        for syntax in TRANSFER_SYNTAXES:
            oldest = acceptable_classes(result.reference.sop_class_uid)[-1]
            yield dcmread(BytesIO(transcode(result.data, oldest, syntax)))


@pytest.mark.parametrize("case", CHARACTER_SETS | MISLABELLED)
def test_identifiers_keep_their_bytes_and_their_declaration(tmp_path, case):
    declared, value = (CHARACTER_SETS | MISLABELLED)[case]
    source = write_source(tmp_path, SpecificCharacterSet=declared, **dict.fromkeys(IDENTIFIERS, value))
    for dataset in every_form(source):
        assert [dataset.get_item(keyword).value.rstrip(b" ") for keyword in IDENTIFIERS] == [value] * 5
        assert dataset.get("SpecificCharacterSet") == dcmread(source).get("SpecificCharacterSet")
        assert dataset.StudyInstanceUID == HEADER["StudyInstanceUID"]


def test_orthanc_files_each_result_under_its_sources_patient(tmp_path):
    with Orthanc(tmp_path / "orthanc") as pacs:
        for case, (declared, value) in (CHARACTER_SETS | MISLABELLED).items():
            for keywords in (IDENTIFIERS, ["PatientName"]):
                values = {"SpecificCharacterSet": declared, **dict.fromkeys(keywords, value)}
                source = write_source(tmp_path, **values)
                study = pacs.upload(source.read_bytes())  # a hash of the decoded patient ID and the study UID
                found = results(source, analyzed(picture=None))
                assert [pacs.upload(result.data) for result in found] == [study], case


@pytest.mark.parametrize("name", ["chrH31", "chrH32", "chrI2", "chrRuss", "chrX1", "chrX2", "chrArab"])
def test_the_standards_sample_names_and_our_text_both_decode(name):
    path = Path(DATA_ROOT, "charset_files", f"{name}.dcm")
    (result,) = results(path, LATERAL)
    assert parsed(result).PatientName == dcmread(path).PatientName
    assert LATERAL.reason in read_report(result.data).summary


@pytest.mark.parametrize(
    ("declared", "name", "expected"),
    [
        ("ISO IR 100", b"M\xfcller", "ISO_IR 100"),
        ("iso_ir144", b"\xb8\xd2", "ISO_IR 144"),
        ("UTF-8", "Müller".encode(), "ISO_IR 192"),
        ("\\ISO 2022 IR87", b"Doe", ["", "ISO 2022 IR 87"]),
        ("ISO_IR 6", b"Doe", None),
        ("", b"Doe", None),
        ("NONSENSE", b"Doe", None),
        ("NONSENSE", b"M\xfcller", "NONSENSE"),
    ],
)
def test_a_misspelt_declaration_is_corrected_when_the_matching_keys_are_ascii(
    tmp_path, declared, name, expected
):
    source = write_source(tmp_path, SpecificCharacterSet=declared, PatientName=name)
    assert parsed(results(source, LATERAL)[0]).get("SpecificCharacterSet") == expected


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian]
)
def test_issuers_in_sequences_are_kept_from_any_encoding(tmp_path, syntax):
    source = write_source(
        tmp_path,
        SpecificCharacterSet="ISO_IR 144",
        IssuerOfAccessionNumberSequence=[encoding.item(LocalNamespaceEntityID="РИС".encode("iso8859-5"))],
        IssuerOfPatientIDQualifiersSequence=[
            encoding.item(UniversalEntityID="1.2", UniversalEntityIDType="ISO")
        ],
    )
    dataset = dcmread(source)
    dataset.decode()
    dataset["IssuerOfAccessionNumberSequence"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID = syntax
    dcmwrite(source, dataset)
    for result in every_form(source):
        assert result.IssuerOfAccessionNumberSequence[0].LocalNamespaceEntityID == "РИС"
        assert result.IssuerOfPatientIDQualifiersSequence[0].UniversalEntityID == "1.2"
        assert result.PatientID == HEADER["PatientID"]


@pytest.mark.parametrize(
    ("keyword", "written", "expected"),
    [
        ("PatientSex", "U", ""),
        ("PatientSex", "male", "M"),
        ("PatientBirthDate", "00000000", ""),
        ("PatientBirthDate", "19610229", ""),
        ("PatientBirthDate", "01/02/1970", ""),
        ("PatientBirthDate", "1970-01-02", "19700102"),
        ("StudyDate", "2024.01.02", "20240102"),
        ("StudyTime", "10:11:12", "101112"),
        ("StudyTime", "101112.5", "101112.5"),
        ("StudyTime", "240000", ""),
        ("PatientName", None, ""),
        ("PatientID", None, ""),
        ("PatientID", "A\\B", ["A", "B"]),
        ("AccessionNumber", "LONGER-THAN-SIXTEEN", "LONGER-THAN-SIXTEEN"),
    ],
)
def test_odd_values(tmp_path, keyword, written, expected):
    for result in results(write_source(tmp_path, **{keyword: written}), analyzed()):
        assert parsed(result)[keyword].value == expected


def test_our_times_are_in_the_sources_zone(tmp_path):
    document = parsed(results(write_source(tmp_path, TimezoneOffsetFromUTC="+0930"), LATERAL)[0])
    stamp = document.ContentDate + document.ContentTime + document.TimezoneOffsetFromUTC
    assert abs(datetime.strptime(stamp, "%Y%m%d%H%M%S%z") - datetime.now(UTC)) < timedelta(minutes=10)


@pytest.mark.parametrize("number", ["1", "20001", "junk"])
def test_results_are_numbered_after_the_source(tmp_path, number):
    sr, summary = map(parsed, results(write_source(tmp_path, SeriesNumber=number), analyzed()))
    assert sr.SeriesNumber > summary.SeriesNumber > (20001 if number == "20001" else 9000)


def test_nothing_of_one_patient_reaches_the_next_patients_result(tmp_path):
    results(write_source(tmp_path, SpecificCharacterSet="ISO_IR 144"), analyzed())
    other = write_source(tmp_path, PatientName="Roe^Ann", PatientID="Q-2", IssuerOfPatientID=None)
    for result in results(other, analyzed()):
        assert not any(word in result.data for word in (b"Doe^Jane", b"P-1", b"GENERAL", b"ISO_IR 144"))


@pytest.mark.parametrize("kind", Kind)
def test_an_object_whose_identity_was_encoded_wrongly_is_refused(tmp_path, monkeypatch, kind):
    source, encode = write_source(tmp_path), encoding.element
    monkeypatch.setattr(encoding, "element", lambda k, value: encode(k, "P-2" if k == "PatientID" else value))
    with pytest.raises(UnreportableStudy, match="PatientID would differ") as error:
        results(source, analyzed(), kinds=[kind])
    assert "P-" not in str(error.value)


def test_the_check_notices_an_attribute_that_the_source_lacks(tmp_path):
    source = write_source(tmp_path)
    identity = Identity.read(source)
    elements = {key: value for key, value in identity.elements.items() if key != "IssuerOfPatientID"}
    with pytest.raises(UnreportableStudy, match="IssuerOfPatientID"):
        replace(identity, elements=elements).check(source.read_bytes())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"StudyInstanceUID": None}, "no Study Instance UID"), ({"PatientID": "9" * 2000}, "longer than 1024")],
)
def test_a_source_that_cannot_be_filed_is_refused(tmp_path, changes, cause):
    with pytest.raises(UnreportableStudy, match=cause):
        results(write_source(tmp_path, **changes), analyzed())


def test_a_source_that_is_not_dicom_is_refused(tmp_path):
    (tmp_path / "chest.png").write_bytes(b"\x89PNG" + bytes(200))
    with pytest.raises(UnreportableStudy, match="not DICOM"):
        results(tmp_path / "chest.png", analyzed())

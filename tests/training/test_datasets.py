import math
from dataclasses import replace

import numpy as np
import pytest

from cxr_pacs.errors import UserError
from cxr_pacs.training.datasets import Purpose, Reading, read_cases
from tests.support import labelled, radiographs

CLEAN = "file,patient_id,age,sex,view,effusion,Mass\na.png,1,61,F,PA,1,0\nb.png,2,7.5,M,AP,0,1\n"
NIH_HEADER = (
    "Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Gender,View Position,"
    "OriginalImage[Width,Height],OriginalImagePixelSpacing[x,y]\n"
)


@pytest.fixture
def read(tmp_path):
    for name in ("a.png", "b.png"):
        (tmp_path / name).touch()

    def read(text, encoding="utf-8", **choices):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return read_cases([tmp_path / "labels.csv"], Purpose.LEARN, Reading(**choices))

    return read


def test_a_sites_table(read):
    cases = read(CLEAN)
    assert cases.findings == ("pleural_effusion", "mass")
    assert [
        (case.path.name, case.patient, case.age, case.sex, case.view, case.labels) for case in cases.rows
    ] == [
        ("a.png", "1", 61, "F", "PA", (1, 0)),
        ("b.png", "2", 7.5, "M", "AP", (0, 1)),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("7.5", "7,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "Chest films, March\n\n" + CLEAN.replace("\n", "\n,,,,,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("file,patient_id", "FILE,Patient ID").replace("effusion", "Pleural Effusion"),
        CLEAN.replace("F,PA,1,0", "female,pa,Yes,no").replace("AP,0,1", "AP,,1.0").replace(",61,", ",061Y,"),
    ],
)
def test_tables_as_people_save_them_read_like_the_clean_one(read, text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("Mass", "Masss"), r"unknown columns: 'Masss' \(did you mean mass\?\)"),
        (CLEAN.replace("Mass", "Pleural effusion"), "both give pleural_effusion"),
        (CLEAN.replace("Mass", "AGE"), "more than one column named age"),
        (CLEAN.replace("b.png", "c.png"), r"not found: c.png \(line 3\)"),
        (CLEAN.replace("b.png", "a.png"), "line 3: a.png is already on line 2"),
        (CLEAN.replace("b.png", ""), "line 3: it names no file"),
        (CLEAN.replace("AP,0,1", "AP,0,2"), "line 3: '2' is not a label"),
        (CLEAN.replace("AP,0,1", "AP,0"), "line 3: it has 6 cells, but the header has 7"),
        (CLEAN.replace("7.5", "old"), "line 3: 'old' is not an age"),
        ("file,labels\na.png,Mass|Lump\n", "line 2: 'Lump' is not a known finding"),
        ("file,patient_id\na.png,1\n", "either a column per finding or one of labels"),
        ("file,mass\n", "has no labelled frontal images"),
        ("", "has no header row"),
    ],
)
def test_faults_are_named(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_text_that_is_not_utf8_is_refused_with_the_remedy(read):
    with pytest.raises(UserError, match="save it as CSV UTF-8"):
        read(CLEAN, encoding="utf-16")


def test_other_columns_can_be_ignored_or_taught(read):
    text = "file,ward,Chest drain\na.png,3,1\nb.png,4,0\n"
    cases = read(text, ignored_columns=["Ward"], extra_findings=["chest_drain"])
    assert cases.column("chest_drain").tolist() == [1, 0]


@pytest.mark.parametrize(("policy", "label"), [("ones", 1), ("zeros", 0), ("ignore", math.nan)])
def test_uncertain_labels_follow_the_policy_and_blanks_are_negative(read, policy, label):
    cases = read("file,edema\na.png,-1.0\nb.png,\n", uncertain=policy)
    np.testing.assert_equal(cases.column("edema"), [label, 0])


def test_dicom_files_give_their_own_patient(read, tmp_path):
    for name in ("c.dcm", "d.dcm"):
        radiographs.save(radiographs.chest(PatientID="SAME"), tmp_path / name)
    cases = read("file,mass\nc.dcm,1\nd.dcm,0\na.png,0\nb.png,0\n")
    assert cases.patients[0] == cases.patients[1]
    assert len(set(cases.patients)) == 3


def test_chexpert_has_fourteen_observations_and_no_laterals():
    cases = read_cases([labelled.chexpert_folder()], Purpose.LEARN, Reading())
    assert (len(cases), len(cases.findings), len(set(cases.patients))) == (120, 14, 60)
    assert cases.normal.tolist() == [not labelled.findings_of(number) for number in range(120)]


@pytest.mark.parametrize(
    ("purpose", "name", "positives"), [(Purpose.LEARN, "1.png", 2), (Purpose.TEST, "2.png", 0)]
)
def test_nih_uses_the_list_that_fits_the_purpose(tmp_path, purpose, name, positives):
    rows = "1.png,Effusion|Pleural_Thickening,0,1,58,M,PA,1,1,1,1\n2.png,No Finding,0,2,40,F,AP,1,1,1,1\n"
    (tmp_path / "Data_Entry_2017.csv").write_text(NIH_HEADER + rows)
    (tmp_path / "train_val_list.txt").write_text("1.png\n")
    (tmp_path / "test_list.txt").write_text("2.png\n")
    image = labelled.save_film(tmp_path / "images_001/images" / name)
    cases = read_cases([tmp_path], purpose, Reading())
    assert (cases.paths, len(cases.findings), cases.labels.sum()) == ([image], 14, positives)


def test_a_list_that_names_an_unlabelled_image_is_refused(read, tmp_path):
    (tmp_path / "list.txt").write_text("a.png\nz.png\n")
    with pytest.raises(UserError, match=r"lacks: z\.png"):
        read(CLEAN, only=tmp_path / "list.txt")


def test_sources_merge_and_ignore_the_findings_that_they_lack(read, tmp_path):
    read(CLEAN)
    for name in ("CHNCXR_0001_0.png", "MCUCXR_0002_1.png"):
        labelled.save_film(tmp_path / "tb" / name)
    cases = read_cases([tmp_path / "labels.csv", tmp_path / "tb"], Purpose.LEARN, Reading())
    np.testing.assert_equal(cases.column("tuberculosis"), [math.nan, math.nan, 0, 1])
    np.testing.assert_equal(cases.column("mass"), [0, 1, math.nan, math.nan])
    assert cases.normal.tolist() == [False, False, True, False]


def test_the_split_keeps_patients_whole_whatever_the_order_of_the_rows():
    cases = read_cases([labelled.chexpert_folder()], Purpose.LEARN, Reading())
    held_out = cases.held_out(0.2)
    assert held_out.sum() == 24
    assert set(cases.patients[held_out]).isdisjoint(cases.patients[~held_out])
    assert (replace(cases, rows=cases.rows[::-1]).held_out(0.2) == held_out[::-1]).all()

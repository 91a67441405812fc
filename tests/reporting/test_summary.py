from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from cxr_pacs.findings import FINDINGS
from cxr_pacs.inference.assessment import Score
from cxr_pacs.reporting import panel, wording
from cxr_pacs.reporting.content import Kind
from cxr_pacs.reporting.drawing import draw_summary
from cxr_pacs.reporting.lettering import lettering
from cxr_pacs.reporting.reading import summary_png
from tests.support.reports import LATERAL, analyzed, parsed, reference, results, spot, write_source


@pytest.fixture
def written(monkeypatch):
    """Every line of text that goes onto the panel."""
    lines = []
    monkeypatch.setattr(
        panel, "lettering", lambda text, *style: lines.append(text) or lettering(text, *style)
    )
    return lines


def test_each_analysed_image_gets_a_capture_in_one_series_of_its_own(tmp_path, written):
    sr, *captures = results(write_source(tmp_path), analyzed(), LATERAL, analyzed())
    assert [result.kind for result in (sr, *captures)] == [Kind.SR, Kind.SUMMARY, Kind.SUMMARY]
    first, second = map(parsed, captures)
    assert first.SeriesInstanceUID == second.SeriesInstanceUID != sr.reference.series_instance_uid
    assert (first.InstanceNumber, second.InstanceNumber) == (1, 2)
    assert second.SourceImageSequence[0].ReferencedSOPInstanceUID == reference(3).sop_instance_uid
    assert first.ImageType[:2] == ["DERIVED", "SECONDARY"]
    assert "Image 2 of 2" in " ".join(written)
    assert "1 other image not analyzed" in " ".join(written)


def test_only_the_kinds_asked_for_and_no_capture_without_a_picture(tmp_path):
    source = write_source(tmp_path)
    assert [result.kind for result in results(source, analyzed(), kinds=[Kind.SUMMARY])] == [Kind.SUMMARY]
    assert [result.kind for result in results(source, analyzed(picture=None))] == [Kind.SR]


def test_without_a_map_it_is_grey_and_the_film_is_untouched(tmp_path):
    film = np.random.default_rng(0).integers(0, 256, (1024, 901), np.uint8)
    assessment = analyzed({"mass": 0.5}, picture=film, heat_maps={"edema": spot(2, 2)})
    _, result = results(write_source(tmp_path), assessment)
    capture = parsed(result)
    assert (capture.PhotometricInterpretation, capture.Columns % 4) == ("MONOCHROME2", 0)
    assert (capture.pixel_array[:, :901] == film).all()
    assert (np.asarray(Image.open(BytesIO(summary_png(result.data)))) == capture.pixel_array).all()


@pytest.mark.parametrize(("row", "column"), [(2, 7), (7, 2), (5, 5)])
def test_a_map_lands_where_it_points_and_shows_in_grey(row, column):
    picture = draw_summary(analyzed({"mass": 0.5}, heat_maps={"mass": spot(row, column)}))
    pixels = np.asarray(picture)[:, :1000].astype(int)
    rows, columns = np.nonzero(pixels[..., 0] != pixels[..., 2])
    assert (rows.mean(), columns.mean()) == pytest.approx(((row + 0.5) * 102.4, (column + 0.5) * 100), abs=4)
    assert len(rows) < pixels[..., 0].size / 8
    across = np.asarray(picture.convert("L"))[int(rows.mean()) + 40, :1000]
    assert across.min() < 20
    assert across.max() > 170


def test_maps_with_one_peak_keep_their_numbers_apart():
    maps = dict.fromkeys(("mass", "nodule"), spot(0, 9))
    pixels = np.asarray(draw_summary(analyzed({"mass": 0.6, "nodule": 0.5}, heat_maps=maps)))
    for colour in ((255, 176, 0), (86, 200, 255)):
        assert (pixels[30:70, 900:980] == colour).all(axis=2).sum() > 400


@pytest.mark.parametrize("values", [[[0.0, 0.0]], [[1.0]], [[float("nan"), 1.0], [0.0, 0.0]], []])
def test_degenerate_maps_do_no_harm(values):
    assert draw_summary(analyzed({"mass": 0.5}, heat_maps={"mass": values})).size == (
        1000 + panel.WIDTH,
        1024,
    )


@pytest.mark.parametrize(("shape", "width"), [((256, 128), 512), ((1500, 2000), 1024), ((1, 4000), 1024)])
def test_a_film_of_another_size_is_scaled_and_keeps_its_shape(shape, width):
    pixels = np.asarray(draw_summary(analyzed(picture=np.full(shape, 99, np.uint8))))[:, : -panel.WIDTH]
    assert pixels.shape[1] == width
    assert (pixels[:, 0] == 99).sum() == max(1, width * shape[0] // shape[1])


def test_the_panel_says_what_the_report_says(written):
    findings = {"mass": Score(0.62, 0.041), "edema": Score(0.2, 0.4), "tuberculosis": Score(0.9, 0.1, False)}
    draw_summary(analyzed(findings=findings, warnings=("It is small.",)))
    text = " ".join(written)
    order = [
        wording.NOTICE,
        "It is small.",
        "Mass 62% threshold 4.1%",
        "Pulmonary edema 20%",
        "Pneumonia",
        "1.2",
    ]
    assert sorted(order, key=text.index) == order
    assert "tuberculosis" not in text


def test_no_flag_is_not_called_normal(written):
    draw_summary(analyzed())
    assert wording.NOTHING_FLAGGED in " ".join(written)
    assert "normal" not in " ".join(written).lower()


def test_the_picture_grows_rather_than_drop_a_finding():
    picture = draw_summary(analyzed(dict.fromkeys(FINDINGS, 0.9), warnings=("x" * 5000,)))
    assert picture.height > 21 * 60
    assert np.asarray(picture)[-30:, -panel.WIDTH :].max() > 100  # the model's name, on the last line

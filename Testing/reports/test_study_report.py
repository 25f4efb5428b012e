import base64
import csv
import html
import io
import re

import numpy as np
import pytest
from PIL import Image

from SimpleBADLib.core.notices import SHIFT, WARNING, Notice
from SimpleBADLib.core.study_record import StudyRecord
from SimpleBADLib.io.grids import Grid, affine
from SimpleBADLib.reports.key_images import KeyImages, Layer
from Testing.findings.known_result import a_head, centre_in, centre_of, write_result


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return a_head().write(tmp_path_factory.mktemp("report") / "Doe_Jane").images


@pytest.fixture(scope="module")
def result(images, tmp_path_factory):
    notices = [
        Notice("weak_registration", WARNING, "FLAIR registered weakly.", f"FLAIR is {images['FLAIR']}."),
        Notice("not_examined", WARNING, "25% of the brain was not examined."),
        Notice("swap", SHIFT, "FLAIR <b>looks</b> like T1."),
    ]
    return write_result(tmp_path_factory.mktemp("report") / "brain", images, notices=notices)


def text_of(folder):
    return re.sub(r'src="data:[^"]*"', "", (folder / "report.html").read_text(encoding="utf-8"))


def pixels_of(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))), int)


def test_the_table_and_the_labels_agree_with_what_was_implanted(result):
    with (result / "findings.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["side"] for row in rows] == ["right", "left", "midline"]
    assert [row["region"] for row in rows[1:]] == ["frontal white matter", "pons"]
    assert [rows[0][name] for name in ("mni_x", "FLAIR_sd", "T2_sd")] == ["30.5", "6.1", "-2.3"]
    shrinkage = np.linalg.det(a_head().transforms["T2"])
    assert float(rows[0]["volume_ml"]) == pytest.approx(4 / 3 * np.pi * 1.2**3 * shrinkage, rel=0.03)
    for number, row in enumerate(rows, 1):
        peak = np.array([row[f"ras_{axis}"] for axis in "xyz"], float) * (-1, -1, 1)
        assert np.allclose(peak, centre_of(number), atol=0.06)
        assert np.allclose(centre_in(result / "findings.nii.gz", number), peak, atol=1.1)


def test_the_report_gives_shifts_first_and_names_no_patient(result):
    page = text_of(result)
    assert page.index("FLAIR &lt;b&gt;looks") < page.index("<h2>Findings") < page.index("FLAIR +6.1 SD, T2 −2.3 SD")
    assert all(words in page for words in ("site model does better", "orbits and scalp", "FLAIR registered weakly."))
    assert not re.search(r"Doe|\.nii|http|src=|href=", page + (result / "report.json").read_text())


def test_a_report_without_findings_calls_nothing_normal_and_names_the_study_if_asked(images, tmp_path):
    page = text_of(write_result(tmp_path / "result", images, identify=True, lesions=()))
    assert "does not exclude disease" in page and not re.search(r"(?i)normal|unremarkable|healthy", page)
    assert "Doe-0042" in page and "Doe_Jane" in page


def test_every_notice_and_the_series_reach_the_report_without_their_detail(result):
    record, page = StudyRecord.load(result), text_of(result)
    assert all(html.escape(notice.text) in page for notice in record.notices) and "Doe_Jane" in record.warnings[0]
    assert "2 × 2 × 2 mm" in record.series["FLAIR"] and record.series["FLAIR"] in page


def test_a_finding_on_the_right_is_pictured_on_the_left_under_its_outline(result):
    urls = re.findall(r'src="(data:[^"]*)"', (result / "report.html").read_text(encoding="utf-8"))
    outlined, _, _, coronal = map(pixels_of, urls[:4])
    rows, columns = np.nonzero(outlined[..., 1] - outlined[..., 0] > 80)
    row, column, width = round(rows.mean()), round(columns.mean()), outlined.shape[1]
    assert column == pytest.approx(width / 2 - 2 * 30.5, abs=2)
    assert outlined[row, column, 0] > 1.5 * outlined[row, width - column, 0]
    assert np.nonzero(coronal[..., 0] - coronal[..., 2] > 80)[1].mean() == pytest.approx(column, abs=2)


def test_pictures_leave_out_the_face():
    everywhere = np.random.default_rng(0).uniform(1, 2, (40, 40, 40))
    scan = Layer.on(everywhere, Grid((40, 40, 40), affine(np.eye(3) * 8, -160)))
    sagittal = pixels_of(KeyImages({"T1": scan}, "T1", None, None).registration()[0])
    assert sagittal[-70:, :90].max() < 5 and sagittal[100:150, 100:200].mean() > 50

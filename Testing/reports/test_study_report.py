import base64
import csv
import html
import io
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from SimpleBADLib.core.notices import NOTE, SHIFT, WARNING, Notice
from SimpleBADLib.core.review import ReportNotes
from SimpleBADLib.core.study_record import PriorExam, StudyRecord, prior_file, subtraction_file
from SimpleBADLib.findings.outlines import Outline, label_image, outlines_in
from SimpleBADLib.io.grids import Grid, affine
from SimpleBADLib.io.images import read_image
from SimpleBADLib.io.scans import read_scan
from SimpleBADLib.reports.document import Figure, as_html
from SimpleBADLib.reports.slices import Layer
from SimpleBADLib.reports.study_report import FindingsMap, study_report
from SimpleBADLib.result.examined_scans import moved
from SimpleBADLib.result.result import Result
from Testing.findings.known_result import a_head, centre_in, centre_of, write_result


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return a_head().write(tmp_path_factory.mktemp("report") / "Doe_Jane").images


@pytest.fixture(scope="module")
def result(images, tmp_path_factory):
    notices = [
        Notice("weak_registration", WARNING, "FLAIR registered weakly.", f"FLAIR is {images['FLAIR']}."),
        Notice("not_examined", WARNING, "25% of the brain was not examined."),
        Notice("series_outranked", NOTE, "Series 4 was passed over."),
        Notice("swap", SHIFT, "FLAIR <b>looks</b> like T1."),
    ]
    return write_result(tmp_path_factory.mktemp("report") / "brain", images, notices=notices)


def text_of(folder):
    return re.sub(r'src="data:[^"]*"', "", (folder / "report.html").read_text(encoding="utf-8")).replace("\xa0", " ")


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
    assert page.index("shows 3 findings") < page.index("may mislead") < page.index("<h2>Key images")
    assert page.index("FLAIR &lt;b&gt;looks") < page.index("<h2>Findings") < page.index("FLAIR +6.1 SD, T2 −2.3 SD")
    assert all(words in page for words in ("No model: the study", "orbits and scalp", "FLAIR registered weakly."))
    assert not re.search(r"Doe|\.nii|http|src=|href=", page + (result / "report.json").read_text())


def test_a_report_without_findings_calls_nothing_normal_and_names_the_study_if_asked(images, tmp_path):
    page = text_of(write_result(tmp_path / "result", images, identify=True, lesions=()))
    assert "does not exclude disease" in page and not re.search(r"(?i)normal|unremarkable|healthy", page)
    assert "Doe-0042" in page and "Doe_Jane" in page


def test_every_notice_and_the_series_reach_the_report_without_their_detail(result):
    record, page = StudyRecord.load(result), text_of(result)
    assert all(html.escape(notice.text) in page for notice in record.notices) and "Doe_Jane" in record.warnings[0]
    assert "2 × 2 × 2 mm" in record.series["FLAIR"] and record.series["FLAIR"] in page


def centre_of_colour(pixels, strong, weak):
    rows, columns = np.nonzero(pixels[..., strong] - pixels[..., weak] > 80)
    return np.array([columns.mean(), rows.mean()])


def test_a_finding_on_the_right_is_located_on_the_left_and_pictured_within_its_outline(result):
    urls = re.findall(r'src="(data:[^"]*)"', (result / "report.html").read_text(encoding="utf-8"))
    locator, outlined = map(pixels_of, urls[:2])
    size, (column, row) = len(locator), centre_of_colour(locator, 0, 2).round().astype(int)
    assert column == pytest.approx(size / 2 - 30.5 * size / 212, abs=7)
    assert locator[row, column, 0] > 1.5 * locator[row, size - column, 0]
    assert np.allclose(centre_of_colour(outlined, 1, 0), size / 2, atol=5)
    assert outlined[size // 2, size // 2, 0] > 1.5 * np.median(outlined[..., 0])


def test_the_slice_that_is_named_goes_through_the_finding(images, result):
    grid = read_scan(images["FLAIR"]).stored_grid
    named = re.findall(r"<td>FLAIR, slice (\d+)/", text_of(result))
    depths = [(grid.to_index @ [*centre_of(number, "FLAIR"), 1])[2] + 1 for number in (1, 2, 3)]
    assert np.allclose(list(map(int, named)), depths, atol=1)


def test_many_small_findings_share_a_contact_sheet_on_which_each_can_be_seen(images, result):
    record = StudyRecord.load(result)
    small = replace(record.findings[1], diameter_mm=5.0)
    record.findings = [replace(small, number=number) for number in range(1, 41)]
    record.findings[9].volume_ml, record.findings[19].enhancing_ml = 1.0, 0.01
    cube = Outline(np.ones((5, 5, 5), bool), Grid((5, 5, 5), affine(np.eye(3), centre_of(2) - 2)))
    shown = FindingsMap(Layer(np.zeros((1, 1, 1)), np.eye(4)), dict.fromkeys(range(1, 41), cube))
    scans = {name: read_scan(file) for name, file in images.items()}
    report = study_report(record, ReportNotes.load(result), scans, shown, identify=False)
    _, largest, enhancing, sheet, *_ = (block for block in report.blocks if isinstance(block, Figure))
    assert largest.caption.lead.startswith("10. Left") and enhancing.caption.lead.startswith("20. Left")
    assert [int(each.title.split(".")[0]) for each in sheet.pictures] == sorted({*range(1, 41)} - {1, 10, 20})
    pixels = pixels_of(sheet.pictures[0].url)
    ring = np.nonzero(pixels[..., 1] - pixels[..., 0] > 80)[1]
    assert np.ptp(ring) > len(pixels) / 7 and centre_of_colour(pixels[:, : -len(pixels)], 0, 2)[0] > 128 / 2


def test_with_a_prior_the_report_opens_with_the_change_and_pairs_the_exams(images, result):
    record, scans = StudyRecord.load(result), {name: read_scan(file) for name, file in images.items()}
    new, stable, resolved = record.findings
    new.change, stable.change, resolved.change = "new", "stable", "resolved"
    new.prior_volume_ml, stable.prior_volume_ml, resolved.prior_volume_ml, resolved.volume_ml = 0, 0.5, 0.02, 0
    record.prior = PriorExam("Doe-earlier", {"FLAIR": "Doe/earlier.nii"}, {}, interval_days=400)
    flair, to_reference = scans["FLAIR"], record.transforms["T2"] @ np.linalg.inv(record.transforms["FLAIR"])
    grid, outlines = moved(flair.grid, to_reference), outlines_in(*read_image(result / "findings.nii.gz"))
    lesion = ndimage.binary_dilation(label_image({1: outlines[1]}, grid), iterations=2)
    before = np.where(lesion, np.median(flair.values[ndimage.binary_dilation(lesion) & ~lesion]), flair.values)
    earlier = {prior_file("FLAIR"): (before, grid), subtraction_file("FLAIR"): (flair.values - before, grid)}
    shown = FindingsMap(Layer(np.zeros((1, 1, 1)), np.eye(4)), outlines, earlier)
    report = study_report(record, ReportNotes.load(result), scans, shown, identify=False)

    summary = report.blocks[2].text
    assert summary.startswith("Since the prior exam, 13 months earlier: 1 new, 1 stable, 1 resolved.")
    assert (
        "The new finding is no. 1: right" in summary
        and "The largest is no. 1." in summary
        and "shows 2 findings" in summary
    )
    rows = [block for block in report.blocks if isinstance(block, Figure)]
    assert [each.title for each in rows[0].pictures] == ["Locator", "Prior FLAIR", "FLAIR", "Now minus prior", "T2"]
    then, now, difference = (pixels_of(each.url)[150:170, 150:170].mean() for each in rows[0].pictures[1:4])
    assert now > 1.5 * then and difference > 200
    then, now, difference = (pixels_of(each.url)[..., 0] for each in rows[1].pictures[1:4])
    assert np.median(np.abs(then - now)) <= 1 and np.median(difference) == pytest.approx(127, abs=2)
    assert "(resolved)" in rows[2].caption.lead and "was " in rows[2].caption.text
    assert "Doe" not in re.sub(r'src="data:[^"]*"', "", as_html(report))


def test_a_prior_of_which_nothing_could_be_compared_still_gives_a_report(images, result):
    record, scans = StudyRecord.load(result), {name: read_scan(file) for name, file in images.items()}
    record.prior = PriorExam("Doe-earlier", {}, {})
    page = as_html(study_report(record, ReportNotes.load(result), scans, None, identify=True))
    assert "Since the prior exam" in page and "Compared with" not in page


def test_a_stored_result_without_a_report_still_shows_in_a_notebook(result, tmp_path):
    shutil.copy(result / "study.json", tmp_path)
    assert Result.load(tmp_path).report == "" and "iframe" in Result.load(tmp_path)._repr_html_()

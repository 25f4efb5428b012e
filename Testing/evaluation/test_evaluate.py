"""The verb, from files to files."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from sklearn.metrics import average_precision_score

import SimpleBADLib
from SimpleBADLib.cli import main
from SimpleBADLib.core.evaluation_record import Audit, EvaluationRecord
from SimpleBADLib.core.progress import Progress
from SimpleBADLib.io.grids import Grid, affine
from SimpleBADLib.io.images import read_image, write_image

QUICK = {"methods": "bm", "draws": 1000}


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def by_method(path):
    return {row["method"]: row for row in rows_of(path)}


def a_table(folder, *rows):
    with (folder / "test.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
        writer.writeheader()
        writer.writerows(rows)
    return folder / "test.csv"


@pytest.fixture
def row(demo_folder):
    def of(case, **cells):
        mask = demo_folder / "cohort" / case / "mask.nii.gz"
        truth = {"label": "pathological", "mask": mask} if mask.exists() else {"label": "healthy"}
        return {"id": case, "T2": mask.with_name("T2.nii.gz")} | truth | cells

    return of


@pytest.fixture(scope="module")
def evaluated(demo_folder, tmp_path_factory):
    """Two patients and a healthy study under every method, and under maps that are the masks themselves."""
    folder, cohort = tmp_path_factory.mktemp("evaluated"), demo_folder / "cohort"
    (folder / "oracle" / "healthy").mkdir(parents=True)
    shutil.copy(cohort / "tumour" / "mask.nii.gz", folder / "oracle" / "tumour.nii.gz")
    shutil.copy(cohort / "metastases" / "mask.nii.gz", folder / "oracle" / "metastases.nii.gz")
    values, grid = read_image(cohort / "healthy" / "T2.nii.gz")
    write_image(folder / "oracle" / "healthy" / "anything.nrrd", 0 * values, grid)
    rows = [
        {name: cohort / cell if cell.endswith(".gz") else cell for name, cell in study.items()}
        | {"site": "<b>x</b>" if study["id"] == "healthy" else "=1+1"}
        for study in rows_of(cohort / "test.csv")
        if study["id"] in ("tumour", "metastases", "healthy")
    ]
    options = ["--model", demo_folder / "model", "--maps", f"oracle={folder / 'oracle'}", "--progress", "none"]
    assert main(["evaluate", *map(str, [a_table(folder, *rows), "--out", folder / "out", *options])]) == 0
    return folder / "out"


def test_the_summary_has_a_row_for_each_method_the_users_maps_and_plain_intensity(evaluated):
    summary = by_method(evaluated / "summary.csv")
    assert list(summary) == ["bm", "cm", "pm", "ae", "fused", "oracle", "intensity"]
    assert list(summary["cm"])[:6] == ["method", "ap_voxel", "auc_voxel", "ap_sample", "auc_sample", "ap_whole_image"]
    assert (summary["cm"]["region"], summary["cm"]["spacing_mm"]) == ("head", "2")
    for measure in ("ap_voxel", "ap_per_study", "ap_pooled", "ap_whole_image"):
        assert float(summary["oracle"][measure]) > 0.999
        assert float(summary["cm"][measure]) > 0.7 > 0.01 > float(summary["cm"][f"{measure}_prevalence"])
    assert 0.1 < float(summary["cm"]["dice"]) < float(summary["cm"]["dice_upper_bound"])
    assert float(summary["cm"]["lesion_sensitivity_large"]) == 1 and summary["oracle"]["dice"] == ""
    verdicts = json.loads((evaluated / "audit.json").read_text())["verdicts"]
    assert verdicts == dict.fromkeys(["bm", "cm", "pm", "ae", "fused", "oracle"], "undetermined")


def test_whole_image_ap_is_that_of_the_written_map_under_itk_and_scikit_learn(evaluated, demo_folder):
    mask = sitk.ReadImage(str(demo_folder / "cohort" / "metastases" / "mask.nii.gz"))
    written = (
        sitk.ReadImage(str(evaluated / "studies" / "metastases" / f"{name}.nii.gz")) for name in ("cm", "lesion")
    )
    scores, lesion = (
        sitk.GetArrayFromImage(sitk.Resample(image, mask, outputPixelType=sitk.sitkFloat32)) for image in written
    )
    (own,) = [row for row in rows_of(evaluated / "studies.csv") if (row["id"], row["method"]) == ("metastases", "cm")]
    truth = sitk.GetArrayFromImage(mask)
    assert float(own["ap_whole_image"]) == pytest.approx(
        average_precision_score(truth.ravel(), scores.ravel()), abs=1e-3
    )
    assert np.array_equal(lesion > 0.5, truth)


def test_the_lesion_measures_are_those_of_the_written_findings_under_itk(evaluated, demo_folder):
    rows = {row["id"]: row for row in rows_of(evaluated / "studies.csv") if row["method"] == "fused"}
    for name in ("tumour", "metastases"):
        mask = sitk.ReadImage(str(demo_folder / "cohort" / name / "mask.nii.gz"))
        written = sitk.ReadImage(str(evaluated / "studies" / name / "findings.nii.gz"))
        found = sitk.GetArrayFromImage(sitk.Resample(written, mask, interpolator=sitk.sitkNearestNeighbor)) > 0
        truth = sitk.GetArrayFromImage(mask) > 0
        assert float(rows[name]["dice"]) == pytest.approx(
            2 * (found & truth).sum() / (found.sum() + truth.sum()), abs=1e-3
        )
        assert float(rows[name]["volume_ml"]) == pytest.approx(0.008 * found.sum(), rel=1e-3)
        assert float(rows[name]["lesion_sensitivity"]) == float(rows[name]["first_finding_true"]) == 1
    curve = [row for row in rows_of(evaluated / "thresholds.csv") if row["method"] == "fused"]
    assert float(curve[0]["lesion_sensitivity"]) < float(curve[-1]["lesion_sensitivity"]) == 1


def test_plain_intensity_is_not_smoothed_on_its_way_to_the_mask(row, tmp_path):
    values, grid = read_image(row("tumour")["T2"])
    speckled = read_image(row("tumour")["mask"])[0] * (np.indices(values.shape).sum(0) % 2).astype(np.uint8)
    write_image(tmp_path / "T2.nii", np.where(speckled, values.max() + 1, values), grid)
    write_image(tmp_path / "mask.nii", speckled, grid)
    record = SimpleBADLib.evaluate([tmp_path / "T2.nii", tmp_path / "mask.nii"], tmp_path / "out", spacing=2).record
    assert record.summary["intensity"]["ap_whole_image"].value == 1


def test_rescoring_undoes_what_a_large_lesion_did_to_the_normalisation(evaluated):
    (own,) = [row for row in rows_of(evaluated / "studies.csv") if (row["id"], row["method"]) == ("tumour", "cm")]
    assert float(own["score_rescored"]) < float(own["score_without_lesion"]) < float(own["score"])


def test_the_report_stands_alone_and_keeps_the_users_text_as_text(evaluated):
    page = (evaluated / "report.html").read_text(encoding="utf-8")
    sources = re.findall(r'src="([^"]{22})', page)
    assert sources == ["data:image/png;base64,"] * 7 and "http" not in re.sub(r'src="[^"]*"', "", page)
    assert f"{float(by_method(evaluated / 'summary.csv')['cm']['ap_voxel']):.3f}" in page
    assert "&lt;b&gt;x&lt;/b&gt;" in page and "<b>x" not in page
    assert "100000 draws" in page and "seed 2020" in page and "Best: " in page and "Worst: " in page


def test_bad_studies_are_named_and_left_out_and_the_rest_is_written(row, demo_folder, tmp_path, capsys):
    mask, grid = read_image(row("tumour")["mask"])
    write_image(tmp_path / "empty.nii", 0 * mask, grid)
    write_image(tmp_path / "full.nii", 1 + 0 * mask, grid)
    write_image(tmp_path / "far.nii", mask[1:], Grid(mask[1:].shape[::-1], affine(np.eye(3), 400) @ grid.to_world))
    sitk.WriteImage(sitk.ReadImage(str(demo_folder / "cohort" / "normal01" / "T2.nii.gz")), str(tmp_path / "new.nrrd"))
    bad = {
        "is empty": row("tumour", id="a", mask="empty.nii"),
        "misses the head": row("tumour", id="b", mask="far.nii"),
        "most of the brain": row("tumour", id="c", mask="full.nii"),
        "training cohort": row("healthy", id="d", T2="new.nrrd"),
        "does not exist": row("healthy", id="=e", T2="gone.nii"),
        "labelled healthy": row("tumour", id="f", label="healthy"),
        "neither a label nor a mask": row("healthy", id="g", label=""),
    }
    table, out = a_table(tmp_path, *bad.values(), row("tumour")), tmp_path / "out"
    assert (
        main(["evaluate", str(table), "--out", str(out), "--model", str(demo_folder / "model"), "--methods", "bm"]) == 1
    )
    record, errors = EvaluationRecord.load(out), capsys.readouterr().err
    for cause, study in bad.items():
        assert cause in record.failures[study["id"]] and f"Failed: {study['id']}: " in errors
    assert "'=e" in [failure["id"] for failure in rows_of(out / "failures.csv")]
    summary = by_method(out / "summary.csv")["bm"]
    assert float(summary["ap_per_study"]) > 0.5 and summary["ap_voxel"] == summary["auc_sample"] == ""
    assert "no healthy study" in record.notes[0] and Audit.load(out).verdicts == {"bm": "undetermined"}


def test_an_interrupted_run_resumes_and_a_finished_one_is_never_overwritten(row, demo_folder, tmp_path):
    def interrupt(event):
        if isinstance(event, Progress) and event.done == 1:
            raise KeyboardInterrupt

    table, out = a_table(tmp_path, row("healthy"), row("tumour", mask="")), tmp_path / "out"
    options = QUICK | {"model": demo_folder / "model"}
    with pytest.raises(KeyboardInterrupt):
        SimpleBADLib.evaluate(table, out, progress=interrupt, **options)
    assert not (out / "summary.csv").exists()
    with pytest.MonkeyPatch.context() as patch:
        from SimpleBADLib import pipeline

        aligned, align = [], pipeline.align
        patch.setattr(pipeline, "align", lambda *given: aligned.append(given[0].study.id) or align(*given))
        result = SimpleBADLib.evaluate(table, out, **options)
        assert SimpleBADLib.evaluate(table, out, **options) == result
    assert "healthy" not in aligned and not list(out.glob(".*"))
    assert set(result.record.summary["bm"]) == {"ap_sample", "auc_sample", "false_findings"}
    assert "No study has a mask" in result.record.notes[0] and "mask" in result.audit.evidence["bm"].explanation
    with pytest.raises(SimpleBADLib.InputError, match="already holds another evaluation"):
        SimpleBADLib.evaluate(a_table(tmp_path, row("healthy"), row("tumour")), out, **options)


def test_without_a_model_or_labels_the_masks_are_the_truth(row, demo_folder, tmp_path):
    flair = {case: demo_folder / "cohort" / case / "FLAIR.nii.gz" for case in ("tumour", "healthy")}
    table = a_table(tmp_path, *(row(case, label="", FLAIR=path) for case, path in flair.items()))
    record = SimpleBADLib.evaluate(table, tmp_path / "out", spacing=2, draws=1000).record
    assert (
        record.rows == {"fused": "Fused", "intensity": "Plain intensity (FLAIR)"}
        and "taken to be healthy" in record.notes[0]
    )
    assert record.summary["intensity"]["ap_voxel"].value > 0.8


def test_a_mask_on_a_sequence_that_the_model_lacks_follows_that_sequence(row, demo_folder, tmp_path):
    for name, path in (("PD", row("tumour")["T2"]), ("mask", row("tumour")["mask"])):
        values, grid = read_image(path)
        write_image(tmp_path / f"{name}.nii", values, Grid(grid.size, affine(np.eye(3), (13, 0, 0)) @ grid.to_world))
    table = a_table(tmp_path, row("tumour"), row("tumour", id="moved", PD="PD.nii", mask="mask.nii"))
    record = SimpleBADLib.evaluate(table, tmp_path / "out", model=demo_folder / "model", **QUICK).record
    assert record.studies[1].ap["bm"] == pytest.approx(record.studies[0].ap["bm"], abs=0.01)
    assert any("share an image" in note for note in record.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--maps", "mine"], "NAME=DIR"),
        (["--maps", "cm=."], "is taken"),
        (["--maps", "mine=nowhere"], "not a folder"),
        (["--spacing", "1"], "its own region and grid"),
        (["--label-file", __file__], "not an ITK-SNAP label description"),
        (["--labels", "7"], "no voxel of the labels 7"),
    ],
)
def test_unusable_input_gives_one_message_and_no_output(row, demo_folder, tmp_path, capsys, options, message):
    table, out = a_table(tmp_path, row("tumour")), tmp_path / "out"
    assert main(["evaluate", str(table), "--out", str(out), "--model", str(demo_folder / "model"), *options]) == 2
    assert message in capsys.readouterr().err and not out.exists()


def test_a_folder_that_holds_a_summary_is_refused_before_any_work(row, tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(SimpleBADLib.InputError, match="already exists"):
        SimpleBADLib.evaluate(a_table(tmp_path, row("tumour")), tmp_path, spacing=2)
    assert (tmp_path / "summary.csv").read_text() == "mine" and not (tmp_path / "studies").exists()

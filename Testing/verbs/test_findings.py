import csv

import numpy as np
import pytest
import SimpleITK as sitk

import SimpleBADLib
from SimpleBADLib.core.model_card import TrainingLog, private_folder
from SimpleBADLib.core.study_record import StudyRecord
from SimpleBADLib.datasets.synthetic import CONDITIONS, make_study
from SimpleBADLib.methods.calibration import folds_of
from SimpleBADLib.model.likeness import acquisition_shifts


def value_at(file, ras):
    image = sitk.ReadImage(file)
    return image[image.TransformPhysicalPointToIndex((-ras[0], -ras[1], ras[2]))]


def test_a_tumour_is_the_first_finding_on_its_own_side_with_its_deviations(demo_folder):
    folder = demo_folder / "results" / "tumour"
    record = StudyRecord.load(folder)
    first = record.findings[0]
    assert first.side == "right" and first.peak_mni[0] > 0 and first.healthy_rate == 0
    assert value_at(demo_folder / "cohort" / "tumour" / "mask.nii.gz", first.peak_ras)
    assert value_at(folder / "findings.nii.gz", first.peak_ras) == 1
    assert first.deviations["FLAIR"] > 3 and first.deviations["T1"] < -2
    assert record.scores["fused"] == pytest.approx(first.strength, abs=0.01)
    with (folder / "findings.csv").open(encoding="utf-8-sig") as table:
        assert len(list(csv.DictReader(table))) == len(record.findings)


def test_a_tumours_enhancing_rim_is_written_measured_and_counted_in_the_totals(demo_folder):
    result = SimpleBADLib.Result.load(demo_folder / "results" / "tumour")
    first, totals = result.findings[0], result.record.totals
    enhancing, labels = (sitk.GetArrayFromImage(image) for image in (result.image("enhancing.nii.gz"), result.labels))
    assert first.pattern == "enhancing, bright on FLAIR" and first.deviations["T1ce"] > 3
    rim_ml = 4 / 3 * np.pi * (1.3**3 - 0.9**3) * np.linalg.det(result.record.transforms["T1ce"])
    assert first.enhancing_ml == pytest.approx(rim_ml, rel=0.3)
    assert 0.008 * enhancing[labels == 1].sum() == pytest.approx(first.enhancing_ml, rel=0.1)
    assert not enhancing[labels == 0].any() and 0.8 * first.diameter_mm < first.axial_mm <= first.diameter_mm
    assert totals.count == len(result.findings) and totals.by_location[first.location].volume_ml >= first.volume_ml


def test_healthy_and_merely_old_heads_are_quiet_and_motion_is_marked(demo_folder):
    records = {name: StudyRecord.load(demo_folder / "results" / name) for name in CONDITIONS}
    assert len(records["metastases"].findings) >= 3
    weakest_lesion = records["metastases"].findings[2].strength
    assert max(records[name].scores["fused"] for name in ("healthy", "atrophy")) < weakest_lesion
    assert [name for name, record in records.items() if record.shifts] == ["motion"]
    assert any("motion" in shift for shift in records["motion"].shifts)


def test_a_study_needs_no_model_and_is_told_that_it_had_none(demo_folder, tmp_path, simplebad):
    study = demo_folder / "cohort" / "tumour"
    sources = f"T1={study / 'T1.nii.gz'}", f"FLAIR={study / 'FLAIR.nii.gz'}"
    status, notes = simplebad("detect", *sources, "--out", tmp_path, "--spacing", 2, "--normal-ranges", "--z-maps")
    record = StudyRecord.load(tmp_path)
    assert status == 0 and "No model: the study" in notes and record.model_id is None and not record.shifts
    assert record.findings[0].side == "right" and record.findings[0].healthy_rate is None
    assert record.findings[0].enhancing_ml is None and not (tmp_path / "enhancing.nii.gz").exists()
    assert value_at(tmp_path / "z_FLAIR.nii.gz", record.findings[0].peak_ras) > 3

    white_matter = (26.0, 10.0, 30.0)  # on the healthy side, in LPS
    ranges, flair = sitk.ReadImage(tmp_path / "normal-ranges.nrrd"), sitk.ReadImage(study / "FLAIR.nii.gz")
    expected, spread = ranges[ranges.TransformPhysicalPointToIndex(white_matter)][2:]
    seen = flair[flair.TransformPhysicalPointToIndex((record.transforms["FLAIR"] @ np.array([*white_matter, 1]))[:3])]
    assert abs(seen - expected) < 4 * spread < 0.5 * expected

    status, message = simplebad("detect", *sources, "--out", tmp_path / "cm", "--methods", "cm")
    assert status == 2 and "CM cannot run without a model" in message


def test_the_threshold_moves_findings_to_the_candidates_and_changes_no_number_or_outline(demo_folder):
    flair = {"FLAIR": demo_folder / "cohort" / "metastases" / "FLAIR.nii.gz"}
    usual = SimpleBADLib.examine(flair, spacing=2)
    strict = SimpleBADLib.examine(flair, spacing=2, threshold=usual.findings[0].strength)
    assert len(strict.findings) == 1 < len(usual.findings)
    assert strict.record.scales["fused"].threshold == usual.findings[0].strength
    assert strict.findings + strict.record.candidates == usual.findings + usual.record.candidates
    labels = [
        [sitk.GetArrayFromImage(result.image(file)) for file in ("findings.nii.gz", "candidates.nii.gz")]
        for result in (usual, strict)
    ]
    np.testing.assert_array_equal(sum(labels[0]), sum(labels[1]))
    assert labels[1][0].max() == 1 and 1 not in labels[1][1]
    for threshold in (0, float("nan")):
        with pytest.raises(SimpleBADLib.InputError, match="not a valid threshold"):
            SimpleBADLib.examine(flair, threshold=threshold)


def test_swapped_sequences_are_marked_with_a_model_and_without(demo_folder, tmp_path):
    study = demo_folder / "cohort" / "healthy"
    swapped = {"T1": study / "FLAIR.nii.gz", "FLAIR": study / "T1.nii.gz"}
    for model in (None, demo_folder / "model"):
        result = SimpleBADLib.detect(swapped, tmp_path / str(bool(model)), model=model, methods="fused", spacing=2)
        (record,), (folder,) = result.records.values(), result.folders.values()
        assert "T1 and FLAIR look swapped." in record.shifts
        assert "T1 and FLAIR look swapped." in (folder / "report.html").read_text(encoding="utf-8")


def test_a_slab_hides_nothing_beyond_it_and_export_refuses_a_replaced_scan(demo_folder, tmp_path):
    study, sources = demo_folder / "cohort" / "tumour", {"T1": tmp_path / "T1.nii", "FLAIR": tmp_path / "FLAIR.nii"}
    sitk.WriteImage(sitk.ReadImage(study / "T1.nii.gz")[:, :, 20:42], sources["T1"])
    sitk.WriteImage(sitk.ReadImage(study / "FLAIR.nii.gz"), sources["FLAIR"])
    (record,) = SimpleBADLib.detect(sources, tmp_path / "out", spacing=2).records.values()
    assert value_at(study / "mask.nii.gz", record.findings[0].peak_ras) and list(record.findings[0].deviations) == [
        "FLAIR"
    ]
    assert any("T1 covers only part" in warning for warning in record.warnings)

    sitk.WriteImage(sitk.ReadImage(demo_folder / "cohort" / "healthy" / "FLAIR.nii.gz"), sources["FLAIR"])
    with pytest.raises(SimpleBADLib.InputError, match="no longer the FLAIR"):
        SimpleBADLib.export(tmp_path / "out", tmp_path / "exported", accept="all")


def test_an_acquisition_unlike_the_cohorts_is_named(demo_folder):
    cohort = SimpleBADLib.info(demo_folder / "model").cohort
    cohort.age_range, cohort.b_values, cohort.equipment = [20, 65], [1000], {"field_strength": ["3"]}
    assert acquisition_shifts({"field_strength": "3"}, 64, 1050, False, cohort) == []
    assert acquisition_shifts({}, None, None, False, cohort) == []
    shifts = acquisition_shifts({"field_strength": "1.5"}, 80, 2500, True, cohort)
    for shift, cause in zip(shifts, ("skull-stripped", "b = 2500", "older", "field strength is 1.5"), strict=True):
        assert cause in shift


def test_training_lists_a_healthy_study_that_looks_abnormal_and_its_threshold_does_not_follow_it(
    a_small_cohort, a_small_model, tmp_path
):
    overlooked = make_study(20, CONDITIONS["tumour"], ["T1"]).write(tmp_path / "overlooked")
    rows = [f"{study.id},{study.images['T1']}" for study in (*SimpleBADLib.inspect(a_small_cohort), overlooked)]
    (tmp_path / "cohort.csv").write_text("\n".join(["id,T1", *rows]))
    card = SimpleBADLib.train(tmp_path / "cohort.csv", tmp_path / "model", spacing=2, methods="fused").card
    assert list(TrainingLog.load(private_folder(tmp_path / "model")).to_review) == ["overlooked"]
    assert TrainingLog.load(private_folder(a_small_model)).to_review == {}
    scores = card.calibration["fused"]["T1"].study_scores
    assert np.quantile(scores, 0.8) < 0.6 * max(scores)


def test_a_subjects_sessions_share_a_fold():
    assert folds_of(["a", "b", "a", "c", "b", "d"], 3) == [[0, 2, 5], [1, 4], [3]]
    assert folds_of(list("abcdefghi"), 5, most_subjects=3) == [[0], [4], [8]]

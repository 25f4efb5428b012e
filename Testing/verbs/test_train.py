import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import SimpleBADLib
from SimpleBADLib.core.model_card import TrainingLog, private_folder
from SimpleBADLib.core.progress import Epoch, Progress
from SimpleBADLib.datasets.synthetic import CONDITIONS, make_study
from SimpleBADLib.io.cohorts.tables import write_table
from SimpleBADLib.io.grids import Grid, affine
from SimpleBADLib.methods.calibration import calibrated_sets
from SimpleBADLib.methods.statistical import cross_validate
from SimpleBADLib.model import cohort as training_cohort
from SimpleBADLib.model.model import Model


@pytest.fixture
def a_table_with(a_small_cohort, tmp_path):
    def write(*studies):
        write_table([*SimpleBADLib.inspect(a_small_cohort), *studies], tmp_path / "cohort.csv")
        return tmp_path / "cohort.csv"

    return write


def interrupt_at(is_the_moment):
    def listener(event):
        if is_the_moment(event):
            raise KeyboardInterrupt

    return listener


def learned_the_tumour(model, model_without_the_patient):
    """Whether the patient changed the mean in the tumour, and at its mirror image."""
    other = Model(model_without_the_patient, torch.device("cpu"))
    change = model.region.to_volume((model.atlas.mean - other.atlas.mean)[0].abs())
    return [bool(change[52:57, 54:68, x - 2 : x + 3].max() > 0.01) for x in (63, 32)]  # around RAS (±31, -8, 30)


def test_a_model_names_no_patient_and_no_path(a_small_cohort, a_small_model):
    files = {path.name: path.read_bytes() for path in a_small_model.iterdir()}
    assert set(files) == {"model.json", "atlas.safetensors", "cm.safetensors", "fused.safetensors"}
    assert not any(b"patient-" in data or a_small_cohort.name.encode() in data for data in files.values())
    # A count of studies at each voxel would show a patient's mask.
    assert set(load_file(a_small_model / "atlas.safetensors")) == {
        "mean",
        "deviation",
        "region",
        "profile_mean",
        "profile_square",
    }
    assert TrainingLog.load(private_folder(a_small_model)).used == [f"patient-{seed}" for seed in range(6)]


def test_the_atlas_is_that_of_the_registered_and_normalised_images(a_small_cohort, a_small_model, tmp_path, voxels_of):
    model = Model(a_small_model, torch.device("cpu"))
    folders = SimpleBADLib.register(a_small_cohort, tmp_path, spacing=2).folders.values()
    values = np.array([voxels_of(folder / "T1.nii.gz")[model.region.mask] for folder in folders], dtype=float)
    values[values == 0] = np.nan
    values = (values - np.nanmean(values, 1, keepdims=True)) / np.nanstd(values, 1, keepdims=True)
    complete = np.isfinite(values).all(0)
    np.testing.assert_allclose(model.atlas.mean[0, complete], values[:, complete].mean(0), atol=0.01)
    np.testing.assert_allclose(model.atlas.deviation[0, complete], values[:, complete].std(0, ddof=1), atol=0.01)


def test_an_interrupted_training_leaves_no_model_and_resumes_from_the_cache(
    a_small_cohort, a_small_model, tmp_path, monkeypatch
):
    out = tmp_path / "models" / "model"
    fitting = interrupt_at(lambda event: isinstance(event, Progress) and event.stage == "Fitting" and event.done)
    with pytest.raises(KeyboardInterrupt):
        SimpleBADLib.train(a_small_cohort, out, spacing=2, cache=tmp_path / "cache", progress=fitting)
    assert not list(out.parent.iterdir())

    monkeypatch.setattr(training_cohort, "align", None)  # the cache must serve, under other names too
    renamed = shutil.copytree(a_small_cohort, tmp_path / "renamed")
    SimpleBADLib.train(renamed, out, spacing=2, cache=tmp_path / "cache")
    for file in ("atlas.safetensors", "cm.safetensors"):
        torch.testing.assert_close(load_file(out / file), load_file(a_small_model / file), equal_nan=True)


def test_a_lesion_is_left_out_and_unusable_studies_are_named(
    a_small_cohort, a_small_model, a_table_with, tmp_path, simplebad
):
    patient = make_study(9, CONDITIONS["tumour"], ["T1"]).write(tmp_path / "tumour")
    missing = replace(patient, id="missing", images={"T1": tmp_path / "absent.nii"})
    twin = replace(SimpleBADLib.inspect(a_small_cohort)[0], id="twin")
    status, text = simplebad("train", a_table_with(patient, missing, twin), "--out", tmp_path / "model", "--spacing", 2)
    assert status == 1 and "absent.nii does not exist" in text and "same image as one of patient-0" in text
    assert list(TrainingLog.load(tmp_path / "model.private").left_out) == ["missing", "twin"]
    model = Model(tmp_path / "model", torch.device("cpu"))
    assert model.card.cohort.masked_studies == 1
    assert learned_the_tumour(model, a_small_model) == [False, True]


def test_a_mask_follows_a_sequence_that_the_model_does_not_use(a_small_model, a_table_with, tmp_path):
    head = make_study(9, CONDITIONS["tumour"], ["T1", "T2"])
    values, grid = head.images["T2"]
    shifted = Grid(grid.size, affine(np.eye(3), (0, 25, 0)) @ grid.to_world)
    patient = replace(head, images=head.images | {"T2": (values, shifted)}, mask_grid=shifted).write(tmp_path / "p")
    SimpleBADLib.train(a_table_with(patient), tmp_path / "model", spacing=2)
    assert learned_the_tumour(Model(tmp_path / "model", torch.device("cpu")), a_small_model) == [False, True]


def test_unfit_cohorts_are_refused_and_nothing_is_written(a_small_cohort, a_table_with, tmp_path, simplebad):
    def refusal(source, *options):
        status, text = simplebad("train", source, "--out", tmp_path / "model", "--spacing", 2, *options)
        (tmp_path / "cohort.csv").unlink(missing_ok=True)
        assert status == 2 and not list(tmp_path.glob("*model*"))
        return text

    stripped = make_study(9, sequences=["T1"], stripped=True).write(tmp_path / "stripped")
    assert "stripped is skull-stripped and patient-0 is not" in refusal(a_table_with(stripped))
    assert "pathological and has no mask" in refusal(a_table_with(replace(stripped, label="pathological")))
    assert "Too few studies" in refusal(a_small_cohort / "patient-0")
    assert "0 studies with FLAIR" in refusal(a_small_cohort, "--sequences", "T1,flair")
    assert "'xx' is not a valid method" in refusal(a_small_cohort, "--methods", "bm,xx")


def test_an_existing_model_is_not_overwritten(a_small_cohort, a_small_model, simplebad):
    status, text = simplebad("train", a_small_cohort, "--out", a_small_model)
    assert status == 2 and "already exists" in text


def test_the_same_training_again_finds_its_model_and_changes_nothing(a_small_cohort, a_small_model, simplebad):
    written = (a_small_model / "model.json").stat().st_mtime_ns
    status, text = simplebad("train", a_small_cohort, "--out", a_small_model, "--spacing", 2)
    assert status == 0 and "already holds this model" in text
    assert simplebad("train", a_small_cohort, "--out", a_small_model, "--spacing", 2, "--methods", "bm")[0] == 2
    assert (a_small_model / "model.json").stat().st_mtime_ns == written


def test_a_private_folder_left_by_the_same_training_is_kept_and_any_other_is_refused(
    a_small_cohort, a_small_model, tmp_path
):
    private = shutil.copytree(private_folder(a_small_model), tmp_path / "model.private")
    before = {path: path.stat().st_mtime_ns for path in private.iterdir()}
    with pytest.raises(SimpleBADLib.InputError, match="private already exists"):
        SimpleBADLib.train(a_small_cohort, tmp_path / "model", spacing=2, projection="orthogonal")
    SimpleBADLib.train(a_small_cohort, tmp_path / "model", spacing=2)
    assert {path: path.stat().st_mtime_ns for path in private.iterdir()} == before
    assert Model(tmp_path / "model", torch.device("cpu")).method("pm").gram.shape == (1, 6, 6)


def test_a_brain_mask_is_not_taken_for_a_lesion(a_table_with, tmp_path):
    head = make_study(9, sequences=["T1"])
    brain = make_study(9, sequences=["T1"], stripped=True).images["T1"][0] > 0
    table = a_table_with(replace(head, mask=brain).write(tmp_path / "whole"))
    assert "most of the brain" in SimpleBADLib.train(table, tmp_path / "model", spacing=2).failures["whole"]


def test_the_autoencoder_is_added_to_a_model_and_resumes(a_small_cohort, a_small_model, a_table_with, tmp_path):
    model = shutil.copytree(a_small_model, tmp_path / "model")
    others = a_table_with(make_study(9, sequences=["T1"]).write(tmp_path / "other"))
    with pytest.raises(SimpleBADLib.InputError, match="other studies"):
        SimpleBADLib.train(others, model, methods="ae")

    after_an_epoch = interrupt_at(lambda event: isinstance(event, Epoch) and event.epoch == 1)
    with pytest.raises(KeyboardInterrupt):
        SimpleBADLib.train(a_small_cohort, model, methods="ae", progress=after_an_epoch)
    assert SimpleBADLib.info(model).methods == ["bm", "cm", "pm", "fused"]

    events = []
    SimpleBADLib.train(a_small_cohort, model, methods="ae", epochs=1, progress=events.append)
    assert "expect up to" in str(events) and "resumes after epoch 1" in str(events)
    assert [epoch.epoch for epoch in SimpleBADLib.info(model).autoencoder.history] == [0, 1]
    result = SimpleBADLib.detect(tmp_path / "other", tmp_path / "out", model=model, methods="ae")
    assert result.records["other"].scores["ae"] > 0


def test_calibration_is_out_of_sample():
    studies = 10
    probes = torch.randn(studies, 1, 20000, generator=torch.Generator().manual_seed(0))
    distribution = cross_validate(probes, list(map(str, range(len(probes)))), ["T1"], ["bm"])["bm"]["T1"]
    # Against n others, z² is (1 + 1 / n) times an F(1, n - 1) variable. In sample its mean would be 0.9.
    others = studies - 1
    assert np.mean(distribution.study_scores) == pytest.approx((1 + 1 / others) * (others - 1) / (others - 3), rel=0.02)


def test_the_full_set_each_set_lacking_one_and_each_single_sequence_are_calibrated():
    assert calibrated_sets(1) == [(0,)]
    assert sorted(map(len, calibrated_sets(4))) == [1, 1, 1, 1, 3, 3, 3, 3, 4]

"""The verbs from files to results on a GPU: the real one, or else the simulated one."""

import csv

import numpy as np
import pytest
import SimpleITK as sitk
import torch

import SimpleBADLib
from SimpleBADLib.core.method_kinds import METHOD_KINDS
from SimpleBADLib.datasets.synthetic import CONDITIONS, make_study
from SimpleBADLib.io.cohorts.tables import write_table

SEQUENCES = ["T1", "FLAIR"]
TRAINING = {"methods": list(METHOD_KINDS), "spacing": 2, "epochs": 1}

needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """train.csv holds a masked study and one without FLAIR. test.csv holds a patient and a healthy study."""
    folder = tmp_path_factory.mktemp("cohort")
    cases = [("healthy", SEQUENCES)] * 4 + [("tumour", SEQUENCES), ("healthy", ["T1"])]
    cases += [("metastases", SEQUENCES), ("healthy", SEQUENCES)]
    studies = [
        make_study(seed, CONDITIONS[condition], sequences).write(folder / f"study{seed}")
        for seed, (condition, sequences) in enumerate(cases)
    ]
    write_table(studies[:6], folder / "train.csv")
    write_table(studies[6:], folder / "test.csv")
    return folder


@pytest.fixture(scope="module")
def model(cohort, on_gpu):
    with on_gpu() as gpu:
        return SimpleBADLib.train(cohort / "train.csv", cohort / "model", cache=cohort / "cache", **TRAINING, **gpu)


def assert_maps_agree(first, second, names):
    """Registration is iterative, so rounding moves edges a little. The fused method then samples other voxels too."""
    for name in names:
        one, other = (sitk.GetArrayFromImage(sitk.ReadImage(own / f"{name}.nii.gz")) for own in (first, second))
        assert other.any() and np.abs(one - other).sum() < (0.1 if name == "fused" else 0.03) * other.sum(), name


def test_training_learns_every_method_from_every_study(model):
    assert set(model.card.methods) == set(model.card.calibration) == set(METHOD_KINDS)
    assert not model.failures


@pytest.fixture(scope="module")
def with_the_model(cohort, model, on_gpu):
    options = {"model": model.folder, "z_maps": True, "normal_ranges": True}
    with on_gpu() as gpu:
        SimpleBADLib.detect(cohort / "study6", cohort / "with-model", **options, **gpu)
    return cohort / "with-model"


def test_a_model_gives_every_map_and_finds_lesions(with_the_model):
    result = SimpleBADLib.Result.load(with_the_model)
    assert set(result.maps) == set(METHOD_KINDS) and result.findings


@needs_a_gpu
def test_every_map_of_a_model_equals_the_cpus(cohort, model, with_the_model, tmp_path):
    SimpleBADLib.detect(cohort / "study6", tmp_path / "cpu", model=model.folder, device="cpu")
    assert_maps_agree(with_the_model, tmp_path / "cpu", METHOD_KINDS)


def test_a_study_that_lacks_a_sequence_is_scored(cohort, model, on_gpu, tmp_path):
    with on_gpu() as gpu:
        result = SimpleBADLib.detect(cohort / "study5", tmp_path / "out", model=model.folder, space="template", **gpu)
    assert set(result.records["study5"].scales) == set(METHOD_KINDS) - {"ae"}


@pytest.fixture(scope="module")
def without_a_model(cohort, on_gpu):
    with on_gpu() as gpu:
        SimpleBADLib.detect(cohort / "study6", cohort / "alone", spacing=1, **gpu)
    return cohort / "alone"


def test_the_fused_method_finds_lesions_without_a_model_at_1_mm(without_a_model):
    assert sitk.GetArrayFromImage(sitk.ReadImage(without_a_model / "findings.nii.gz")).any()


@needs_a_gpu
def test_the_fused_map_without_a_model_equals_the_cpus(cohort, without_a_model, tmp_path):
    SimpleBADLib.detect(cohort / "study6", tmp_path / "cpu", spacing=1, device="cpu")
    assert_maps_agree(without_a_model, tmp_path / "cpu", ["fused"])


def voxel_measures(cohort, model, out, **options):
    SimpleBADLib.evaluate(cohort / "test.csv", out, model=model, draws=1000, **options)
    with (out / "summary.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["method"] in METHOD_KINDS]
    return {(row["method"], name): float(row[name]) for row in rows for name in ("ap_voxel", "auc_voxel")}


def test_evaluation_finds_the_lesions(cohort, model, on_gpu, tmp_path):
    with on_gpu() as gpu:
        measures = voxel_measures(cohort, model.folder, tmp_path / "out", **gpu)
    assert all(measures[method, "auc_voxel"] > 0.8 for method in METHOD_KINDS)


@needs_a_gpu
def test_training_and_evaluation_equal_the_cpus(cohort, model, on_gpu, tmp_path):
    theirs = SimpleBADLib.train(cohort / "train.csv", tmp_path / "model", device="cpu", **TRAINING)
    with on_gpu() as gpu:
        measures = voxel_measures(cohort, model.folder, tmp_path / "gpu", **gpu)
    assert measures == pytest.approx(voxel_measures(cohort, theirs.folder, tmp_path / "cpu", device="cpu"), abs=0.02)

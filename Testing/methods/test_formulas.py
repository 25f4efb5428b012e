"""Each method against a plain float64 transcription of its formula."""

import itertools

import numpy as np
import pytest
import torch

from SimpleBADLib.core.model_card import Settings
from SimpleBADLib.methods import atlas as atlas_module
from SimpleBADLib.methods.cohort import TensorCohort
from SimpleBADLib.methods.statistical import fit_statistics

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def a_cohort(seed, studies, sequences, voxels=700):
    """Correlated across sequences and voxels, and one more study to score."""
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(voxels, sequences, sequences))
    values = np.einsum("vst,ntv->nsv", mixing, rng.normal(size=(studies + 1, sequences, voxels)))
    values += rng.normal(size=(studies + 1, 1, 1)) + 3 * rng.normal(size=(sequences, voxels))
    values = values.astype(np.float32).astype(np.float64)
    return values[:-1], values[-1]


def z_maps(training, study):
    mean, deviation = np.nanmean(training, 0), np.sqrt(np.maximum(np.nanvar(training, 0, ddof=1), 1e-4))
    return np.nan_to_num((training - mean) / deviation), (study - mean) / deviation


def plain_bm(training, study, channels):
    return (z_maps(training, study)[1][channels] ** 2).sum(0)


def plain_cm(training, study, channels):
    scores = []
    for voxel in range(training.shape[2]):
        known = training[:, :, voxel][np.isfinite(training[:, :, voxel]).all(1)]
        covariance = np.atleast_2d(np.cov(known.T, ddof=1))
        np.fill_diagonal(covariance, np.maximum(covariance.diagonal(), 1e-4))
        ridged = covariance + 0.01 * covariance.diagonal().mean() * np.eye(len(covariance))
        y = (study[:, voxel] - known.mean(0))[channels]
        scores.append(y @ np.linalg.inv(ridged[np.ix_(channels, channels)]) @ y)
    return np.array(scores)


def plain_pm(training, study, channels):
    maps, z = z_maps(training, study)
    residual = z[channels]
    for z_map in maps[:, channels]:
        unit = z_map / np.linalg.norm(z_map)
        residual = residual - (residual * unit).sum() * unit
    return (residual**2).sum(0)


def plain_orthogonal_pm(training, study, channels):
    maps, z = z_maps(training, study)
    basis, target = maps[:, channels].reshape(len(maps), -1).T, z[channels].ravel()
    residual = target - basis @ np.linalg.lstsq(basis, target, rcond=1e-9)[0]
    return (residual.reshape(len(channels), -1) ** 2).sum(0)


PLAIN = {"bm": plain_bm, "cm": plain_cm, "pm": plain_pm}
# PM's maps are stored in float16.
TOLERANCE = {"bm": {"rtol": 1e-4, "atol": 1e-4}, "cm": {"rtol": 1e-3, "atol": 1e-4}, "pm": {"rtol": 2e-3, "atol": 2e-3}}


def fit(training, name, device="cpu", projection="published"):
    cohort = TensorCohort(torch.tensor(training, dtype=torch.float32, device=device))
    return fit_statistics(cohort, [name], Settings(projection=projection))[1][name]


def score(method, study, channels, device="cpu"):
    return (
        method.score_values(torch.tensor(study[channels], dtype=torch.float32, device=device), channels).cpu().numpy()
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize(("studies", "sequences"), [(5, 1), (12, 2), (7, 9), (30, 4), (20, 16)])
def test_a_method_equals_its_formula(name, studies, sequences, device):
    training, study = a_cohort(studies, studies, sequences)
    channels = list(range(sequences))
    ours = score(fit(training, name, device), study, channels, device)
    np.testing.assert_allclose(ours, PLAIN[name](training, study, channels), **TOLERANCE[name])


@pytest.mark.parametrize("name", PLAIN)
def test_a_method_equals_its_formula_on_every_subset_of_sequences(name):
    training, study = a_cohort(1, 14, 4, voxels=150)
    method = fit(training, name)
    for size in (1, 2, 3):
        for channels in map(list, itertools.combinations(range(4), size)):
            expected = PLAIN[name](training, study, channels)
            np.testing.assert_allclose(score(method, study, channels), expected, **TOLERANCE[name])


@pytest.mark.parametrize("name", PLAIN)
def test_masked_voxels_enter_no_statistic_whatever_the_block_size(name, monkeypatch):
    monkeypatch.setattr(atlas_module, "_VALUES_PER_BLOCK", 1)
    monkeypatch.setattr(atlas_module, "_VALUES_PER_READ", 2)
    training, study = a_cohort(2, 20, 3, voxels=1300)
    training[:8].transpose(0, 2, 1)[np.random.default_rng(0).random((8, 1300)) < 0.4] = np.nan
    ours = score(fit(training, name), study, [0, 1, 2])
    np.testing.assert_allclose(ours, PLAIN[name](training, study, [0, 1, 2]), **TOLERANCE[name])


def test_the_orthogonal_projection_is_least_squares_and_ignores_the_order():
    training, study = a_cohort(3, 10, 3)
    expected = plain_orthogonal_pm(training, study, [0, 2])
    for cohort in (training, training[::-1].copy()):
        np.testing.assert_allclose(
            score(fit(cohort, "pm", projection="orthogonal"), study, [0, 2]), expected, **TOLERANCE["pm"]
        )
    assert not np.allclose(plain_pm(training, study, [0, 2]), expected, **TOLERANCE["pm"])


@pytest.mark.parametrize("name", PLAIN)
def test_constant_voxels_score_finitely(name):
    training, study = a_cohort(4, 8, 3)
    training[:, :, :50] = 1.5
    ours = score(fit(training, name), study, [0, 1, 2])
    assert np.isfinite(ours).all()
    np.testing.assert_allclose(ours[:50], PLAIN[name](training, study, [0, 1, 2])[:50], rtol=1e-3)


@pytest.mark.parametrize("name", PLAIN)
def test_voxels_unknown_to_the_study_or_to_the_cohort_are_not_examined(name):
    training, study = a_cohort(5, 12, 2)
    training[2:, 1, :10] = np.nan
    study[0, 20:30] = np.nan
    method = fit(training, name)
    assert np.flatnonzero(np.isnan(score(method, study, [0, 1]))).tolist() == [*range(10), *range(20, 30)]
    assert np.flatnonzero(np.isnan(score(method, study, [0]))).tolist() == [*range(20, 30)]


@pytest.mark.parametrize("name", PLAIN)
@pytest.mark.parametrize("seed", range(4))
def test_training_studies_may_lack_sequences(name, seed):
    training, study = a_cohort(seed, 16, 4)
    for index, sequence in enumerate(np.random.default_rng(seed).permutation(12) % 4):
        training[index, sequence] = np.nan
    method = fit(training, name)
    for channels in ([0, 1, 2, 3], [2]):
        scores = score(method, study, channels)
        assert (scores >= 0).all() and np.isfinite(scores).all()


def test_a_sequence_that_few_studies_have_is_still_learned():
    training, study = a_cohort(7, 24, 2)
    training[5:, 1] = np.nan
    np.testing.assert_allclose(score(fit(training, "bm"), study, [0, 1]), plain_bm(training, study, [0, 1]), rtol=1e-3)


def test_leaving_a_study_out_by_formula_equals_refitting_without_it():
    training, _ = a_cohort(6, 9, 2)
    atlas = fit(training, "bm").atlas
    ours = atlas.z_if_left_out(torch.tensor(training[0], dtype=torch.float32), torch.tensor(9.0))
    np.testing.assert_allclose(ours, z_maps(training[1:], training[0])[1], rtol=1e-3, atol=1e-4)


def test_cm_takes_each_correlation_from_the_studies_that_have_both():
    training, study = a_cohort(8, 30, 2, voxels=60)
    training[:10, 0] = training[10:18, 1] = np.nan
    expected = []
    for values, y in zip(training.transpose(2, 0, 1), (study - np.nanmean(training, 0)).T, strict=True):
        deviation = np.nanstd(values, 0, ddof=1)
        covariance = np.corrcoef(values[18:].T) * np.outer(deviation, deviation)
        expected.append(y @ np.linalg.solve(covariance + 0.01 * covariance.diagonal().mean() * np.eye(2), y))
    np.testing.assert_allclose(score(fit(training, "cm"), study, [0, 1]), expected, rtol=2e-3)


def test_cm_stays_positive_definite_when_correlations_contradict_each_other():
    shared = np.random.default_rng(0).normal(size=(18, 1, 40))
    training = np.repeat(shared, 3, 1)
    training[12:, 2] *= -1
    training[:6, 2] = training[6:12, 0] = training[12:, 1] = np.nan
    assert (fit(training, "cm").factors[[0, 3, 5]] > 0).all()

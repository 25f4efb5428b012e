import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score, roc_curve

from SimpleBADLib.evaluation.ranking import Curve, lowest_if_unknown, rank


def scores_and_truth(seed):
    """From two values to all different, with any prevalence."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(2, 2000))
    truth = rng.random(count) < rng.choice([0.01, 0.3, 0.95])
    truth[:2] = True, False
    scores = rng.normal(truth * rng.normal(), 1) * rng.choice([0.3, 3, 1e6])
    return scores.round().astype(rng.choice([np.float32, np.float64])), truth


@pytest.mark.parametrize("seed", range(60))
def test_ap_auc_and_best_dice_equal_scikit_learns_with_and_without_ties(seed):
    scores, truth = scores_and_truth(seed)
    ranking = rank(torch.from_numpy(scores), torch.from_numpy(truth))
    scores = scores.astype(float)  # scikit-learn computes in the type of its input
    precision, recall, _ = precision_recall_curve(truth, scores)
    assert ranking.ap == pytest.approx(average_precision_score(truth, scores), abs=1e-12)
    assert ranking.auc == pytest.approx(roc_auc_score(truth, scores), abs=1e-12)
    assert ranking.best_dice == pytest.approx(np.max(2 * precision * recall / np.maximum(precision + recall, 1e-30)))


@pytest.mark.parametrize("seed", range(5))
def test_curves_equal_scikit_learns(seed):
    scores, truth = scores_and_truth(seed)
    curve = Curve.of(torch.from_numpy(scores), torch.from_numpy(truth))
    false_rate, recall, _ = roc_curve(truth, scores, drop_intermediate=False)
    assert curve.false_rate == pytest.approx(false_rate[1:])
    assert curve.recall == pytest.approx(recall[1:])
    assert curve.precision == pytest.approx(precision_recall_curve(truth, scores)[0][-2::-1])


def test_a_constant_map_scores_the_prevalence_and_a_half():
    ranking = rank(torch.ones(50), torch.arange(50) < 5)
    assert (ranking.ap, ranking.auc) == pytest.approx((0.1, 0.5))


def test_what_is_undefined_is_not_a_number_and_never_zero():
    assert np.isnan(rank(torch.rand(9), torch.zeros(9, dtype=torch.bool)).ap)
    assert np.isnan(rank(torch.rand(9), torch.ones(9, dtype=torch.bool)).auc)


def test_unexamined_voxels_rank_below_negative_scores():
    scores, truth = torch.tensor([torch.nan, -5, torch.nan, 2]), torch.tensor([True, False, False, True])
    with pytest.raises(ValueError, match="not numbers"):
        rank(scores, truth)
    assert rank(lowest_if_unknown(scores), truth).ap == pytest.approx(average_precision_score(truth, [-9, -5, -9, 2]))

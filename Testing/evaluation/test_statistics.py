import numpy as np
import pytest
import scipy.stats
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

from SimpleBADLib.evaluation.bootstrap import bootstrap, ratio_interval, stratified_counts
from SimpleBADLib.evaluation.comparisons import Family, compare, in_pairs
from SimpleBADLib.evaluation.separation import covariate_separation


@pytest.mark.parametrize(("pathological", "healthy"), [(7, 7), (3, 19), (12, 2)])
def test_each_bootstrap_draw_equals_scikit_learn_on_the_same_studies(pathological, healthy):
    rng = np.random.default_rng(healthy)
    truth = rng.permutation(np.arange(pathological + healthy) < pathological)
    scores = (rng.normal(truth, 1, (2, len(truth))) * 2).round()
    drawn = bootstrap(torch.from_numpy(scores), torch.from_numpy(truth), 15, seed=3)
    ((positives, negatives),) = stratified_counts((pathological, healthy), 15, seed=3)
    assert (positives.sum(0) == pathological).all() and (negatives.sum(0) == healthy).all()
    studies = np.r_[np.flatnonzero(truth), np.flatnonzero(~truth)]
    for draw, counts in enumerate(torch.cat([positives, negatives]).T.long()):
        chosen = studies.repeat(counts)
        for method, own in enumerate(scores):
            expected = [measure(truth[chosen], own[chosen]) for measure in (average_precision_score, roc_auc_score)]
            assert drawn[:, method, draw].tolist() == pytest.approx(expected, abs=1e-6)


def test_the_seed_alone_decides_the_draws():
    scores, truth = torch.arange(40.0).sin()[None], torch.arange(40) < 15
    first = bootstrap(scores, truth, 20_000, seed=1)
    assert first.shape == (2, 1, 20_000)
    assert torch.equal(first, bootstrap(scores, truth, 20_000, seed=1))
    assert not torch.equal(first, bootstrap(scores, truth, 20_000, seed=2))


def test_the_interval_of_a_mean_agrees_with_scipys():
    values = np.random.default_rng(0).exponential(size=60)
    expected = scipy.stats.bootstrap([values], np.mean, method="percentile", random_state=0).confidence_interval
    assert ratio_interval(values, np.ones(60)) == pytest.approx(tuple(expected), abs=0.02)


@pytest.mark.parametrize("seed", range(10))
def test_the_signed_rank_test_is_the_normal_approximation_with_ties_and_zeros(seed):
    differences = np.random.default_rng(seed).normal(0.4, 1, 40).round(seed % 3)
    (test,) = compare("ab", [Family.paired("ap", {"a": differences, "b": np.zeros(40)})])
    nonzero = differences[differences != 0]
    ranks = scipy.stats.rankdata(np.abs(nonzero))
    assert test.p == pytest.approx(2 * scipy.stats.norm.sf(abs(ranks @ np.sign(nonzero)) / np.sqrt(ranks @ ranks)))


def test_pairs_follow_the_table_and_cycle_the_smaller_group():
    assert in_pairs("ab", "VWXYZ") == list(zip("ababa", "VWXYZ", strict=True))
    assert in_pairs("abc", "Z") == [("a", "Z"), ("b", "Z"), ("c", "Z")]
    assert in_pairs("", "XY") == []


def test_four_methods_and_four_measures_share_alpha_among_24_tests():
    rng = np.random.default_rng(0)
    base = rng.random(44)
    values = {"a": base, "b": base, "c": base + rng.normal(1, 0.1, 44), "d": base + np.linspace(-0.5, 1.2, 44)}
    tests = compare(list(values), [Family.paired(measure, values) for measure in "wxyz"])
    assert len(tests) == 24 and {test.level for test in tests} == {0.05 / 24}
    assert {test.second: test.mark for test in tests if test.first == "a"} == {"b": "", "c": "**", "d": "*"}


@pytest.mark.parametrize(("shift", "significant"), [(0.0, False), (1.7, False), (2.3, True), (-2.3, True)])
def test_bootstrapped_methods_differ_when_the_interval_excludes_zero(shift, significant):
    differences = np.random.default_rng(0).normal(shift, 1, 50_000)
    (test,) = compare(["a", "b"], [Family("ap_sample", True, lambda *_: differences)])
    assert test.significant == significant
    assert test.p == pytest.approx(2 * scipy.stats.norm.sf(abs(shift)), abs=0.01)


@pytest.mark.parametrize("bootstrapped", [False, True])
def test_methods_that_differ_only_by_rounding_do_not_differ(bootstrapped):
    (test,) = compare(["a", "b"], [Family("ap", bootstrapped, lambda *_: np.full(5000, 6e-8))])
    assert not test.significant and test.p == 1


def test_a_numeric_covariate_is_ranked_without_its_unknown_cells():
    cells, truth = ["61,5", "70", "NA", "33", "", "64", "40"], np.array([1, 1, 1, 0, 0, 0, 1], dtype=bool)
    found = covariate_separation("age", cells, truth)
    known = [1, 1, 0, 0, 1], [61.5, 70, 33, 64, 40]
    assert (found.auc, found.ap) == pytest.approx((roc_auc_score(*known), average_precision_score(*known)))
    assert (found.healthy, found.pathological) == (2, 3)


def test_two_categories_get_fishers_exact_test():
    found = covariate_separation("site", ["A"] * 16 + ["b", "B"] * 3, np.arange(22) >= 11)
    assert found.p == pytest.approx(scipy.stats.fisher_exact([[11, 0], [5, 6]]).pvalue)
    assert found.auc == pytest.approx(0.5 + 3 / 11)


def test_several_categories_get_a_test_that_agrees_with_chi_squared():
    table = np.array([[60, 50, 40], [40, 50, 60]])
    cells = [site for row in table for site, count in zip("ABC", row, strict=True) for _ in range(count)]
    found = covariate_separation("site", cells, np.arange(300) >= 150)
    assert found.p == pytest.approx(scipy.stats.chi2_contingency(table).pvalue, abs=0.005)


@pytest.mark.parametrize("cells", [["3T"] * 6, list("abcdef"), ["", "", "", "1", "2", "3"]])
def test_a_column_that_cannot_separate_is_not_tested(cells):
    assert covariate_separation("column", cells, np.arange(6) >= 3) is None

import numpy as np
import pytest
import torch

from SimpleBADLib.alignment.filters import smooth
from SimpleBADLib.alignment.template import template_on, template_region
from SimpleBADLib.evaluation.audit import LesionFree, audit, audit_covariates, remove_lesions
from SimpleBADLib.evaluation.study_measures import RowMeasures, StoredStudy, StudyMeasures, StudyVoxels
from SimpleBADLib.methods.protocol import Method
from SimpleBADLib.model.appearance import Appearance, features

BRAIN = template_region("brain", 2)


def audited(each=20, masked=0.0, rescored=0.0, look=0.0, seed=0, covariates=()):
    """The arguments shift the pathological group, in standard deviations."""
    rng, truth = np.random.default_rng(seed), np.arange(2 * each) >= each
    whole, *rest = ({"m": rng.normal(shift * truth)} for shift in (3, masked, rescored))
    looks = {f"T1 {index}": rng.normal(look * truth * (index == 0)) for index in range(5)}
    free = LesionFree(truth, whole, *rest, looks)
    return audit(free, list(covariates), ["healthy", "pathological"])


def test_groups_that_differ_only_in_their_lesions_are_rarely_flagged():
    verdicts = [audited(seed=seed).verdicts["m"] for seed in range(100)]
    assert verdicts.count("no_evidence") >= 95


@pytest.mark.parametrize(("shift", "word"), [(2, "higher"), (-2, "lower")])
def test_scores_that_stay_apart_in_either_direction_are_confounded(shift, word):
    result = audited(rescored=shift)
    assert result.verdicts == {"m": "confounded"} and word in result.evidence["m"].explanation


def test_what_a_lesion_does_to_the_normalisation_is_not_confounding():
    assert audited(masked=3).verdicts == {"m": "no_evidence"}


def test_a_map_that_cannot_be_rescored_is_judged_with_the_lesion_left_out():
    assert audited(masked=3, rescored=np.nan).verdicts == {"m": "confounded"}


def test_a_different_look_is_flagged_and_named_even_if_the_scores_hide_it():
    result = audited(look=3)
    assert result.verdicts == {"m": "confounded"} and "T1 0" in result.evidence["m"].explanation


def test_a_slight_difference_is_not_flagged_for_being_significant_in_a_large_cohort():
    result = audited(each=2000, rescored=0.2, look=0.2)
    assert result.evidence["m"].rescored.p < 1e-4 and result.verdicts == {"m": "no_evidence"}


def test_too_few_studies_give_no_verdict_however_far_apart():
    result = audited(each=7, rescored=9, look=9)
    assert result.verdicts == {"m": "undetermined"} and "needs 8 of each" in result.evidence["m"].explanation


def test_an_uneven_covariate_is_named_beside_the_verdict():
    rows = [{"site": "AB"[index // 20], "sex": "FM"[index % 2]} for index in range(40)]
    result = audited(covariates=audit_covariates(rows, np.arange(40) >= 20))
    explanation = result.evidence["m"].explanation
    assert "differ in site (AUC 1.00" in explanation and "sex" not in explanation


def test_the_same_voxels_leave_the_paired_healthy_study(tmp_path):
    scores = torch.arange(len(BRAIN.indices)).float()
    everywhere, stored = scores >= 0, []
    for name, margin in (("healthy", scores < 0), ("first", scores >= 1000), ("second", scores >= 3000)):
        measures = StudyMeasures(name, "pathological" if margin.any() else "healthy", len(scores), "T1", [])
        measures.rows, measures.lesion_volumes_ml = {"m": RowMeasures(1.0, 7.0)}, [1.0] * bool(margin.any())
        stored.append(
            StoredStudy.write(tmp_path / name, measures, StudyVoxels({"m": scores}, everywhere, margin, margin, {}))
        )
    free = remove_lesions(stored, ["m"], BRAIN, lambda row, scores: Method.study_score(scores), torch.device("cpu"))
    assert free.masked["m"] == pytest.approx([(499.5 + 1499.5) / 2, 7, 7])


@pytest.fixture(scope="module")
def look_of():
    appearance = Appearance(BRAIN)

    def describe(volume, removed=None):
        values = volume[BRAIN.mask]
        return appearance.describe(
            appearance.sample(values), values.isnan() if removed is None else removed[BRAIN.mask]
        )

    return describe


def a_scan(seed=0, noise=0.01):
    scan = template_on("T1w", BRAIN.grid)
    return scan + noise * torch.randn(scan.shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize(
    ("feature", "change"),
    [
        ("noise", lambda scan: a_scan(9, noise=0.04)),
        ("sharpness", lambda scan: smooth(scan, BRAIN.grid, 1.5)),
        ("contrast", lambda scan: scan.abs() ** 1.3),
        ("shading strength", lambda scan: scan * torch.linspace(0.85, 1.15, scan.shape[2])),
    ],
)
def test_each_look_moves_its_feature(look_of, feature, change):
    scans = [*map(a_scan, range(4)), change(a_scan())]
    *usual, changed = features(np.array([look_of(scan) for scan in scans]))[feature]
    assert abs(changed - np.mean(usual)) > 5 * np.ptp(usual)


def test_neither_the_normalisation_nor_a_removed_lesion_changes_the_look(look_of):
    scan, removed = a_scan(), torch.zeros(BRAIN.mask.shape, dtype=torch.bool)
    removed[40:60, 40:70, 20:45] = True
    with_lesion = scan.clone()
    with_lesion[43:57, 43:67, 23:42] = 9
    assert look_of(3 * with_lesion - 2, removed) == pytest.approx(look_of(scan, removed), abs=1e-4)

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score

from SimpleBADLib.evaluation.cohort import measure_cohort
from SimpleBADLib.evaluation.lesions import dilated
from SimpleBADLib.evaluation.study_measures import RowMeasures, StoredStudy, StudyMeasures, StudyVoxels

CPU = torch.device("cpu")
VOXELS = 6000


def stored_cohort(folder, lesion_sizes, rows=("good", "poor", "intensity")):
    """A size of 0 is a healthy study. The last voxels are not examined."""
    rng, studies = np.random.default_rng(0), []
    for index, size in enumerate(lesion_sizes):
        lesion, examined = torch.arange(VOXELS) < size, torch.arange(VOXELS) < VOXELS - 10 * index
        maps = {row: torch.tensor(rng.normal(lesion * 2 / (1 + rank), 1)).float() for rank, row in enumerate(rows)}
        measures = StudyMeasures(f"s{index}", "pathological" if size else "healthy", int(examined.sum()), "T1", [])
        measures.rows = {row: RowMeasures(float(scores.mean())) for row, scores in maps.items()}
        measures.lesion_voxels = size
        studies.append(
            StoredStudy.write(folder / str(index), measures, StudyVoxels(maps, examined, lesion, lesion, {}))
        )
    return studies


def joined(studies, row):
    scores, truth = zip(*(study.voxels(CPU).ranked(row) for study in studies), strict=True)
    return torch.cat(truth), torch.cat(scores)


def test_the_papers_protocol_on_unequal_groups_equals_scikit_learn(tmp_path):
    studies = stored_cohort(tmp_path, [0, 50, 300, 0, 20, 700, 90])
    cohort = measure_cohort(studies, ["good", "poor", "intensity"], CPU, draws=1000)
    pairs = [[studies[healthy], studies[patient]] for healthy, patient in ((0, 1), (3, 2), (0, 4), (3, 5), (0, 6))]
    truth = [study.measures.lesion_voxels > 0 for study in studies]
    for row, summary in cohort.summary.items():
        scores = [study.measures.rows[row].score for study in studies]
        for name, measure in (("ap", average_precision_score), ("auc", roc_auc_score)):
            assert summary[f"{name}_voxel"].value == pytest.approx(np.mean([measure(*joined(p, row)) for p in pairs]))
            assert summary[f"{name}_sample"].value == pytest.approx(measure(truth, scores))
        assert summary["ap_voxel"].low < summary["ap_voxel"].value < summary["ap_voxel"].high
        assert summary["ap_voxel"].prevalence == pytest.approx(
            np.mean([joined(p, row)[0].float().mean() for p in pairs])
        )
    assert {(test.first, test.second) for test in cohort.comparisons} == {("good", "poor")}
    assert len(cohort.comparisons) == 4


@pytest.mark.parametrize(("sizes", "tolerance"), [([0, 400, 900], 1e-12), ([0, 3000, 2500, 5, 2800, 0, 2900], 1e-3)])
def test_pooled_ap_is_that_of_all_voxels_together(tmp_path, sizes, tolerance):
    studies = stored_cohort(tmp_path, sizes, ["good"])
    pooled = measure_cohort(studies, ["good"], CPU, draws=1000).pooled["good"]
    truth, scores = (np.asarray(part, float) for part in joined(studies, "good"))
    assert pooled.ap.value == pytest.approx(average_precision_score(truth, scores), abs=tolerance)
    assert pooled.ap.low < pooled.ap.value < pooled.ap.high
    assert len(pooled.lesion_scores) == len(pooled.other_scores)
    assert pooled.lesion_scores.mean() - pooled.other_scores.mean() == pytest.approx(2, abs=0.15)


def test_one_patient_paired_with_many_healthy_studies_is_no_evidence_for_a_method(tmp_path):
    cohort = measure_cohort(stored_cohort(tmp_path, [500] + [0] * 20), ["good", "poor"], CPU, draws=1000)
    assert len(cohort.pairs) == 40 and cohort.comparisons == []


def test_rows_are_compared_on_the_studies_that_both_have(tmp_path):
    studies = stored_cohort(tmp_path, [0, 50, 30, 0, 20, 0, 0], ["good", "poor"])
    for study in studies:
        study.measures.rows["poor"].score = study.measures.rows["good"].score
    del studies[0].measures.rows["poor"]
    cohort = measure_cohort(studies, ["good", "poor"], CPU, draws=1000)
    assert [cohort.summary[row]["auc_sample"].studies for row in ("good", "poor")] == [7, 6]
    assert [test.difference for test in cohort.comparisons if test.test == "bootstrap"] == [0, 0]


def test_dilation_is_a_ball_in_millimetres():
    inside = np.zeros((15, 15, 15), dtype=bool)
    inside[1, 7, 7] = True
    distance = 2 * np.linalg.norm(np.indices(inside.shape).T - (1, 7, 7), axis=-1).T
    assert np.array_equal(dilated(inside, 10, spacing=2), distance <= 10)

"""The measures and tests of a whole cohort."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch

from ..core.evaluation_record import INTENSITY, Estimate, OperatingPoint
from ..core.progress import Listener, ignore, tracked
from ..io.study import HEALTHY, PATHOLOGICAL
from .agreement import operating_points, volume_agreement, volumes_of
from .bootstrap import DRAWS, SEED, bootstrap, percentile_interval, ratio_interval
from .comparisons import Comparison, Family, compare, in_pairs
from .lesions import SIZE_CLASSES, size_class
from .pooling import Pooled, pool
from .ranking import Curve, rank
from .study_measures import StoredStudy, StudyMeasures

SAMPLE_MEASURES = ("ap_sample", "auc_sample")


@dataclass(frozen=True)
class Pair:
    number: int
    healthy: str
    pathological: str
    method: str
    ap: float
    auc: float
    prevalence: float


@dataclass
class CohortMeasures:
    """By row, and within that by measure. What cannot be computed is absent."""

    studies: list[StudyMeasures]
    pairs: list[Pair]
    summary: dict[str, dict[str, Estimate]] = field(default_factory=dict)
    spread: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)  # over pairs, studies or draws
    pooled: dict[str, Pooled] = field(default_factory=dict)
    study_curves: dict[str, Curve] = field(default_factory=dict)
    operating_points: dict[str, list[OperatingPoint]] = field(default_factory=dict)
    comparisons: list[Comparison] = field(default_factory=list)


def measure_cohort(
    stored: Sequence[StoredStudy],
    rows: Sequence[str],
    device: torch.device,
    draws: int = DRAWS,
    seed: int = SEED,
    listener: Listener = ignore,
) -> CohortMeasures:
    studies = [study.measures for study in stored]
    result = CohortMeasures(studies, _rank_pairs(stored, rows, device, listener))
    study_level = _StudyLevel(studies, rows, draws, seed, device)
    by_patient: dict[str, dict[str, np.ndarray]] = defaultdict(dict)  # by measure and row: a value for each study
    for row in rows:
        summary, spread = result.summary.setdefault(row, {}), result.spread.setdefault(row, {})
        for measure, (groups, prevalences) in _observations(studies, result.pairs, row).items():
            if values := [value for group in groups for value in group]:
                summary[measure], spread[measure] = _mean(groups, prevalences, seed), np.array(values)
            by_patient[measure][row] = np.array([np.mean(group) if group else np.nan for group in groups])
        if pooled := pool(stored, row, seed, device, listener):
            result.pooled[row], summary["ap_pooled"] = pooled, pooled.ap
        study_level.summarise(row, result)
        summary |= volume_agreement(volumes_of(studies, row), seed)
        if points := operating_points(studies, row):
            result.operating_points[row] = points

    # The pairs of one patient share a lesion, so they enter a test as one.
    paired = ("ap_voxel", "auc_voxel") if result.pairs else ("ap_per_study", "auc_per_study")
    families = [Family.paired(measure, by_patient[measure]) for measure in paired]
    families += [Family(name, True, partial(study_level.differences, i)) for i, name in enumerate(SAMPLE_MEASURES)]
    result.comparisons = compare([row for row in rows if row != INTENSITY], families)
    return result


def _rank_pairs(
    stored: Sequence[StoredStudy], rows: Sequence[str], device: torch.device, listener: Listener
) -> list[Pair]:
    healthy = [study for study in stored if study.measures.label == HEALTHY]
    marked = [study for study in stored if study.measures.lesion_voxels]
    pairs = []
    for number, (control, patient) in enumerate(tracked(in_pairs(healthy, marked), "Ranking pairs", listener), 1):
        both, ids = (control.voxels(device), patient.voxels(device)), (control.measures.id, patient.measures.id)
        prevalence = patient.measures.lesion_voxels / (control.measures.voxels + patient.measures.voxels)
        for row in rows:
            if all(row in voxels.maps for voxels in both):
                scores, truth = zip(*(voxels.ranked(row) for voxels in both), strict=True)
                ranking = rank(torch.cat(scores), torch.cat(truth))
                pairs.append(Pair(number, *ids, row, ranking.ap, ranking.auc, prevalence))
    return pairs


def _observations(
    studies: list[StudyMeasures], pairs: list[Pair], row: str
) -> dict[str, tuple[list[list[float]], list[float]]]:
    """For each measure that is a mean: each study's values, of which it may have none or several, and prevalences."""
    observations: dict[str, tuple[list[list[float]], list[float]]] = defaultdict(lambda: ([[] for _ in studies], []))

    def add(measure: str, index: int, value: float, prevalence: float | None = None) -> None:
        groups, prevalences = observations[measure]
        if np.isfinite(value):
            groups[index].append(float(value))
            prevalences += [] if prevalence is None else [prevalence]

    positions = {study.id: index for index, study in enumerate(studies)}
    for measure in ("ap_voxel", "auc_voxel", "ap_per_study", "auc_per_study"):
        add(measure, 0, np.nan)  # compared even where this row has none
    for pair in (pair for pair in pairs if pair.method == row):
        add("ap_voxel", positions[pair.pathological], pair.ap, pair.prevalence)
        add("auc_voxel", positions[pair.pathological], pair.auc)
    for index, study in enumerate(studies):
        if not (measures := study.rows.get(row)):
            continue
        add("ap_whole_image", index, measures.ap_whole_image, study.whole_image_prevalence)
        add("ap_per_study", index, measures.ap_per_study, study.lesion_voxels / study.voxels)
        for measure in (
            "auc_per_study",
            "dice",
            "dice_upper_bound",
            "lesion_sensitivity",
            "lesion_f1",
            "first_finding_true",
        ):
            add(measure, index, getattr(measures, measure))
        add("false_findings", index, measures.findings if study.label == HEALTHY else np.nan)
        add("false_findings_per_patient", index, measures.false_findings)
        for volume, hit in zip(study.lesion_volumes_ml, measures.matches.found(measures.threshold), strict=False):
            add(sensitivity_measure(size_class(volume)), index, hit)
    return observations


def sensitivity_measure(size: str) -> str:
    return f"lesion_sensitivity_{size}"


SENSITIVITY_MEASURES = [sensitivity_measure(size) for size in SIZE_CLASSES]


def _mean(groups: list[list[float]], prevalences: list[float], seed: int) -> Estimate:
    sums, counts = np.array([(sum(group), len(group)) for group in groups if group]).T
    estimate = Estimate(float(sums.sum() / counts.sum()), len(sums))
    if len(sums) > 1:
        estimate.low, estimate.high = ratio_interval(sums, counts, seed)
    if prevalences:
        estimate.prevalence = float(np.mean(prevalences))
    return estimate


class _StudyLevel:
    """Bootstraps study scores. Rows are compared on the studies that both have, in the same draws."""

    def __init__(
        self, studies: list[StudyMeasures], rows: Sequence[str], draws: int, seed: int, device: torch.device
    ) -> None:
        table = [[study.rows[row].score if row in study.rows else np.nan for study in studies] for row in rows]
        self._rows, self._draws, self._seed = list(rows), draws, seed
        self._scores = torch.tensor(table, dtype=torch.float64, device=device)
        self._truth = torch.tensor([study.label == PATHOLOGICAL for study in studies], device=device)
        self._drawn: dict[tuple[bool, ...], np.ndarray] = {}

    def _shared(self, *rows: str) -> torch.Tensor:
        return self._scores[[self._rows.index(row) for row in rows]].isfinite().all(0)

    def _bootstrapped(self, shared: torch.Tensor) -> np.ndarray | None:
        """(2, rows, draws). A group of one study would be the same in every draw, and gives None."""
        truth, key = self._truth[shared], tuple(shared.tolist())
        if min(truth.sum(), (~truth).sum()) < 2:
            return None
        if key not in self._drawn:
            self._drawn[key] = bootstrap(self._scores[:, shared], truth, self._draws, self._seed).cpu().numpy()
        return self._drawn[key]

    def summarise(self, row: str, result: CohortMeasures) -> None:
        shared, position = self._shared(row), self._rows.index(row)
        scores, truth = self._scores[position, shared], self._truth[shared]
        if truth.all() or not truth.any():
            return
        ranking, drawn = rank(scores, truth), self._bootstrapped(shared)
        result.study_curves[row] = Curve.of(scores, truth)
        ap = Estimate(ranking.ap, len(truth), prevalence=float(truth.double().mean()))
        for index, estimate in enumerate((ap, Estimate(ranking.auc, len(truth)))):
            result.summary[row][SAMPLE_MEASURES[index]] = estimate
            if drawn is not None:
                estimate.low, estimate.high = percentile_interval(drawn[index, position])
                result.spread[row][SAMPLE_MEASURES[index]] = drawn[index, position]

    def differences(self, measure: int, first: str, second: str) -> np.ndarray:
        if (drawn := self._bootstrapped(self._shared(first, second))) is None:
            return np.empty(0)
        return drawn[measure, self._rows.index(first)] - drawn[measure, self._rows.index(second)]

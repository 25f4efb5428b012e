"""Across a cohort: how well the findings' volumes agree with the masks', and what a threshold trades."""

from collections.abc import Sequence

import numpy as np

from ..core.evaluation_record import Estimate, OperatingPoint
from ..io.study import HEALTHY
from .bootstrap import INTERVAL_DRAWS, percentile_interval
from .study_measures import StudyMeasures

_MOST_POINTS = 100
_FEWEST_FOR_CORRELATION = 3


def volumes_of(studies: Sequence[StudyMeasures], row: str) -> np.ndarray:
    """(studies with a mask, 2): the mask's millilitres and the findings'."""
    pairs = np.array([(study.mask_ml, study.rows[row].volume_ml) for study in studies if row in study.rows])
    return pairs[np.isfinite(pairs).all(1)]


def median_error(volumes: np.ndarray) -> np.ndarray:
    return np.median(np.abs(volumes[..., 1] / volumes[..., 0] - 1), -1)


def intraclass_correlation(volumes: np.ndarray) -> np.ndarray:
    """Of absolute agreement, ICC(2,1), for (..., studies, 2)."""
    between = 2 * volumes.mean(-1).var(-1, ddof=1)
    difference = volumes[..., 1] - volumes[..., 0]
    error, count = difference.var(-1, ddof=1) / 2, volumes.shape[-2]
    with np.errstate(invalid="ignore", divide="ignore"):
        return (between - error) / (between + error + difference.mean(-1) ** 2 - 2 * error / count)


def volume_agreement(volumes: np.ndarray, seed: int) -> dict[str, Estimate]:
    count, estimates = len(volumes), {}
    measures = {"volume_error": (median_error, 1), "volume_icc": (intraclass_correlation, _FEWEST_FOR_CORRELATION)}
    for name, (measure, fewest) in measures.items():
        if count >= fewest and np.isfinite(value := float(measure(volumes))):
            estimates[name] = estimate = Estimate(value, count)
            if count > 1:
                rng = np.random.default_rng(seed)
                drawn = np.array([measure(volumes[rng.integers(count, size=count)]) for _ in range(INTERVAL_DRAWS)])
                estimate.low, estimate.high = percentile_interval(drawn[np.isfinite(drawn)])
    return estimates


def operating_points(studies: Sequence[StudyMeasures], row: str) -> list[OperatingPoint]:
    """Sensitivity against false findings, from the highest threshold to the weakest detection."""
    measured = [(study, study.rows[row]) for study in studies if row in study.rows]
    patients = [measures.matches for _, measures in measured if np.isfinite(measures.dice)]
    healthy = [measures.matches for study, measures in measured if study.label == HEALTHY]
    with_lesions = [matches for matches in patients if matches.found_at]
    if not with_lesions:
        return []
    thresholds = np.unique([strength for matches in patients + healthy for strength in matches.strengths])
    if len(thresholds) > _MOST_POINTS:
        thresholds = np.quantile(thresholds, np.linspace(0, 1, _MOST_POINTS), method="nearest")
    return [
        OperatingPoint(
            threshold,
            float(np.mean([matches.sensitivity(threshold) for matches in with_lesions])),
            float(np.mean([matches.false_findings(threshold) for matches in patients])),
            float(np.mean([matches.findings(threshold) for matches in healthy])) if healthy else None,
        )
        for threshold in thresholds[::-1].tolist()
    ]

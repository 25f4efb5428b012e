"""Measures over the voxels of all studies together, from counts at shared thresholds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..core.evaluation_record import Estimate
from ..core.progress import Listener, tracked
from ..io.study import HEALTHY
from .bootstrap import INTERVAL_DRAWS, percentile_interval, stratified_counts
from .ranking import Curve, ascending, average_precision, count_from
from .study_measures import StoredStudy

THRESHOLDS = 2048
_HISTOGRAM_VOXELS = 40_000
_DRAWS_PER_PRODUCT = 128


@dataclass(frozen=True, eq=False)
class Pooled:
    ap: Estimate
    curve: Curve
    lesion_scores: np.ndarray  # an even sample of the lesions' voxels
    other_scores: np.ndarray  # equally many of the same studies' other voxels


def _quantiles(ordered: torch.Tensor, count: int) -> np.ndarray:
    return ordered[((torch.arange(count, dtype=torch.float64) + 0.5) * len(ordered) / count).long()].cpu().numpy()


def pool(
    studies: Sequence[StoredStudy], row: str, seed: int, device: torch.device, listener: Listener
) -> Pooled | None:
    """The thresholds are evenly spaced lesion scores. With up to `THRESHOLDS` lesion voxels the AP is exact."""
    scored = [study for study in studies if row in study.measures.rows]
    marked = [study for study in scored if study.measures.lesion_voxels]
    healthy = [study for study in scored if study.measures.label == HEALTHY]
    if not marked:
        return None
    stride = math.ceil(sum(study.measures.lesion_voxels for study in marked) / THRESHOLDS)
    picked = []
    for index, study in enumerate(marked):
        ordered = ascending(study.voxels(device).lesion_scores(row))
        # Staggered, or the studies' thresholds would crowd together.
        picked.append(torch.cat([ordered[:1], ordered[index * stride // len(marked) :: stride]]))
    thresholds = torch.cat(picked).unique()

    counts, samples = [], []
    for study in tracked([*marked, *healthy], f"Pooling {row}", listener):
        scores, truth = study.voxels(device).ranked(row)
        inside, outside = ascending(scores[truth]), ascending(scores[~truth])
        hits = count_from(inside, thresholds)
        counts.append(torch.stack([hits, hits + count_from(outside, thresholds)]).cpu())
        if size := min(len(inside), len(outside), max(_HISTOGRAM_VOXELS // len(marked), 1)):
            samples.append(np.stack([_quantiles(inside, size), _quantiles(outside, size)]))
    table = torch.stack(counts, 1)  # (2, studies, thresholds)
    hits, selected = table.sum(1)
    total = sum(study.measures.voxels for study in (*marked, *healthy))
    estimate = Estimate(float(average_precision(hits, selected)), len(counts), prevalence=float(hits[0]) / total)
    if len(marked) > 1:
        blocks = stratified_counts((len(marked), len(healthy)), INTERVAL_DRAWS, seed)
        parts = (part for block in blocks for part in torch.cat(block).double().T.split(_DRAWS_PER_PRODUCT))
        draws = torch.cat([average_precision(*(part @ table)) for part in parts])
        estimate.low, estimate.high = percentile_interval(draws.numpy())
    return Pooled(estimate, Curve.from_counts(hits, selected, total), *np.concatenate(samples, 1))

"""How well one quantity alone tells the pathological studies from the healthy."""

import numpy as np
import scipy
import torch

from ..core.evaluation_record import Separation
from .bootstrap import SEED
from .ranking import rank

_PERMUTATIONS = 20_000
_EXACT_UP_TO = 100  # studies, if there are no ties
_UNKNOWN = {"", "na", "n/a", "nan", "none", "null", "unknown", "?", "-"}


def separation(name: str, values: np.ndarray, truth: np.ndarray) -> Separation | None:
    """For (studies,) numbers, NaN where unknown. None unless both groups have one."""
    known = np.isfinite(values)
    values, truth = values[known].astype(float), truth[known]
    if truth.all() or not truth.any():
        return None
    ranking = rank(torch.from_numpy(values), torch.from_numpy(truth))
    healthy, pathological = values[~truth], values[truth]
    exact = len(np.unique(values)) == len(values) <= _EXACT_UP_TO
    method = "exact" if exact else "asymptotic"
    p = scipy.stats.mannwhitneyu(pathological, healthy, method=method).pvalue if np.ptp(values) else 1
    detail = f"median {np.median(healthy):.3g} in healthy, {np.median(pathological):.3g} in pathological"
    return Separation(name, ranking.auc, ranking.ap, float(p), "Mann-Whitney", len(healthy), len(pathological), detail)


def covariate_separation(name: str, cells: list[str], truth: np.ndarray, seed: int = SEED) -> Separation | None:
    """For a column of a cohort table. None where it cannot separate: one value, or a name for each study."""
    known = np.array([cell.strip().lower() not in _UNKNOWN for cell in cells])
    texts, truth = np.array([cell.strip().casefold() for cell in cells])[known], truth[known]
    levels, codes = np.unique(texts, return_inverse=True)
    if len(levels) < 2 or truth.all() or not truth.any():
        return None
    try:
        numbers = np.array([float(text.replace(",", ".")) for text in texts])
    except ValueError:
        return _categories(name, levels, codes, truth, seed) if len(levels) <= max(len(texts) / 2, 2) else None
    return separation(name, numbers, truth) if len(levels) > 2 else _categories(name, levels, codes, truth, seed)


def _categories(name: str, levels: np.ndarray, codes: np.ndarray, truth: np.ndarray, seed: int) -> Separation:
    """Each study scores the share of pathological studies in its category, which is optimistic for many categories."""
    sizes, positives = np.bincount(codes), np.bincount(codes, truth).astype(int)
    if len(levels) == 2:
        test, p = "Fisher's exact", scipy.stats.fisher_exact([sizes - positives, positives]).pvalue
    else:
        shuffled = np.random.default_rng(seed).multivariate_hypergeometric(sizes, int(truth.sum()), _PERMUTATIONS)
        as_extreme = (shuffled**2 / sizes).sum(1) >= (positives**2 / sizes).sum() - 1e-9
        test, p = "permutation chi-squared", (as_extreme.sum() + 1) / (_PERMUTATIONS + 1)
    ranking = rank(torch.from_numpy((positives / sizes)[codes]), torch.from_numpy(truth))
    detail = "; ".join(
        f"{level}: {k} of {n} pathological" for level, k, n in zip(levels, positives, sizes, strict=True)
    )
    return Separation(name, ranking.auc, ranking.ap, float(p), test, int((~truth).sum()), int(truth.sum()), detail)

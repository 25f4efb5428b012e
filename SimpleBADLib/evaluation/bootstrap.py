"""Resampling of studies. A draw is a column of counts, so that a block of draws is one matrix product."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

DRAWS = 100_000
SEED = 2020
INTERVAL_DRAWS = 2_000  # for the 95% intervals of voxel measures

_COUNTS_PER_BLOCK, _FEWEST_DRAWS_PER_BLOCK = 1 << 18, 64

Interval = tuple[float, float]


def stratified_counts(groups: Sequence[int], draws: int, seed: int) -> Iterator[list[torch.Tensor]]:
    """For each block of draws, how often each study of each group is drawn: a (studies, block) for each group."""
    rng = np.random.default_rng(seed)  # numpy's, so that a seed gives the same draws on every device
    step = max(_COUNTS_PER_BLOCK // sum(groups), _FEWEST_DRAWS_PER_BLOCK)
    for start in range(0, draws, step):
        block = min(step, draws - start)
        picks = (torch.from_numpy(rng.integers(max(size, 1), size=(size, block))) for size in groups)
        yield [torch.zeros(pick.shape).scatter_add_(0, pick, torch.ones(pick.shape)) for pick in picks]


def bootstrap(scores: torch.Tensor, truth: torch.Tensor, draws: int = DRAWS, seed: int = SEED) -> torch.Tensor:
    """AP and AUC (2, methods, draws) of (methods, studies) scores, in draws that are shared and stratified by label."""
    positive, negative = scores[:, truth], scores[:, ~truth]
    pathological, healthy = positive.shape[1], negative.shape[1]
    positive_at_least = (positive[:, None] >= positive[:, :, None]).float()
    negative_at_least = (negative[:, None] >= positive[:, :, None]).float()
    discordant = (negative_at_least + (negative[:, None] > positive[:, :, None])) / 2  # a tie counts half
    blocks = []
    for counts in stratified_counts((pathological, healthy), draws, seed):
        drawn_positive, drawn_negative = (group.to(scores.device) for group in counts)
        hits = positive_at_least @ drawn_positive
        precision = hits / (negative_at_least @ drawn_negative + hits).clamp_(min=1)
        ap = (precision * drawn_positive).sum(1) / pathological
        auc = 1 - (discordant @ drawn_negative * drawn_positive).sum(1) / (pathological * healthy)
        blocks.append(torch.stack([ap, auc]))
    return torch.cat(blocks, 2)


def percentile_interval(draws: np.ndarray, alpha: float = 0.05) -> Interval:
    low, high = np.quantile(draws, (alpha / 2, 1 - alpha / 2))
    return float(low), float(high)


def ratio_interval(sums: np.ndarray, counts: np.ndarray, seed: int = SEED) -> Interval:
    """The 95% interval of Σ sums / Σ counts, which each hold one number for each study. One study gives none."""
    if len(sums) < 2:
        return np.nan, np.nan
    table = torch.from_numpy(np.stack([sums, counts]).astype(float))
    totals = torch.cat([table @ drawn.double() for (drawn,) in stratified_counts([len(sums)], INTERVAL_DRAWS, seed)], 1)
    return percentile_interval((totals[0] / totals[1]).numpy())

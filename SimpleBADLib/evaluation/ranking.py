"""How well scores rank the positives: average precision, the area under the ROC curve, and the best Dice."""

from dataclasses import dataclass

import numpy as np
import torch


@dataclass(frozen=True)
class Ranking:
    ap: float
    auc: float
    best_dice: float  # at the threshold that suits these very scores, so an upper bound


def ascending(values: torch.Tensor) -> torch.Tensor:
    # numpy sorts with vector instructions, and torch on a CPU does not.
    return torch.from_numpy(np.sort(values.numpy())) if values.is_cpu else values.sort().values


def count_from(ordered: torch.Tensor, thresholds: torch.Tensor, strictly: bool = False) -> torch.Tensor:
    """How many of the rising `ordered` reach each threshold, in float64."""
    return (len(ordered) - torch.searchsorted(ordered, thresholds, right=strictly)).double()


def average_precision(hits: torch.Tensor, selected: torch.Tensor) -> torch.Tensor:
    """From (..., thresholds) counts of the positives and of all that reach each, rising from the lowest positive."""
    new_hits = hits - torch.nn.functional.pad(hits[..., 1:], (0, 1))
    return (new_hits * hits / selected.clamp(min=1)).sum(-1) / hits[..., 0]


def rank(scores: torch.Tensor, truth: torch.Tensor) -> Ranking:
    """For (n,) scores and bool truth. Ties count as in scikit-learn. A measure that is undefined is NaN.

    The curves only turn at the positives' scores, so nothing but a plain sort touches the negatives.
    """
    ordered, positives = ascending(scores), ascending(scores[truth])
    if ordered[-1:].isnan().any():
        raise ValueError("Scores that are not numbers cannot be ranked.")
    if not len(positives):
        return Ranking(np.nan, np.nan, np.nan)
    thresholds, tied = positives.unique_consecutive(return_counts=True)
    hits, selected = tied.flip(0).cumsum(0).flip(0).double(), count_from(ordered, thresholds)
    negatives_at_least = selected - hits
    negatives_above = count_from(ordered, thresholds, strictly=True) - (hits - tied)
    discordant_pairs = (tied * (negatives_at_least + negatives_above) / 2).sum()  # a tie counts half
    auc = 1 - discordant_pairs / (len(positives) * (len(scores) - len(positives)))
    dice = 2 * hits / (selected + len(positives))
    return Ranking(float(average_precision(hits, selected)), float(auc), float(dice.max()))


def lowest_if_unknown(scores: torch.Tensor) -> torch.Tensor:
    """What a method did not examine, it did not find."""
    return scores.nan_to_num(-torch.inf, torch.inf, -torch.inf)


@dataclass(frozen=True, eq=False)
class Curve:
    """Points of the PR and ROC curves, from the highest threshold to the lowest."""

    recall: np.ndarray
    precision: np.ndarray
    false_rate: np.ndarray

    @classmethod
    def from_counts(cls, hits: torch.Tensor, selected: torch.Tensor, total: int) -> "Curve":
        """From the counts that `average_precision` takes."""
        points = torch.stack([hits / hits[0], hits / selected, (selected - hits) / (total - hits[0])])
        return cls(*points.flip(1).cpu().numpy())

    @classmethod
    def of(cls, scores: torch.Tensor, truth: torch.Tensor) -> "Curve":
        ordered = ascending(scores)
        thresholds = ordered.unique_consecutive()
        hits, selected = count_from(ascending(scores[truth]), thresholds), count_from(ordered, thresholds)
        return cls.from_counts(hits, selected, len(scores))

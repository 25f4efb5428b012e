"""Mutual information between labelled points and an image, with its gradient."""

from dataclasses import dataclass

import numpy as np
import torch

from ..io.grids import Grid
from .resampling import BATCHES, sample, transformed

BINS = 32
_PARZEN_SIGMA = 0.8  # in bins
_PSEUDOCOUNT = 1e-3


@dataclass(frozen=True, eq=False)
class Samples:
    """The fixed side of a registration."""

    points: torch.Tensor  # (n, 3)
    classes: torch.Tensor  # (n,) integers below `class_count`: the histogram row of each point
    class_count: int
    anchors: torch.Tensor  # (n, 3): for each point, one nearby that lies well inside the brain

    def __getitem__(self, selection: slice | torch.Tensor) -> "Samples":
        return Samples(self.points[selection], self.classes[selection], self.class_count, self.anchors[selection])

    def __len__(self) -> int:
        return len(self.classes)


@dataclass(frozen=True, eq=False)
class Level:
    """The moving side: an image at one resolution."""

    bins: torch.Tensor  # (1, z, y, x), intensities between 0 and BINS - 1
    grid: Grid
    view: np.ndarray  # (2, 3), the corners in the unit cube of what was imaged; infinite where only air lies beyond
    covered: torch.Tensor  # (1, z, y, x) over the same extent: 1 for data, 0 for padding

    def sees(self, unit_points: torch.Tensor) -> torch.Tensor:
        low, high = torch.from_numpy(self.view).to(unit_points)
        return ((unit_points > low) & (unit_points < high)).all(-1)

    def observes(self, samples: Samples, transform: np.ndarray) -> torch.Tensor:
        """Which samples were imaged, under a transform that is roughly right.

        Padding around a stripped brain is evidence of where the brain ends. Padding that reaches an anchor is a cut.
        """
        to_unit = self.grid.to_unit @ transform
        anchored = sample(self.covered, transformed(to_unit, samples.anchors), "border")[0] > 0.5
        return anchored & self.sees(transformed(to_unit, samples.points))


def _parzen_window(device: torch.device) -> torch.Tensor:
    position = torch.arange(BINS, dtype=torch.float64, device=device)
    window = torch.exp(-0.5 * ((position[:, None] - position) / _PARZEN_SIGMA) ** 2)
    return window / window.sum(1, keepdim=True)


def _joint_histogram(values: torch.Tensor, rows: torch.Tensor, row_count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The (rows, BINS) histogram with each value shared between two bins, and the flat index of each lower bin."""
    lower = values.floor().clamp_(0, BINS - 2)
    cells = torch.add(lower.long(), rows, alpha=BINS)
    # Sums of float32 values are all but exact in float64, so the order of a GPU's additions does not show.
    upper_shares = torch.bincount(cells, (values - lower).double(), row_count * BINS)
    counts = torch.bincount(cells, minlength=row_count * BINS)
    return (counts - upper_shares + upper_shares.roll(1)).view(row_count, BINS), cells


def _information(joint: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Mutual information of (..., classes, BINS) counts, and the log ratio of each cell."""
    joint = joint + _PSEUDOCOUNT
    joint = joint / joint.sum((-2, -1), keepdim=True)
    log_ratio = (joint / (joint.sum(-1, keepdim=True) * joint.sum(-2, keepdim=True))).log()
    return (joint * log_ratio).sum((-2, -1)), log_ratio


def sampled(samples: Samples, level: Level, transforms: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """Under each of (n, 4, 4) transforms, the image's (n, points) values, and whether each point is in view."""
    matrices = torch.from_numpy(level.grid.to_unit @ transforms).to(samples.points)
    unit_points = samples.points @ matrices[:, :3, :3].mT + matrices[:, None, :3, 3]
    return sample(level.bins, unit_points.flatten(0, 1), "border").view(len(transforms), -1), level.sees(unit_points)


def information_of(samples: Samples, level: Level, transforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of (n, 4, 4) transforms, the information in the points that are in view, and their share."""
    values, seen = sampled(samples, level, transforms)
    count, classes = len(transforms), samples.class_count
    first_row = torch.arange(count, device=seen.device)[:, None] * (classes + 1)
    rows = first_row + torch.where(seen, samples.classes, classes)  # a spare row takes the points out of view
    joint, _ = _joint_histogram(values.flatten(), rows.flatten(), count * (classes + 1))
    information, _ = _information(joint.view(count, -1, BINS)[:, :classes] @ _parzen_window(seen.device))
    return information.cpu().numpy(), seen.float().mean(1).cpu().numpy()


class Objective:
    """Mutual information as a function of the transform, over the points that are in view at the start.

    The set of points is frozen, since a changing one rewards pushing difficult tissue out of view, or squeezing the
    whole brain into a short scan.
    """

    def __init__(self, samples: Samples, level: Level, start: np.ndarray, rough: bool = False) -> None:
        self._level, self._to_unit = level, level.grid.to_unit
        usable = (
            level.sees(transformed(self._to_unit @ start, samples.points)) if rough else level.observes(samples, start)
        )
        seen = usable.nonzero()[:, 0]
        self.samples = samples[seen[: len(seen) // BATCHES * BATCHES]]
        self._homogeneous = torch.nn.functional.pad(self.samples.points, (0, 1), value=1.0)
        self._window = _parzen_window(seen.device)

    def __call__(self, transform: np.ndarray) -> tuple[float, np.ndarray]:
        """The similarity, and its (3, 4) gradient by the transform's upper rows."""
        with torch.enable_grad():
            unit_points = transformed(self._to_unit @ transform, self.samples.points).requires_grad_()
            values = sample(self._level.bins, unit_points, "border")[0]
            similarity, value_gradient = self.similarity(values.detach())
            # Given as a tensor of gradients, not as one number, this would make torch import sympy.
            (point_gradient,) = torch.autograd.grad(values @ value_gradient, unit_points)
        matrix_gradient = (point_gradient.T @ self._homogeneous).cpu().numpy() / len(self.samples)
        return similarity, self._to_unit[:3, :3].T @ matrix_gradient

    def similarity(self, values: torch.Tensor) -> tuple[float, torch.Tensor]:
        """For the image's values at the points. With it comes its gradient by each, times their number."""
        joint, cells = _joint_histogram(values, self.samples.classes, self.samples.class_count)
        information, log_ratio = _information(joint @ self._window)
        bin_gradient = (log_ratio @ self._window.T).flatten().diff().float()  # for moving one point up by one bin
        return float(information), bin_gradient.index_select(0, cells)

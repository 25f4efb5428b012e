"""Brings two aligned images to the shading and the contrast halfway between theirs."""

from dataclasses import dataclass

import torch

from .lattice import local_mean, resized

_SHADING_MM = 10.0
_DARKEST = 0.4  # of the brain's median. Below it, a ratio is mostly noise.
_QUANTILES = (0.01, 0.04, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97)
_MEDIAN = _QUANTILES.index(0.5)
_SAMPLES = 12000
_OUTLIER_SD = 3.0
_LEAST_SD = 0.005  # of the brain's median: no two exams agree better
_ROUNDS = 3
MAD_TO_SD = 1.4826


def sampled(mask: torch.Tensor, count: int = _SAMPLES) -> torch.Tensor:
    """About `count` flat indices of a mask."""
    inside = mask.flatten().nonzero()[:, 0]
    return inside[:: max(len(inside) // count, 1)]


def robust_weights(residuals: torch.Tensor, trusted: torch.Tensor | slice) -> torch.Tensor:
    """Near 1 for residuals like those at the flat indices `trusted`, and near 0 for outliers."""
    sd = (MAD_TO_SD * residuals.flatten()[trusted].abs().median()).clamp(min=_LEAST_SD)
    return (1 + (residuals / (_OUTLIER_SD * sd)).square()).square().reciprocal()


def _interpolated(values: torch.Tensor, knots: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """The broken line through the knots, continued straight beyond them."""
    slopes = targets.diff() / knots.diff()
    result = (values - knots[0]) * slopes[0] + targets[0]
    for knot, bend in zip(knots[1:-1], slopes.diff(), strict=True):
        result.addcmul_((values - knot).relu_(), bend)  # in place, since this is a hot spot
    return result


@dataclass(frozen=True, eq=False)
class Matching:
    """Takes the prior and the current image, stacked, to common units in which the brain's median is about 1."""

    gains: torch.Tensor  # (2, z, y, x), on a coarse lattice
    knots: torch.Tensor  # (2, quantiles) of the images under those gains

    @classmethod
    def of(cls, pair: torch.Tensor, normal: torch.Tensor, brain: torch.Tensor, rounds: int = _ROUNDS) -> "Matching":
        """`brain` is bool (z, y, x), where both cover it, and `normal` is its part without a lesion in either.

        The shading comes first, since it smears a histogram. Then each refines the other, and the unchanged inside of a
        large lesion tells its shading too.
        """
        trusted = sampled(normal)
        levels = pair.flatten(1)[:, trusted].abs().median(1).values.clamp(min=1e-12)[:, None, None, None]
        images = matched = pair.nan_to_num() / levels
        in_tissue = brain & (images > _DARKEST).all(0)
        log_ratio, weights = torch.zeros_like(images[0]), (in_tissue & normal).float()
        for _ in range(rounds):
            log_ratio += local_mean(matched.clamp(min=_DARKEST).log().diff(dim=0)[0], weights, _SHADING_MM)
            gains = torch.stack([log_ratio / 2, -log_ratio / 2]).exp()
            matching = cls(gains / levels, _knots((images * gains).flatten(1)[:, trusted]))
            matched = matching.applied(pair).nan_to_num()
            weights = in_tissue * robust_weights(matched[1] - matched[0], trusted)
        return matching

    def applied(self, pair: torch.Tensor) -> torch.Tensor:
        gains = self.gains if self.gains.shape == pair.shape else resized(self.gains, pair.shape[1:])
        halfway = self.knots.mean(0)
        return torch.stack([_interpolated(*own, halfway) for own in zip(pair * gains, self.knots, strict=True)])

    def as_current(self, prior: torch.Tensor, gains: torch.Tensor) -> torch.Tensor:
        """The prior with the current image's shading and units. `gains` are its own, on the prior's voxels."""
        return _interpolated(prior * gains[0], self.knots[0], self.knots[1]) / gains[1]

    @property
    def current_level(self) -> float:
        """The brain's median in the current image's units."""
        return 1 / float(self.gains[1].median())


def _knots(samples: torch.Tensor) -> torch.Tensor:
    """Quantiles of (2, n), and one knot far above them that continues the slope of the upper half."""
    knots = samples.quantile(samples.new_tensor(_QUANTILES), dim=1).T
    knots = knots + _LEAST_SD * (torch.arange(len(_QUANTILES), device=knots.device) - _MEDIAN)  # so that they rise
    return torch.cat([knots, 2 * knots[:, -1:] - knots[:, _MEDIAN, None]], 1)

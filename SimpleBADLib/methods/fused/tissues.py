"""The patient's own white matter, grey matter and CSF, as a heavy-tailed mixture under the template's priors.

Within a class the sequences are uncorrelated, so a voxel is classified by whichever of them cover it.
"""

from dataclasses import dataclass

import torch

# The partial volumes of white matter, grey matter and CSF in each class.
_FRACTIONS = ((1, 0, 0), (0.5, 0.5, 0), (0, 1, 0), (0, 0.67, 0.33), (0, 0.33, 0.67), (0, 0, 1), (0.5, 0, 0.5))
_PURE = [0, 2, 5]
_LEAST_PRIOR = 0.003
_DEGREES_OF_FREEDOM = 6.0
_ITERATIONS = 10
_RIDGE = 1e-3
_LEAST_VARIANCE = 1e-4


def class_priors(fractions: torch.Tensor) -> torch.Tensor:
    """(classes, voxels) from partial volumes (3, voxels), as if each voxel were two independent draws."""
    white, grey, csf = fractions
    pairs = [white * white, 2 * white * grey, grey * grey, grey * csf, grey * csf, csf * csf, 2 * white * csf]
    priors = torch.stack(pairs) + _LEAST_PRIOR
    return priors / priors.sum(0)


@dataclass(frozen=True, eq=False)
class TissueMixture:
    """Its `values` are (sequences, voxels), with NaN where a sequence does not cover."""

    means: torch.Tensor  # (classes, sequences), like the variances
    variances: torch.Tensor

    @classmethod
    def fit(cls, values: torch.Tensor, priors: torch.Tensor, trust: torch.Tensor) -> "TissueMixture":
        """Expectation maximisation. Each class mixes the three pure tissues."""
        fractions, covered, known = values.new_tensor(_FRACTIONS), (~values.isnan()).to(values), values.nan_to_num()
        ridge = _RIDGE * torch.eye(3, device=values.device)
        membership = weights = priors * trust
        for _ in range(_ITERATIONS):
            normal = (fractions.T * (covered @ weights.T)[:, None]) @ fractions + ridge
            means = fractions @ torch.linalg.solve(normal, (known @ weights.T @ fractions)[..., None])[..., 0].T
            scatter = ((known - means[..., None]) ** 2 * covered * weights[:, None]).sum(2)
            of_pure_tissues = fractions.T @ scatter / (fractions.T @ membership @ covered.T + _RIDGE)
            mixture = cls(means, fractions @ of_pure_tissues + _LEAST_VARIANCE)
            posterior, distances = mixture._classify(values, priors)
            membership = posterior * trust
            weights = membership * (_DEGREES_OF_FREEDOM + covered.sum(0)) / (_DEGREES_OF_FREEDOM + distances)
        return mixture

    @property
    def pure(self) -> torch.Tensor:
        """(3, sequences): white matter, grey matter, CSF."""
        return self.means[_PURE]

    def _classify(self, values: torch.Tensor, priors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The posterior and the squared Mahalanobis distance, each (classes, voxels)."""
        covered, known, precisions = (~values.isnan()).to(values), values.nan_to_num(), 1 / self.variances
        # (x - mean)² is multiplied out, so that one matrix product sums it over the sequences.
        coefficients = torch.cat([precisions, -2 * precisions * self.means, precisions * self.means**2], 1)
        distances = (coefficients @ torch.cat([known**2, known, covered])).relu_()
        # Student's t, in place: this is the method's largest array.
        log_density = (distances / _DEGREES_OF_FREEDOM).log1p_().mul_(-(_DEGREES_OF_FREEDOM + covered.sum(0)) / 2)
        log_density += precisions.log() / 2 @ covered
        joint = log_density.sub_(log_density.amax(0)).exp_().mul_(priors)
        return joint.div_(joint.sum(0)), distances

    def fractions(self, values: torch.Tensor, priors: torch.Tensor) -> torch.Tensor:
        """(3, voxels): the partial volumes of white matter, grey matter and CSF, given the intensities."""
        return values.new_tensor(_FRACTIONS).T @ self._classify(values, priors)[0]

    def variance(self, priors: torch.Tensor) -> torch.Tensor:
        """(sequences, voxels), before the intensities are seen: large where several tissues are possible."""
        squares = self.variances + self.means**2
        return (squares.T @ priors - (self.means.T @ priors) ** 2).clamp(min=_LEAST_VARIANCE)

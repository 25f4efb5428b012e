"""The patient's own white matter, grey matter and CSF, as a heavy-tailed mixture under the template's priors."""

from dataclasses import dataclass

import torch

# The partial volumes of white matter, grey matter and CSF in each class.
_FRACTIONS = ((1, 0, 0), (0.5, 0.5, 0), (0, 1, 0), (0, 0.67, 0.33), (0, 0.33, 0.67), (0, 0, 1), (0.5, 0, 0.5))
_PURE = [0, 2, 5]
_LEAST_PRIOR = 0.003
_DEGREES_OF_FREEDOM = 6.0
_ITERATIONS = 10
_RIDGE = 1e-3
_VARIANCE_INFLATION, _LEAST_VARIANCE = 1.01, 1e-4  # keep the covariances invertible


def class_priors(fractions: torch.Tensor) -> torch.Tensor:
    """(classes, voxels) from partial volumes (3, voxels), as if each voxel were two independent draws."""
    white, grey, csf = fractions
    pairs = [white * white, 2 * white * grey, grey * grey, grey * csf, grey * csf, csf * csf, 2 * white * csf]
    priors = torch.stack(pairs) + _LEAST_PRIOR
    return priors / priors.sum(0)


@dataclass(frozen=True, eq=False)
class TissueMixture:
    means: torch.Tensor  # (classes, sequences)
    covariances: torch.Tensor  # (classes, sequences, sequences)

    @classmethod
    def fit(cls, values: torch.Tensor, priors: torch.Tensor, trust: torch.Tensor) -> "TissueMixture":
        """Expectation maximisation on (sequences, samples). Each class mixes the three pure tissues."""
        fractions, sequences = values.new_tensor(_FRACTIONS), len(values)
        membership = weights = priors * trust
        for _ in range(_ITERATIONS):
            normal = (fractions.T * weights.sum(1)) @ fractions + _RIDGE * torch.eye(3, device=values.device)
            means = fractions @ torch.linalg.solve(normal, fractions.T @ (weights @ values.T))
            centred = values - means[..., None]
            scatter = ((centred * weights[:, None]) @ centred.mT).flatten(1)
            of_pure_tissues = fractions.T @ scatter / (fractions.T @ membership.sum(1, keepdim=True) + _RIDGE)
            covariances = (fractions @ of_pure_tissues).unflatten(1, (sequences, sequences))
            covariances.diagonal(dim1=1, dim2=2).mul_(_VARIANCE_INFLATION).add_(_LEAST_VARIANCE)
            mixture = cls(means, covariances)
            posterior, distances = mixture._classify(values, priors)
            membership = posterior * trust
            weights = membership * (_DEGREES_OF_FREEDOM + sequences) / (_DEGREES_OF_FREEDOM + distances)
        return mixture

    @property
    def pure(self) -> torch.Tensor:
        """(3, sequences): white matter, grey matter, CSF."""
        return self.means[_PURE]

    def _classify(self, values: torch.Tensor, priors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The posterior and the squared Mahalanobis distance, each (classes, voxels)."""
        whitening = torch.linalg.inv(torch.linalg.cholesky(self.covariances.double())).to(values.dtype)
        offsets = whitening @ self.means[..., None]
        distances = torch.stack(
            [
                torch.addmm(-offset, matrix, values).square_().sum(0)
                for matrix, offset in zip(whitening, offsets, strict=True)
            ]
        )
        # Student's t, in place: this is the method's largest array.
        log_density = (distances / _DEGREES_OF_FREEDOM).log1p_().mul_(-(_DEGREES_OF_FREEDOM + len(values)) / 2)
        log_density += whitening.diagonal(dim1=1, dim2=2).log().sum(1, keepdim=True)
        joint = log_density.sub_(log_density.amax(0)).exp_().mul_(priors)
        return joint.div_(joint.sum(0)), distances

    def csf_fraction(self, values: torch.Tensor, priors: torch.Tensor) -> torch.Tensor:
        """(voxels,), given the intensities."""
        return values.new_tensor(_FRACTIONS)[:, 2] @ self._classify(values, priors)[0]

    def variance(self, priors: torch.Tensor) -> torch.Tensor:
        """(sequences, voxels), before the intensities are seen: large where several tissues are possible."""
        squares = self.covariances.diagonal(dim1=1, dim2=2) + self.means**2
        return (squares.T @ priors - (self.means.T @ priors) ** 2).clamp(min=_LEAST_VARIANCE)

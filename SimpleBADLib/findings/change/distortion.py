"""What is left between two rigidly aligned exams: a scanner's scale, and its smooth distortion."""

from dataclasses import dataclass

import numpy as np
import torch

from ...alignment.resampling import transformed
from ...methods.fused.volumes import dilated
from .intensities import Matching, robust_weights, sampled
from .lattice import Shape, blurred, lattice, lattice_of, lattice_points, resized, shape_at
from .resolution import Softened

_FIELD = shape_at(12)
_WINDOW_MM = 12.0
_STIFFNESS = 0.15  # of the mean information: where the images tell less, the field stays as it is
_AFFINE_ROUNDS, _FIELD_ROUNDS = 2, 3
_RADIUS_MM = 50.0
_SYMMETRIC = [0, 1, 2, 1, 3, 4, 2, 4, 5]
_PRODUCTS = [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2), (0, 3), (1, 3), (2, 3)]


@dataclass(frozen=True, eq=False)
class Distortion:
    """Where the prior is read for each of the lattice's points."""

    linear: np.ndarray  # 4x4
    bent: torch.Tensor  # (3, z, y, x) on a coarse lattice: millimetres along x, y and z that are added

    def points(self, shape: Shape, voxels: torch.Tensor) -> torch.Tensor:
        """(n, 3) for the flat indices `voxels`."""
        straight = transformed(self.linear, lattice_points(shape, self.bent.device)[voxels])
        return straight + resized(self.bent, shape).flatten(1)[:, voxels].T

    def expansion(self, shape: Shape) -> torch.Tensor:
        """(z, y, x): the prior's volume in each unit of the current's, apart from the scanner's scale."""
        return resized(1 + torch.stack([_slopes(self.bent[axis])[axis] for axis in range(3)]).sum(0), shape)


def fit_distortion(earlier: Softened, pair: torch.Tensor, normal: torch.Tensor) -> Distortion:
    """By Lucas and Kanade's method, from the prior and the current image (2, z, y, x).

    Only `normal` tissue has a say, so that no lesion's growth is taken for distortion. The prior is read anew from
    `earlier` each time: the blur of interpolating the coarse image would hold it back.
    """
    still, shape, near = pair.new_zeros(3, *_FIELD), tuple(normal.shape), dilated(normal).flatten().nonzero()[:, 0]
    distortion, moved = Distortion(np.eye(4), still), pair.clone()
    for round_ in range(_AFFINE_ROUNDS + _FIELD_ROUNDS):
        if round_:
            moved[0].view(-1)[near] = earlier.at(distortion.points(shape, near))
        seen = normal & ~(moved[0] + moved[1]).isnan()
        if round_ in (0, _AFFINE_ROUNDS):
            matching = Matching.of(moved, seen, seen, rounds=1)
        information, pull = _normal_equations(matching.applied(moved), seen)
        if round_ < _AFFINE_ROUNDS:
            distortion = Distortion(distortion.linear + _affine_step(information, pull), still)
        else:
            distortion = Distortion(distortion.linear, distortion.bent + _local_step(information, pull))
    return distortion


def _slopes(volume: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Along x, y and z, per millimetre."""
    return torch.gradient(volume, spacing=lattice_of(volume).to_world.diagonal()[:3].tolist(), dim=(2, 1, 0))


def _normal_equations(pair: torch.Tensor, seen: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """For each block of the field: the structure tensor (6, z, y, x), and the gradient times the residual (3, ...)."""
    residual = (pair[1] - pair[0]).nan_to_num_()
    slopes = [slope.nan_to_num_() for slope in _slopes((pair[0] + pair[1]) / 2)]
    trusted, steepness = sampled(seen), slopes[0].square() + slopes[1].square() + slopes[2].square()
    # A large residual at an edge is what a displacement looks like, and no outlier.
    usual = steepness.flatten()[trusted].median().clamp(min=1e-9)
    weights = seen * robust_weights(residual * (1 + steepness / usual).rsqrt(), trusted)
    weighted, terms = [weights * slope for slope in slopes], [*slopes, residual]
    sums = resized(torch.stack([weighted[first] * terms[second] for first, second in _PRODUCTS]), _FIELD)
    return sums[:6], sums[6:]


def _matrices(information: torch.Tensor) -> torch.Tensor:
    return information[_SYMMETRIC].flatten(1).T.reshape(-1, 3, 3)


def _affine_step(information: torch.Tensor, pull: torch.Tensor) -> np.ndarray:
    centred = np.eye(4) / [_RADIUS_MM, _RADIUS_MM, _RADIUS_MM, 1]
    centred[:3, 3] = -lattice(_FIELD).centre / _RADIUS_MM
    points = transformed(centred, lattice_points(_FIELD, pull.device))
    basis = torch.cat([points, torch.ones_like(points[:, :1])], 1)
    matrix = torch.einsum("nab,nij->aibj", _matrices(information), basis[:, :, None] * basis[:, None]).reshape(12, 12)
    ridge = (1e-3 * matrix.diagonal().mean() + 1e-12) * torch.eye(12, device=pull.device)
    parameters = torch.linalg.solve(matrix + ridge, (pull.flatten(1) @ basis).flatten())
    return np.vstack([parameters.view(3, 4).cpu().numpy() @ centred, np.zeros(4)])


def _local_step(information: torch.Tensor, pull: torch.Tensor) -> torch.Tensor:
    matrices, pull = _matrices(blurred(information, _WINDOW_MM)), blurred(pull, _WINDOW_MM)
    ridge = (_STIFFNESS * matrices.diagonal(dim1=1, dim2=2).mean() + 1e-12) * torch.eye(3, device=pull.device)
    return torch.linalg.solve(matrices + ridge, pull.flatten(1).T).T.reshape(pull.shape)

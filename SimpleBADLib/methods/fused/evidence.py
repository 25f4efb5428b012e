"""Weighs the signed deviations of all sequences into one map."""

import math
from collections.abc import Sequence

import torch

from ...core.sequences import kind_of
from .deviations import Deviations
from .settings import Settings
from .volumes import blur, flattened, indices_of, per_channel, sample_of

_MEAN_SIZE = math.sqrt(2 / math.pi)  # of a standard normal variable
_MIDLINE_VOXELS = 6  # nearer than this to its mirror image, a voxel would cancel itself


class Evidence:
    """A study's evidence by sequence, from which the map for any set of its sequences follows quickly."""

    def __init__(self, study: Deviations, z: torch.Tensor, sequences: Sequence[str], settings: Settings) -> None:
        self._settings, self._examined = settings, study.examined
        kinds = [kind_of(name) for name in sequences]
        self._weights = [settings.weights(kind) for kind in kinds]
        mirror, apart = _mirror_of(study.in_template)
        cancelling = (apart / _MIDLINE_VOXELS).clamp_(max=1).mul_(settings.mirror)
        self._scales, self._extreme = [], []
        for kind, (fine, thick, broad), (up, down) in zip(kinds, z.unbind(1), self._weights, strict=True):
            shared = broad.flatten()[mirror].clamp_(broad.clamp(max=0), broad.clamp(min=0))
            broad = torch.addcmul(broad, shared, cancelling, value=-1)
            bright, dark = torch.stack([fine, thick, broad]), torch.stack([fine * settings.lone_weight, thick, broad])
            if kind.only_lesions_are_bright:
                bright[1] = fine
            bright[0] *= settings.telling_weight if kind.only_lesions_are_bright else settings.lone_weight
            self._scales.append(bright.mul_(up).clamp_(min=dark.mul_(-down)).clamp_(min=0))
            self._extreme.append(torch.minimum(fine.abs(), broad.abs_()).sub_(settings.knee).clamp_(min=0))
        # Sequences that show the same tissue err together. The sizes of two deviations correlate by about r².
        noise = torch.nn.functional.normalize(z.flatten(2)[..., sample_of(study.ordinary, 12000)].clamp_(-3, 3), dim=2)
        self._overlap = (noise @ noise.mT).square_()
        inside = study.examined.to(z.dtype)
        self._edges = {sigma: inside / blur(inside, sigma).clamp_(min=0.1) for sigma in (1.5, settings.support_mm)}

    def map(self, rows: Sequence[int]) -> torch.Tensor:
        """(z, y, x), on the scale of standard deviations, and 0 where not examined.

        A voxel scores by its own deviation, or higher where a broad deviation around it gives support. The support
        finds a faint, large lesion, and the voxel's own part keeps the lesion's outline.
        """
        settings = self._settings
        extreme = torch.stack([self._extreme[row] for row in rows]).amax(0).mul_(settings.knee_slope)
        lone, thick, broad = self._sum(rows).add_(extreme)
        if not settings.support_mm:
            return lone
        own = self._mean(thick, 1.5)
        support = self._mean(broad.square_().square_(), settings.support_mm).sqrt_().sqrt_()
        return torch.maximum(support.clamp_(max=settings.support_limit * own).mul_(own).sqrt_(), lone)

    def _sum(self, rows: Sequence[int]) -> torch.Tensor:
        """With the mean and spread, in noise, of a single sequence's deviation."""
        weights = [self._weights[row] for row in rows]
        larger = self._overlap.new_tensor(list(map(max, weights)))
        variance = larger @ self._overlap[:, list(rows)][:, :, list(rows)] @ larger
        length = per_channel(variance.sqrt_().clamp_(min=larger.max()))
        excess = _MEAN_SIZE * (sum(map(sum, weights)) / (2 * length) - 1)
        total = self._scales[rows[0]].clone()
        for row in rows[1:]:
            total += self._scales[row]
        return total.div_(length).sub_(excess.clamp_(min=0)).clamp_(min=0)

    def _mean(self, values: torch.Tensor, sigma_mm: float) -> torch.Tensor:
        return blur(values, sigma_mm).mul_(self._edges[sigma_mm])


def _mirror_of(in_template: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each voxel's counterpart in the patient's other hemisphere, as a flat index, and how many voxels away it is."""
    shape = in_template.shape
    own = indices_of(shape, in_template.device)
    there = own.flatten(1)[:, in_template]
    displacement = (there - own).flatten(1)
    there[2] = shape[2] - 1 - there[2]
    there -= displacement[:, flattened(there, shape)]
    return flattened(there, shape), (there[2] - own[2]).abs_()

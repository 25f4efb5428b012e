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
_NOISE_SAMPLES, _NOISE_LIMIT_SD = 12000, 3.0
_LOCAL_MM = 1.5
_LEAST_COVERAGE = 0.1  # of a smoothing kernel


class Evidence:
    """A study's evidence by sequence, from which the map for any set of its sequences follows quickly."""

    def __init__(self, study: Deviations, z: torch.Tensor, sequences: Sequence[str], settings: Settings) -> None:
        self._settings, self._examined = settings, study.examined
        kinds = [kind_of(name) for name in sequences]
        self._weights = [settings.weights(kind) for kind in kinds]
        mirror, apart = _mirror_of(study.in_template)
        cancelling = settings.mirror * (apart / _MIDLINE_VOXELS).clamp(max=1)
        self._scales, self._extreme = [], []
        for kind, (fine, thick, broad), (up, down) in zip(kinds, z.unbind(1), self._weights, strict=True):
            shared = broad.flatten()[mirror].clamp(broad.clamp(max=0), broad.clamp(min=0))
            broad = broad - cancelling * shared
            bright, dark = torch.stack([fine, thick, broad]), torch.stack([fine * settings.fine_weight, thick, broad])
            if kind.only_lesions_are_bright:
                bright[1] = fine
            bright[0] *= settings.specific_fine_weight if kind.only_lesions_are_bright else settings.fine_weight
            self._scales.append(torch.maximum(bright.mul_(up), dark.mul_(-down)).relu_())  # in place for speed
            self._extreme.append((torch.minimum(fine.abs(), broad.abs()) - settings.knee).relu())
        # Sequences that show the same tissue err together. The sizes of two deviations correlate by about r².
        noise = z.flatten(2)[..., sample_of(study.ordinary, _NOISE_SAMPLES)].clamp(-_NOISE_LIMIT_SD, _NOISE_LIMIT_SD)
        noise = torch.nn.functional.normalize(noise, dim=2)
        self._correlation = (noise @ noise.mT) ** 2
        inside = study.examined.to(z.dtype)
        sigmas = (_LOCAL_MM, settings.support_mm)
        self._edges = {sigma: inside / blur(inside, sigma).clamp(min=_LEAST_COVERAGE) for sigma in sigmas}

    def map(self, rows: Sequence[int]) -> torch.Tensor:
        """(z, y, x), on the scale of standard deviations, and 0 where not examined.

        A voxel scores by its own deviation, or higher where a broad deviation around it gives support. The support
        finds a faint, large lesion, and the voxel's own part keeps the lesion's outline.
        """
        settings = self._settings
        extreme = settings.knee_slope * torch.stack([self._extreme[row] for row in rows]).amax(0)
        fine, thick, broad = self._sum(rows) + extreme
        if not settings.support_mm:
            return fine
        local = self._local_mean(thick, _LOCAL_MM)
        support = self._local_power_mean(broad, power=4, sigma_mm=settings.support_mm)
        supported = (local * support.clamp(max=settings.support_limit * local)).sqrt()
        return torch.maximum(supported, fine)

    def _sum(self, rows: Sequence[int]) -> torch.Tensor:
        """With the mean and spread, in noise, of a single sequence's deviation."""
        weights = [self._weights[row] for row in rows]
        larger = self._correlation.new_tensor(list(map(max, weights)))
        variance = larger @ self._correlation[:, list(rows)][:, :, list(rows)] @ larger
        spread = per_channel(variance.sqrt().clamp(min=larger.max()))
        excess = _MEAN_SIZE * (sum(map(sum, weights)) / (2 * spread) - 1)
        total = self._scales[rows[0]].clone()
        for row in rows[1:]:
            total += self._scales[row]
        return total.div_(spread).sub_(excess.relu()).relu_()  # in place for speed

    def _local_mean(self, values: torch.Tensor, sigma_mm: float) -> torch.Tensor:
        return blur(values, sigma_mm) * self._edges[sigma_mm]

    def _local_power_mean(self, values: torch.Tensor, power: int, sigma_mm: float) -> torch.Tensor:
        return self._local_mean(values**power, sigma_mm) ** (1 / power)


def _mirror_of(in_template: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each voxel's counterpart in the patient's other hemisphere, as a flat index, and how many voxels away it is."""
    shape = in_template.shape
    here = indices_of(shape, in_template.device)
    there = here.flatten(1)[:, in_template]
    displacement = (there - here).flatten(1)
    there[2] = shape[2] - 1 - there[2]
    there -= displacement[:, flattened(there, shape)]
    return flattened(there, shape), (there[2] - here[2]).abs()

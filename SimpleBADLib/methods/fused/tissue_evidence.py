"""Weighs the signed deviations of all sequences into one map: the evidence that tissue is unlike the patient's own."""

import math
from collections.abc import Sequence
from functools import reduce

import torch

from ...core.sequence_kinds import DARK
from ...core.sequences import kind_of
from .deviations import Deviations, ordinary_sample
from .settings import Settings
from .volumes import blur, flattened, indices_of
from .zones import Zone, zone_map

_MEAN_SIZE = math.sqrt(2 / math.pi)  # of a standard normal variable
_NOISE_LIMIT_SD = 3.0
_MIDLINE_VOXELS = 6  # nearer than this to its mirror image, a voxel would cancel itself
_LOCAL_MM = 1.5
_LEAST_COVERAGE = 0.1  # of a smoothing kernel
# A height is the share that is subtracted of a deviation towards CSF's signal.
_WIDE_CISTERNS = (Zone("behind the cerebellum", (6, -82, -38), (14, 10, 16), 0.3),)


class TissueEvidence:
    """A study's evidence by sequence, from which the map for any set of its sequences follows quickly."""

    def __init__(self, study: Deviations, z: torch.Tensor, sequences: Sequence[str], settings: Settings) -> None:
        self._settings, self._covered = settings, study.covered
        kinds = [kind_of(name) for name in sequences]
        weights = [settings.weights(kind) for kind in kinds]
        self._weights = z.new_tensor(weights)
        mirror, apart = _mirror_of(study.in_template)
        cancelling = settings.mirror * (apart / _MIDLINE_VOXELS).clamp(max=1)
        self._scales, self._extreme = [], []
        cisterns = zone_map(_WIDE_CISTERNS, z.device)
        for kind, scales, (up, down) in zip(kinds, z.unbind(1), weights, strict=True):
            if kind.fluid:
                scales = scales - cisterns * (scales.clamp(max=0) if kind.fluid == DARK else scales.relu())
            fine, thick, broad = scales
            # What both hemispheres share is mostly shading. FLAIR's own evidence finds symmetric disease.
            broad = broad - cancelling * broad.flatten()[mirror].clamp(broad.clamp(max=0), broad.clamp(min=0))
            dark = torch.stack([fine * settings.fine_weight, thick, broad])
            bright = dark.clone()
            if kind.only_lesions_are_bright:
                bright[1] = fine
                bright *= settings.specific_weight
            self._scales.append(torch.maximum(bright.mul_(up), dark.mul_(-down)).relu_())  # in place for speed
            self._extreme.append((torch.minimum(fine.abs(), broad.abs()) - settings.knee).relu())
        # Sequences that show the same tissue err together. The sizes of two deviations correlate by about r².
        noise = ordinary_sample(z, study.covered, study.ordinary).clamp(-_NOISE_LIMIT_SD, _NOISE_LIMIT_SD)
        shared = noise.nan_to_num() ** 2 @ (~noise.isnan()).to(noise).mT  # over the voxels that both cover
        self._correlation = (noise.nan_to_num() @ noise.nan_to_num().mT) ** 2 / (shared * shared.mT).clamp(min=1e-6)

    def maps(self, rows: Sequence[int], within: torch.Tensor | None = None) -> torch.Tensor:
        """(1, z, y, x), on the scale of standard deviations, and 0 where not examined.

        With `within`, a second map has only what lies there, and takes its support from nowhere else.
        """
        extreme = self._settings.knee_slope * reduce(torch.maximum, (self._extreme[row] for row in rows))
        scales = self._sum(list(rows)).add_(extreme).mul_(self._settings.tissue)[:, None]
        fine, thick, broad = scales if within is None else torch.cat([scales, scales * within], 1)
        if not self._settings.support_mm:
            return fine
        examined = reduce(torch.logical_or, (self._covered[row] for row in rows))
        return torch.maximum(supported(thick, broad, examined, self._settings), fine)

    def _sum(self, rows: list[int]) -> torch.Tensor:
        """Over the sequences that cover each voxel, with the mean and spread in noise of a single one's deviation."""
        bits = torch.arange(len(rows), device=self._weights.device)
        subsets = (torch.arange(1 << len(rows), device=bits.device)[:, None] >> bits) & 1  # (subsets, rows)
        larger = subsets * self._weights[rows].amax(1)
        variance = (larger @ self._correlation[:, rows][:, :, rows] * larger).sum(2)
        spread = variance.sqrt().clamp(min=larger.amax(1)).clamp(min=1e-6)  # (SCALES, subsets)
        excess = (_MEAN_SIZE * ((subsets * self._weights[rows].mean(1)).sum(1) / spread - 1)).relu()
        total, subset = self._scales[rows[0]].clone(), self._covered[rows[0]].int()
        for bit, row in enumerate(rows[1:], 1):
            total += self._scales[row]
            subset.add_(self._covered[row], alpha=1 << bit)
        spread, excess = (table.index_select(1, subset.flatten()).view_as(total) for table in (spread, excess))
        return total.div_(spread).sub_(excess).relu_()  # in place for speed


def supported(fine: torch.Tensor, broad: torch.Tensor, examined: torch.Tensor, settings: Settings) -> torch.Tensor:
    """The geometric mean of a voxel's own deviation and the broad deviation around it.

    The support finds a faint, large lesion, and the voxel's own part keeps the lesion's outline.
    """
    inside = examined.to(fine.dtype)

    def local_mean(values: torch.Tensor, sigma_mm: float) -> torch.Tensor:
        return blur(values, sigma_mm) * (inside / blur(inside, sigma_mm).clamp(min=_LEAST_COVERAGE))

    # A mean of fourth powers follows the higher values. torch squares several times as fast as it raises to 4.
    fourth_powers = local_mean(broad.square().square(), settings.support_mm)
    local, support = local_mean(fine, _LOCAL_MM), fourth_powers.sqrt().sqrt()
    return (local * support.clamp(max=settings.support_limit * local)).sqrt()


def _mirror_of(in_template: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each voxel's counterpart in the patient's other hemisphere, as a flat index, and how many voxels away it is."""
    shape = in_template.shape
    here = indices_of(shape, in_template.device)
    there = here.flatten(1)[:, in_template]
    displacement = (there - here).flatten(1)
    there[2] = shape[2] - 1 - there[2]
    there -= displacement[:, flattened(there, shape)]
    return flattened(there, shape), (there[2] - here[2]).abs()

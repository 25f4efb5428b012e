"""Lesions of a few millimetres, such as metastases, emboli and microbleeds, which smoothing would erase.

A spot stands out from all of a shell around it. A vessel or a sulcus does not, since it crosses the shell.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch

from ...core.sequences import kind_of
from .head import Head
from .levels import AFTER_CONTRAST, quantile_in, white_matter_level
from .regression import soft_clip
from .volumes import VOXEL_MM, flattened, indices_of

_CANDIDATE_SD = 2.5
_MOST_CANDIDATES = 1500
_DEPTH_MM = 3.0
_CORE_MM = 1.0
_SHELL_MM = (3.4, 4.5)
_VESSEL_WEIGHT = 2.5  # of enhancement in the shell, since a bright vessel can fade by half within it
_BRIGHTEST_TISSUE, _LEAST_SPREAD = 1.05, 0.07  # of white matter's signal
_QUIETEST = 0.1  # the quantile of the spread that is noise alone
_FAINTEST_SD = 3.0
_SOFT_CLIP_SD = 6.0  # or else a bright speck would rank above a tumour


@dataclass(frozen=True, eq=False)
class Spots:
    row: torch.Tensor  # (spots,), of the sequence
    centre: torch.Tensor  # (3, spots): z, y and x in millimetres from the box's corner
    contrast: torch.Tensor  # (spots,), in SD

    def mark(self, scores: torch.Tensor, rows: Sequence[int], weight: float) -> None:
        """Raises the map (z, y, x) at 2 mm to the strength of each spot on the sequences in `rows`."""
        wanted = torch.isin(self.row, self.row.new_tensor(list(rows)))
        strengths = weight * soft_clip(self.contrast[wanted], _SOFT_CLIP_SD)
        voxels = flattened(self.centre[:, wanted] // int(VOXEL_MM), scores.shape)
        scores.view(-1).scatter_reduce_(0, voxels, strengths, "amax")


@cache
def offsets_between(nearest_mm: float, farthest_mm: float, spacing: int, device: torch.device) -> torch.Tensor:
    """(3, 1, offsets), in voxels."""
    reach = int(farthest_mm / spacing)
    offsets = indices_of(torch.Size([2 * reach + 1] * 3), device).flatten(1) - reach
    distance = offsets.float().norm(dim=0) * spacing
    return offsets[:, None, (distance >= nearest_mm) & (distance <= farthest_mm)]


def find_spots(head: Head, scans: torch.Tensor, spacing: int) -> Spots:
    """`scans` is (sequences, z, y, x) at `spacing` millimetres."""
    device, shape, ratio = scans.device, scans.shape[1:], int(VOXEL_MM) // spacing
    expectation, rows, centres, contrasts = head.expectation, [], [], []
    for row, name in enumerate(head.sequences):
        if not (kind := kind_of(name)).spot_sign:
            continue
        sign, scan = kind.spot_sign, scans[row].flatten()
        z = (head.deviations.z[0, row] * sign).masked_fill(expectation.depth < _DEPTH_MM, 0)
        coarse = _local_maxima(z)
        # The brightest core among the finer voxels in and around each local maximum.
        around = indices_of(torch.Size([3 * ratio - 2] * 3), device).flatten(1) - (ratio - 1)
        nearby = coarse[..., None] * ratio + around[:, None]
        cores = (
            sign * scan[flattened(nearby[..., None] + offsets_between(0, _CORE_MM, spacing, device)[:, None], shape)]
        )
        core, best = cores.mean(-1).nan_to_num(-torch.inf).max(1)
        centre = nearby[:, torch.arange(len(best), device=device), best]
        shell = sign * scan[flattened(centre[..., None] + offsets_between(*_SHELL_MM, spacing, device), shape)]
        # A vessel crosses twice. NaN ranks highest, so a spot at the edge of the scan is dropped.
        background = shell.topk(2).values.mean(1)
        mean, spread = (volume[row][*coarse] for volume in (expectation.mean, expectation.spread))
        contrast = core - torch.maximum(background, sign * mean)
        if kind.name in AFTER_CONTRAST:
            white = white_matter_level(head, name)[*coarse]
            contrast -= _VESSEL_WEIGHT * (background - head.floor[row].item() - _BRIGHTEST_TISSUE * white).relu()
            # Grey and white matter hardly differ after contrast, so it is the noise that a spot must exceed.
            noise = quantile_in(expectation.spread[row], head.deviations.ordinary, _QUIETEST)
            spread = torch.minimum(spread, (_LEAST_SPREAD * white).clamp(min=noise))
        contrast /= spread
        kept = contrast >= _FAINTEST_SD
        rows.append(torch.full_like(best[kept], row))
        centres.append(centre[:, kept] * spacing)
        contrasts.append(contrast[kept])
    none = torch.zeros(0, dtype=torch.long, device=device)
    return Spots(
        torch.cat([none, *rows]), torch.cat([none.view(3, 0), *centres], 1), torch.cat([none.float(), *contrasts])
    )


def _local_maxima(z: torch.Tensor) -> torch.Tensor:
    """(3, n): the highest of the voxels that deviate, and more so than their six neighbours."""
    where = (z > _CANDIDATE_SD).nonzero().T
    neighbours = z.flatten()[flattened(where[..., None] + offsets_between(0, 1, 1, z.device), z.shape)]
    height = z[*where]
    is_maximum = height >= neighbours.amax(1)
    where, height = where[:, is_maximum], height[is_maximum]
    return where[:, height.topk(min(len(height), _MOST_CANDIDATES)).indices]

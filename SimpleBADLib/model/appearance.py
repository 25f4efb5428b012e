"""The look of a scan, from its intensities at landmarks. A model stores it, and the audit compares groups by it."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import torch

from ..alignment.resampling import unravelled, voxel_indices
from ..alignment.template import Region, model_grid, template_on
from ..core.sequence_kinds import BRIGHT
from ..core.sequences import kind_of
from ..io.scans import Scan
from ..methods.fused.volumes import flattened, sample_of

# Models store traits, so a change to how those are measured needs a migration.
_LANDMARK_VOXELS, _FEWEST_VOXELS, _ANYWHERE_STEP = 4000, 200, 211
_PAIR_MM, _COARSE_MM = 6, 4
_TEXTURE_VOXELS = 24_000
_GREATEST_SHADING = 0.25  # fluid that the template takes for white matter must not pass for shading

Traits = dict[str, float]
Intensities = Mapping[str, torch.Tensor]  # (..., voxels) by landmark, above the scan's black level


@lru_cache(4)
def _landmarks(region: Region) -> dict[str, torch.Tensor]:
    """Positions among a region's voxels where nearly every head has the same tissue."""
    grid, ratio = model_grid(2), 2 // region.spacing
    white, grey, csf, distance = (template_on(name, grid) for name in ("wm", "gm", "csf", "brain_distance"))
    outer = (distance < -4) & (distance > -15)  # white and grey at one depth, so that a coil's profile cancels
    masks = {
        "white": (white > 0.95) & (white.roll(-_PAIR_MM // 2, 1) > 0.95) & outer,
        "grey": (grey > 0.8) & outer,
        "ventricles": (csf > 0.7) & (distance < -15),
        "cisterns": (csf > 0.4) & (distance < -3),
    }
    flat = {"anywhere": region.indices[::_ANYWHERE_STEP].contiguous()}
    for name, mask in masks.items():
        chosen = sample_of(mask & region.mask[::ratio, ::ratio, ::ratio], _LANDMARK_VOXELS)
        flat[name] = flattened(ratio * unravelled(chosen, grid.shape), region.mask.shape)
    flat["beside white"] = flat["white"] + _PAIR_MM // region.spacing * region.grid.size[0]
    return {name: torch.searchsorted(region.indices, indices) for name, indices in flat.items()}


def _median(values: torch.Tensor) -> torch.Tensor:
    return values.nanmedian(-1).values


def _contrast(at: Intensities) -> torch.Tensor:
    white, grey = _median(at["white"]), _median(at["grey"])
    return (white - grey) / ((white + grey) / 2)


def measure_traits(
    scans: Mapping[str, Scan], sequences: Sequence[str], values: torch.Tensor, region: Region
) -> dict[str, Traits]:
    """From intensities (sequences, voxels) in the scans' own units. A trait that cannot be measured is left out."""
    at = {name: values[:, where.to(values.device)].cpu() for name, where in _landmarks(region).items()}
    black = at["anywhere"].nanquantile(0.002, dim=1, keepdim=True).clamp(max=0)
    at = {name: intensities - black for name, intensities in at.items()}
    white = _median(at["white"])
    tissue = (white + _median(at["grey"])) / 2
    dark, bright = at["ventricles"].nanquantile(torch.tensor([0.05, 0.95]), dim=1)  # pure CSF, in any ventricle
    csf = torch.where(torch.tensor([kind_of(name).fluid == BRIGHT for name in sequences]), bright, dark)
    traits = {
        "contrast": _contrast(at),
        "fluid": ((csf / tissue + 1) / 2).log(),  # 0 where CSF is as bright as tissue
        "vessels": (at["cisterns"].nanquantile(0.98, dim=1) / torch.maximum(tissue, csf)).log(),
        "unevenness": (_median((at["white"] - at["beside white"]).abs()) / white + 0.005).log(),
        "thickness": torch.tensor([scans[name].grid.spacing.max() for name in sequences]).log(),
    }
    return {
        sequence: {name: round(float(trait[row]), 4) for name, trait in traits.items() if trait[row].isfinite()}
        for row, sequence in enumerate(sequences)
    }


class Appearance:
    """The audit's view: ratios of intensity differences, which a lesion cannot move through the normalisation."""

    def __init__(self, region: Region) -> None:
        anywhere = sample_of(region.indices >= 0, _TEXTURE_VOXELS)
        self._region, self._landmarks = region, _landmarks(region) | {"anywhere": anywhere}
        for name, tissue, least in (("all white", "wm", 0.9), ("all grey", "gm", 0.7)):
            self._landmarks[name] = sample_of(template_on(tissue, region.grid)[region.mask] > least, _TEXTURE_VOXELS)
        self._probes = torch.cat(list(self._landmarks.values()))
        position = voxel_indices(region.indices[self._landmarks["all white"]], region.grid).double().numpy().T
        quadratic = [a * b for a, b in itertools.combinations_with_replacement([position[0] ** 0, *position], 2)]
        # Orthonormal, so that a distance between coefficients is one between bias fields.
        self._basis = np.linalg.qr(np.column_stack(quadratic))[0] * np.sqrt(position.shape[1])

    def sample(self, values: torch.Tensor) -> torch.Tensor:
        """(3, probes) of one sequence's (voxels,): the value, and its Laplacian over one voxel and over 4 mm."""
        volume = self._region.to_volume(values, torch.nan)
        flat, volume, strides = self._region.indices[self._probes].to(values.device), volume.flatten(), volume.stride()
        rows = [volume[flat]]
        for step in (1, _COARSE_MM // self._region.spacing):
            offsets = flat.new_tensor([sign * step * stride for stride in strides for sign in (-1, 1)])
            rows.append((rows[0] - volume[(flat + offsets[:, None]) % len(volume)].mean(0)).abs())
        return torch.stack(rows)

    def describe(self, sample: torch.Tensor, removed: torch.Tensor) -> np.ndarray:
        """Noise, sharpness, contrast and the shading's coefficients, without the `removed` (voxels,)."""
        sample = sample.cpu().masked_fill(removed.cpu()[self._probes], torch.nan)
        sizes = [len(where) for where in self._landmarks.values()]
        at, fine, coarse = (dict(zip(self._landmarks, row.split(sizes), strict=True)) for row in sample)
        black = at["anywhere"].nanquantile(0.01)
        at = {name: intensities - black for name, intensities in at.items()}
        bright = torch.maximum(_median(at["white"]), _median(at["grey"]))
        if not bright > 0 or min(int(at[name].isfinite().sum()) for name in ("white", "grey")) < _FEWEST_VOXELS:
            return np.full(2 + self._basis.shape[1], np.nan)
        bias = ((at["all white"] - _median(at["all white"])) / bright).clamp(-_GREATEST_SHADING, _GREATEST_SHADING)
        known = bias.isfinite().numpy()
        shading = np.linalg.lstsq(self._basis[known], bias.numpy()[known], rcond=None)[0][1:]
        noise, sharpness = _median(fine["all white"]) / bright, _median(fine["all grey"]) / _median(coarse["all grey"])
        return np.array([noise, sharpness, _contrast(at), *shading])


def features(descriptions: np.ndarray) -> dict[str, np.ndarray]:
    """One number for each of (studies, description). Labels play no part, so that tests on them stay valid."""
    shading = descriptions[:, 3:]
    with warnings.catch_warnings(action="ignore"):  # no study may have the sequence
        centred = shading - np.nanmedian(shading, 0)
    main_pattern = np.linalg.svd(np.nan_to_num(centred), full_matrices=False)[2][0]
    return {
        "noise": descriptions[:, 0],
        "sharpness": descriptions[:, 1],
        "contrast": descriptions[:, 2],
        "shading pattern": centred @ main_pattern,
        "shading strength": np.linalg.norm(centred, axis=1),
    }

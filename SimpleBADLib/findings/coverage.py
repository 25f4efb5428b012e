"""Names the parts of the brain that a sequence missed."""

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from ..alignment.template import template_image
from ..core.finding_text import in_words
from ..core.notices import WARNING, Notice
from ..io.grids import apply
from ..io.scans import Scan
from .regions import LOBES, PARTS, REGIONS, atlas

_DEPTH_MM = 5.0  # a stripped brain, or a smaller one, may end this far inside the template's
_STEP = 2  # of the template's voxels
_NOTABLE = 0.05  # of a part
_PARTS = {
    **{f"{lobe} lobes": (f"{lobe} lobe",) for lobe in LOBES},
    "deep nuclei": ("basal ganglia", "thalamus"),
    "brainstem": ("brainstem",),
    "cerebellum": ("cerebellum",),
}


@cache
def _points_by_part() -> dict[str, np.ndarray]:
    (distance, grid), (labels, atlas_grid) = template_image("brain_distance"), atlas()
    points = apply(grid.to_world, _STEP * np.argwhere(distance[::_STEP, ::_STEP, ::_STEP] < -_DEPTH_MM)[:, ::-1])
    found = labels[
        *np.clip(apply(atlas_grid.to_index, points).round().astype(int), 0, np.array(atlas_grid.size) - 1).T[::-1]
    ]
    wanted = {
        name: [REGIONS.index(region) for part in parts for region in PARTS[part]] for name, parts in _PARTS.items()
    }
    return {name: points[np.isin(found, regions)] for name, regions in wanted.items()}


def _misses(scan: Scan, to_scan: np.ndarray, points: np.ndarray) -> np.ndarray:
    indices = apply(scan.grid.to_index @ to_scan, points).round().astype(int)
    nearest = np.clip(indices, 0, np.array(scan.grid.size) - 1)
    return (indices != nearest).any(1) | ~scan.covered[*nearest.T[::-1]]


def _in_words(shares: np.ndarray) -> str:
    parts = [f"{share:.0%} of the {part}" for part, share in zip(_PARTS, shares, strict=True) if share >= _NOTABLE]
    return in_words(parts) if parts else ""


def coverage_notices(scans: Mapping[str, Scan], transforms: Mapping[str, np.ndarray]) -> Iterator[Notice]:
    """What no sequence covers, and then what each one misses beyond that."""
    missed = [
        np.stack([_misses(scan, transforms[name], points) for name, scan in scans.items()])
        for points in _points_by_part().values()
    ]
    by_all, by_each = np.array([part.all(0).mean() for part in missed]), np.array([part.mean(1) for part in missed])
    if parts := _in_words(by_all):
        yield Notice("not_examined", WARNING, f"No sequence covers {parts}, so nothing could be found there.")
    for name, shares in zip(scans, by_each.T, strict=True):
        if (shares - by_all).max() >= _NOTABLE:
            text = f"{name} covers only part of the brain. It misses {_in_words(shares)}"
            text += ", where findings rest on the other sequences."
            yield Notice("not_examined", WARNING, text)

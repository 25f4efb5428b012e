"""Carries a mask or a user's map to the template with the transform of the image that it was drawn on."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from ..core.errors import InputError
from ..core.notices import WARNING, Notice
from ..io.grids import RAS_TO_LPS, Grid, affine, apply, bounding_box
from ..io.images import MAX_VOXELS
from ..io.masks import DRAWN_ON_COLUMN, Mask
from ..io.scans import Scan
from .registration import Alignment
from .resampling import resample_volumes
from .template import Region, model_grid, template_image

TEMPLATE = "template"
UNRELATED, SAME_LATTICE, CROP, SAME_GRID = range(4)  # how well a grid fits another

_DOUBTFUL_MM = 2.0
_MISPLACED_MM = 20.0
_ADVICE = f"Name the sequence that it was drawn on, or '{TEMPLATE}', in the table's '{DRAWN_ON_COLUMN}' column."


@dataclass(frozen=True, eq=False)
class Placement:
    drawn_on: str  # a sequence, or TEMPLATE
    transform: np.ndarray  # from template points to the image's
    field: np.ndarray  # (8, 3) the corners of what it was drawn on, in the image's points
    doubt: str = ""

    @property
    def notices(self) -> list[Notice]:
        text = "It is not certain which sequence a mask or a map lies on."
        return [Notice("doubtful_placement", WARNING, text, self.doubt)] if self.doubt else []


def _corners(grid: Grid) -> np.ndarray:
    return apply(grid.to_world, grid.corner_indices)


def whole_voxel_steps(relation: np.ndarray) -> bool:
    """Whether a 4x4 matrix between two grids' indices only shifts, flips and permutes them."""
    rounded = relation[:3].round()
    return np.allclose(relation[:3], rounded, atol=[1e-3, 1e-3, 1e-3, 0.05]) and np.abs(rounded[:, :3]).sum() == 3


def fit_of(grid: Grid, host: Grid) -> int:
    if not whole_voxel_steps(host.to_index @ grid.to_world):
        return UNRELATED
    indices = apply(host.to_index, _corners(grid)).round()
    if (indices < 0).any() or (indices >= host.size).any():
        return SAME_LATTICE
    return SAME_GRID if math.prod(grid.size) == math.prod(host.size) else CROP


def _disagreement_mm(grid: Grid, first: np.ndarray, second: np.ndarray) -> float:
    """How far two transforms from the template disagree in the middle of a grid."""
    return float(np.linalg.norm(apply(second @ np.linalg.inv(first), grid.centre) - grid.centre))


def coincide(grid: Grid, transform: np.ndarray, host: Grid, host_transform: np.ndarray) -> bool:
    """Whether two images share their voxels, as far as a registration can tell."""
    return fit_of(grid, host) >= CROP and _disagreement_mm(grid, transform, host_transform) <= _DOUBTFUL_MM


def _template_grids() -> list[Grid]:
    """The models' grids, the bundled files', ICBM152's own, and those that FSL and SPM give the same space."""
    others = (
        ((193, 229, 193), 1, (-96, -132, -78)),
        ((197, 233, 189), 1, (-98, -134, -72)),
        ((182, 218, 182), 1, (-91, -126, -72)),
        ((181, 217, 181), 1, (-90, -126, -72)),
        ((91, 109, 91), 2, (-90, -126, -72)),
    )
    standard = [Grid(size, RAS_TO_LPS @ affine(np.eye(3) * step, origin)) for size, step, origin in others]
    return [model_grid(1), model_grid(2), template_image("brain_mask")[1], *standard]


def place(
    path: Path, grid: Grid, scans: dict[str, Scan], alignment: Alignment, drawn_on: str | None = None
) -> Placement:
    """Tells from its grid what an image was drawn on. One on a grid of its own is taken to lie on the reference."""
    names = [alignment.reference, *(name for name in scans if name != alignment.reference)]
    words = re.findall(r"[a-z0-9]+", path.name.lower())
    names.sort(key=lambda name: name.lower() not in words)  # among equal grids, the file's name decides
    hosts = [(name, scans[name].stored_grid) for name in names] + [(TEMPLATE, host) for host in _template_grids()]
    if drawn_on and not (hosts := [(name, host) for name, host in hosts if name.lower() == drawn_on.lower()]):
        raise InputError(
            f"{path} is said to be drawn on {drawn_on!r}, which is none of {', '.join(names)}, {TEMPLATE}."
        )

    from_host = np.eye(4)
    if path.name.lower().endswith((".gipl", ".gipl.gz")):
        fitting = _by_voxel_order(path, grid, hosts)
        from_host = grid.to_world @ fitting[0][1].to_index
    else:
        fitting = _by_position(path, grid, hosts)
    name, host = fitting[0]
    transforms = alignment.passed | {TEMPLATE: np.eye(4)}
    if name not in transforms:
        raise InputError(f"{path} was drawn on {name}, which could not be aligned.")

    doubt = ""
    for rival in dict.fromkeys(other for other, _ in fitting if other in transforms and name.lower() not in words):
        if (apart := _disagreement_mm(grid, transforms[name], transforms[rival])) > _DOUBTFUL_MM:
            doubt = f"{path.name} is taken to lie on {name}, but also fits {rival}, {apart:.0f} mm away. {_ADVICE}"
    return Placement(name, from_host @ transforms[name], apply(from_host, _corners(host)), doubt)


def _by_position(path: Path, grid: Grid, hosts: list[tuple[str, Grid]]) -> list[tuple[str, Grid]]:
    """The hosts that fit best, in order."""
    first, scanned = hosts[0], [(name, host) for name, host in hosts if name != TEMPLATE]
    fits = [fit_of(grid, host) for _, host in hosts]
    # A scan's whole field, resampled, can fall on the template's lattice by chance.
    resampled = any(np.linalg.norm(grid.centre - host.centre) < grid.spacing.max() for _, host in scanned)
    on_a_scan = any(fit_of(grid, host) == SAME_GRID for _, host in scanned)
    for index, (name, _) in enumerate(hosts):
        if name == TEMPLATE and (on_a_scan or fits[index] < (SAME_GRID if resampled else CROP)):
            fits[index] = UNRELATED
    if not any(fit >= (SAME_GRID if name == TEMPLATE else CROP) for (name, _), fit in zip(hosts, fits, strict=True)):
        alike = [(name, host) for name, host in scanned if sorted(grid.size) == sorted(host.size)]
        if alike and min(_farthest_corner(grid, host) for _, host in alike) > _MISPLACED_MM:
            raise InputError(
                f"{path} has the size of {alike[0][0]}, but its header puts it elsewhere in space, so left and right "
                "are unknown. Save it again with the header of the image that it was drawn on."
            )
    return [host for host, fit in zip(hosts, fits, strict=True) if fit == max(fits) > UNRELATED] or [first]


def _farthest_corner(a: Grid, b: Grid) -> float:
    return float(np.linalg.norm(_corners(a)[:, None] - _corners(b), axis=2).min(1).max())


def _by_voxel_order(path: Path, grid: Grid, hosts: list[tuple[str, Grid]]) -> list[tuple[str, Grid]]:
    """GIPL stores no orientation. ITK-SNAP keeps the voxel order and the origin of the image underneath."""
    origin = grid.to_world[:3, 3]
    alike = [(name, h) for name, h in hosts if h.size == grid.size and np.allclose(h.spacing, grid.spacing, 1e-3)]
    if fitting := [(name, host) for name, host in alike if np.allclose(host.to_world[:3, 3], origin, atol=0.05)]:
        return fitting
    if alike and not origin.any() and all(np.allclose(h.to_world, alike[0][1].to_world, atol=0.05) for _, h in alike):
        return alike
    raise InputError(
        f"{path} is a GIPL file, which has no orientation, and its size and origin single out no image of the study. "
        "Save it as NIfTI or NRRD."
    )


def _padded(mask: Mask, before: np.ndarray, after: np.ndarray) -> Mask:
    """`before` and `after` count voxels along x, y and z."""
    inside = np.pad(mask.inside, list(zip(before[::-1], after[::-1], strict=True)))
    return replace(mask, inside=inside, grid=Grid(inside.shape[::-1], mask.grid.to_world @ affine(np.eye(3), -before)))


def uncropped(mask: Mask, placement: Placement) -> Mask:
    """The mask over the whole field of the image that it was drawn on."""
    corners, size = apply(mask.grid.to_index, placement.field).round().astype(int), np.array(mask.grid.size)
    before, after = np.maximum(-corners.min(0), 0), np.maximum(corners.max(0) + 1 - size, 0)
    if math.prod((before + size + after).tolist()) > MAX_VOXELS:
        raise InputError(f"{mask.path} has voxels so small that the whole head would need over {MAX_VOXELS:,}.")
    return _padded(mask, before, after)


def mask_on_grid(mask: Mask, to_mask: np.ndarray, grid: Grid, device: torch.device) -> torch.Tensor:
    """(z, y, x): the share of the interpolation's weight that is lesion."""
    if box := bounding_box(mask.inside):
        mask = replace(mask, inside=mask.inside[box], grid=mask.grid.cropped(box))
    mask = _padded(mask, np.ones(3, int), np.ones(3, int))  # so that a lesion fades alike at the edge of a crop
    inside = torch.from_numpy(mask.inside).to(device)
    return resample_volumes(inside[None].float(), mask.grid, grid, to_mask)[0].nan_to_num_()


def mask_in_region(mask: Mask, transform: np.ndarray, region: Region, device: torch.device) -> torch.Tensor:
    """(voxels,) the share of each region voxel's interpolation weight that is lesion."""
    return mask_on_grid(mask, transform, region.grid, device).flatten()[region.indices.to(device)]

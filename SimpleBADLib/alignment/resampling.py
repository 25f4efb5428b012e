"""Linear interpolation that never mixes covered voxels with padding."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch.nn.functional import grid_sample

from ..io.grids import Grid, affine, apply, bounding_box
from ..io.scans import Scan
from ..runtime.threads import side_by_side
from .template import HALF, Region

_POINTS_PER_BLOCK = {True: 1 << 18, False: 1 << 22}  # by whether the device is a CPU
BATCHES = 8  # on a CPU, torch spreads sampling over the batch only
_LEAST_BATCHED_POINTS = 4096


def sample(channels: torch.Tensor, unit_points: torch.Tensor, padding: str = "zeros") -> torch.Tensor:
    """Interpolates (channels, z, y, x) at (points, 3) of the unit cube, giving (channels, points)."""
    count = len(unit_points)
    batches = BATCHES if count % BATCHES == 0 and count >= _LEAST_BATCHED_POINTS else 1
    batch = unit_points.reshape(batches, 1, 1, -1, 3)
    values = grid_sample(channels.expand(batches, *channels.shape), batch, padding_mode=padding, align_corners=False)
    return values.transpose(0, 1).reshape(len(channels), count)


def transformed(matrix: np.ndarray, points: torch.Tensor) -> torch.Tensor:
    """Points (n, 3) under a 4x4 matrix."""
    rows = torch.from_numpy(matrix[:3]).to(points)
    return torch.addmm(rows[:, 3], points, rows[:, :3].T)


class _Interpolator:
    """Interpolates a volume at the points of boxes, as two slices at a time.

    Torch's 2D sampling is vectorised, and several times faster on a CPU than its 3D sampling. So the slices are laid
    end to end as one tall image, with the next slice as its second channel.
    """

    def __init__(self, values: torch.Tensor, covered: torch.Tensor | None, source: Grid) -> None:
        """`values` is (channels, z, y, x), and 0 where not covered. Without `covered`, those zeros count as values."""
        layers, (depth, height, width) = [*values] if covered is None else [*values, covered], source.shape
        self._volumes = values.new_zeros(len(layers), depth + 3, height + 2, width + 2)  # in a rim of padding
        for volume, layer in zip(self._volumes, layers, strict=True):
            volume[1:-2, 1:-1, 1:-1] = layer
        self._is_weighted = covered is not None
        self._to_index = affine(np.eye(3), 1) @ source.to_index

    def on(self, box: Grid, to_source: np.ndarray) -> torch.Tensor:
        """(channels, voxels of the box), NaN where less than half of the interpolation's weight is covered."""
        _, depth, height, width = self._volumes.shape
        to_index = self._to_index @ to_source @ box.to_world
        # Only the slices that the box meets, since float32 has to tell the tall image's rows apart.
        slices = np.clip(apply(to_index, box.corner_indices)[:, 2], 0, depth - 2).astype(int)
        first, last = int(slices.min()), int(slices.max())
        to_index[2, 3] -= first
        rows, count = (last - first + 1) * height, math.prod(box.size)
        x, y, z = _coordinates(to_index, box, self._volumes)
        lower = z.clamp_(0, last - first + 1 - 1e-4).floor()
        upper_share = z.sub_(lower)
        tall_row = y.clamp_(0, height - 1).add_(0.5).add_(lower, alpha=height)  # in place, since this is a hot spot
        unit_x, unit_y = x.mul_(2 / width).add_(1 / width - 1), tall_row.mul_(2 / rows).sub_(1)
        points = torch.view_as_real(torch.complex(unit_x, unit_y)).view(BATCHES, 1, -1, 2)  # a fast `stack`
        sampled = self._volumes.new_empty(len(self._volumes), BATCHES, points.shape[2])
        for volume, out in zip(self._volumes, sampled, strict=True):
            tall = volume[first:].as_strided((BATCHES, 2, rows, width), (0, height * width, width, 1))
            pair = grid_sample(tall, points, "bilinear", "border", False)[:, :, 0]
            torch.lerp(pair[:, 0], pair[:, 1], upper_share.view(BATCHES, -1), out=out)
        sampled = sampled.flatten(1)[:, :count]
        if not self._is_weighted:
            return sampled
        weight = torch.threshold_(sampled[-1], HALF, torch.nan)
        return sampled[:-1].div_(weight)


def _coordinates(matrix: np.ndarray, box: Grid, like: torch.Tensor) -> torch.Tensor:
    """(3, n): the matrix applied to each voxel's index, followed by zeros until n divides into `BATCHES`."""
    count = math.prod(box.size)
    x, y, z = (matrix[:3, axis, None] * np.arange(size) for axis, size in enumerate(box.size))
    starts = (z[:, :, None] + y[:, None] + matrix[:3, 3, None, None]).reshape(3, -1, 1)
    result = like.new_empty(3, count + -count % BATCHES)
    result[:, count:] = 0
    starts_there, x_there = torch.from_numpy(starts).to(like), torch.from_numpy(x[:, None]).to(like)
    torch.add(starts_there, x_there, out=result[:, :count].unflatten(1, (-1, box.size[0])))
    return result


def unravelled(flat: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """(3, n): the z, y and x of flat indices. torch's own function first imports sympy, which takes half a second."""
    rows = flat // shape[2]
    return torch.stack([rows // shape[1], rows % shape[1], flat % shape[2]])


def voxel_indices(flat: torch.Tensor, grid: Grid) -> torch.Tensor:
    """The (x, y, z) of flat indices, as floats."""
    return unravelled(flat, grid.shape).flip(0).float().T


def _slab_depth(shape: Sequence[int], device: torch.device) -> int:
    return max(1, _POINTS_PER_BLOCK[device.type == "cpu"] // (shape[1] * shape[2]))


def scan_in_region(scan: Scan, transform: np.ndarray, region: Region, device: torch.device) -> torch.Tensor:
    """The scan's (voxels,) in a template region, NaN where it is not covered."""
    values, covered = torch.from_numpy(scan.values).to(device), torch.from_numpy(scan.covered).to(device)
    interpolator = _Interpolator(values[None], covered, scan.grid)
    return torch.cat(
        [interpolator.on(box, transform)[0].index_select(0, inside) for box, inside in _slabs(region, device)]
    )


def scans_in_region(
    scans: Mapping[str, Scan], transforms: Mapping[str, np.ndarray], region: Region, device: torch.device
) -> torch.Tensor:
    """The same for several, as (sequences, voxels)."""
    values = torch.empty(len(scans), len(region.indices), device=device)
    rows, _ = dict(zip(scans, values, strict=True)), _slabs(region, device)  # before the threads each make them

    def fill(name: str) -> None:
        rows[name].copy_(scan_in_region(scans[name], transforms[name], region, device))

    side_by_side(fill, scans, in_turn=device.type != "cpu")
    return values


def scan_on_grid(
    scan: Scan, target: Grid, to_scan: np.ndarray, dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    """(z, y, x) for viewing, with 0 where it is not covered."""
    interpolator = _Interpolator(torch.from_numpy(scan.values).to(device)[None], None, scan.grid)
    result = torch.empty(target.shape, dtype=dtype, device=device)
    depth, (slices, rows, columns) = _slab_depth(target.shape, device), target.shape
    for start in range(0, slices, depth):
        box = slice(start, min(start + depth, slices)), slice(0, rows), slice(0, columns)
        values = interpolator.on(target.cropped(box), to_scan).view(-1, rows, columns)
        result[box] = values if dtype.is_floating_point else values.round_()
    return result


@lru_cache(4)
def _slabs(region: Region, device: torch.device) -> list[tuple[Grid, torch.Tensor]]:
    """Boxes that hug the region, in its order, each with the flat indices of the region's voxels in it."""
    mask, depth, slabs = region.mask.numpy(), _slab_depth(region.mask.shape, device), []
    for start in range(0, len(mask), depth):
        if box := bounding_box(mask[start : start + depth]):
            box = (slice(start + box[0].start, start + box[0].stop), *box[1:])
            slabs.append((region.grid.cropped(box), torch.from_numpy(np.flatnonzero(mask[box])).to(device)))
    return slabs


def resample_volumes(volumes: torch.Tensor, source: Grid, target: Grid, to_source: np.ndarray) -> torch.Tensor:
    """Interpolates (channels, z, y, x) onto a whole grid. NaN, in and out, marks what is not covered."""
    result = volumes.new_full((len(volumes), *target.shape), torch.nan)
    covered = ~volumes.isnan().any(0)
    if not (kept := bounding_box(covered.cpu().numpy())):
        return result
    source, covered = source.cropped(kept), covered[kept]
    interpolator = _Interpolator(volumes[:, *kept].where(covered, 0), covered, source)
    # The part of the target that what is covered can reach.
    rim = Grid(tuple(size + 2 for size in source.size), source.to_world @ affine(np.eye(3), -1))
    reach = apply(target.to_index @ np.linalg.inv(to_source) @ rim.to_world, rim.corner_indices)
    low, high = np.clip([np.floor(reach.min(0)), np.ceil(reach.max(0)) + 1], 0, target.size).astype(int)[:, ::-1]
    if (low < high).all():
        depth = _slab_depth(high - low, volumes.device)
        for start in range(low[0], high[0], depth):
            box = (slice(start, min(start + depth, high[0])), slice(low[1], high[1]), slice(low[2], high[2]))
            part = target.cropped(box)
            result[:, *box] = interpolator.on(part, to_source).unflatten(1, part.shape)
    return result

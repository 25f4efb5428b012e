"""A real exam as if it were scanned again, with lesions that have come, gone or grown."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from SimpleBADLib.alignment.optimiser import about
from SimpleBADLib.alignment.template import template_image
from SimpleBADLib.findings.outlines import resampled
from SimpleBADLib.io.grids import apply

MOST_DEGREES, MOST_MM, SHADING, NOISE = 10, 10, 0.2, 0.03
OEDEMA = {"FLAIR": 1.6, "T2": 1.8, "T1": 0.72, "T1ce": 0.72}  # times the tissue that it replaces


def _direction(rng):
    vector = rng.standard_normal(3)
    return vector / np.linalg.norm(vector)


def repeated(scans, rng):
    """`scans` holds (values, Grid) by sequence. Gives the copies, and the motion from the first's points to theirs.

    The head moves through the same voxels, so that the copy has other slices.
    """
    turn = Rotation.from_rotvec(_direction(rng) * rng.uniform(0.5, 1) * MOST_DEGREES, degrees=True).as_matrix()
    motion = about(next(iter(scans.values()))[1].centre, turn, _direction(rng) * rng.uniform(0.5, 1) * MOST_MM)
    copies = {}
    for name, (values, grid) in scans.items():
        to_index = grid.to_index @ np.linalg.inv(motion)
        moved = resampled(values.astype(np.float32), to_index, grid, 1) * resampled(values != 0, to_index, grid, 0)
        steps = _direction(rng) @ grid.to_world[:3, :3]
        axes = np.ogrid[tuple(slice(-(size // 2), size - size // 2) for size in grid.shape)]
        along = sum(axis * step for axis, step in zip(axes, steps[::-1], strict=True))
        moved *= 1 + SHADING * np.sin(along / 80 * np.pi / 2)
        noise = NOISE * np.median(values[values > values.mean()]) * rng.standard_normal(grid.shape, np.float32)
        copies[name] = np.abs(moved + noise) * (moved != 0), grid
    return copies, motion


def share_of_ball(grid, centre, diameter_mm):
    """A box of the grid, and how much of each voxel in it the ball fills."""
    middle, reach = apply(grid.to_index, centre), diameter_mm / 2 / grid.spacing + 1
    low, high = np.clip([np.floor(middle - reach), np.ceil(middle + reach) + 1], 0, grid.size).astype(int)
    parts = np.ceil(grid.spacing / 0.3).astype(int)
    along = [
        ((np.arange((stop - start) * count) + 0.5) / count + start - 0.5 - at) * step
        for start, stop, count, at, step in zip(low, high, parts, middle, grid.spacing, strict=True)
    ]
    inside = along[2][:, None, None] ** 2 + along[1][:, None] ** 2 + along[0] ** 2 <= (diameter_mm / 2) ** 2
    shape = [number for pair in zip((high - low)[::-1], parts[::-1], strict=True) for number in pair]
    return tuple(map(slice, low[::-1], high[::-1])), inside.reshape(shape).mean((1, 3, 5))


def with_balls(scans, transforms, balls):
    """`balls` are (template point, diameter in the patient), and `transforms` take template points to each scan's."""
    result = {}
    for name, (values, grid) in scans.items():
        values = values.astype(np.float32)
        for point, diameter_mm in balls:
            box, share = share_of_ball(grid, apply(transforms[name], point), diameter_mm)
            values[box] += share * (OEDEMA[name] - 1) * np.median(values[box])
        result[name] = values, grid
    return result


def white_matter_points(scans, transforms, lesions, count, clearance_mm, rng):
    """Template points in white matter, apart from each other and from the template points `lesions`."""
    white, template = template_image("wm")
    values, grid = scans["FLAIR"]
    flair = resampled(values.astype(np.float32), grid.to_index @ transforms["FLAIR"], template, 1)
    even = np.abs(flair / np.median(flair[white > 0.9]) - 1) < 0.25
    sites = ndimage.binary_erosion((white > 0.6) & even, iterations=max(1, round(clearance_mm / 2)))
    points, taken = [], lesions
    for point in rng.permutation(apply(template.to_world, np.argwhere(sites)[:, ::-1]))[:500]:
        if len(points) < count and np.linalg.norm(taken - point, axis=1).min(initial=99) > clearance_mm + 8:
            points.append(point + rng.uniform(-1, 1, 3))
            taken = np.vstack([taken, point + 7 * np.vstack([np.eye(3), -np.eye(3)])])
    return points

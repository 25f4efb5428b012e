"""Synthetic studies made from the template's tissue maps, for the demo, the tests and the benchmarks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn.functional import interpolate

from ..alignment.filters import smooth
from ..alignment.resampling import sample, transformed, voxel_indices
from ..alignment.samples import template_at
from ..alignment.template import template_image
from ..core.sequences import by_preference_as_reference, is_diffusion
from ..core.study_record import map_file
from ..io.grids import RAS_TO_LPS, Grid, affine, apply
from ..io.images import write_image
from ..io.study import HEALTHY, PATHOLOGICAL, Study

DEMO_SEQUENCES = ("T1", "T1ce", "T2", "FLAIR")

_TISSUES = ("white", "grey", "fluid", "scalp", "oedema", "enhancing", "necrosis")
_BRIGHTNESS = {
    "T1": (0.80, 0.55, 0.15, 1.1, 0.50, 0.50, 0.28),
    "T1ce": (0.72, 0.55, 0.16, 1.2, 0.48, 1.35, 0.28),
    "T2": (0.32, 0.47, 1.00, 0.6, 0.80, 0.60, 0.95),
    "FLAIR": (0.50, 0.66, 0.10, 0.7, 1.10, 0.90, 0.55),
    "T2star": (0.60, 0.72, 0.90, 0.4, 0.88, 0.55, 0.40),
    "ADC": (0.26, 0.31, 1.00, 0.2, 0.52, 0.28, 0.80),
    "DWI_b0": (0.30, 0.45, 1.00, 0.2, 0.75, 0.55, 0.90),
    "DWI": (0.58, 0.72, 0.15, 0.15, 0.70, 0.95, 0.25),
    "MPRAGE": (0.85, 0.50, 0.08, 1.2, 0.45, 1.40, 0.22),
}


@dataclass(frozen=True)
class Blob:
    tissue: str
    centre_ras: tuple[float, float, float]  # in the template
    radius_mm: float


@dataclass(frozen=True)
class Condition:
    blobs: tuple[Blob, ...] = ()  # later ones lie on top
    atrophy: bool = False
    motion: bool = False
    subdural_mm: float = 0.0  # the greatest thickness of a collection over the left convexity


_TUMOUR = (32.0, -14.0, 30.0)  # in the right hemisphere
_CONVEXITY = (-60.0, -15.0, 45.0)
_METASTASES = (((-28.0, 24.0, 24.0), 4.0), ((34.0, -52.0, 24.0), 3.0), ((-36.0, -36.0, 24.0), 3.5))
CONDITIONS = {
    "tumour": Condition(
        (Blob("oedema", (30.0, -8.0, 30.0), 22), Blob("enhancing", _TUMOUR, 13), Blob("necrosis", _TUMOUR, 9))
    ),
    "metastases": Condition(
        tuple(Blob("oedema", centre, radius + 2) for centre, radius in _METASTASES)
        + tuple(Blob("enhancing", centre, radius) for centre, radius in _METASTASES)
    ),
    "atrophy": Condition(atrophy=True),
    "motion": Condition(motion=True),
    "healthy": Condition(),
}


@dataclass(frozen=True, eq=False)
class SyntheticStudy:
    images: dict[str, tuple[np.ndarray, Grid]]  # int16 (z, y, x)
    mask: np.ndarray  # bool, on `mask_grid`, which is the reference's
    mask_grid: Grid
    transforms: dict[str, np.ndarray]  # the true affine part, from template points to each sequence's

    def write(self, folder: Path) -> Study:
        folder.mkdir(parents=True)
        files = {name: folder / map_file(name) for name in self.images}
        for name, (values, grid) in self.images.items():
            write_image(files[name], values, grid)
        if not self.mask.any():
            return Study(folder.name, files, label=HEALTHY)
        write_image(folder / map_file("mask"), self.mask.astype(np.uint8), self.mask_grid)
        return Study(folder.name, files, folder / map_file("mask"), PATHOLOGICAL)


@cache
def _template_tissues() -> torch.Tensor:
    """(6, z, y, x): white, grey, fluid, scalp, how much of the surroundings is fluid, and the brain."""
    white, grey, t1, brain, head, distance = (
        torch.from_numpy(template_image(name)[0])
        for name in ("wm", "gm", "T1w", "brain_mask", "head_mask", "brain_distance")
    )
    white, grey = white * brain, grey * brain
    inside_skull = (2.0 - distance).clamp(0, 2) / 2
    fluid = (torch.maximum(inside_skull, brain) - white - grey).clamp(min=0)
    scalp = t1 * head * (1 - torch.maximum(inside_skull, brain))
    return torch.stack([white, grey, fluid, scalp, smooth(fluid, template_image("wm")[1], 3.0), brain])


def _smooth_field(rng: np.random.Generator, channels: int, knots: int, grid: Grid) -> torch.Tensor:
    """(channels, voxels) with a spread of about 1."""
    coarse = torch.from_numpy(rng.standard_normal((1, channels, knots, knots, knots), dtype=np.float32))
    return 1.8 * interpolate(coarse, grid.shape, mode="trilinear", align_corners=True)[0].flatten(1)


def _pose(rng: np.random.Generator, degrees: float, millimetres: float) -> np.ndarray:
    turn = Rotation.from_rotvec(rng.uniform(-degrees, degrees, 3), degrees=True)
    return affine(turn.as_matrix(), rng.uniform(-millimetres, millimetres, 3))


def make_study(
    seed: int,
    condition: Condition = CONDITIONS["healthy"],
    sequences: Sequence[str] = DEMO_SEQUENCES,
    spacing: float = 2.0,
    stripped: bool = False,
) -> SyntheticStudy:
    """One head with its own anatomy, pose, bias and noise. A seed gives the same head under every condition."""
    rng = np.random.default_rng(seed)
    grid = Grid((96, 112, 92), affine(np.eye(3) * 2, (-95, -95, -80))).with_spacing(spacing)
    pose = _pose(rng, 8, 5) @ affine(np.diag(rng.uniform(0.86, 0.97, 3)))
    indices = voxel_indices(torch.arange(int(np.prod(grid.size))), grid)
    points = transformed(np.linalg.inv(pose) @ grid.to_world, indices)
    points += (0.9 * _smooth_field(rng, 3, 9, grid) + 0.6 * _smooth_field(rng, 3, 24, grid)).T
    fractions, lesion, brain = _tissue_fractions(points, condition, rng.uniform(0, 0.15))

    reference = by_preference_as_reference(sequences)[0]
    images, transforms, diffusion_move = {}, {}, _pose(rng, 2, 2)
    for name in sequences:
        brightness = torch.tensor(_BRIGHTNESS[name] * rng.normal(1, 0.025, len(_TISSUES)), dtype=torch.float32)
        signal = (brightness @ fractions * (0.03 * _smooth_field(rng, 1, 3, grid)[0]).exp()).view(grid.shape)
        noise = 0.018 * torch.from_numpy(rng.standard_normal((2, *grid.shape), dtype=np.float32))
        if condition.motion:  # ghosts along the phase-encoding direction
            signal = (
                0.7 * signal + 0.16 * signal.roll(round(14 / spacing), 1) + 0.14 * signal.roll(-round(22 / spacing), 1)
            )
        values = (torch.hypot(signal + noise[0], noise[1]) * rng.uniform(600, 1400)).ceil()
        if stripped:
            values *= brain.view(grid.shape)
        move = diffusion_move if is_diffusion(name) else _pose(rng, 2, 2)  # the head moves between sequences
        images[name] = values.numpy().astype(np.int16), Grid(grid.size, move @ grid.to_world)
        transforms[name] = move @ pose
    return SyntheticStudy(images, lesion.view(grid.shape).numpy(), images[reference][1], transforms)


def _tissue_fractions(
    points: torch.Tensor, condition: Condition, ageing: float
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """At template points (n, 3): the share (len(_TISSUES), n) of each tissue, the lesion and the brain."""
    *tissues, near_fluid, brain = sample(_template_tissues(), transformed(template_image("wm")[1].to_unit, points))
    fractions = torch.cat([torch.stack(tissues), torch.zeros(3, len(points))])
    lost = ((near_fluid - 0.18) * 8).clamp(0, 1) * (0.9 if condition.atrophy else ageing)
    lost_tissue = fractions[:2].sum(0) * lost
    fractions[:2] *= 1 - lost
    fractions[2] += lost_tissue
    lesion = lost_tissue > 0.5
    implants = [
        (blob.tissue, _edge(blob.radius_mm - _away(points, blob.centre_ras)) * brain) for blob in condition.blobs
    ]
    if condition.subdural_mm:
        depth = 1 - template_at("brain_distance", points)
        thickness = condition.subdural_mm * (1 - (_away(points, _CONVEXITY) / 55) ** 2)
        implants.append(("oedema", _edge(thickness - depth) * _edge(depth)))
    for tissue, share in implants:
        fractions *= 1 - share
        fractions[_TISSUES.index(tissue)] += share
        lesion |= share > 0.5
    return fractions, lesion, brain > 0.5


def _away(points: torch.Tensor, centre_ras: tuple[float, float, float]) -> torch.Tensor:
    return (points - torch.from_numpy(apply(RAS_TO_LPS, np.array(centre_ras))).float()).norm(dim=1)


def _edge(inside_mm: torch.Tensor) -> torch.Tensor:
    return (inside_mm / 1.5 + 0.5).clamp(0, 1)

"""Heads that lie in the template's space already, for the fused method without a registration."""

from pathlib import Path

import numpy as np
import torch

from SimpleBADLib.alignment.aligned_study import AlignedStudy, LoadedStudy
from SimpleBADLib.alignment.registration import Alignment
from SimpleBADLib.alignment.skull import inside_skull, skull_box, skull_grid
from SimpleBADLib.alignment.template import template_on, template_region
from SimpleBADLib.core.study_record import Quality
from SimpleBADLib.io.grids import RAS_TO_LPS, Grid, affine, apply
from SimpleBADLib.io.scans import Scan
from SimpleBADLib.io.study import Study
from SimpleBADLib.methods.fused.volumes import indices_of, per_channel
from SimpleBADLib.methods.protocol import NormalisedStudy

CPU = torch.device("cpu")
TISSUES = {"T1": (0.8, 0.55, 0.15), "FLAIR": (0.5, 0.66, 0.1), "T1ce": (0.72, 0.55, 0.16), "T2": (0.32, 0.47, 1.0)}


def head(name, spacing=2):
    """The template's brain on the fused method's box, with noise."""
    white, grey = (template_on(tissue, skull_grid(spacing)) for tissue in ("wm", "gm"))
    values = torch.tensordot(torch.tensor(TISSUES[name]), torch.stack([white, grey, (1 - white - grey).clamp(0)]), 1)
    values += 0.03 * torch.randn(values.shape, generator=torch.Generator().manual_seed(sum(name.encode())))
    return values.masked_fill(~inside_skull(spacing).mask[skull_box(spacing)], torch.nan)


def offsets_from(ras, spacing=2):
    grid = skull_grid(spacing)
    centre = torch.from_numpy(apply(grid.to_index @ RAS_TO_LPS, np.array(ras, float))[::-1].copy()).float()
    return (indices_of(torch.Size(grid.shape), CPU) - per_channel(centre)) * spacing


def ball(ras, radius, spacing=2):
    return offsets_from(ras, spacing).norm(dim=0) <= radius


def scan_of(values, slices=1):
    """From the box at 1 or 2 mm, with NaN where it is not covered. So many slices are averaged into one."""
    box = skull_grid(2 if values.shape == skull_grid(2).shape else 1)
    values = values[: len(values) // slices * slices].unflatten(0, (-1, slices)).mean(1)
    grid = Grid(values.shape[::-1], box.to_world @ affine(np.diag([1, 1, slices]), (0, 0, (slices - 1) / 2)))
    return Scan(values.nan_to_num().numpy(), ~values.isnan().numpy(), grid, grid, Path("scan"))


def in_template(scans):
    """`scans` holds a `Scan`, or what `scan_of` takes, by sequence."""
    scans = {name: scan if isinstance(scan, Scan) else scan_of(scan) for name, scan in scans.items()}
    quality = dict.fromkeys(scans, Quality(True, 1, 1, 1))
    alignment = Alignment(next(iter(scans)), dict.fromkeys(scans, np.eye(4)), quality, False)
    return AlignedStudy(LoadedStudy(Study("head", {}), scans, None), alignment, "torch", CPU)


def without_a_model(aligned, spacing=2):
    region = template_region("brain", spacing)
    return NormalisedStudy(aligned, region, aligned.values_in(region), list(range(len(aligned.sequences))))

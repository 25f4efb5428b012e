"""Fitting and scoring at the paper's size, on generated values, beside a plain version or the memory limit."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import torch

from SimpleBADLib.alignment.template import template_region
from SimpleBADLib.methods.blocks import spans
from SimpleBADLib.methods.cohort import TensorCohort
from SimpleBADLib.methods.files import ModelFiles
from SimpleBADLib.methods.statistical import fit_statistics

from .timing import best_of, table, timed

STUDIES, SEQUENCES = 16, 9
CPU = torch.device("cpu")


def plain_fit(volumes):
    """Mean, deviation and inverse covariance at every voxel of (studies, sequences, voxels)."""
    mean, deviation = volumes.mean(0), volumes.std(0)
    centred = (volumes - mean).permute(2, 1, 0)
    covariance = torch.matmul(centred, centred.mT) / (len(volumes) - 1)
    ridge = 0.01 * covariance.diagonal(dim1=1, dim2=2).mean(1)
    return mean, deviation, torch.inverse(covariance + ridge[:, None, None] * torch.eye(SEQUENCES))


def plain_fit_of_grid(values, grid_voxels):
    """A slab at a time, since the whole would not fit in memory. The same slab stands for each."""
    slab = values[:, :, : grid_voxels // 16].contiguous()
    for part in spans(grid_voxels, slab.shape[2]):
        plain_fit(slab[:, :, : part.stop - part.start])


def run(data):
    region = template_region("head", 1)
    cohort = TensorCohort(torch.randn(STUDIES, SEQUENCES, len(region.indices)))
    study, channels = torch.randn(cohort.shape[1:]), range(SEQUENCES)

    plain, _ = timed(lambda: plain_fit_of_grid(cohort.values, region.mask.numel()))
    fitting = best_of(2, lambda: fit_statistics(cohort, ["bm", "cm"]))
    header = ("studies", "ours, s", "matmul and inverse, s", "times faster", "target")
    table("Fitting BM and CM, 9 x 192 x 224 x 192", header, [(STUDIES, fitting, plain, plain / fitting, "≥ 10")])

    with tempfile.TemporaryDirectory() as folder:
        files = ModelFiles(Path(folder), Path(folder), SimpleNamespace(id="benchmark"), CPU)
        atlas, methods = fit_statistics(cohort, ["bm", "cm", "pm"], files=files)
        maps = methods["pm"].maps
        maps.flush()
        stored = {"bm": [atlas.mean, atlas.deviation], "cm": [atlas.mean, methods["cm"].factors], "pm": maps}
        rows = []
        for name, method in methods.items():
            seconds = best_of(5, lambda method=method: method.score_values(study, channels))
            limit = best_of(5, lambda name=name: [array.sum() for array in stored[name]])
            rows.append((name.upper(), seconds, limit, seconds / limit, "" if name == "bm" else "≤ 5"))
    table("Scoring one study", ("method", "ours, s", "summing its arrays, s", "ratio", "target"), rows)

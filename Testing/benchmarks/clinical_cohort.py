"""Synthetic studies of the paper's size: eight series at clinical resolution, which give its nine sequences.

`python -m Testing.benchmarks.clinical_cohort DIR` writes DIR/training/ and DIR/patients/.
"""

import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from torch.nn.functional import interpolate

from SimpleBADLib.core.options import MIN_TRAINING_STUDIES
from SimpleBADLib.core.sequence_kinds import SEQUENCE_KINDS
from SimpleBADLib.datasets.synthetic import CONDITIONS, make_study
from SimpleBADLib.io.grids import Grid, affine
from SimpleBADLib.io.images import to_image, write_image

_FIELD_OF_VIEW_MM = 230
_NOISE = 8.0  # per voxel, without which gzip would have less to do than on a real scan
_DIFFUSION = (1.5, 5)
_VOXELS_MM = {  # in plane, and the slices' thickness
    "T1": (0.72, 5),
    "T1ce": (0.72, 5),
    "T2": (0.51, 4),
    "FLAIR": (0.9, 4),
    "T2star": (0.9, 5),
    "ADC": _DIFFUSION,
    "DWI_b0": _DIFFUSION,
    "DWI": _DIFFUSION,
    "MPRAGE": (1.0, 1),
}


def _acquired(values, grid, in_plane, thickness, rng):
    """An image as axial slices in a square field of view, each slice the mean over its thickness."""
    extent = np.array(grid.size) * grid.spacing
    size = np.round(extent / (in_plane, in_plane, thickness)).astype(int)
    volume = torch.from_numpy(values).float()[None, None]
    volume = interpolate(volume, (size[2], *grid.shape[1:]), mode="area")
    volume = interpolate(volume, size[::-1].tolist(), mode="trilinear")[0, 0].numpy()
    side = round(_FIELD_OF_VIEW_MM / in_plane)
    before = np.array([(side - size[0]) // 2, (side - size[1]) // 2, 0])
    padded = np.full((size[2], side, side), np.median(volume[:, 0, 0]), np.float32)
    padded[:, before[1] : before[1] + size[1], before[0] : before[0] + size[0]] = volume
    padded += _NOISE * rng.standard_normal(padded.shape, dtype=np.float32)
    step = np.array(grid.size) / size
    to_world = grid.to_world @ affine(np.diag(step), (step - 1) / 2 - before * step)
    return np.ceil(np.abs(padded)).astype(np.int16), Grid(padded.shape[::-1], to_world)


def write_study(folder, seed, condition="healthy", detail_mm=1.0):
    """`detail_mm` is the spacing at which the head is drawn. The files have the same size at any."""
    folder.mkdir(parents=True)
    study, rng = make_study(seed, CONDITIONS[condition], SEQUENCE_KINDS, detail_mm), np.random.default_rng(seed)
    images = {name: _acquired(*image, *_VOXELS_MM[name], rng) for name, image in study.images.items()}
    series = sitk.JoinSeries([to_image(*images.pop(name)) for name in ("DWI_b0", "DWI")])
    sitk.WriteImage(series, folder / "dwi.nii.gz", useCompression=True, compressionLevel=1)
    (folder / "dwi.bval").write_text("0 1000\n")
    for name, image in images.items():
        write_image(folder / f"{name}.nii.gz", *image)
    if study.mask.any():
        write_image(folder / "mask.nii.gz", study.mask.astype(np.uint8), study.mask_grid)
    return folder


def write_cohort(folder, detail_mm=1.0):
    """The folder of the fewest healthy studies that train a model, and the folders of two patients."""
    for seed in range(MIN_TRAINING_STUDIES):
        write_study(folder / "training" / f"healthy{seed + 1}", seed, detail_mm=detail_mm)
    patients = [
        write_study(folder / "patients" / condition, seed, condition, detail_mm)
        for seed, condition in enumerate(("tumour", "metastases"), 100)
    ]
    return folder / "training", patients


if __name__ == "__main__":
    write_cohort(Path(sys.argv[1]))

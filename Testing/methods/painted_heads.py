"""The template's brain at 2 mm, with lesions painted in. No registration is needed."""

from functools import cache
from pathlib import Path

import numpy as np
import torch

from SimpleBADLib.alignment.skull import skull_grid
from SimpleBADLib.alignment.template import template_on
from SimpleBADLib.findings.outlines import Outline
from SimpleBADLib.io.grids import RAS_TO_LPS, apply
from SimpleBADLib.io.scans import as_scan
from SimpleBADLib.methods.fused.head import Head

GRID = skull_grid(2)
POINTS = apply(RAS_TO_LPS @ GRID.to_world, np.indices(GRID.shape)[::-1].transpose(1, 2, 3, 0))
DEPTH = -template_on("brain_distance", GRID).numpy()
# White matter, grey matter and CSF.
TISSUES = {
    "T1": (1, 0.72, 0.2),
    "T1ce": (1, 0.78, 0.22),
    "FLAIR": (1, 1.25, 0.2),
    "T2star": (1, 1.15, 1.4),
    "DWI": (1, 1.15, 0.25),
    "DWI_b0": (1, 1.3, 3),
    "ADC": (1, 1.15, 3.8),
}


def ball(ras, diameter_mm):
    return (np.linalg.norm(POINTS - ras, axis=-1) <= diameter_mm / 2) & (DEPTH > -1)


def outline_of(mask):
    return Outline.of_mask(mask, GRID)


@cache
def _normal(name):
    white, grey = (template_on(tissue, GRID).numpy() for tissue in ("wm", "gm"))
    return np.tensordot(TISSUES[name], [white, grey, (1 - white - grey).clip(0)], 1)


def painted_head(sequences, *lesions, device="cpu"):
    """A lesion is a mask, and its signal by sequence as a multiple of white matter's."""
    scans, rng = {}, np.random.default_rng(0)
    for name in sequences:
        values = _normal(name).copy()
        for mask, signal in lesions:
            values[mask] = signal.get(name, values[mask])
        values = np.abs(values + rng.normal(0, 0.04, values.shape)) * rng.uniform(200, 900) * (DEPTH > -3)
        scans[name] = as_scan(values, GRID, Path(name))
    return Head.of(scans, dict.fromkeys(sequences, np.eye(4)), torch.device(device))

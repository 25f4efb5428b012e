"""ANTs with the paper's settings."""

import os
import tempfile
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.sequence_kinds import BRIGHT, MOSTLY_BRIGHT
from ..core.sequences import kind_of
from ..io.images import read_transform, write_image, write_transform
from .problem import Problem
from .template import model_grid, template_on


def solve(problem: Problem, sequence: str, stripped: bool, start: np.ndarray | None = None) -> np.ndarray | None:
    """None where ANTs gives up."""
    try:
        from ants.internal import get_lib_fn
    except ImportError as error:
        raise InputError(f"The ants engine needs antspyx ({error}). Install it, or use the torch engine.") from error

    with tempfile.TemporaryDirectory(prefix="simplebad-") as temporary:
        fixed, moving, initial = (Path(temporary, name) for name in ("fixed.mha", "moving.mha", "start.mat"))
        if "," in temporary:
            raise InputError(f"ANTs cannot work in {temporary}, which has a comma. Set TMPDIR to another folder.")
        if problem.reference:
            write_image(fixed, problem.reference.scan.values, problem.reference.scan.grid)
        else:
            grid = model_grid(1)
            template = template_on("T2w" if kind_of(sequence).fluid in (BRIGHT, MOSTLY_BRIGHT) else "T1w", grid)
            write_image(fixed, (template * template_on("brain_mask", grid) if stripped else template).numpy(), grid)
        write_image(moving, problem.moving.scan.values, problem.moving.scan.grid)
        if start is not None:
            write_transform(initial, start)

        arguments = [
            *("--dimensionality", "3", "--float", "1", "--random-seed", "1", "--output", temporary + os.sep),
            *("--winsorize-image-intensities", "[0.005,0.995]", "--use-histogram-matching", "1"),
            *("--initial-moving-transform", f"[{fixed},{moving},1]" if start is None else str(initial)),
        ]
        for stage in ("Rigid",) if problem.rigid else ("Rigid", "Affine"):
            arguments += [
                *("--transform", f"{stage}[0.1]", "--metric", f"MI[{fixed},{moving},1,32,Regular,0.25]"),
                *("--convergence", "[512x256,1e-6,10]", "--shrink-factors", "4x2", "--smoothing-sigmas", "2x1vox"),
            ]
        if get_lib_fn("antsRegistration")(arguments) != 0:
            return None
        return read_transform(Path(temporary, "0GenericAffine.mat"))

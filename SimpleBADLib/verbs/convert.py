"""`convert`: one study's sequences as the engine reads them, for viewers that cannot follow every source."""

from pathlib import Path
from typing import Any

from ..core.atomic import new_folder, refuse_existing
from ..core.options import PathLike, ReadOptions
from ..core.progress import Listener, ignore, tracked
from ..io.cohorts.selection import Input, as_path, select
from ..io.images import write_image
from ..io.scans import read_scan
from ..io.study import Study
from .signatures import takes


@takes(ReadOptions)
def convert(source: Input, out: PathLike, *, progress: Listener = ignore, **options: Any) -> Path:
    """Writes one study's sequences as `<sequence>.nrrd`, each in its own physical space and without resampling.

    Parameters
    ----------
    source : a study
        As for `examine`.
    out : path

    Examples
    --------
    >>> folder = sb.convert("patient", "converted")
    """
    study, folder = select(source, None, progress, ReadOptions(**options).assign).only_study(), as_path(out)
    study.require_usable()
    refuse_existing(folder)
    if study.contrast_unstated:  # a file named T1.nrrd would state it
        study = _named_by_contrast(study, progress)
    with new_folder(folder) as partial:
        for name, image in tracked(study.images.items(), "Converting", progress):
            scan = read_scan(image, name)
            write_image(partial / f"{name}.nrrd", scan.values, scan.grid, compressed=False)
    return folder


def _named_by_contrast(study: Study, progress: Listener) -> Study:
    import torch

    from ..alignment.aligned_study import load_study
    from ..alignment.aligning import named_by_contrast
    from ..alignment.registration import register_study

    loaded, cpu = load_study(study, ["T1", "T1ce"]), torch.device("cpu")
    if not (alignment := register_study(loaded.scans, "torch", cpu)).passed:
        return study
    named, _ = named_by_contrast(loaded, alignment, cpu)
    for notice in (notice for notice in named.notes if notice not in study.notes):
        progress(notice)
    return named

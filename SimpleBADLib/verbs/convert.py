"""`convert`: one study's sequences as the engine reads them, for viewers that cannot follow every source."""

from pathlib import Path

from ..core.atomic import new_folder, refuse_existing
from ..core.errors import InputError
from ..core.progress import Listener, ignore, tracked
from ..io.cohorts.selection import Input, PathLike, as_path, select
from ..io.images import write_image
from ..io.scans import read_scan


def convert(source: Input, out: PathLike, *, progress: Listener = ignore) -> Path:
    """Writes `<sequence>.nrrd`, each in its own physical space and without resampling."""
    selection, folder = select(source, listener=progress), as_path(out)
    if selection.is_cohort:
        raise InputError(f"{selection.source} is a cohort. Name one study.")
    (study,) = selection.studies
    study.require_usable()
    refuse_existing(folder)
    with new_folder(folder) as partial:
        for name, image in tracked(study.images.items(), "Converting", progress):
            scan = read_scan(image, name)
            write_image(partial / f"{name}.nrrd", scan.values, scan.grid, compressed=False)
    return folder

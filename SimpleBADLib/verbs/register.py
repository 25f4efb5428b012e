"""`register`: studies on the template grid."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import torch

from ..alignment.aligned_study import LoadedStudy
from ..alignment.aligning import align
from ..alignment.template import Region, model_grid
from ..core.options import PathLike, RegisterOptions
from ..core.progress import Listener, Stage, ignore
from ..core.study_record import map_file
from ..io.cohorts.selection import Input, as_path, select
from ..result.folders import BatchResult, FolderJob, write_folders, write_record, writing
from ..runtime.devices import on_device
from ..runtime.runner import Runner
from .signatures import takes


@takes(RegisterOptions)
def register(source: Input, out: PathLike, *, progress: Listener = ignore, **options: Any) -> BatchResult:
    """Writes each sequence on the template grid, with its transform. Gives `records`, `folders` and `failures`.

    Parameters
    ----------
    source : a study or a cohort
        A study as for `examine`; or a table, a folder of studies, a list of `Study` or a pandas DataFrame.
    out : path

    Examples
    --------
    >>> folders = sb.register("patient", "aligned", spacing=2).folders
    """
    chosen = RegisterOptions(**options)
    selection = select(source, chosen.start, progress, chosen.assign)

    def run(device: torch.device) -> BatchResult:
        engine, spacing = chosen.engine or "torch", chosen.spacing or 1
        job = Registration(None, engine, as_path(out), selection.is_cohort, spacing, device, chosen.same_patient)
        runner = Runner(device, chosen.scheduler, chosen.device, progress, selection.is_cohort)
        return write_folders(selection, job, runner, Stage(progress, "Registering", len(selection.studies)))

    return on_device(chosen.device, run, progress)


@cache
def _whole_grid(spacing: int) -> Region:
    return Region.of_mask("grid", spacing, torch.ones(model_grid(spacing).shape, dtype=torch.bool))


@dataclass(frozen=True)
class Registration(FolderJob):
    spacing: int
    device: torch.device
    same_patient: bool = False

    @property
    def settings(self) -> object:
        return "register", self.engine, self.spacing

    def write(self, inputs: LoadedStudy, folder: Path) -> None:
        study, whole = align(inputs, self.engine, self.device, self.out, self.same_patient), _whole_grid(self.spacing)
        volumes = study.values_in(whole).nan_to_num().unflatten(1, whole.mask.shape).cpu().numpy()
        images = {map_file(name): (volume, whole.grid) for name, volume in zip(study.sequences, volumes, strict=True)}
        with writing(folder, images):
            record = study.record(self.spacing, "template")
            record.recipe = self.recipe(inputs)
        write_record(folder, record)

"""`register`: studies on the template grid."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import torch

from ..alignment.aligned_study import LoadedStudy, align
from ..alignment.resampling import scan_in_region
from ..alignment.template import Region, model_grid
from ..core.options import ENGINES, SPACINGS, require_choice
from ..core.progress import Listener, Stage, ignore
from ..core.study_record import StudyRecord, map_file
from ..io.cohorts.selection import Input, PathLike, as_path, select
from ..io.images import write_image
from ..result.folders import BatchResult, record_alignment, run_batch
from ..runtime.devices import on_device
from ..runtime.runner import Executor


def register(
    source: Input,
    out: PathLike,
    *,
    engine: str = "torch",
    spacing: int = 1,
    start: PathLike | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Listener = ignore,
) -> BatchResult:
    """Writes each sequence on the template grid, 0 where it is not covered, with its transform and study.json."""
    require_choice("engine", engine, ENGINES)
    require_choice("spacing", spacing, SPACINGS)
    selection = select(source, start, progress)

    def run(on: torch.device) -> BatchResult:
        work = partial(_register_study, engine, spacing, on)
        executor = Executor(on, engine, scheduler, device, progress)
        stage = Stage(progress, "Registering", len(selection.studies))
        return run_batch(selection, as_path(out), None, ("register", engine, spacing), work, executor, stage)

    return on_device(device, run, progress)


@cache
def _whole_grid(spacing: int) -> Region:
    return Region.of_mask("grid", spacing, torch.ones(model_grid(spacing).shape, dtype=torch.bool))


def _register_study(
    engine: str, spacing: int, on: torch.device, loaded: LoadedStudy, folder: Path, pictures: Path
) -> StudyRecord:
    alignment, whole = align(loaded, engine, on, pictures), _whole_grid(spacing)
    images = (
        scan_in_region(loaded.scans[name], own, whole, on).nan_to_num_() for name, own in alignment.passed.items()
    )

    def write(name: str, values: torch.Tensor) -> None:
        write_image(folder / map_file(name), values.view(whole.mask.shape).cpu().numpy(), whole.grid)

    with ThreadPoolExecutor(torch.get_num_threads()) as writers:  # compressing takes longer than all the rest
        list(writers.map(write, alignment.passed, images))
    return record_alignment(loaded, alignment, folder, engine, spacing, "template")

"""`demo`: the whole workflow on a synthetic cohort."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..alignment.resampling import resample_volumes
from ..alignment.template import model_grid
from ..core.atomic import new_folder, refuse_existing
from ..core.method_kinds import METHOD_KINDS, chosen_methods
from ..core.notices import NOTE, Notice
from ..core.options import DemoOptions, PathLike, require_enough
from ..core.progress import Listener, ignore, tracked
from ..core.study_record import StudyRecord, map_file
from ..datasets.synthetic import CONDITIONS, make_study
from ..io.cohorts.selection import as_path
from ..io.cohorts.tables import write_table
from ..io.images import read_image
from ..io.pictures import sheet
from ..io.sources import Source
from ..io.study import Study
from ..reports.comparison_figure import comparison_row
from ..runtime.locks import sole_writer_of
from .detect import detect
from .signatures import takes
from .train import train

_FIGURE = "demo.png"
_SYNTHETIC = "All data of the demo is synthetic. It shows the workflow, not the accuracy on real scans."
_CAPTION = (
    "Synthetic data, made from the ICBM152 template. For research, not diagnosis.\n"
    "Green: the implanted lesion. Red to yellow: scores above the model's threshold, on one fixed scale per method."
)


@takes(DemoOptions)
def demo(out: PathLike, *, progress: Listener = ignore, **options: Any) -> Path:
    """Writes a synthetic cohort, a model, results and a figure, and gives the figure's path.

    Parameters
    ----------
    out : path

    Examples
    --------
    >>> figure = sb.demo("demo", studies=5, methods="bm")
    """
    chosen, out = DemoOptions(**options), as_path(out)
    names, studies, epochs, device = (
        chosen_methods(chosen.methods or METHOD_KINDS),
        chosen.studies,
        chosen.epochs,
        chosen.device,
    )
    require_enough(studies, "the demo", "studies")
    progress(Notice("synthetic", NOTE, _SYNTHETIC))
    with sole_writer_of(out), ExitStack() as stack:
        refuse_existing(out)
        folder = stack.enter_context(new_folder(out, last=_FIGURE))
        cache = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        cases = {f"normal{number + 1:02d}": CONDITIONS["healthy"] for number in range(studies)} | CONDITIONS
        cohort = [
            make_study(seed, cases[name]).write(folder / "cohort" / name)
            for seed, name in enumerate(tracked(cases, "Making the cohort", progress), -len(cases) % 2**16)
        ]
        training, test = folder / "cohort" / "train.csv", folder / "cohort" / "test.csv"
        write_table(cohort[:studies], training)
        write_table(cohort[studies:], test)
        model = folder / "model"
        train(training, model, methods=names, spacing=2, epochs=epochs, cache=cache, device=device, progress=progress)
        results = detect(test, folder / "results", model=model, device=device, progress=progress)
        rows = [_row(study, results.records[study.id], results.folders[study.id]) for study in cohort[studies:]]
        sheet(rows, _CAPTION).save(folder / _FIGURE)
        for study_id, record in results.records.items():  # the cohort is about to move into place
            record.sequences = {
                name: str(out.absolute() / "cohort" / study_id / map_file(name)) for name in record.sequences
            }
            record.save(results.folders[study_id])
    return out / _FIGURE


def _row(study: Study, record: StudyRecord, folder: Path) -> list[Image.Image]:
    """Reads the files as a user would, so the figure shows what they hold."""
    grid = model_grid(record.spacing)

    def on_template(path: Source, sequence: str = record.reference) -> np.ndarray:
        values, own_grid = read_image(path)
        volume = torch.from_numpy(values.astype(np.float32))[None]
        return resample_volumes(volume, own_grid, grid, np.array(record.transforms[sequence]))[0].numpy()

    lesion = on_template(study.mask) > 0.5 if study.mask else np.zeros(grid.shape, dtype=bool)
    sequences = {name: on_template(path, name) for name, path in study.images.items() if name in record.sequences}
    maps = {method: on_template(folder / map_file(method)) for method in record.scores}
    index = int(lesion[45:].sum((1, 2)).argmax()) + 45  # at the ventricles or above
    return comparison_row(study.id, sequences, maps, record.scales, lesion, index)

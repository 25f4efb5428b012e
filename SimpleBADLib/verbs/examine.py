"""`examine`: one study's result, in memory."""

from typing import Any

import torch

from ..core.options import ExamineOptions
from ..core.progress import Listener, ignore
from ..findings.change.priors import load_exams
from ..io.cohorts.priors import select_with_prior
from ..io.cohorts.selection import Input
from ..pipeline import Pipeline
from ..result.result import Result
from ..runtime.devices import on_device
from .signatures import takes


@takes(ExamineOptions)
def examine(source: Input, model: Any = None, *, progress: Listener = ignore, **options: Any) -> Result:
    """Gives one study's maps, findings and report as a `Result`, and writes nothing.

    Parameters
    ----------
    source : a study
        A mapping from sequence to image, a study's folder, its files, or a `Study`. An image is a path, a SimpleITK
        image or a nibabel image.

    Examples
    --------
    >>> result = sb.examine({"T1": "t1.nii.gz", "FLAIR": "flair.nii.gz"}, model=sb.Model.load("site-model"))
    """
    chosen = ExamineOptions(model=model, **options)
    study = select_with_prior(source, chosen, progress).only_study()

    def run(device: torch.device) -> Result:
        pipeline = Pipeline.of(chosen, device)
        exams = load_exams(study, pipeline.sequences)
        prior = pipeline.score_prior(exams.prior) if exams.prior else None
        return pipeline.result(pipeline.score(pipeline.align(exams.current)), prior)

    result = on_device(chosen.device, run, progress)
    for notice in result.notices:
        progress(notice)
    return result

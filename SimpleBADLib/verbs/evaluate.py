"""`evaluate`: the paper's analysis of a test cohort, and an audit of what the scores respond to."""

from typing import Any

import torch

from ..core.errors import InputError
from ..core.options import EvaluateOptions, ExamineOptions, PathLike, as_names
from ..core.progress import Listener, ignore
from ..evaluation.plan import EvaluationPlan, map_folders, masks_stand_for_labels
from ..evaluation.run import EvaluationResult, evaluate_cohort
from ..io.cohorts.selection import Input, as_path, select
from ..io.masks import read_label_file
from ..io.study import PATHOLOGICAL
from ..pipeline import Pipeline
from ..runtime.devices import on_device
from ..runtime.locks import sole_writer_of, sweep
from ..runtime.runner import Runner
from .signatures import takes

_FEWEST_DRAWS = 1000


@takes(EvaluateOptions)
def evaluate(source: Input, out: PathLike, *, progress: Listener = ignore, **options: Any) -> EvaluationResult:
    """Measures maps and findings against masks and labels. Gives `folder`, `record`, `audit` and `failures`.

    Parameters
    ----------
    source : a cohort
        A table, a folder of studies, a list of `Study` or a pandas DataFrame.
    out : path
        Gets summary.csv, audit.json, report.html, the tables behind them, and each study's result.

    Examples
    --------
    >>> summary = sb.evaluate("test.csv", "evaluation", model="site-model", draws=1000).record.summary
    """
    chosen, folder = EvaluateOptions(**options), as_path(out)
    if chosen.draws < _FEWEST_DRAWS or chosen.seed < 0:
        raise InputError(f"The bootstrap needs at least {_FEWEST_DRAWS} draws, and a seed that is not negative.")
    if label_file := as_path(chosen.label_file) if chosen.label_file else None:
        read_label_file(label_file)
    selection = select(source, None, progress, chosen.assign)

    def run(device: torch.device) -> EvaluationResult:
        pipeline = Pipeline.of(chosen.shared_with(ExamineOptions), device, chosen.region)
        maps, labels = map_folders(chosen.maps, pipeline.methods), as_names(chosen.labels)
        may_have_controls = any(study.label != PATHOLOGICAL for study in selection.studies)
        plan = EvaluationPlan(pipeline, maps, labels, label_file, masks_stand_for_labels(selection), may_have_controls)
        runner = Runner(device, chosen.scheduler, chosen.device, progress)
        return evaluate_cohort(selection, plan, folder, chosen.draws, chosen.seed, runner)

    with sole_writer_of(folder):
        sweep(folder)
        return on_device(chosen.device, run, progress)

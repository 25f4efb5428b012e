"""`train`: a model from a cohort."""

from typing import Any

import torch

from ..core.method_kinds import METHOD_KINDS
from ..core.model_card import private_folder
from ..core.notices import NOTE, Notice
from ..core.options import PathLike, TrainOptions
from ..core.progress import Listener, describe_duration, ignore
from ..io.cohorts.selection import Input, as_path, select
from ..model.cache import Cache
from ..model.plan import plan_training
from ..model.training import TrainingResult, train_model
from ..runtime.devices import on_device
from ..runtime.locks import sole_writer_of, sweep
from ..runtime.runner import Runner
from .signatures import takes


@takes(TrainOptions)
def train(source: Input, out: PathLike, *, progress: Listener = ignore, **options: Any) -> TrainingResult:
    """Learns what is normal at a site, or adds the autoencoder to a model. Gives `folder`, `card` and `failures`.

    Parameters
    ----------
    source : a cohort
        A table, a folder of studies, a list of `Study` or a pandas DataFrame.
    out : path
        The model's folder. What must stay private goes into `out.private` beside it.

    Examples
    --------
    >>> card = sb.train("normals", "coarse-model", spacing=2, methods="cm").card
    """
    chosen, folder = TrainOptions(**options), as_path(out)
    selection = select(source, None, progress, chosen.assign)
    with sole_writer_of(folder), sole_writer_of(private_folder(folder)):
        sweep(folder.resolve().parent)
        plan, store = plan_training(selection, folder, chosen, progress), Cache(chosen.cache)
        if slow := [METHOD_KINDS[name].title for name in plan.methods if not METHOD_KINDS[name].is_default]:
            duration = describe_duration(plan.cost(plan.region or "head").seconds)
            text = f"With {', '.join(slow)}, expect up to {duration} on two CPU cores. An interrupted run resumes."
            progress(Notice("long_training", NOTE, text))
        with store.lease() as lease:

            def run(device: torch.device) -> TrainingResult:
                return train_model(plan, lease, Runner(device, chosen.scheduler, chosen.device, progress))

            return on_device(chosen.device, run, progress)

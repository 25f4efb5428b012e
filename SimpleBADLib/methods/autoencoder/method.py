"""Trains a model's autoencoder with checkpoints, and enters it in the model's card."""

from dataclasses import asdict
from pathlib import Path

import torch

from ...alignment.template import Region
from ...core.errors import InputError
from ...core.model_card import AutoencoderCard, ModelCard, sequence_set_key
from ...core.options import MIN_TRAINING_STUDIES, chosen_methods
from ...core.progress import Epoch, Listener, Notice, Stage
from ...io.tensor_files import load_tensors, save_tensors
from ...model.cohort import CachedCohort
from ..atlas import Atlas
from ..calibration import distribution_of, summarise
from .reconstruction import Autoencoder
from .training import AutoencoderTraining, Checkpoint


def train_autoencoder(
    cohort: CachedCohort,
    atlas: Atlas,
    region: Region,
    card: ModelCard,
    epochs: int,
    checkpoint: Path,
    listener: Listener,
) -> Autoencoder:
    complete = [index for index, entry in enumerate(cohort.studies) if entry.facts.sequences == card.sequences]
    if len(complete) < MIN_TRAINING_STUDIES:
        raise InputError(
            f"The autoencoder needs {MIN_TRAINING_STUDIES} studies with every sequence, and there are {len(complete)}."
        )
    training = _split_by_subject(cohort, atlas, region, complete)
    if checkpoint.exists():
        _resume(training, checkpoint, listener)
    steps = len(training.training_studies)
    done = max(len(training.history) - 1, 0)
    stage = Stage(listener, "Training the autoencoder", max(epochs, done) * steps, done * steps)
    while not training.is_finished(epochs):
        epoch = training.run_epoch(stage)
        state = training.checkpoint()
        save_tensors(checkpoint, state.tensors, [asdict(entry) for entry in state.history])
        listener(epoch)

    method = training.finish()
    count = torch.zeros_like(atlas.mean)
    for index in range(len(cohort.studies)):
        count += training.study(index).isfinite()
    held_out = (
        method.score_z(atlas.z_if_left_out(training.study(index), count)) for index in training.validation_studies
    )
    summaries = [summary for summary in map(summarise, held_out) if summary is not None]
    if not summaries:
        raise InputError("The sequences of the validation studies overlap too little to calibrate the autoencoder.")
    card.calibration["ae"] = {sequence_set_key(card.sequences): distribution_of(summaries)}
    card.autoencoder = AutoencoderCard(training.history, training.best_epoch, len(training.validation_studies))
    card.methods = chosen_methods([*card.methods, "ae"])
    return method


def _split_by_subject(cohort: CachedCohort, atlas: Atlas, region: Region, complete: list[int]) -> AutoencoderTraining:
    """The split is drawn among each subject's first study, and the subject's other studies follow it."""
    sessions: dict[str, list[int]] = {}
    for index in complete:
        sessions.setdefault(cohort.studies[index].study.subject, []).append(index)
    if len(sessions) < 2:
        raise InputError(
            "The autoencoder needs studies of two subjects or more, and these are all of one. "
            "If they are not, say so in a cohort table's 'subject' column."
        )
    by_first = {studies[0]: studies for studies in sessions.values()}
    training = AutoencoderTraining(cohort, atlas, region.mask, list(by_first))
    for side in (training.training_studies, training.validation_studies):
        side[:] = sorted(index for first in side for index in by_first[first])
    return training


def _resume(training: AutoencoderTraining, checkpoint: Path, listener: Listener) -> None:
    try:
        tensors, history = load_tensors(checkpoint)
    except InputError as error:
        listener(Notice(f"{error} The autoencoder starts again."))
        return
    training.resume(Checkpoint(tensors, [Epoch(**entry) for entry in history]))
    listener(Notice(f"The autoencoder resumes after epoch {training.history[-1].epoch}."))
    for epoch in training.history:
        listener(epoch)

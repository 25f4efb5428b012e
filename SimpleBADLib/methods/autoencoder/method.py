"""AE as a method: trained with checkpoints, and calibrated on its validation studies."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import torch

from ...core.errors import InputError
from ...core.model_card import AutoencoderCard, ScoreDistribution, sequence_set_key
from ...core.notices import NOTE, Notice
from ...core.options import DEFAULT_EPOCHS, MIN_TRAINING_STUDIES
from ...core.progress import Epoch, Listener, Stage
from ...io.tensor_files import load_tensors, save_tensors
from ..atlas import Atlas
from ..calibration import distribution_of, summarise
from ..cohort import CachedCohort
from ..files import ModelFiles
from ..protocol import Method, NormalisedStudy, NotApplicableError, ScoreMap
from ..training import Training
from .network import Network
from .reconstruction import Reconstruction
from .training import AutoencoderTraining, Checkpoint


@dataclass(frozen=True, eq=False)
class Autoencoder(Method):
    name = "ae"
    reconstruction: Reconstruction
    validation_studies: list[int] = field(default_factory=list)

    @classmethod
    def fit(cls, training: Training) -> Self:
        card, listener, checkpoint = training.files.card, training.listener, training.checkpoints[cls.name]
        epochs = card.settings.epochs or DEFAULT_EPOCHS
        run = split_by_subject(training.cohort, training.files.atlas, training.region.mask)
        if checkpoint.exists():
            _resume(run, checkpoint, listener)
        steps, done = len(run.training_studies), max(len(run.history) - 1, 0)
        stage = Stage(listener, "Training the autoencoder", max(epochs, done) * steps, done * steps)
        while not run.is_finished(epochs):
            epoch = run.run_epoch(stage)
            state = run.checkpoint()
            save_tensors(checkpoint, state.tensors, [asdict(entry) for entry in state.history])
            listener(epoch)
        card.autoencoder = AutoencoderCard(run.history, run.best_epoch, len(run.validation_studies))
        return cls(run.finish(), run.validation_studies)

    def calibrate(self, training: Training) -> dict[str, ScoreDistribution]:
        atlas = self.reconstruction.atlas

        def study(index: int) -> torch.Tensor:
            return training.cohort.read(slice(index, index + 1), slice(None))[0]

        count = torch.zeros_like(atlas.mean)
        for index in range(len(training.cohort.studies)):
            count += study(index).isfinite()
        held_out = (atlas.z_if_left_out(study(index), count) for index in self.validation_studies)
        summaries = [found for z in held_out if (found := summarise(self.reconstruction.score_z(z))) is not None]
        return {sequence_set_key(training.files.card.sequences): distribution_of(summaries)} if summaries else {}

    def save(self, files: ModelFiles) -> None:
        files.save(self.name, self.reconstruction.network.state_dict())

    @classmethod
    def load(cls, files: ModelFiles) -> Self:
        with torch.device("meta"):
            network = Network(len(files.card.sequences), files.region.mask.shape)
        network.load_state_dict(files.load(cls.name)[0], assign=True)
        return cls(Reconstruction(files.atlas, network, files.region.mask.to(files.device)))

    def score(self, study: NormalisedStudy) -> ScoreMap:
        atlas = self.reconstruction.atlas
        if len(study.channels) < len(atlas.mean):
            raise NotApplicableError("the autoencoder needs every sequence of the model")
        return ScoreMap(self.reconstruction.score_z(atlas.z(study.values, study.channels)))

    def reconstructions(self, study: NormalisedStudy) -> dict[str, torch.Tensor]:
        atlas = self.reconstruction.atlas
        z = self.reconstruction.reconstruct(atlas.z(study.values, study.channels))
        return {"AE reconstruction": atlas.mean + atlas.deviation * z}


def split_by_subject(cohort: CachedCohort, atlas: Atlas, region: torch.Tensor) -> AutoencoderTraining:
    """The split is drawn among each subject's first complete study, and the subject's other studies follow it."""
    sessions: dict[str, list[int]] = {}
    for index, study in enumerate(cohort.studies):
        if len(study.sequences) == len(atlas.mean):
            sessions.setdefault(study.subject, []).append(index)
    if (complete := sum(map(len, sessions.values()))) < MIN_TRAINING_STUDIES:
        raise InputError(
            f"The autoencoder needs {MIN_TRAINING_STUDIES} studies with every sequence, and there are {complete}."
        )
    if len(sessions) < 2:
        raise InputError(
            "The autoencoder needs studies of two subjects or more, and these are all of one. "
            "If they are not, say so in a cohort table's 'subject' column."
        )
    by_first = {studies[0]: studies for studies in sessions.values()}
    run = AutoencoderTraining(cohort, atlas, region, list(by_first))
    for side in (run.training_studies, run.validation_studies):
        side[:] = sorted(index for first in side for index in by_first[first])
    return run


def _resume(run: AutoencoderTraining, checkpoint: Path, listener: Listener) -> None:
    try:
        tensors, history = load_tensors(checkpoint)
    except InputError as error:
        listener(Notice("checkpoint_lost", NOTE, "The autoencoder starts again.", str(error)))
        return
    run.resume(Checkpoint(tensors, [Epoch(**entry) for entry in history]))
    listener(Notice("resumed", NOTE, f"The autoencoder resumes after epoch {run.history[-1].epoch}."))
    for epoch in run.history:
        listener(epoch)

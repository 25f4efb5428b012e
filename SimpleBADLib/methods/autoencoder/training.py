"""Trains the autoencoder, an epoch at a time, from a state that can be stored and resumed."""

from dataclasses import dataclass

import torch

from ...core.progress import Epoch, Stage
from ..atlas import Atlas
from ..cohort import Cohort
from .network import Network
from .reconstruction import Reconstruction

PATIENCE = 25
_VALIDATION_SHARE = 0.15


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, torch.Tensor]
    history: list[Epoch]


class AutoencoderTraining:
    def __init__(self, cohort: Cohort, atlas: Atlas, region: torch.Tensor, complete: list[int]) -> None:
        """`complete` lists the studies that have every sequence. Validation studies are drawn from them."""
        self._cohort = cohort
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            network = Network(len(atlas.mean), region.shape)
            shuffled = [complete[index] for index in torch.randperm(len(complete))]
        self.validation_studies = sorted(shuffled[: max(1, round(_VALIDATION_SHARE * len(complete)))])
        self.training_studies = [study for study in complete if study not in self.validation_studies]
        self.reconstruction = Reconstruction(atlas, network.to(atlas.mean.device), region.to(atlas.mean.device))
        fused = torch.__version__ >= "2.4"  # on a CPU; Slicer for macOS is held at torch 2.2
        self._optimiser = torch.optim.Adam(network.parameters(), lr=1e-4, weight_decay=1e-3, fused=fused)
        self._best: dict[str, torch.Tensor] = {}
        self.history: list[Epoch] = []

    @property
    def best_epoch(self) -> int:
        return min(self.history, key=lambda entry: entry.validation_loss).epoch

    def is_finished(self, max_epochs: int) -> bool:
        done = len(self.history) - 1
        return done >= 0 and (done >= max_epochs or done - self.best_epoch >= PATIENCE)

    def run_epoch(self, stage: Stage) -> Epoch:
        """The first call only measures the untrained network."""
        epoch, losses = len(self.history), []
        if epoch > 0:
            for position in torch.randperm(len(self.training_studies), generator=torch.Generator().manual_seed(epoch)):
                losses.append(self.step(self.training_studies[position]))
                stage.advance()
        with torch.no_grad():
            validation = [self._loss(study).item() for study in self.validation_studies]
        self.history.append(
            Epoch(epoch, sum(losses) / len(losses) if losses else None, sum(validation) / len(validation))
        )
        if self.best_epoch == epoch:
            self._best = {
                name: value.to("cpu", copy=True) for name, value in self.reconstruction.network.state_dict().items()
            }
        return self.history[-1]

    def step(self, study: int) -> float:
        """Learns from one study, and gives its loss."""
        loss = self._loss(study)
        self._optimiser.step()
        self._optimiser.zero_grad()
        return loss.item()

    def finish(self) -> Reconstruction:
        self.reconstruction.network.load_state_dict(self._best)
        return self.reconstruction

    def study(self, index: int) -> torch.Tensor:
        return self._cohort.read(slice(index, index + 1), slice(None))[0]

    def _loss(self, study: int) -> torch.Tensor:
        values = self.study(study)
        return self.reconstruction.loss(self.reconstruction.atlas.z(values, range(len(values))))

    def checkpoint(self) -> Checkpoint:
        tensors = {f"best/{name}": value for name, value in self._best.items()}
        for name, parameter in self.reconstruction.network.named_parameters():
            tensors[f"current/{name}"] = parameter.detach()
            tensors |= {f"{key}/{name}": value for key, value in self._optimiser.state.get(parameter, {}).items()}
        return Checkpoint(tensors, self.history)

    def resume(self, checkpoint: Checkpoint) -> None:
        groups: dict[str, dict[str, torch.Tensor]] = {}
        for path, value in checkpoint.tensors.items():
            group, name = path.split("/")
            groups.setdefault(group, {})[name] = value.clone()
        self._best = groups.pop("best")
        self.reconstruction.network.load_state_dict(groups.pop("current"))
        names = [name for name, _ in self.reconstruction.network.named_parameters()] if groups else []
        state = {index: {key: group[name] for key, group in groups.items()} for index, name in enumerate(names)}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})
        self.history = list(checkpoint.history)

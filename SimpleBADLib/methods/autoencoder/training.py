"""Trains the autoencoder, an epoch at a time, from a state that can be stored and resumed."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.optim.adam import adam

from ...core.progress import Epoch, Stage
from ..atlas import Atlas
from ..cohort import Cohort
from .network import Network
from .reconstruction import Reconstruction

PATIENCE = 25
_VALIDATION_SHARE = 0.15
_ADAM: dict[str, Any] = {
    "lr": 1e-4,
    "weight_decay": 1e-3,
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "amsgrad": False,
    "maximize": False,
    "fused": torch.__version__ >= "2.4",  # on a CPU; Slicer for macOS is held at torch 2.2
}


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
        self._weights: dict[str, torch.Tensor] = dict(network.named_parameters())
        self._adam = {  # by part of its state, and then by weight
            "exp_avg": {name: torch.zeros_like(weight) for name, weight in self._weights.items()},
            "exp_avg_sq": {name: torch.zeros_like(weight) for name, weight in self._weights.items()},
            "step": {name: weight.new_zeros(()) for name, weight in self._weights.items()},
        }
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
        loss, weights = self._loss(study), list(self._weights.values())
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        means, squares, steps = (list(part.values()) for part in self._adam.values())
        # torch's optimiser classes import its compiler. That takes seconds, and crashes beside Mesa's OpenGL.
        with torch.no_grad():
            adam(weights, gradients, means, squares, [], steps, **_ADAM)
        self.reconstruction.network.zero_grad()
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
        groups = {"best": self._best, "current": self._weights, **self._adam}
        tensors = {f"{group}/{name}": value.detach() for group, own in groups.items() for name, value in own.items()}
        return Checkpoint(tensors, self.history)

    @torch.no_grad()
    def resume(self, checkpoint: Checkpoint) -> None:
        groups = {"current": self._weights, **self._adam}
        for path, value in checkpoint.tensors.items():
            group, name = path.split("/")
            if group == "best":
                self._best[name] = value.clone()
            else:
                groups[group][name].copy_(value)
        self.history = list(checkpoint.history)

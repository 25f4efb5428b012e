"""`detect`: score maps, findings and a report for each study, in its own space."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import torch

from ..alignment.aligned_study import LoadedStudy, align
from ..alignment.template import Region, template_region
from ..core.errors import InputError
from ..core.finding_text import NO_MODEL
from ..core.options import ENGINES, FUSED, SPACES, SPACINGS, require_choice
from ..core.progress import Listener, Notice, Stage, ignore
from ..core.study_record import StudyRecord
from ..io.cohorts.selection import Input, PathLike, as_path, select
from ..model.last_model import open_model
from ..model.model import Model
from ..pipeline import ScoredStudy, methods_to_run, record_scores, score_study
from ..result.folders import BatchResult, record_alignment, run_batch
from ..result.maps import grid_of_maps, write_normal_ranges, writing_maps
from ..result.result import findings_of, write_findings, write_report
from ..runtime.devices import on_device
from ..runtime.runner import Executor


def detect(
    source: Input,
    out: PathLike,
    *,
    model: PathLike | None = None,
    methods: str | Iterable[str] | None = None,
    spacing: int | None = None,
    space: str = "patient",
    z_maps: bool = False,
    normal_ranges: bool = False,
    identify: bool = False,
    engine: str = "torch",
    start: PathLike | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Listener = ignore,
) -> BatchResult:
    """Writes a map for each of the model's methods, or those named, with the findings, a report and study.json.

    Without a model it writes the fused map, at 1 mm unless `spacing` is 2.
    """
    require_choice("space", space, SPACES)
    require_choice("engine", engine, ENGINES)
    require_choice("spacing", 1 if spacing is None else spacing, SPACINGS)
    selection = select(source, start, progress)

    def run(on: torch.device) -> BatchResult:
        opened = None if model is None else open_model(as_path(model), on)
        names, sequences = methods_to_run(opened, methods), opened.card.sequences if opened else None
        if opened is None:
            progress(Notice(NO_MODEL))
        elif spacing not in (None, opened.region.spacing):
            raise InputError(f"{opened.folder} works at {opened.region.spacing} mm. Leave --spacing out.")
        # One study on this machine advances by its three steps, and anything else by its studies.
        by_steps = not (selection.is_cohort or scheduler)
        stage = Stage(progress, "Detecting", 3 if by_steps else len(selection.studies))
        choices = Choices(
            names, opened.region.spacing if opened else spacing or 1, space, z_maps, normal_ranges, identify, engine
        )
        work = Detection(opened, on, choices, stage.advance if by_steps else _no_step)
        settings = ("detect", opened and opened.state, vars(choices))
        executor = Executor(on, engine, scheduler, device, progress)
        return run_batch(selection, as_path(out), sequences, settings, work, executor, stage)

    return on_device(device, run, progress)


def _no_step() -> None:
    """Unlike a lambda, this can be sent to a cluster."""


@dataclass(frozen=True)
class Choices:
    methods: list[str]
    spacing: int
    space: str
    z_maps: bool
    normal_ranges: bool
    identify: bool
    engine: str


@dataclass(frozen=True)
class Detection:
    """The work on one study."""

    model: Model | None
    device: torch.device
    choices: Choices
    step: Callable[[], None]

    def __call__(self, loaded: LoadedStudy, folder: Path, pictures: Path) -> StudyRecord:
        model, choices = self.model, self.choices
        region, card = (model.region, model.card) if model else (template_region("brain", choices.spacing), None)
        alignment = align(loaded, choices.engine, self.device, pictures)
        grid = grid_of_maps(loaded, alignment, choices.spacing, choices.space)
        self.step()
        scored = score_study(loaded, alignment, model, choices.methods, region, self.device)
        self.step()
        record = record_alignment(loaded, alignment, folder, choices.engine, choices.spacing, choices.space)
        record_scores(record, scored, card)
        layers = {name: scores for name, scores in scored.maps.items() if name != FUSED}
        layers |= self._z_maps(scored, region) if choices.z_maps else {}
        from_template = None if choices.space == "template" else alignment.transforms[alignment.reference]
        with writing_maps(folder, layers, scored.fused.scores if scored.fused else None, region, grid, from_template):
            if scored.fused:
                found = findings_of(scored.fused, record, card)
                write_findings(
                    folder, record, loaded, alignment, scored.fused.scores, found, grid, card, choices.identify
                )
                if choices.normal_ranges:
                    write_normal_ranges(folder, scored.fused.expectation)
            else:
                write_report(folder, record, loaded, card, choices.identify)
        return record

    def _z_maps(self, scored: ScoredStudy, region: Region) -> dict[str, torch.Tensor]:
        """Against the cohort's mean, or without a model against the patient's own tissues."""
        if self.model:
            z = self.model.atlas.z(scored.values, self.model.channels(scored.sequences))
        else:
            assert scored.fused
            z = scored.fused.z(region.indices.to(self.device))
        return {f"z_{name}": row for name, row in zip(scored.sequences, z, strict=True)}

"""Runs an evaluation's studies: one failure does not stop the rest, and a rerun keeps what is finished."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch

from ..alignment.aligned_study import LoadedStudy, digest
from ..core.atomic import inner_folder, new_folder
from ..core.errors import InputError
from ..core.evaluation_record import STUDIES_FOLDER
from ..core.progress import Notice, Stage, failure_of
from ..core.study_record import StudyRecord
from ..core.version import VERSION
from ..io.study import Study
from ..runtime.locks import sole_writer_of, sweep
from ..runtime.runner import Executor
from .inputs import StudyInputs, read_inputs
from .plan import EvaluationPlan
from .study import evaluate_study
from .study_measures import StoredStudy

WORK_FOLDER = ".work"


@dataclass
class MeasuredCohort:
    stored: list[StoredStudy] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    recipes: dict[str, str] = field(default_factory=dict)  # of every study that could be read


def _recipe(inputs: StudyInputs, plan: EvaluationPlan) -> str:
    model = plan.model and plan.model.state
    return digest(VERSION, inputs.content, model, list(plan.titles), plan.region.name, plan.region.spacing, plan.engine)


def _recipe_of(plan: EvaluationPlan, loaded: LoadedStudy) -> str:
    return _recipe(read_inputs(loaded, plan), plan)


def recipes_of(studies: list[Study], plan: EvaluationPlan, out: Path, executor: Executor) -> dict[str, str]:
    with executor.map(partial(_recipe_of, plan), studies, plan.sequences, out) as outcomes:
        return {study.id: recipe for study, recipe in outcomes if isinstance(recipe, str)}


def measure_studies(studies: list[Study], plan: EvaluationPlan, out: Path, executor: Executor) -> MeasuredCohort:
    result, listener = MeasuredCohort(), executor.listener
    sweep(out / STUDIES_FOLDER)
    stage = Stage(listener, "Evaluating", len(studies))
    with executor.map(partial(_measure, plan, out, executor.device), studies, plan.sequences, out) as outcomes:
        for study, outcome in outcomes:
            recipe, measured = (None, outcome) if isinstance(outcome, InputError) else outcome
            if recipe:
                result.recipes[study.id] = recipe
            if isinstance(measured, InputError):
                result.failures[study.id] = str(measured)
                listener(failure_of(measured, study.id))
            else:
                result.stored.append(measured)
                for warning in measured.measures.warnings:
                    listener(Notice(f"{study.id}: {warning}"))
            stage.advance()
    return result


def _measure(
    plan: EvaluationPlan, out: Path, device: torch.device, loaded: LoadedStudy
) -> tuple[str, StoredStudy | InputError]:
    """A study that can be read has a recipe, even if it then fails."""
    folder, inputs = inner_folder(out / STUDIES_FOLDER, loaded.study.id), read_inputs(loaded, plan)
    recipe = _recipe(inputs, plan)
    try:
        with sole_writer_of(folder, wait=True):
            return recipe, _resumed_or_measured(inputs, recipe, plan, folder, out, device)
    except InputError as error:
        return recipe, error


def _resumed_or_measured(
    inputs: StudyInputs, recipe: str, plan: EvaluationPlan, folder: Path, out: Path, device: torch.device
) -> StoredStudy:
    work = out / WORK_FOLDER
    file = work / f"{recipe}.safetensors"
    if kept := folder.exists():
        if StudyRecord.load(folder).recipe != recipe:
            raise InputError(f"{folder} already holds another result, and nothing is overwritten.")
        with suppress(InputError):  # its voxels are gone or damaged, and are computed again
            return StoredStudy.read(file)
    work.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=work) if kept else new_folder(folder) as unfinished:
        record, measures, voxels = evaluate_study(inputs, plan, Path(unfinished), out, device)
        record.recipe = recipe
        record.save(Path(unfinished))
        return StoredStudy.write(file, measures, voxels)

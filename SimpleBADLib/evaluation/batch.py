"""An evaluation's work on each study. A rerun keeps what is finished."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..alignment.aligned_study import load_study
from ..core.documents import digest
from ..core.errors import InputError
from ..core.evaluation_record import STUDIES_FOLDER
from ..core.notices import Notice
from ..core.progress import Stage
from ..io.study import Study
from ..result.folders import FolderJob
from ..runtime.locks import sweep
from ..runtime.runner import Runner
from .inputs import StudyInputs, read_inputs
from .plan import EvaluationPlan
from .report.case import CASE_PICTURE
from .study import evaluate_study
from .study_measures import StoredStudy

WORK_FOLDER = ".simplebad-voxels"  # removed at the end, so it has a name that no folder of the user's has


@dataclass(frozen=True)
class Measured:
    recipe: str  # a study that can be read has one, even if it then fails
    stored: StoredStudy | None = None
    error: InputError | None = None

    @property
    def notices(self) -> list[Notice]:
        return self.stored.measures.notices if self.stored else []


@dataclass(frozen=True)
class Measuring(FolderJob):
    plan: EvaluationPlan
    recipes_only: bool

    @property
    def settings(self) -> object:
        return self.plan.pipeline.recipe, list(self.plan.titles)

    def read(self, study: Study) -> StudyInputs:
        return read_inputs(load_study(study, self.sequences), self.plan)

    def finish(self, inputs: StudyInputs) -> Measured:
        try:
            return Measured(self.recipe(inputs), None if self.recipes_only else super().finish(inputs))
        except InputError as error:
            return Measured(self.recipe(inputs), error=error)

    def recall(self, inputs: StudyInputs, target: Path) -> StoredStudy | None:
        if super().recall(inputs, target):
            with suppress(InputError):  # its voxels are gone or damaged, and are computed again
                return StoredStudy.read(self._voxels_file(inputs))
        return None

    def make(self, inputs: StudyInputs, target: Path) -> StoredStudy:
        super().make(inputs, target)
        return StoredStudy.read(self._voxels_file(inputs))

    def write(self, inputs: StudyInputs, folder: Path) -> None:
        result, picture, measures, voxels = evaluate_study(inputs, self.plan, self.out.parent)
        picture.save(folder / CASE_PICTURE)
        result.record.recipe = self.recipe(inputs)
        result.write_into(folder)
        self._voxels_file(inputs).parent.mkdir(mode=0o700, exist_ok=True)
        StoredStudy.write(self._voxels_file(inputs), measures, voxels)

    def _voxels_file(self, inputs: StudyInputs) -> Path:
        return self.out.parent / WORK_FOLDER / f"{digest(self.recipe(inputs), self.plan.has_controls)}.safetensors"


@dataclass(frozen=True)
class MeasuredCohort:
    stored: list[StoredStudy]
    failures: dict[str, str]
    recipes: list[str]


def measure_studies(
    studies: list[Study], plan: EvaluationPlan, out: Path, runner: Runner, recipes_only: bool = False
) -> MeasuredCohort:
    recipes: list[str] = []

    def objection(measured: Measured) -> InputError | None:
        recipes.append(measured.recipe)
        return measured.error

    sweep(out / STUDIES_FOLDER)
    job = Measuring(plan.pipeline.sequences, plan.pipeline.engine, out / STUDIES_FOLDER, True, plan, recipes_only)
    stage = Stage(runner.listener, "Evaluating", len(studies))
    outcomes = runner.run(job, {study.id: study for study in studies}, out, stage, objection)
    return MeasuredCohort([done.stored for done in outcomes.done.values()], outcomes.failures, recipes)

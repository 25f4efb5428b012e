"""The paper's analysis of a test cohort, and an audit of what the scores respond to."""

import platform
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch

from ..core.atomic import new_folder, refuse_existing
from ..core.documents import digest
from ..core.errors import InputError
from ..core.evaluation_record import EVALUATION_FILE, INTENSITY, Audit, EvaluatedStudy, EvaluationRecord
from ..core.notices import NOTE, Notice
from ..core.progress import Listener, Stage, failure_of, ignore
from ..core.version import VERSION
from ..io.masks import DRAWN_ON_COLUMN
from ..io.study import HEALTHY, PATHOLOGICAL, Selection
from ..runtime.runner import Runner
from .audit import audit, audit_covariates, remove_lesions
from .batch import WORK_FOLDER, MeasuredCohort, measure_studies
from .bootstrap import INTERVAL_DRAWS
from .cohort import CohortMeasures, measure_cohort
from .plan import EvaluationPlan
from .report.page import OUTPUTS, write_evaluation
from .study_measures import StudyMeasures


@dataclass(frozen=True)
class EvaluationResult:
    folder: Path
    record: EvaluationRecord
    audit: Audit

    @property
    def failures(self) -> dict[str, str]:
        """The studies left out, by id, with the reason."""
        return self.record.failures


def evaluate_cohort(
    selection: Selection, plan: EvaluationPlan, out: Path, draws: int, seed: int, runner: Runner
) -> EvaluationResult:
    on, listener = runner.device, runner.listener
    covariates = {
        study.id: {name: cell for name, cell in study.covariates.items() if name != DRAWN_ON_COLUMN}
        for study in selection.studies
    }
    if (out / EVALUATION_FILE).exists():
        recipes = measure_studies(selection.studies, plan, out, replace(runner, listener=ignore), True).recipes
        return _finished(out, digest(recipes, covariates, draws, seed), listener)
    for path in [out] if out.is_file() else (out / name for name in OUTPUTS):
        refuse_existing(path)

    measured = measure_studies(selection.studies, plan, out, runner)
    if not measured.stored:
        raise InputError(f"No study of {selection.source} could be evaluated. {next(iter(measured.failures.values()))}")
    studies = [study.measures for study in measured.stored]
    rows = [row for row in plan.titles if any(row in study.rows for study in studies)]
    if lacking := [name for name in plan.maps if name not in rows]:
        advice = f"Name each after its study, as in {studies[0].id}.nii.gz."
        raise InputError(f"{plan.maps[lacking[0]]} holds no map of any study. {advice}")
    cohort = measure_cohort(measured.stored, rows, on, draws, seed, listener)
    methods, labels = [row for row in rows if row != INTENSITY], [study.label for study in studies]
    free = remove_lesions(measured.stored, methods, plan.pipeline.region, plan.study_score, on, listener)
    uneven = audit_covariates([covariates[study.id] for study in studies], np.array(labels) == PATHOLOGICAL, seed)
    verdicts = audit(free, uneven, labels)

    record = _record(plan, measured, cohort, digest(measured.recipes, covariates, draws, seed))
    record.settings = _settings(selection, plan, draws, seed, on)
    for note in record.notes:
        listener(Notice("evaluation_note", NOTE, "", note))
    stage = Stage(listener, "Writing the report", 1)
    with new_folder(out, last=EVALUATION_FILE) as folder:
        write_evaluation(folder, out, record, cohort, verdicts, free)
    shutil.rmtree(out / WORK_FOLDER, ignore_errors=True)
    stage.advance()
    return EvaluationResult(out, record, verdicts)


def _finished(out: Path, recipe: str, listener: Listener) -> EvaluationResult:
    record = EvaluationRecord.load(out)
    if record.recipe != recipe:
        raise InputError(f"{out} already holds another evaluation, and nothing is overwritten. Choose another output.")
    shutil.rmtree(out / WORK_FOLDER, ignore_errors=True)  # if the run was killed at its very end
    listener(Notice("kept", NOTE, "", f"{out} already holds this evaluation."))
    for study_id, reason in record.failures.items():
        listener(failure_of(InputError(reason), study_id))
    return EvaluationResult(out, record, Audit.load(out))


def _record(plan: EvaluationPlan, measured: MeasuredCohort, cohort: CohortMeasures, recipe: str) -> EvaluationRecord:
    titles = {row: plan.titles[row] for row in cohort.summary}
    titles[INTENSITY] += f" ({', '.join(dict.fromkeys(study.intensity_of for study in cohort.studies))})"
    studies = [
        EvaluatedStudy(
            study.id,
            study.label,
            {row: own.score for row, own in study.rows.items() if np.isfinite(own.score)},
            {row: own.ap_per_study for row, own in study.rows.items() if np.isfinite(own.ap_per_study)},
        )
        for study in cohort.studies
    ]
    notes = list(_notes(plan, cohort.studies))
    where = plan.pipeline.region_name, plan.pipeline.spacing
    points = cohort.operating_points
    return EvaluationRecord(*where, titles, cohort.summary, studies, measured.failures, notes, {}, recipe, {}, points)


def _notes(plan: EvaluationPlan, studies: list[StudyMeasures]) -> Iterator[str]:
    """What could not be computed, and what the figures rest on."""
    healthy = sum(study.label == HEALTHY for study in studies)
    patients, marked = len(studies) - healthy, sum(bool(study.lesion_voxels) for study in studies)
    if not healthy:
        yield "There is no healthy study: no pairwise or study-level AP and AUC, and no verdict."
    elif plan.unmasked_is_healthy:
        yield f"The cohort has no labels. The {healthy} studies with no mask or an empty one are taken to be healthy."
    if not patients:
        yield "There is no pathological study: no AP, AUC, Dice, lesion sensitivity or verdict."
    elif not marked:
        yield "No study has a mask within the region: no voxel AP and AUC, and no Dice."
    elif marked < patients:
        yield f"{patients - marked} pathological studies have no mask within the region, and enter no voxel AP or AUC."
    if 1 in (healthy, patients):
        yield "A group of one study gives no interval and no test between methods."
    for row, title in plan.titles.items():
        if (having := sum(row in study.rows for study in studies)) < len(studies):
            yield f"{title} has maps of {having} of the {len(studies)} studies. Tests use those that both rows have."
    first_with: dict[str, str] = {}
    for study in studies:
        for twin in {first_with.setdefault(image, study.id) for image in study.fingerprints} - {study.id}:
            yield f"{study.id} and {twin} share an image, so the intervals and tests overstate the evidence."
    if plan.trained_on and not plan.trained_on.is_known:
        yield "Overlap with the training cohort was not checked, since the model's private folder is absent."
    if plan.pipeline.card and (masked := plan.pipeline.card.cohort.masked_studies):
        yield f"The model was trained on the lesion-free tissue of {masked} patients."


def _settings(selection: Selection, plan: EvaluationPlan, draws: int, seed: int, on: torch.device) -> dict[str, str]:
    region, model = plan.pipeline.region, plan.pipeline.model
    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "numpy", "scipy"))
    return {
        "Cohort": selection.source,
        "Model": f"{model.folder} (id {model.card.id}, {model.card.cohort.studies} studies)" if model else "none",
        "Methods": ", ".join(plan.pipeline.methods) or "none",
        "Maps": ", ".join(f"{name}={folder}" for name, folder in plan.maps.items()) or "none",
        "Mask labels": (", ".join(plan.labels) or "all") + (f" of {plan.label_file}" if plan.label_file else ""),
        "Region and grid": f"{region.name}, {region.spacing} mm, {' x '.join(map(str, region.grid.size))} in ICBM152",
        "Registration": plan.pipeline.engine,
        "Bootstrap": f"{draws} draws for study scores, {INTERVAL_DRAWS} for other intervals, seed {seed}",
        "Software": f"SimpleBAD {VERSION}, Python {platform.python_version()}, {packages}, "
        f"SimpleITK {sitk.Version.VersionString()}",
        "Device": f"{on}, {platform.system()} {platform.machine()}",
    }

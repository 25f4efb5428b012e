"""`evaluate`: the paper's analysis of a test cohort, and an audit of what the scores respond to."""

import platform
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch

from ..alignment.aligned_study import digest
from ..core.atomic import new_folder, refuse_existing
from ..core.errors import InputError
from ..core.evaluation_record import EVALUATION_FILE, INTENSITY, Audit, EvaluatedStudy, EvaluationRecord
from ..core.options import ENGINES, as_names, require_choice
from ..core.progress import Listener, Notice, Stage, failure_of, ignore
from ..core.version import VERSION
from ..evaluation.audit import audit, audit_covariates, remove_lesions
from ..evaluation.batch import WORK_FOLDER, MeasuredCohort, measure_studies, recipes_of
from ..evaluation.bootstrap import DRAWS, INTERVAL_DRAWS, SEED
from ..evaluation.cohort import CohortMeasures, measure_cohort
from ..evaluation.plan import EvaluationPlan, MapFolders, map_folders, masks_stand_for_labels, region_to_evaluate
from ..evaluation.report.page import OUTPUTS, write_evaluation
from ..evaluation.study_measures import StudyMeasures
from ..io.cohorts.selection import Input, PathLike, as_path, select
from ..io.masks import DRAWN_ON_COLUMN, read_label_file
from ..io.study import HEALTHY, PATHOLOGICAL, Selection
from ..model.last_model import open_model
from ..pipeline import methods_to_run, study_score
from ..runtime.devices import on_device
from ..runtime.locks import sole_writer_of, sweep
from ..runtime.runner import Executor

_FEWEST_DRAWS = 1000


@dataclass(frozen=True)
class EvaluationResult:
    folder: Path
    record: EvaluationRecord
    audit: Audit

    @property
    def failures(self) -> dict[str, str]:
        """The studies left out, by id, with the reason."""
        return self.record.failures


def evaluate(
    source: Input,
    out: PathLike,
    *,
    model: PathLike | None = None,
    methods: str | Iterable[str] | None = None,
    maps: MapFolders = (),
    labels: str | Iterable[str | int] = (),
    label_file: PathLike | None = None,
    region: str | None = None,
    spacing: int | None = None,
    draws: int = DRAWS,
    seed: int = SEED,
    engine: str = "torch",
    device: str = "auto",
    scheduler: str | None = None,
    progress: Listener = ignore,
) -> EvaluationResult:
    """Writes summary.csv, audit.json, report.html, the tables behind them and each study's maps into `out`.

    `maps` adds rows from the user's own folders. `labels` chooses among the masks' labels, by number or name. Without a
    model there is the fused map alone, and the region is the brain and the spacing 1 mm, unless given.
    """
    require_choice("engine", engine, ENGINES)
    if draws < _FEWEST_DRAWS or seed < 0:
        raise InputError(f"The bootstrap needs at least {_FEWEST_DRAWS} draws, and a seed that is not negative.")
    if label_file:
        read_label_file(as_path(label_file))
    selection = select(source, listener=progress)

    def run(on: torch.device) -> EvaluationResult:
        opened = None if model is None else open_model(as_path(model), on)
        names = methods_to_run(opened, methods)
        plan = EvaluationPlan(
            opened,
            names,
            map_folders(maps, names),
            region_to_evaluate(opened, region, spacing),
            engine,
            as_names(labels if isinstance(labels, str) else map(str, labels)),
            as_path(label_file) if label_file else None,
            masks_stand_for_labels(selection),
        )
        return _evaluate(selection, plan, as_path(out), draws, seed, Executor(on, engine, scheduler, device, progress))

    with sole_writer_of(as_path(out)):
        sweep(as_path(out))
        return on_device(device, run, progress)


def _evaluate(
    selection: Selection, plan: EvaluationPlan, out: Path, draws: int, seed: int, executor: Executor
) -> EvaluationResult:
    on, listener = executor.device, executor.listener
    covariates = {
        study.id: {name: cell for name, cell in study.covariates.items() if name != DRAWN_ON_COLUMN}
        for study in selection.studies
    }
    if (out / EVALUATION_FILE).exists():
        return _finished(
            out, digest(recipes_of(selection.studies, plan, out, executor), covariates, draws, seed), listener
        )
    for path in [out] if out.is_file() else (out / name for name in OUTPUTS):
        refuse_existing(path)

    measured = measure_studies(selection.studies, plan, out, executor)
    if not measured.stored:
        raise InputError(f"No study of {selection.source} could be evaluated. {next(iter(measured.failures.values()))}")
    studies = [study.measures for study in measured.stored]
    rows = [row for row in plan.titles if any(row in study.rows for study in studies)]
    if lacking := [name for name in plan.maps if name not in rows]:
        advice = f"Name each after its study, as in {studies[0].id}.nii.gz."
        raise InputError(f"{plan.maps[lacking[0]]} holds no map of any study. {advice}")
    cohort = measure_cohort(measured.stored, rows, on, draws, seed, listener)
    methods, labels = [row for row in rows if row != INTENSITY], [study.label for study in studies]
    free = remove_lesions(measured.stored, methods, plan.region, study_score, on, listener)
    uneven = audit_covariates([covariates[study.id] for study in studies], np.array(labels) == PATHOLOGICAL, seed)
    verdicts = audit(free, uneven, labels)

    record = _record(plan, measured, cohort, digest(measured.recipes, covariates, draws, seed))
    record.settings = _settings(selection, plan, draws, seed, on)
    for note in record.notes:
        listener(Notice(note))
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
    listener(Notice(f"{out} already holds this evaluation."))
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
    where = plan.region.name, plan.region.spacing
    return EvaluationRecord(*where, titles, cohort.summary, studies, measured.failures, notes, {}, recipe)


def _notes(plan: EvaluationPlan, studies: list[StudyMeasures]) -> Iterator[str]:
    """What could not be computed, and what the figures rest on."""
    healthy = sum(study.label == HEALTHY for study in studies)
    patients, marked = len(studies) - healthy, sum(bool(study.lesion_voxels) for study in studies)
    if not healthy:
        yield "There is no healthy study: no pairwise or study-level AP and AUC, no false findings and no verdict."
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
    if plan.model and (masked := plan.model.card.cohort.masked_studies):
        yield f"The model was trained on the lesion-free tissue of {masked} patients."


def _settings(selection: Selection, plan: EvaluationPlan, draws: int, seed: int, on: torch.device) -> dict[str, str]:
    region, model = plan.region, plan.model
    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "numpy", "scipy"))
    return {
        "Cohort": selection.source,
        "Model": f"{model.folder} (id {model.card.id}, {model.card.cohort.studies} studies)" if model else "none",
        "Methods": ", ".join(plan.methods) or "none",
        "Maps": ", ".join(f"{name}={folder}" for name, folder in plan.maps.items()) or "none",
        "Mask labels": (", ".join(plan.labels) or "all") + (f" of {plan.label_file}" if plan.label_file else ""),
        "Region and grid": f"{region.name}, {region.spacing} mm, {' x '.join(map(str, region.grid.size))} in ICBM152",
        "Registration": plan.engine,
        "Bootstrap": f"{draws} draws for study scores, {INTERVAL_DRAWS} for other intervals, seed {seed}",
        "Software": f"SimpleBAD {VERSION}, Python {platform.python_version()}, {packages}, "
        f"SimpleITK {sitk.Version.VersionString()}",
        "Device": f"{on}, {platform.system()} {platform.machine()}",
    }

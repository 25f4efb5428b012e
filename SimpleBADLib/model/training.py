"""Trains a model: aligns its cohort, then fits, calibrates and stores each method."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..alignment.template import Region, template_region
from ..core.atomic import PARTIAL_PREFIX, new_folder, partial_folder, refuse_existing, remove_partial
from ..core.documents import digest
from ..core.errors import InputError
from ..core.method_kinds import METHOD_KINDS, chosen_methods, method_class
from ..core.model_card import MODEL_FILE, TRAINING_LOG_FILE, GridCard, ModelCard, TrainingLog, private_folder
from ..core.notices import NOTE, Notice
from ..io.grids import RAS_TO_LPS
from ..methods.cohort import CachedCohort
from ..methods.files import ModelFiles
from ..methods.training import Training
from ..runtime.runner import Runner
from .cache import Lease, discard
from .cohort import Caching, align_cohort
from .disk_space import require_room_to_train
from .plan import TrainingPlan
from .summary import cohort_notices, summarise


@dataclass(frozen=True)
class TrainingResult:
    folder: Path
    card: ModelCard
    failures: dict[str, str]  # the studies left out, by id, with the reason


def train_model(plan: TrainingPlan, lease: Lease, runner: Runner) -> TrainingResult:
    private, cache, settings = private_folder(plan.out), lease.cache, plan.settings
    if not plan.existing and not (private / TRAINING_LOG_FILE).exists():
        refuse_existing(private)
    if plan.methods:
        require_room_to_train(plan, cache)
    methods = [*(plan.existing.methods if plan.existing else ()), *plan.methods]
    preparing = [name for name in methods if method_class(name).keeps_more]
    job = Caching(
        plan.sequences, settings.engine, plan.spacing, plan.region, preparing, lease, runner.device, plan.same_patient
    )
    aligned = align_cohort(plan.selection.studies, job, runner)
    studies = list(aligned.done.values())
    summary, region = summarise(plan, studies), template_region(studies[0].facts.region, plan.spacing)
    contents = [entry.content for entry in studies]
    model_id = digest(contents, settings.engine, plan.spacing, region.name, settings.projection)
    if plan.existing and plan.existing.id != model_id:
        raise InputError(f"{plan.out} already exists, trained on other studies or with other settings than these.")
    if plan.existing and not plan.methods:
        runner.listener(Notice("kept", NOTE, "", f"{plan.out} already holds this model."))
        return TrainingResult(plan.out, plan.existing, aligned.failures)

    subjects = [entry.study.subject for entry in studies]  # they decide which studies are held out
    checkpoints = {
        name: lease.pin(cache.checkpoints / f"{digest(model_id, subjects, name)}.safetensors") for name in plan.methods
    }
    cache.trim(cache.limit)
    require_room_to_train(plan, cache, region.name)
    card = plan.existing or ModelCard(model_id, plan.sequences, [], _grid_card(region), settings, summary, {})
    card = replace(card, methods=list(card.methods), settings=settings)
    warnings = [replace(notice, study=entry.study.id).message for entry in studies for notice in entry.notices]
    identities = [entry.identity for entry in studies]
    log = TrainingLog(model_id, list(aligned.done), aligned.failures, warnings, {}, plan.methods, identities)
    training = Training(
        CachedCohort([entry.cached for entry in studies], plan.sequences, len(region.indices), runner.device),
        region,
        ModelFiles(plan.out, private, card, runner.device),
        plan.methods,
        log,
        checkpoints,
        runner.listener,
    )
    (_add_to_model if plan.existing else _write_new_model)(training)
    for checkpoint in checkpoints.values():
        discard(checkpoint)
    return TrainingResult(plan.out, card, aligned.failures)


def _grid_card(region: Region) -> GridCard:
    origin = (RAS_TO_LPS @ region.grid.to_world)[:3, 3].tolist()
    return GridCard(region.spacing, list(region.grid.size), origin, region.name, len(region.indices))


def _add_to_model(training: Training) -> None:
    for partial in list(training.files.folder.glob(f"{PARTIAL_PREFIX}*/")):  # of an earlier try at this
        remove_partial(partial)
    _fit_methods(training)


def _write_new_model(training: Training) -> None:
    out, private, card = training.files.folder, training.files.private, training.files.card
    # A run that was killed between its two renames has left a whole private folder, which serves as it is.
    left = TrainingLog.of(private, card.id)
    if not (kept := left is not None and left.methods == training.methods):
        refuse_existing(private)
    for notice in cohort_notices(card.cohort):
        training.warn(notice)
    # The private folder appears first, so that a model is never there without it.
    writing_private = partial_folder(private.parent, private, 0o700) if kept else new_folder(private, private=True)
    with new_folder(out, last=MODEL_FILE) as folder, writing_private as private_partial:
        training.files = ModelFiles(folder, private_partial, card, training.files.device)
        training.files.keep_cohort(training.statistics[0], training.region, training.cohort.profile)
        _fit_methods(training)
        training.log.save(private_partial)


def _fit_methods(training: Training) -> None:
    card = training.files.card
    for name in sorted(training.methods, key=lambda name: not METHOD_KINDS[name].is_default):  # the slow ones last
        method = method_class(name).fit(training)
        if not (calibration := method.calibrate(training)):
            title, region = METHOD_KINDS[name].title, training.region.name
            raise InputError(f"The studies cover too little of the {region} in common to calibrate {title}.")
        method.save(training.files)
        card.methods, card.calibration[name] = chosen_methods([*card.methods, name]), calibration
        card.revisions = card.revisions | {name: METHOD_KINDS[name].revision}
        del method  # before the next needs the memory
    card.save(training.files.folder)

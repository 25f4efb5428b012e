"""`train`: a model from a cohort."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from ..alignment.aligned_study import digest
from ..alignment.template import Region, template_region
from ..core.atomic import PARTIAL_PREFIX, new_folder, refuse_existing, remove_partial
from ..core.errors import InputError
from ..core.model_card import (
    MODEL_FILE,
    TRAINING_LOG_FILE,
    CohortSummary,
    GridCard,
    ModelCard,
    Settings,
    TrainingLog,
    private_folder,
)
from ..core.options import DEFAULT_EPOCHS, DEFAULT_METHODS, FUSED, chosen_methods
from ..core.progress import Listener, Notice, describe_duration, ignore
from ..io.cohorts.selection import Input, PathLike, as_path, select
from ..io.grids import RAS_TO_LPS
from ..methods.autoencoder.method import train_autoencoder
from ..methods.calibration import cross_validate
from ..methods.fitting import fit_statistics
from ..methods.fused.training import FusedFit, fit_fused
from ..methods.projection_files import MapFiles
from ..model.cohort import AlignmentSettings, CachedCohort, align_cohort
from ..model.disk_space import require_room_to_train
from ..model.model import Model, holds_private_part, save_atlas, save_method, save_site_norms
from ..model.plan import TrainingPlan, adds_autoencoder, existing_model, require_enough, sequences_to_learn
from ..model.summary import cohort_warnings, summarise
from ..runtime.devices import on_device
from ..runtime.locks import sole_writer_of, sweep
from ..runtime.runner import Executor
from .cache import Cache, Lease, discard


@dataclass(frozen=True)
class TrainingResult:
    folder: Path
    card: ModelCard
    failures: dict[str, str]  # the studies left out, by id, with the reason


def train(
    source: Input,
    out: PathLike,
    *,
    methods: str | Iterable[str] = DEFAULT_METHODS,
    spacing: int | None = None,
    region: str | None = None,
    sequences: str | Iterable[str] | None = None,
    epochs: int = DEFAULT_EPOCHS,
    projection: str = "published",
    engine: str | None = None,
    cache: PathLike | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    progress: Listener = ignore,
) -> TrainingResult:
    """Writes the model folder `out` and `out.private`, or adds the autoencoder to the model that is there.

    The spacing defaults to 1 mm and the engine to torch, or both to those of the existing model.
    """
    selection, names, folder = select(source, listener=progress), chosen_methods(methods), as_path(out)
    with sole_writer_of(folder), sole_writer_of(private_folder(folder)):
        sweep(folder.resolve().parent)
        existing = existing_model(folder)
        old = existing if existing and (names == ["ae"] or adds_autoencoder(existing, names)) else None
        plan = TrainingPlan(
            selection,
            folder,
            methods=["ae"] if old else names,
            sequences=sequences_to_learn(selection, old.sequences if old and not sequences else sequences, progress),
            spacing=(old.grid.spacing if old else 1) if spacing is None else spacing,
            region=region or (old.grid.region if old else None),
            engine=engine or (old.settings.engine if old else "torch"),
            projection=old.settings.projection if old else projection,
            epochs=epochs,
            existing=existing,
        )
        if "ae" in plan.methods and not plan.is_repeat:
            duration = describe_duration(plan.cost(plan.region or "head").seconds)
            progress(
                Notice(f"With the autoencoder, expect up to {duration} on two CPU cores. An interrupted run resumes.")
            )
        store = Cache(cache)
        with store.lease() as lease:
            result = on_device(
                device, lambda on: _train(plan, lease, Executor(on, plan.engine, scheduler, device, progress)), progress
            )
        store.trim(store.limit)  # not after an interruption, since the rerun needs the files
        return result


def _train(plan: TrainingPlan, lease: Lease, executor: Executor) -> TrainingResult:
    private, cache, device, listener = private_folder(plan.out), lease.cache, executor.device, executor.listener
    if not plan.existing and not (private / TRAINING_LOG_FILE).exists():
        refuse_existing(private)
    require_room_to_train(plan, cache)
    fused = FUSED in (plan.existing.methods if plan.existing else plan.methods)
    settings = AlignmentSettings(plan.engine, plan.spacing, plan.region, fused)
    studies, left_out = align_cohort(plan.selection.studies, plan.sequences, settings, lease, executor)
    summary = summarise(plan, studies)
    region = template_region(studies[0].facts.region, plan.spacing)
    model_id = digest([entry.content for entry in studies], plan.engine, plan.spacing, region.name, plan.projection)
    if plan.existing and plan.existing.id != model_id:
        raise InputError(f"{plan.out} already exists, trained on other studies or with other settings than these.")
    subjects = [entry.study.subject for entry in studies]  # they decide the autoencoder's validation split
    checkpoint = lease.pin(cache.checkpoints / f"{digest(model_id, subjects)}.safetensors")
    if plan.existing and plan.is_repeat:
        listener(Notice(f"{plan.out} already holds this model."))
        return TrainingResult(plan.out, plan.existing, left_out)
    cache.trim(cache.limit)
    require_room_to_train(plan, cache, region.name)
    cohort = CachedCohort(studies, plan.sequences, len(region.indices), device)

    if card := plan.existing:
        for partial in list(plan.out.glob(f"{PARTIAL_PREFIX}*/")):  # of an earlier try at this
            remove_partial(partial)
        atlas = Model(plan.out, device).atlas
        autoencoder = train_autoencoder(cohort, atlas, region, card, plan.epochs, checkpoint, listener)
        save_method(plan.out, private, card.id, autoencoder)
        card.save(plan.out)
    else:
        warnings = [f"{entry.study.id}: {warning}" for entry in studies for warning in entry.facts.warnings]
        for warning in cohort_warnings(summary):
            warnings.append(warning)
            listener(Notice(warning))
        log = TrainingLog(model_id, [entry.study.id for entry in studies], left_out, warnings)
        card = _write_model(plan, cohort, region, summary, log, checkpoint, listener)
    if "ae" in plan.methods:
        discard(checkpoint)
    return TrainingResult(plan.out, card, left_out)


def _write_model(
    plan: TrainingPlan,
    cohort: CachedCohort,
    region: Region,
    summary: CohortSummary,
    log: TrainingLog,
    checkpoint: Path,
    listener: Listener,
) -> ModelCard:
    private, orthogonal = private_folder(plan.out), plan.projection == "orthogonal"
    # A run that was killed between its two renames has left a whole private folder, which serves as it is.
    kept = holds_private_part(private, log.model_id, with_maps="pm" in plan.methods)
    if not kept:
        refuse_existing(private)

    statistical = [name for name in plan.methods if name not in ("ae", FUSED)]
    subjects = [entry.study.subject for entry in cohort.studies]
    calibration = cross_validate(cohort.probes, subjects, plan.sequences, statistical, orthogonal, listener)
    if len(calibration) < len(statistical):
        raise InputError(f"The studies of {plan.selection.source} cover too little of the {region.name} in common.")
    fused = _fit_fused(plan, cohort, log, listener) if FUSED in plan.methods else None
    calibration |= {FUSED: fused.calibration} if fused else {}
    origin = (RAS_TO_LPS @ region.grid.to_world)[:3, 3].tolist()
    grid = GridCard(plan.spacing, list(region.grid.size), origin, region.name, len(region.indices))
    fitted, settings = [name for name in plan.methods if name != "ae"], Settings(plan.engine, plan.projection)
    card = ModelCard(log.model_id, plan.sequences, fitted, grid, settings, summary, calibration)
    # The private folder appears first, so that a model is never there without it.
    private_writing = nullcontext(private) if kept else new_folder(private, private=True)
    with new_folder(plan.out, last=MODEL_FILE) as folder, private_writing as private_partial:
        maps = MapFiles(private_partial, card.id)
        to_fit = [name for name in statistical if not (kept and name == "pm")]
        atlas, methods = fit_statistics(cohort, to_fit, cohort.probes.device, maps, orthogonal, listener)
        save_atlas(folder, card.id, atlas, region, cohort.profile)
        if fused:
            save_site_norms(folder, card.id, fused.norms)
        while methods:  # each is freed before the autoencoder needs the memory
            save_method(folder, private_partial, card.id, methods.popitem()[1])
        if "ae" in plan.methods:
            autoencoder = train_autoencoder(cohort, atlas, region, card, plan.epochs, checkpoint, listener)
            save_method(folder, private_partial, card.id, autoencoder)
        if not kept:
            log.save(private_partial)
        card.save(folder)
    return card


def _fit_fused(plan: TrainingPlan, cohort: CachedCohort, log: TrainingLog, listener: Listener) -> FusedFit:
    """Also lists, in the log, the studies that pass for healthy and do not look it."""
    entries = [entry for entry in cohort.studies if entry.facts.fused]
    require_enough(len(entries), plan.selection.source, "studies that the fused method can examine")
    subjects, device = [entry.study.subject for entry in entries], cohort.probes.device
    fit = fit_fused(lambda index: entries[index].examination(device), subjects, plan.sequences, listener)
    for index in fit.outliers():
        study, where = entries[index].study, " outside its mask" if entries[index].facts.masked else ""
        log.to_review[study.id] = round(fit.scores[index], 1)
        warning = (
            f"{study.id}: it looks abnormal{where}, with a fused score of {fit.scores[index]:.1f}. Review it, and if "
            "there is a lesion, mask it or leave the study out."
        )
        log.warnings.append(warning)
        listener(Notice(warning))
    return fit

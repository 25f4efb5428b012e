"""Scores one test study, measures it against its mask, and writes its folder."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from ..alignment.aligned_study import align
from ..alignment.masks import coincide, mask_on_grid
from ..alignment.placing import locate
from ..alignment.registration import Alignment
from ..alignment.template import Region, template_region
from ..core.errors import InputError
from ..core.evaluation_record import INTENSITY, LESION_FILE
from ..core.options import FUSED
from ..core.sequences import best_to_show
from ..core.study_record import StudyRecord
from ..findings.clusters import find_clusters
from ..io.grids import Grid
from ..io.images import write_image
from ..io.scans import Scan
from ..methods.autoencoder.reconstruction import Autoencoder
from ..model.model import Model
from ..pipeline import ScoredStudy, record_scores, score_study, study_score
from ..result.folders import record_alignment
from ..result.maps import grid_of_maps, writing_maps
from .inputs import StudyInputs, Truth, carried, place_truth
from .plan import EvaluationPlan
from .ranking import lowest_if_unknown, rank
from .report.case import CASE_PICTURE, case_picture
from .study_measures import StudyMeasures, StudyVoxels, measure_row

_NOTABLY_UNEXAMINED = 0.05


def evaluate_study(
    inputs: StudyInputs, plan: EvaluationPlan, folder: Path, pictures: Path, on: torch.device
) -> tuple[StudyRecord, StudyMeasures, StudyVoxels]:
    loaded, region = inputs.loaded, plan.region
    alignment = align(loaded, plan.engine, on, pictures)
    truth = place_truth(inputs.mask, loaded, alignment, region, on) if inputs.mask else None
    record = record_alignment(loaded, alignment, folder, plan.engine, region.spacing, "patient")
    scored = score_study(loaded, alignment, plan.model, plan.methods, region, on)
    record_scores(record, scored, plan.model.card if plan.model else None)
    fused = scored.fused.scores if scored.fused else None
    values = dict(zip(scored.sequences, scored.values, strict=True))
    shown = best_to_show(values)
    published = [own for name, own in scored.maps.items() if name != FUSED]
    examined = torch.stack([own.isfinite() for own in published or [values[shown]]]).any(0)

    placed = {name: locate(own.path, own.grid, None, loaded, alignment, on) for name, own in inputs.maps.items()}
    maps = dict(scored.maps)
    for name, own in inputs.maps.items():
        volume = carried(own.values.to(on), own.grid, region.grid, placed[name].transform)
        maps[name] = volume[region.mask].where(examined, torch.nan)
        if not maps[name].isfinite().any():
            raise InputError(f"{own.path} misses the head. Is it this study's map?")
    layers = {name: own.nan_to_num().where(examined, torch.nan) for name, own in maps.items() if name != FUSED}
    grid = grid_of_maps(loaded, alignment, region.spacing, "patient")
    with writing_maps(folder, layers, fused, region, grid, alignment.transforms[alignment.reference]):
        if truth:
            _write_lesion(folder, truth, inputs, alignment, region)
    maps[INTENSITY] = _plain_intensity(values[shown], region).where(examined, torch.nan)

    lesion, margin = (truth.lesion, truth.margin) if truth else (torch.zeros_like(examined),) * 2
    looks = {name: plan.appearance.sample(own) for name, own in values.items()}
    voxels = StudyVoxels(maps, examined, lesion, margin, looks)
    fingerprints = [scan.fingerprint for scan in loaded.scans.values()]
    measures = StudyMeasures(loaded.study.id, inputs.label, int(examined.sum()), shown, fingerprints)
    measures.warnings = [*record.shifts, *record.warnings, *(own.doubt for own in placed.values() if own.doubt)]
    measures.warnings += [f"{plan.maps[name]} has no map of it." for name in plan.maps if name not in maps]
    for row in maps:
        threshold = record.scales[row].threshold if row in record.scales else np.nan
        measures.rows[row] = measure_row(row, voxels, threshold, truth.lesions if truth else None, region, study_score)
    if fused is not None:  # as `detect` gives them, from beyond a brain region too
        measures.rows[FUSED].score = record.scores[FUSED]
        measures.rows[FUSED].findings = len(find_clusters(fused.cpu().numpy(), record.scales[FUSED].threshold))
    if truth:
        _describe_truth(measures, truth, examined, region)
        # These go straight from their own grids, since passing through the model's would smooth them.
        direct = {name: (own.values.to(on), own.grid, placed[name].transform) for name, own in inputs.maps.items()}
        direct |= {} if fused is None else {FUSED: (fused, region.grid, np.eye(4))}
        scan, to_scan = loaded.scans[shown], alignment.transforms[shown]
        shared = coincide(truth.mask.grid, truth.placement.transform, scan.grid, to_scan)
        direct[INTENSITY] = _within_brain(scan, truth.placement.transform if shared else to_scan, on)
        for row, scores in maps.items():
            volume, grid, to_map = direct.get(row) or (region.to_volume(scores, torch.nan), region.grid, np.eye(4))
            measures.rows[row].ap_whole_image = _whole_image_ap(truth, volume, grid, to_map, nearest=row == INTENSITY)
    if truth:
        with suppress(InputError):  # the margin leaves nothing to score
            for row, scores in score_study(loaded, alignment, plan.model, scored.maps, region, on, margin).maps.items():
                measures.rows[row].score_rescored = study_score(row, scores)

    expected = _reconstructions(plan.model, scored, shown) if plan.model else {}
    shown_maps = {name: scores for name, scores in maps.items() if name != INTENSITY}
    images = {shown: values[shown], **expected}
    case_picture(region, images, shown_maps, plan.titles, record.scales, lesion).save(folder / CASE_PICTURE)
    return record, measures, voxels


def _plain_intensity(values: torch.Tensor, region: Region) -> torch.Tensor:
    """Within the brain, in interquartile ranges above its median, so that studies can be pooled."""
    brain = template_region("brain", region.spacing).mask[region.mask].to(values.device)
    values = values.where(brain, torch.nan)
    low, middle, high = values.nanquantile(values.new_tensor([0.25, 0.5, 0.75]))
    return (values - middle) / (high - low).clamp(min=1e-6)


def _within_brain(scan: Scan, transform: np.ndarray, on: torch.device) -> tuple[torch.Tensor, Grid, np.ndarray]:
    brain = template_region("brain", 2)
    inside = carried(brain.mask.float().to(on), brain.grid, scan.grid, np.linalg.inv(transform)) > 0.5
    values, covered = torch.from_numpy(scan.values).to(on), torch.from_numpy(scan.covered).to(on)
    return values.where(inside & covered, torch.nan), scan.grid, transform


def _whole_image_ap(truth: Truth, volume: torch.Tensor, grid: Grid, from_template: np.ndarray, nearest: bool) -> float:
    on_mask = carried(volume, grid, truth.mask.grid, from_template @ np.linalg.inv(truth.placement.transform), nearest)
    return rank(
        lowest_if_unknown(on_mask.flatten()), torch.from_numpy(truth.mask.inside).to(volume.device).flatten()
    ).ap


def _describe_truth(measures: StudyMeasures, truth: Truth, examined: torch.Tensor, region: Region) -> None:
    measures.lesion_voxels = int((truth.lesion & examined).sum())
    measures.lesion_volumes_ml = truth.lesions.volumes_ml.tolist()
    measures.whole_image_prevalence, measures.mask_on = float(truth.mask.inside.mean()), truth.placement.drawn_on
    if truth.placement.doubt:
        measures.warnings.append(truth.placement.doubt)
    if truth.mask.absent:
        measures.warnings.append(f"{truth.mask.path.name} has no segment {', '.join(truth.mask.absent)}.")
    unexamined = 1 - truth.lesions.within(region.to_volume(examined, False).cpu().numpy()).mean()
    if unexamined > _NOTABLY_UNEXAMINED:
        measures.warnings.append(
            f"{unexamined:.0%} of the lesion lies outside what was examined of the {region.name}. "
            "Whole-image AP counts that as missed, and the measures over the region leave it out."
        )


def _write_lesion(folder: Path, truth: Truth, inputs: StudyInputs, alignment: Alignment, region: Region) -> None:
    """The chosen labels in the reference's space, where the maps are."""
    spacing = float(np.clip(truth.mask.grid.spacing.min(), 1, region.spacing))
    grid = inputs.loaded.scans[alignment.reference].grid.isotropic(spacing)
    to_mask = truth.placement.transform @ np.linalg.inv(alignment.transforms[alignment.reference])
    shares = mask_on_grid(truth.mask, to_mask, grid, truth.lesion.device)
    write_image(folder / LESION_FILE, (shares >= 0.5).to(torch.uint8).cpu().numpy(), grid)


def _reconstructions(model: Model, scored: ScoredStudy, sequence: str) -> dict[str, torch.Tensor]:
    """What the methods expect of one sequence, by title."""
    channel = model.card.sequences.index(sequence)
    mean, deviation = model.atlas.mean[channel], model.atlas.deviation[channel]
    expected = {"Cohort mean": mean}
    if "ae" in scored.maps and isinstance(method := model.method("ae"), Autoencoder):
        z = model.atlas.z(scored.values, model.channels(scored.sequences))
        expected["AE reconstruction"] = mean + deviation * method.reconstruct(z)[channel]
    return expected

"""Takes one test study through the pipeline, and measures the result against its mask."""

from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from ..alignment.aligned_study import AlignedStudy
from ..alignment.masks import Placement, coincide, mask_on_grid
from ..alignment.placing import locate
from ..alignment.template import Region, template_region
from ..core.errors import InputError
from ..core.evaluation_record import INTENSITY, LESION_FILE
from ..core.notices import NOTE, WARNING, Notice
from ..core.sequences import best_to_show
from ..core.study_record import CANDIDATES_FILE, EXAMINED_FILE, FINDINGS_FILE
from ..io.grids import Grid
from ..pipeline import Pipeline, ScoredStudy
from ..result.result import Result
from ..result.spaces import MapSpace
from .inputs import StudyInputs, Truth, UserMap, carried, place_truth
from .matching import Detections
from .plan import EvaluationPlan
from .ranking import lowest_if_unknown, rank
from .report.case import case_picture
from .study_measures import StudyMeasures, StudyVoxels, measure_row

_NOTABLY_UNEXAMINED = 0.05
_QUARTILE_STEP = 17


def evaluate_study(
    inputs: StudyInputs, plan: EvaluationPlan, pictures: Path
) -> tuple[Result, Image.Image, StudyMeasures, StudyVoxels]:
    """What `detect` gives with the truth and the user's maps added, a picture of the case, and the measures."""
    pipeline, region = plan.pipeline, plan.pipeline.region
    study = pipeline.align(inputs.loaded, pictures)
    truth = place_truth(inputs.mask, study, region) if inputs.mask else None
    rescored = _scores_without(truth, study, plan) if truth and plan.has_controls else {}  # first, to bound the memory
    scored = pipeline.score(study)
    result, values = pipeline.result(scored), dict(zip(study.sequences, scored.study.values, strict=True))
    record, shown = result.record, best_to_show(values)
    in_region = [found.scores for found in scored.maps.values() if found.volume is None]
    examined = ~reduce(torch.fmax, in_region or [values[shown]]).isnan()

    placed = {name: locate(given.path, given.grid, None, study) for name, given in inputs.maps.items()}
    users = {name: _in_region(given, placed[name], region, examined) for name, given in inputs.maps.items()}
    space = replace(MapSpace.of(record, study.scans), grid=result.images[EXAMINED_FILE][1])
    layers = {name: scores.float().nan_to_num().where(examined, torch.nan) for name, scores in users.items()}
    result.images |= space.images(space.carried_layers(layers, region))
    maps = {name: found.scores for name, found in scored.maps.items()} | users
    intensity = _plain_intensity(values[shown], region).where(examined, torch.nan)

    lesion, margin = (truth.lesion, truth.margin) if truth else (torch.zeros_like(examined),) * 2
    looks = {name: plan.appearance.sample(row) for name, row in values.items() if plan.has_controls}
    voxels = StudyVoxels(maps | {INTENSITY: intensity}, examined, lesion, margin, looks)
    fingerprints = [scan.fingerprint for scan in inputs.loaded.scans.values()]
    measures = StudyMeasures(inputs.study.id, inputs.label, int(examined.sum()), shown, fingerprints)
    measures.notices = [*inputs.notices, *(notice for notice in record.notices if notice.severity != NOTE)]
    measures.notices += [notice for placement in placed.values() for notice in placement.notices]
    for name in plan.maps.keys() - users.keys():
        measures.notices.append(Notice("no_map", WARNING, "", f"{plan.maps[name]} has no map of it."))
    for row in voxels.maps:
        threshold = record.scales[row].threshold if row in record.scales else np.nan
        listed = _listed(result, study, threshold) if row == record.finding_method else None
        lesions = truth.lesions if truth else None
        measures.rows[row] = measure_row(row, voxels, threshold, lesions, region, plan.study_score, listed)
        measures.rows[row].score = record.scores.get(row, measures.rows[row].score)  # from beyond the region too

    if truth:
        result.images[LESION_FILE] = _lesion_image(truth, study, region)
        _describe_truth(measures, truth, examined, region)
        # These go straight from their own grids, since passing through the model's would smooth them.
        direct = {name: (given.values, given.grid, placed[name].transform) for name, given in inputs.maps.items()}
        direct[INTENSITY] = _within_brain(study, shown, truth)
        for row, scores in voxels.maps.items():
            whole = scored.maps[row].volume if row in scored.maps else None
            on_model = region.to_volume(scores, torch.nan) if whole is None else whole
            volume, grid, to_map = direct.get(row) or (on_model, region.grid, np.eye(4))
            nearest = row == INTENSITY
            measures.rows[row].ap_whole_image = _whole_image_ap(truth, volume.to(study.device), grid, to_map, nearest)
    for row in rescored.keys() & measures.rows.keys():
        measures.rows[row].score_rescored = rescored[row]

    images = {shown: values[shown], **_reconstructions(pipeline, scored, shown)}
    return result, case_picture(region, images, maps, plan.titles, record.scales, lesion), measures, voxels


def _scores_without(truth: Truth, study: AlignedStudy, plan: EvaluationPlan) -> dict[str, float]:
    """Each method's score of the study if its lesion, with a margin, had not been imaged."""
    try:
        scored = plan.pipeline.score(study.without(plan.pipeline.region.to_volume(truth.margin, False)))
    except InputError:  # the margin leaves nothing to score
        return {}
    return {row: plan.study_score(row, found.scores) for row, found in scored.maps.items()}


def _in_region(given: UserMap, placement: Placement, region: Region, examined: torch.Tensor) -> torch.Tensor:
    volume = carried(given.values.to(examined.device), given.grid, region.grid, placement.transform)
    scores = volume[region.mask].where(examined, torch.nan)
    if not scores.isfinite().any():
        raise InputError(f"{given.path} misses the head. Is it this study's map?")
    return scores


def _listed(result: Result, study: AlignedStudy, threshold: float) -> Detections:
    """The findings and candidates, from the images that are written of them."""
    images = [result.images[name][0] for name in (FINDINGS_FILE, CANDIDATES_FILE) if name in result.images]
    grid = result.images[FINDINGS_FILE][1]
    in_template = Grid(grid.size, np.linalg.inv(study.to_patient) @ grid.to_world)
    return Detections.listed(result.record, images, in_template, threshold)


def _plain_intensity(values: torch.Tensor, region: Region) -> torch.Tensor:
    """Within the brain, in interquartile ranges above its median, so that studies can be pooled."""
    brain = template_region("brain", region.spacing).mask[region.mask].to(values.device)
    values = values.where(brain, torch.nan)
    low, middle, high = values[::_QUARTILE_STEP].nanquantile(values.new_tensor([0.25, 0.5, 0.75]))
    return (values - middle) / (high - low).clamp(min=1e-6)


def _within_brain(study: AlignedStudy, sequence: str, truth: Truth) -> tuple[torch.Tensor, Grid, np.ndarray]:
    scan, transform, on = study.scans[sequence], study.alignment.transforms[sequence], study.device
    if coincide(truth.mask.grid, truth.placement.transform, scan.grid, transform):
        transform = truth.placement.transform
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
    measures.lesion_volumes_ml = truth.lesions.volumes_ml[truth.lesions.counted].tolist()
    measures.mask_ml = float(truth.lesions.volumes_ml.sum())
    measures.whole_image_prevalence, measures.mask_on = float(truth.mask.inside.mean()), truth.placement.drawn_on
    measures.notices += truth.placement.notices
    if truth.mask.absent:
        detail = f"{truth.mask.path.name} has no segment {', '.join(truth.mask.absent)}."
        measures.notices.append(Notice("no_segment", WARNING, "", detail))
    unexamined = 1 - truth.lesions.within(region.to_volume(examined, False).cpu().numpy()).mean()
    if unexamined > _NOTABLY_UNEXAMINED:
        text = (
            f"{unexamined:.0%} of the lesion lies outside what was examined of the {region.name}. "
            "Whole-image AP counts that as missed, and the measures over the region leave it out."
        )
        measures.notices.append(Notice("lesion_not_examined", WARNING, text))


def _lesion_image(truth: Truth, study: AlignedStudy, region: Region) -> tuple[np.ndarray, Grid]:
    """The chosen labels in the reference's space, where the maps are."""
    spacing = float(np.clip(truth.mask.grid.spacing.min(), 1, region.spacing))
    grid = study.scans[study.alignment.reference].grid.isotropic(spacing)
    shares = mask_on_grid(truth.mask, truth.placement.transform @ np.linalg.inv(study.to_patient), grid, study.device)
    return (shares >= 0.5).to(torch.uint8).cpu().numpy(), grid


def _reconstructions(pipeline: Pipeline, scored: ScoredStudy, sequence: str) -> dict[str, torch.Tensor]:
    """What the model and its methods expect of one sequence, by title."""
    if not pipeline.model:
        return {}
    expected = {"Cohort mean": pipeline.model.atlas.mean}
    for name in scored.maps:
        expected |= pipeline.method(name).reconstructions(scored.study)
    return {title: values[pipeline.model.channels([sequence])[0]] for title, values in expected.items()}

"""Scores `examine`'s images against a mask, as `evaluate` does but without its audit."""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
import torch

import SimpleBADLib
from SimpleBADLib.alignment.template import model_grid
from SimpleBADLib.evaluation.agreement import median_error
from SimpleBADLib.evaluation.lesions import Lesions
from SimpleBADLib.evaluation.matching import Detections, match
from SimpleBADLib.evaluation.ranking import rank
from SimpleBADLib.findings.outlines import resampled
from SimpleBADLib.io.grids import Grid
from SimpleBADLib.io.images import grid_of, read_image

HEADER = ("studies", "AP", "Dice", "F1", "sensitivity", "false findings", "first true", "volume error")


@dataclass
class Scored:
    findings: list
    ap: float = np.nan
    dice: float = np.nan
    f1: float = np.nan
    sensitivity: float = np.nan
    false: float = np.nan
    first: bool = False
    volumes: tuple = ()
    enhancing_dice: float = np.nan


def in_template(result, image):
    """An image of a result, with its grid in template points."""
    grid, to_patient = grid_of(image), np.array(result.record.transforms[result.record.reference])
    return sitk.GetArrayFromImage(image), Grid(grid.size, np.linalg.inv(to_patient) @ grid.to_world)


def lesions_in(result, mask_file, drawn_on):
    values, grid = read_image(mask_file)
    transforms = result.record.transforms
    to_mask = np.array(transforms.get(drawn_on, transforms[result.record.reference]))
    return Lesions.of(values > 0, grid, to_mask, model_grid(2))


def on_mask(result, image, lesions, order):
    values, grid = in_template(result, image)
    return resampled(values, grid.to_index, lesions.grid, order)


def score(study, enhancing_masks=None, drawn_on=None, **options):
    result = SimpleBADLib.examine(study, **options)
    if not study.mask:
        return Scored(result.findings)
    lesions = lesions_in(result, study.mask, drawn_on or study.covariates.get("mask_on"))
    scores = torch.from_numpy(on_mask(result, result.maps["fused"], lesions, 1))
    strengths = np.array([finding.strength for finding in result.findings])
    matches, dice, volume_ml = match(Detections(*in_template(result, result.labels), strengths), 0, lesions)
    scored = Scored(result.findings, rank(scores.flatten(), torch.from_numpy(lesions.inside).flatten()).ap, dice)
    scored.f1, scored.sensitivity, scored.false = matches.f1(0), matches.sensitivity(0), matches.false_findings(0)
    scored.first, scored.volumes = matches.first_is_true(0), (lesions.volumes_ml.sum(), volume_ml)
    if enhancing_masks and read_image(file := enhancing_masks / f"{study.id}.nii.gz")[0].any():
        truth = lesions_in(result, file, "T1ce")
        found = on_mask(result, result.image("enhancing.nii.gz"), truth, 0) > 0
        scored.enhancing_dice = 2 * (found & truth.inside).sum() / (found.sum() + truth.inside.sum())
    return scored


def score_all(source, sequences=None, **options):
    studies = SimpleBADLib.inspect(source)
    if sequences:
        studies = [replace(study, images={name: study.images[name] for name in sequences}) for study in studies]
    return [score(study, **options) for study in studies]


def row_of(scored):
    """The columns of `HEADER`, over the studies with a mask."""
    patients = [study for study in scored if study.volumes]
    means = (np.nanmean([getattr(study, name) for study in patients]) for name in ("ap", "dice", "f1", "sensitivity"))
    return (
        len(patients),
        *(f"{mean:.3f}" for mean in means),
        f"{np.mean([study.false for study in patients]):.1f}",
        f"{sum(study.first for study in patients)} of {len(patients)}",
        f"{median_error(np.array([study.volumes for study in patients])):.0%}",
    )


def findings_per_healthy(scored):
    return float(np.mean([len(study.findings) for study in scored if not study.volumes]))


def enhancing_dice(scored):
    return float(np.nanmean([study.enhancing_dice for study in scored]))

"""What each step of `fused` is worth without a model, on training tables alone."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch

import SimpleBADLib
from SimpleBADLib.alignment.aligned_study import AlignedStudy, load_study
from SimpleBADLib.alignment.placing import locate
from SimpleBADLib.alignment.resampling import resample_volumes
from SimpleBADLib.alignment.skull import skull_grid
from SimpleBADLib.core.options import ExamineOptions
from SimpleBADLib.evaluation.lesions import Lesions
from SimpleBADLib.evaluation.matching import Detections, match
from SimpleBADLib.evaluation.ranking import rank
from SimpleBADLib.findings.detection import outlined
from SimpleBADLib.findings.outlines import label_image
from SimpleBADLib.io.grids import Grid
from SimpleBADLib.io.masks import read_study_mask
from SimpleBADLib.methods.fused.head import on_skull_box, template_anatomy
from SimpleBADLib.methods.fused.method import Fused
from SimpleBADLib.methods.fused.settings import DEFAULTS, USUAL_THRESHOLD
from SimpleBADLib.pipeline import Pipeline

from ..template_heads import CPU, in_template, without_a_model
from .implants import with_mass
from .timing import table

ON_REQUEST = True
VARIANTS = {
    "the defaults": {},
    "no deformable refinement": {"warp_steps": 0},
    "no bias field": {"bias_order": 0},
    "not the patient's own surface": {"own_surface": False},
    "one spread for the whole brain": {"local_spread": 0},
    "no allowance for CSF": {"csf_allowance": 0},
    "sulci not removed": {"without_sulci": False},
    "no mirror": {"mirror": 0},
    "no broad support": {"support_mm": 0},
    "all sequences and signs alike": {"signed": False},
    "no FLAIR evidence": {"flair": False},
    "cortex not followed": {"follow_cortex": False},
    "no zones of normal brightness": {"bright_zones": False},
    "no gain for several plaques": {"load_gain": 0},
    "no masses": {"masses": False},
}


@dataclass(eq=False)
class Case:
    aligned: AlignedStudy
    lesion: np.ndarray
    grid: Grid  # of the lesion, in template points

    @property
    def spacing(self):
        return 1 if self.grid.spacing.min() < 1.5 else 2


@cache
def pipeline():
    return Pipeline.of(ExamineOptions(), CPU)


def labelled(study):
    aligned, mask = pipeline().align(load_study(study)), read_study_mask(study)
    to_mask = locate(mask.path, mask.grid, mask.drawn_on, aligned).transform
    return Case(aligned, mask.inside, Grid(mask.grid.size, np.linalg.inv(to_mask) @ mask.grid.to_world))


def on_the_box(study):
    aligned = pipeline().align(load_study(study))
    return on_skull_box(aligned.scans, aligned.alignment.transforms, CPU)


def implanted(t1, seed):
    scans, share = with_mass(t1, template_anatomy(CPU), seed)
    return Case(in_template({"T1": scans[0]}), (share > 0.5).numpy(), skull_grid(2))


def measures(case, method):
    """AP, Dice, lesion F1 and false findings."""
    study = without_a_model(case.aligned, case.spacing)
    found = method.score(study)
    scores = resample_volumes(found.volume[None], study.region.grid, case.grid, np.eye(4))[0].nan_to_num()
    lesion = torch.from_numpy(case.lesion)
    counted = (scores > 0) | lesion
    clusters = outlined(found, study)
    labels = label_image({number: cluster.outline for number, cluster in enumerate(clusters, 1)}, case.grid)
    detections = Detections(labels, case.grid, np.array([cluster.strength for cluster in clusters]))
    lesions = Lesions.of(case.lesion, case.grid, np.eye(4), study.region.grid)
    matches, dice, _ = match(detections, USUAL_THRESHOLD, lesions)
    precision = rank(scores[counted], lesion[counted]).ap
    return precision, dice, matches.f1(USUAL_THRESHOLD), matches.false_findings(USUAL_THRESHOLD)


def run(data):
    def training(name):
        return SimpleBADLib.inspect(data / name / "train.csv")

    sets = {
        "clinical-ms": (map(labelled, training("clinical-ms")), ("AP", "Dice", "F1", "false")),
        "glioma": (map(labelled, training("glioma")[::2]), ("AP", "Dice", "", "false")),
        "lgg": (map(labelled, training("lgg")[::4]), ("AP",)),
        "T1 masses": ((implanted(on_the_box(study), seed) for seed, study in enumerate(training("ixi")[:16])), ("AP",)),
    }
    methods, columns = [Fused(settings=replace(DEFAULTS, **change)) for change in VARIANTS.values()], {}
    for name, (cases, shown) in sets.items():
        means = np.mean([[measures(case, method) for method in methods] for case in cases], axis=0)
        columns |= {f"{name} {measure}": means[:, index].tolist() for index, measure in enumerate(shown) if measure}
    table("Ablation of fused, on training tables", ("", *columns), list(zip(VARIANTS, *columns.values(), strict=True)))

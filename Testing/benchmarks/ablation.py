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
from SimpleBADLib.alignment.template import template_region
from SimpleBADLib.core.options import ExamineOptions
from SimpleBADLib.evaluation.lesions import Lesions
from SimpleBADLib.evaluation.matching import Detections, match
from SimpleBADLib.evaluation.ranking import rank
from SimpleBADLib.findings.detection import outlined
from SimpleBADLib.findings.outlines import label_image
from SimpleBADLib.io.grids import Grid
from SimpleBADLib.io.masks import read_study_mask
from SimpleBADLib.methods.fused.examination import examine
from SimpleBADLib.methods.fused.head import in_skull_box, on_skull_box, template_anatomy
from SimpleBADLib.methods.fused.method import Fused
from SimpleBADLib.methods.fused.settings import DEFAULTS, USUAL_THRESHOLD
from SimpleBADLib.pipeline import Pipeline

from ..template_heads import CPU, in_template, without_a_model
from .hosts import BLOOD, GRID, OEDEMA, Host
from .implants import with_mass
from .timing import table

ON_REQUEST = True
# The change of settings, by what it alters: the fitted head, any evidence, or the evidence of one sequence.
OF_THE_HEAD = {
    "no deformable refinement": {"warp_steps": 0},
    "no bias field": {"bias_order": 0},
    "not the patient's own surface": {"own_surface": False},
    "one spread for the whole brain": {"local_spread": 0},
    "no allowance for CSF": {"csf_allowance": 0},
    "sulci not removed": {"without_sulci": False},
}
OF_ANY_SEQUENCE = {
    "no tissue evidence": {"tissue": False},
    "no mirror": {"mirror": 0},
    "no broad support": {"support_mm": 0},
    "all sequences and signs alike": {"signed": False},
    "no spots": {"spot_weight": 0},
}
OF_ONE_SEQUENCE = {
    "FLAIR": {
        "no FLAIR evidence": {"flair": False},
        "cortex not followed": {"follow_cortex": False},
        "no zones of normal brightness": {"bright_zones": False},
        "no gain for several plaques": {"load_gain": 0},
        "no solid lesions": {"solid": False},
        "no masses": {"masses": False},
    },
    "DWI": {"no diffusion evidence": {"diffusion": False}},
    "T1ce": {"no enhancement evidence": {"enhancement": False}},
}
MEASURES = ("AP", "Dice", "F1", "false")


@dataclass(frozen=True, eq=False)
class WithFittedHead(Fused):
    """Spares the fit for settings that do not change it."""

    fitted: tuple = ()

    def _examine(self, study, region):
        head, skull = replace(self.fitted[0], settings=self.settings), self.region_read(study, region)
        return head, examine(head, in_skull_box(study.values_in(skull), skull.spacing))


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


def labelled(study, drawn_on=None):
    aligned, mask = pipeline().align(load_study(study)), read_study_mask(study)
    to_mask = locate(mask.path, mask.grid, drawn_on or mask.drawn_on, aligned).transform
    return Case(aligned, mask.inside, Grid(mask.grid.size, np.linalg.inv(to_mask) @ mask.grid.to_world))


def on_the_box(study):
    aligned = pipeline().align(load_study(study))
    return on_skull_box(aligned.scans, aligned.alignment.transforms, CPU)


def implanted(t1, seed):
    scans, share = with_mass(t1, template_anatomy(CPU), seed)
    return Case(in_template({"T1": scans[0]}), (share > 0.5).numpy(), skull_grid(2))


def hosting(folder, lesions_in):
    """A real head with the (shape, signal) pairs that `lesions_in` gives for it."""
    aligned = pipeline().align(load_study(SimpleBADLib.inspect(folder)[0]))
    host = Host({name: (scan.values, scan.grid) for name, scan in aligned.scans.items()}, aligned.alignment.transforms)
    lesions = lesions_in(host)
    implanted_scans = host.with_lesions(*lesions)
    scans = {
        name: replace(scan, values=implanted_scans[name][0].astype(np.float32)) for name, scan in aligned.scans.items()
    }
    aligned = replace(aligned, loaded=replace(aligned.loaded, scans=scans), _resampled={})
    yield Case(aligned, np.any([shape for shape, _ in lesions], 0), GRID)


def at_the_surface(host):
    collection = host.subdural_collection()
    return [(np.any(host.cortical_lesions(6, collection), 0), OEDEMA), (collection, BLOOD)]


def nodules(host):
    balls = host.balls((host.depth > 6) & (host.grey | host.white), 4, 20, np.zeros(GRID.shape, bool))
    return [(np.any(balls, 0), {"T1ce": 1.9})]


def measures(case, method):
    """Those of `MEASURES`."""
    study = without_a_model(case.aligned, case.spacing)
    found = method.score(study)
    scores = resample_volumes(found.volume[None], study.region.grid, case.grid, np.eye(4))[0].nan_to_num()
    clusters = outlined(found, study)
    labels = label_image({number: cluster.outline for number, cluster in enumerate(clusters, 1)}, case.grid)
    detections = Detections(labels, case.grid, np.array([cluster.strength for cluster in clusters]))
    lesions = Lesions.of(case.lesion, case.grid, np.eye(4), study.region.grid)
    matches, dice, _ = match(detections, USUAL_THRESHOLD, lesions)
    precision = rank(scores.flatten(), torch.from_numpy(case.lesion).flatten()).ap
    return precision, dice, matches.f1(USUAL_THRESHOLD), matches.false_findings(USUAL_THRESHOLD)


def variants_of(case):
    """By variant, its measures."""
    fitted = Fused()._examine(case.aligned, template_region("brain", case.spacing))

    def refitted(change):
        return measures(case, Fused(settings=replace(DEFAULTS, **change)))

    def rescored(change):
        return measures(case, WithFittedHead(settings=replace(DEFAULTS, **change), fitted=fitted))

    rows = {"the defaults": (usual := rescored({}))}
    rows |= {name: refitted(change) for name, change in OF_THE_HEAD.items()}
    rows |= {name: rescored(change) for name, change in OF_ANY_SEQUENCE.items()}
    for sequence, variants in OF_ONE_SEQUENCE.items():
        has_it = sequence in case.aligned.scans
        rows |= {name: rescored(change) if has_it else usual for name, change in variants.items()}
    return rows


def run(data):
    def training(name):
        return SimpleBADLib.inspect(data / name / "train.csv")

    def without_flair(study):
        return labelled(replace(study, images={name: study.images[name] for name in ("T1", "T1ce")}))

    strokes = [*training("stroke"), *SimpleBADLib.inspect(data / "native/stroke")]
    sets = {
        "clinical-ms": (map(labelled, training("clinical-ms")), MEASURES),
        "stroke": ((labelled(study, "DWI") for study in strokes), ("AP", "false")),
        "glioma": (map(labelled, training("glioma")[::3]), ("AP", "Dice", "false")),
        "T1 and T1ce": (map(without_flair, training("glioma")[::4]), ("AP",)),
        "lgg": (map(labelled, training("lgg")[::7]), ("AP",)),
        "T1 masses": ((implanted(on_the_box(study), seed) for seed, study in enumerate(training("ixi")[:12])), ("AP",)),
        "surface": (hosting(data / "normal-looking/flair", at_the_surface), ("F1",)),
        "nodules": (hosting(data / "normal-looking/contrast", nodules), ("F1",)),
    }
    columns = {}
    for name, (cases, shown) in sets.items():
        by_case = [variants_of(case) for case in cases]
        variants, means = list(by_case[0]), np.mean([list(rows.values()) for rows in by_case], axis=0)
        columns |= {f"{name} {measure}": means[:, MEASURES.index(measure)].tolist() for measure in shown}
    table("Ablation of fused, on training tables", ("", *columns), list(zip(variants, *columns.values(), strict=True)))

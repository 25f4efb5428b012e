"""What each idea in `fused` is worth, by cross-validation on the training tables alone."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

import SimpleBADLib
from SimpleBADLib.alignment.aligned_study import load_study
from SimpleBADLib.alignment.aligning import align
from SimpleBADLib.alignment.masks import mask_in_region
from SimpleBADLib.alignment.placing import locate
from SimpleBADLib.alignment.skull import inside_skull
from SimpleBADLib.evaluation.ranking import rank
from SimpleBADLib.io.masks import read_study_mask
from SimpleBADLib.methods.fused.examination import Scoring, examine
from SimpleBADLib.methods.fused.settings import DEFAULTS
from SimpleBADLib.methods.fused.site import SiteSums
from SimpleBADLib.methods.fused.study import in_skull_box, template_anatomy
from SimpleBADLib.methods.fused.volumes import blur

from .implants import with_mass, with_plaques
from .timing import table

ON_REQUEST = True
CPU, FOLDS = torch.device("cpu"), 4
# Those that need the studies examined again, and those that only weigh the deviations differently.
EXAMINING = {
    "no deformable refinement": {"warp_steps": 0},
    "no bias field": {"bias_order": 0},
    "one spread for the whole brain": {"local_spread": 0},
    "no allowance for fluid": {"csf_allowance": 0},
    "sulci not removed": {"without_sulci": False},
}
WEIGHING = {
    "no broad support": {"support_mm": 0},
    "all sequences and signs alike": {"signed": False},
    "no mirror": {"mirror": 0},
    "no spots": {"spot_weight": 0},
}


@dataclass(eq=False)
class Case:
    sequences: list
    scans: torch.Tensor
    lesion: torch.Tensor
    counted: torch.Tensor | None = None


def aligned(study):
    loaded, region = load_study(study), inside_skull(2)
    with tempfile.TemporaryDirectory() as pictures:
        aligned_study = align(loaded, "torch", CPU, Path(pictures))
    sequences, values = aligned_study.sequences, aligned_study.values_in(region)
    lesion = torch.zeros_like(values[0])
    if mask := read_study_mask(study):
        lesion = mask_in_region(mask, locate(mask.path, mask.grid, None, aligned_study).transform, region, CPU)
    return Case(sequences, in_skull_box(values, 2), in_skull_box(lesion[None], 2)[0].nan_to_num() > 0.5)


def near(lesion, sigma_mm):
    return blur(lesion.float(), sigma_mm) > 0.02


def cohorts_of(data):
    """Each cohort's training heads, and by name the sets of cases that are scored, one case for each head."""
    glioma, lgg, ixi = (
        [aligned(study) for study in SimpleBADLib.inspect(data / name / "train.csv")[which]]
        for name, which in (("glioma", slice(None)), ("lgg", slice(None, None, 2)), ("ixi", slice(32)))
    )
    anatomy, plaques, masses = template_anatomy(CPU), [], []
    for seed, host in enumerate(glioma):
        scans, share = with_plaques(host.scans, anatomy, tumour := near(host.lesion, 6), seed)
        plaques.append(Case(host.sequences, scans, share > 0.5, ~tumour))
    for seed, host in enumerate(ixi):
        scans, share = with_mass(host.scans, anatomy, seed)
        masses.append(Case(host.sequences, scans, share > 0.5))
    return [(glioma, {"glioma": glioma, "plaques": plaques}), (lgg, {"lgg": lgg}), (ixi, {"T1 masses": masses})]


def precision(case, examination, norms, settings):
    scores = Scoring(examination, norms, range(len(case.sequences)), settings).map(2).nan_to_num()
    counted = ((scores > 0) | case.lesion) & (True if case.counted is None else case.counted)
    return rank(scores[counted], case.lesion[counted]).ap


def cross_validated(hosts, sets, examining, variants):
    """By variant and set, the mean AP. A variant is its settings, and whether it has the site's norms."""
    cases = dict.fromkeys([*hosts, *(case for own in sets.values() for case in own)])
    seen = {case: examine(case.scans, case.sequences, 2, template_anatomy(CPU), examining)[0] for case in cases}
    precisions = {(variant, name): [] for variant in variants for name in sets}
    for fold in range(FOLDS):
        sums = SiteSums(len(hosts[0].sequences), hosts[0].lesion.shape, CPU)
        for host in (host for index, host in enumerate(hosts) if index % FOLDS != fold):
            sums.add(seen[host].deviations, range(len(host.sequences)), ~near(host.lesion, 3))
        norms = sums.norms(examining)
        for (variant, name), own in precisions.items():
            settings, with_norms = variants[variant]
            own += [
                precision(case, seen[case], norms if with_norms else None, settings) for case in sets[name][fold::FOLDS]
            ]
    return {key: float(np.mean(own)) for key, own in precisions.items()}


def run(data):
    results = {}
    usual = {"the defaults": (DEFAULTS, True), "no model": (DEFAULTS, False)}
    usual |= {name: (replace(DEFAULTS, **change), True) for name, change in WEIGHING.items()}
    for hosts, sets in cohorts_of(data):
        results |= cross_validated(hosts, sets, DEFAULTS, usual)
        for name, change in EXAMINING.items():
            results |= cross_validated(hosts, sets, settings := replace(DEFAULTS, **change), {name: (settings, True)})
    variants, sets = (list(dict.fromkeys(names)) for names in zip(*results, strict=True))
    rows = [(variant, *(results[variant, name] for name in sets)) for variant in variants]
    table(f"Ablation of fused: AP on the training tables, in {FOLDS} folds", ("", *sets), rows)

"""How many scans a site model needs: masses implanted in `ixi` training heads, against models of the other heads."""

import numpy as np
import torch

import SimpleBADLib
from SimpleBADLib.alignment.normalisation import standardise_
from SimpleBADLib.evaluation.ranking import rank
from SimpleBADLib.methods.cohort import TensorCohort
from SimpleBADLib.methods.fused.head import Head, on_skull_box, template_anatomy
from SimpleBADLib.methods.fused.method import Fused
from SimpleBADLib.methods.fused.settings import DEFAULTS
from SimpleBADLib.methods.fused.site import SiteSums
from SimpleBADLib.methods.statistical import fit_statistics

from ..template_heads import CPU, scan_of
from .ablation import implanted, measures, on_the_box
from .timing import table

ON_REQUEST = True
SIZES, HELD_OUT = (5, 10, 20, 40, 57), 24


def run(data):
    heads = [on_the_box(study) for study in SimpleBADLib.inspect(data / "ixi" / "train.csv")]
    cases, hosts = [implanted(t1, seed) for seed, t1 in enumerate(heads[-HELD_OUT:])], heads[:-HELD_OUT]
    brain, in_place = template_anatomy(CPU).distance < 0, {"T1": np.eye(4)}
    values = [standardise_(on_skull_box(case.aligned.scans, in_place, CPU)[:, brain]) for case in cases]

    def precision(norms):
        return float(np.mean([measures(case, Fused(norms))[0] for case in cases]))

    rows, sums = [(0, precision(None), "-")], SiteSums(1, brain.shape, CPU)
    for size, t1 in enumerate(hosts, 1):
        sums.add(Head.of({"T1": scan_of(t1[0])}, in_place, CPU).deviations, [0], torch.ones_like(brain))
        if size in SIZES:
            cohort = TensorCohort(torch.stack([standardise_(host[:, brain]) for host in hosts[:size]]))
            baseline = fit_statistics(cohort, ["bm"])[1]["bm"]
            precisions = [
                rank(baseline.score_values(own, [0]).nan_to_num(), torch.from_numpy(case.lesion)[brain]).ap
                for own, case in zip(values, cases, strict=True)
            ]
            rows.append((size, precision(sums.norms(DEFAULTS)), float(np.mean(precisions))))
    table(f"AP of {HELD_OUT} implanted masses, by the size of the model", ("studies", "fused", "BM"), rows)

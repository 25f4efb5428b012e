"""How many scans a site model needs: masses implanted in `ixi` training heads, against models of the other heads."""

import numpy as np
import torch

import SimpleBADLib
from SimpleBADLib.alignment.normalisation import standardise_
from SimpleBADLib.evaluation.ranking import rank
from SimpleBADLib.methods.cohort import TensorCohort
from SimpleBADLib.methods.fused.examination import examine
from SimpleBADLib.methods.fused.settings import DEFAULTS
from SimpleBADLib.methods.fused.site import SiteSums
from SimpleBADLib.methods.fused.study import template_anatomy
from SimpleBADLib.methods.statistical import fit_statistics

from .ablation import CPU, Case, aligned, precision
from .implants import with_mass
from .timing import table

ON_REQUEST = True
SIZES, HELD_OUT = (5, 10, 20, 40, 57), 24


def run(data):
    heads, anatomy = (
        [aligned(study) for study in SimpleBADLib.inspect(data / "ixi" / "train.csv")],
        template_anatomy(CPU),
    )
    implanted = [with_mass(head.scans, anatomy, seed) for seed, head in enumerate(heads[-HELD_OUT:])]
    cases, hosts = [Case(["T1"], scans, share > 0.5) for scans, share in implanted], heads[:-HELD_OUT]
    seen = {case: examine(case.scans, case.sequences, 2, anatomy)[0] for case in (*hosts, *cases)}
    brain = anatomy.distance < 0
    values = {case: standardise_(case.scans[:, brain]) for case in seen}
    rows = [(0, float(np.mean([precision(case, seen[case], None, DEFAULTS) for case in cases])), "-")]
    for size in SIZES:
        sums = SiteSums(1, brain.shape, CPU)
        for host in hosts[:size]:
            sums.add(seen[host].deviations, [0], ~host.lesion)
        norms = sums.norms(DEFAULTS)
        _, fitted = fit_statistics(TensorCohort(torch.stack([values[host] for host in hosts[:size]])), ["bm"])
        baseline = [
            rank(fitted["bm"].score_values(values[case], [0]).nan_to_num(), case.lesion[brain]).ap for case in cases
        ]
        fused = [precision(case, seen[case], norms, DEFAULTS) for case in cases]
        rows.append((size, float(np.mean(fused)), float(np.mean(baseline))))
    table(f"AP in the brain of {HELD_OUT} implanted masses, by the size of the model", ("studies", "fused", "BM"), rows)

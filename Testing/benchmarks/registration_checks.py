"""Each sequence registered on its own, two people's scans in one study, and contrast told from the image."""

import itertools
from collections import Counter

import numpy as np
import torch

from SimpleBADLib.alignment.aligned_study import load_study
from SimpleBADLib.alignment.aligning import align
from SimpleBADLib.alignment.contrast import are_after_contrast, enhancement
from SimpleBADLib.alignment.registration import register_study
from SimpleBADLib.alignment.samples import displacement_mm
from SimpleBADLib.core.errors import InputError
from SimpleBADLib.io.cohorts.tables import read_table
from SimpleBADLib.io.study import Study

from .timing import table

ON_REQUEST = True
CPU = torch.device("cpu")


def _aligned(study):
    try:
        return align(load_study(study), "torch", CPU)
    except InputError as refusal:
        return str(refusal)


def _alone(studies, counts):
    """Gives how far each sequence on its own lies from where its whole study puts it."""
    apart = []
    for study in studies:
        if isinstance(whole := _aligned(study), str):
            print(f"{study.id} was refused: {whole}")
            continue
        counts["accepted"] += len(whole.scans) == len(study.images)
        counts["doubted"] += any(notice.code == "identity_in_doubt" for notice in whole.notices)
        for name, scan in whole.scans.items():
            is_reference = name == whole.alignment.reference
            own = (whole.alignment if is_reference else register_study({name: scan}, "torch", CPU)).passed.get(name)
            counts.update(images=1, passed=int(own is not None))
            if own is not None and not is_reference:
                apart.append(displacement_mm(own, whole.alignment.transforms[name]))
            if own is not None and name in ("T1", "T1ce"):
                (after,), in_doubt = are_after_contrast([enhancement(scan, own)])
                counts.update(singles=1, single_right=int(after == (name == "T1ce")), single_doubt=int(in_doubt))
        if "T1ce" in whole.scans:
            scores = [enhancement(whole.scans[name], whole.alignment.transforms[name]) for name in ("T1", "T1ce")]
            counts.update(pairs=1, pair_right=int(are_after_contrast(scores)[0] == [False, True]))
    return apart or [np.nan]


def _mixed(studies, counts):
    """Each study with the next, by turns in each pair of their sequences."""
    studies = [study for study in studies if len(study.images) > 1]
    for turn, (one, other) in enumerate(zip(studies, studies[1:] + studies[:1], strict=True)):
        kinds = list(itertools.combinations(one.images, 2))
        first, second = kinds[turn % len(kinds)]
        outcome = _aligned(Study("mixed", {first: one.images[first], second: other.images[second]}))
        counts.update(mixed=1, caught=int(isinstance(outcome, str) and "two people" in outcome))


def run(data):
    alone, people, contrast = [], [], []
    for split, cohort in itertools.product(("train", "test"), ("glioma", "lgg", "clinical-ms", "ixi")):
        studies, counts, name = read_table(data / cohort / f"{split}.csv").studies, Counter(), f"{cohort}, {split}"
        apart = _alone(studies, counts)
        _mixed(studies, counts)
        alone.append((name, counts["images"], counts["passed"], np.median(apart), max(apart)))
        people.append((name, len(studies), *(counts[key] for key in ("accepted", "doubted", "mixed", "caught"))))
        keys = "singles", "single_right", "single_doubt", "pairs", "pair_right"
        contrast.append((name, *(counts[key] for key in keys)))
    table("Each sequence on its own", ("set", "images", "passed", "median mm from its study's", "most"), alone)
    table("One patient", ("set", "true studies", "accepted whole", "warned", "mixed pairs", "refused"), people)
    table("Contrast from the image", ("set", "T1s", "right", "doubtful", "pairs", "right"), contrast)

"""Aligns the prior exam to the current one directly, and tells whether the two show one person."""

from dataclasses import dataclass

import numpy as np
import torch

from ...alignment import torch_engine
from ...alignment.aligned_study import AlignedStudy
from ...alignment.identity import Identity, identity_of
from ...alignment.optimiser import about
from ...alignment.problem import Problem
from ...alignment.pyramid import Pyramid
from ...alignment.quality import check
from ...alignment.samples import brain_centre
from ...io.grids import apply


@dataclass(frozen=True, eq=False)
class Registration:
    sequence: str  # that it was made on
    to_prior: np.ndarray  # from the current exam's template points to the prior's. In the patient, it is rigid.
    problem: str  # why its check failed, if it did
    identity: Identity

    @property
    def passed(self) -> bool:
        return not self.problem and self.identity is not Identity.DIFFERENT


def register_directly(then: AlignedStudy, now: AlignedStudy, sequence: str, device: torch.device) -> Registration:
    """It starts from where each exam's own alignment to the template has put it, and so any pose will do."""
    to_then, to_now = (exam.alignment.transforms[sequence] for exam in (then, now))
    by_template, centre = to_then @ np.linalg.inv(to_now), apply(to_now, brain_centre())
    left, _, right = np.linalg.svd(by_template[:3, :3])
    earlier, later = (Pyramid(exam.scans[sequence], device) for exam in (then, now))
    problem = Problem.to_reference(earlier, later, to_now)
    motion = torch_engine.solve(problem, about(centre, left @ right, apply(by_template, centre) - centre))
    identity = identity_of(sequence, later, to_now, sequence, earlier, motion @ to_now)
    return Registration(sequence, np.linalg.inv(to_then) @ motion @ to_now, check(problem, motion).problem, identity)

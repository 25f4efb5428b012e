"""One registration to solve: a scan to the template, or a scan to its study's reference."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from ..io.grids import affine, apply
from .edges import Edges
from .information import Samples
from .optimiser import about
from .pyramid import RESOLUTIONS_MM, Pyramid
from .samples import brain_centre, reference_samples, template_samples

_TILT_DEGREES, _ANY_POSE_TILT_DEGREES = 15, 25
_ADULT_SCALE, _CHILD_SCALE = 0.93, 0.7  # the template is a large adult
_MANUAL_SCALES, _MANUAL_ERROR_MM = (1.0, 0.9), 12
_SIX_WAYS = np.vstack([np.eye(3), -np.eye(3)])


@dataclass(frozen=True, eq=False)
class Problem:
    """Its solution takes the fixed side's points to the moving scan's."""

    moving: Pyramid
    samples: dict[int, Samples]  # by resolution
    reference: Pyramid | None  # None for the template
    from_template: np.ndarray  # takes template points to the fixed side's

    @classmethod
    def to_template(cls, moving: Pyramid) -> "Problem":
        device = moving.levels[RESOLUTIONS_MM[0]].bins.device
        return cls(moving, {mm: template_samples(mm, device) for mm in RESOLUTIONS_MM}, None, np.eye(4))

    @classmethod
    def to_reference(cls, moving: Pyramid, reference: Pyramid, from_template: np.ndarray) -> "Problem":
        samples = {mm: reference_samples(reference, from_template, mm) for mm in RESOLUTIONS_MM}
        return cls(moving, samples, reference, from_template)

    @property
    def rigid(self) -> bool:
        return self.reference is not None

    @cached_property
    def edges(self) -> Edges:
        """For a match to the template."""
        return Edges(self.moving)

    def starts(self, any_pose: bool) -> np.ndarray:
        """(n, 4, 4) guesses: the brain's centre at each landmark, under the poses that heads are scanned in."""
        if any_pose:  # such as under a header with the wrong patient position
            tilts = Rotation.from_rotvec(np.vstack([np.zeros(3), _SIX_WAYS]) * _ANY_POSE_TILT_DEGREES, degrees=True)
            turns = [tilt @ turn for tilt in tilts.as_matrix() for turn in Rotation.create_group("O").as_matrix()]
        else:
            pitches = (-1, 0, 1) if self.rigid else (-2, -1, 0, 1, 2)
            poses = [(pitch, *lean) for pitch in pitches for lean in ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))]
            turns = list(_tilted(poses))
        centre = apply(self.from_template, brain_centre())
        targets = self.moving.landmarks
        if self.reference:
            targets = np.vstack([targets[:2] + centre - self.reference.landmarks[:2], centre])
        scales = (1.0,) if self.rigid else (_ADULT_SCALE, _CHILD_SCALE) if any_pose else (_ADULT_SCALE,)
        guesses = itertools.product(turns, targets, scales)
        return np.stack([about(centre, turn * scale, target - centre) for turn, target, scale in guesses])

    def starts_around(self, start: np.ndarray) -> np.ndarray:
        """(n, 4, 4) guesses near a rough transform, such as one set by hand."""
        centre = apply(self.from_template, brain_centre())
        turns = _tilted(list(itertools.product((-1, 0, 1), repeat=3)))
        turned = [start @ about(centre, turn * scale) for turn in turns for scale in _MANUAL_SCALES]
        return np.concatenate([turned, *(self.displaced(transform, _MANUAL_ERROR_MM) for transform in turned)])

    def displaced(self, transform: np.ndarray, distance_mm: float) -> np.ndarray:
        """(6, 4, 4): the transform shifted each way along each axis."""
        return np.stack([transform @ affine(np.eye(3), shift) for shift in distance_mm * _SIX_WAYS])


def _tilted(steps: Sequence[tuple[int, ...]]) -> np.ndarray:
    return Rotation.from_euler("xyz", _TILT_DEGREES * np.array(steps), degrees=True).as_matrix()

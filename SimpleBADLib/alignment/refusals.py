"""Studies that register, and would still give a map of the wrong side or the wrong person."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial.transform import Rotation

from ..core.errors import InputError
from ..io.scans import Scan
from .identity import Identity
from .registration import Alignment

_USUAL_POSE = Rotation.from_euler("x", -12, degrees=True)  # of a head in its coil, against the template
_GREATEST_TURN_DEGREES = 67  # halfway between a head tilted by 45° and axes that were swapped


def _rotation(transform: np.ndarray) -> Rotation:
    left, _, right = np.linalg.svd(transform[:3, :3])
    return Rotation.from_matrix(left @ right)


def refuse_impossible_rotations(scans: Mapping[str, Scan], alignment: Alignment) -> None:
    """A mirrored head fits the template as well as a turned one, so under a wrong header the side is unknown."""
    reference = alignment.reference
    for name, transform in alignment.passed.items():
        expected = _USUAL_POSE if name == reference else _rotation(alignment.transforms[reference])
        if (degrees := np.degrees((_rotation(transform) * expected.inv()).magnitude())) > _GREATEST_TURN_DEGREES:
            against = "the pose that its header gives" if name == reference else reference
            raise InputError(
                f"The head in {name} ({scans[name].path}) is turned by {degrees:.0f}° against {against}, which no head "
                "coil allows. So the header does not fit the voxels, and left and right are unknown. Convert it again "
                "from the DICOM files. If you are sure that the head is only turned and not mirrored, give a starting "
                "transform with --start FILE or in a cohort table's 'start' column."
            )


def refuse_two_people(scans: Mapping[str, Scan], alignment: Alignment) -> None:
    reference = alignment.reference
    for name, identity in alignment.identities.items():
        if identity is Identity.DIFFERENT:
            raise InputError(
                f"{name} ({scans[name].path}) and {reference} ({scans[reference].path}) seem to show two people: their "
                "sulci do not match. Check that both are this patient's, and that neither is mirrored. If they are "
                "right, as they may be after severe motion, add --same-patient."
            )

"""Sets a scan's contrast for the brain. Slicer's automatic window washes out a skull-stripped scan, lesions and all."""

import numpy as np
import slicer

from . import geometry, template_outline
from .nodes import Volume
from .result import Result

_DEPTH_MM = 4
_EVERY = 11  # of the template's voxels
_QUANTILES = (0.005, 0.5, 0.999)
_HIGHEST_BLACK, _WHITE = 0.25, (1.8, 3.0)  # times the brain's median. A very bright tumour must not darken the brain.


def window_for_brain(result: Result, scan: Volume) -> None:
    """Leaves a window that the user has set."""
    display, from_maps = scan.GetScalarVolumeDisplayNode(), geometry.ijk_to_world(result.maps[result.method])
    if (
        not (display and display.GetAutoWindowLevel())
        or from_maps is None
        or (to_world := geometry.ijk_to_world(scan)) is None
    ):
        return
    brain, to_template = template_outline.brain_voxels(_DEPTH_MM)
    to_scan = np.linalg.inv(to_world) @ from_maps @ result.placements.template_to_maps @ to_template
    values = geometry.nearest_values(
        slicer.util.arrayFromVolume(scan), geometry.transform_points(to_scan, brain[::_EVERY])
    )
    if len(values := values[np.isfinite(values) & (values != 0)]):
        darkest, median, brightest = np.quantile(values, _QUANTILES)
        with slicer.util.NodeModify(display):
            display.SetAutoWindowLevel(False)
            display.SetWindowLevelMinMax(
                min(darkest, _HIGHEST_BLACK * median), np.clip(brightest, *np.multiply(_WHITE, median))
            )

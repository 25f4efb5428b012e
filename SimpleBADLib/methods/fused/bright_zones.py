"""Where a normal brain is bright on FLAIR, so that brightness there counts for less."""

import torch

from .head import Head
from .volumes import blur, ramp
from .zones import EVERYWHERE, Zone, zone_map

_PLATEAU = 1.5  # a zone is a Gaussian of this height, cut off at 1
_BLUR_MM = 1.5
# Each zone, with the share of evidence that is lost in it.
_ZONES = {
    Zone("cap of the frontal horn", (19, 29, 4), (5, 6, 8), _PLATEAU): 0.25,
    Zone("tip of the occipital horn", (19, -80, 5), (6, 10, 7), _PLATEAU): 0.25,
    Zone("band along the occipital horn", (31, -58, 4), (5, 12, 8), _PLATEAU): 0.25,
    Zone("choroid plexus", (20, -36, 12), (7, 5, 6), _PLATEAU): 0.25,
    Zone("posterior fossa, with its flow artefacts", (0, -50, -40), (35, 25, 14), _PLATEAU): 0.2,
}
_MIDLINE = Zone("septum, aqueduct and medial cortex", (0, 0, 0), (5, EVERYWHERE, EVERYWHERE), _PLATEAU)
_MIDLINE_LOSS = 0.6
# The pons and the corpus callosum cross the midline, and are not bright.
_TRACT_MM, _TRACT, _TRACT_LOSS = 2.0, (0.6, 0.85), 0.1


def zone_weights(head: Head, tissue: torch.Tensor) -> torch.Tensor:
    """(z, y, x) at 2 mm: 1 outside the zones. `tissue` is false in the patient's own CSF."""

    def inside(zone: Zone) -> torch.Tensor:
        return zone_map((zone,), tissue.device).clamp(max=1)

    others = torch.stack([1 - lost * inside(zone) for zone, lost in _ZONES.items()]).prod(0)
    others, midline = blur(torch.stack([others, inside(_MIDLINE)]).flatten(1)[:, head.in_template], _BLUR_MM)
    tract = ramp(blur(head.anatomy.tissues[0] * tissue, _TRACT_MM), *_TRACT)
    return others * (1 - midline * (_MIDLINE_LOSS + tract * (_TRACT_LOSS - _MIDLINE_LOSS)))

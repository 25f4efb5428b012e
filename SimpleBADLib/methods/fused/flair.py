"""The evidence that tissue is bright on FLAIR: plaques, solid lesions at the surface, and masses.

Brightness is in multiples of the patient's white matter. No other sequence is read, so none changes an outline.
"""

import torch

from ..evidence import Evidence
from .diffusion import has_infarct
from .flair_scan import LEAST_TISSUE, FlairScan
from .head import Head, flair_row
from .plaques import plaque_scores
from .tissue_evidence import supported
from .volumes import VOXEL_MM, blur, dilated, ramp
from .zones import EVERYWHERE, Zone, zone_map

BRIGHT_ON_FLAIR = "bright on FLAIR"

_USUAL_SPAN = 0.12  # from typical tissue to bright cortex
_SOLID_LIMITS, _SOLID_MM = (-1.0, 1.6), 1.7  # in such spans. The limit keeps a thin sheet of fat from counting.
_SOLID_STRENGTH = 4.6
# Normal cortex is brightest in the depth, as in the insula and the hippocampus, and above the skull's base.
_DEEP_MM, _LIMBIC = (-9.0, -14.0), 0.24  # the share of evidence that is lost there
_SKULL_BASE = (Zone("skull base", (0, 0, -45), (EVERYWHERE, EVERYWHERE, 25), 1.5),)
_AROUND_MM, _SOLID_FROM = 6.0, 0.6  # it starts this many spans above the tissue around it
_SOLID_SURFACE_MM = (1.0, -4.0)

# A mass has a core in which most of a wide neighbourhood deviates.
_DEVIATING_SD, _CORE_MM, _MOSTLY = 2.0, 5.0, 0.7
_MASS_REACH_MM, _NEAR_CORE = 8.0, (0.02, 0.08)
_MASS_EDGE = 0.33  # of the way from white matter to the core's brightness
_MASS_FOOT = 1.8
_MASS_BOOST, _BESIDE_CORE = 1.0, (0.08, 0.28)  # so that its margin ranks above plaques elsewhere
_LARGE_CORE_ML = (8.0, 20.0)  # scattered spots beside such a mass, or an infarct, are no sign of many plaques
_BESIDE_MASS = 0.15  # the share of their evidence that is lost, since most are caps and bands at the ventricles

# A voxel's level is its brightness as a share of the lesion's nearby peak.
_PEAK_MM, _BRIGHTEST_PEAK, _FAINTEST_PEAK = 7.0, 2.3, 1.3
_NEXT_SLICE = 0.25  # the weight of a peak in an adjacent thick slice
_EDGE, _SPREADING_LEVEL = 0.45, 0.4
_BRIGHTNESS, _KEPT_PER_MM = (1.2, 1.45), (0.8, 0.99)  # a score spreads far through what is bright, and not into a haze
_PROFILE = (-0.1, 0.85)  # the levels between which a voxel gets from none to all of its lesion's score
# For thin slices, and for thick ones, which would count a faint haze at their full thickness:
_SPREAD_MM = (8.0, 1.5)
_FOOT = (2.3, 2.9)


def flair_evidence(head: Head) -> Evidence | None:
    row, settings = flair_row(head.sequences), head.settings
    if row is None or not settings.flair or not (flair := FlairScan.of(head, row)):
        return None
    core = (blur((flair.z[0] > _DEVIATING_SD).float(), _CORE_MM) > _MOSTLY).float() * settings.masses
    core_ml = core.sum() * VOXEL_MM**3 / 1000
    plaques, several = plaque_scores(head, flair)
    large_mass = float(ramp(core_ml, *_LARGE_CORE_ML))
    several *= 1 - large_mass
    gain = 1 + settings.load_gain * several * (1 - has_infarct(head))
    solid = flair.own.spread_out(settings.solid * _solid_scores(head, flair)[None])[0]
    scores = torch.maximum(plaques.mul_(gain), solid).mul_(1 - _BESIDE_MASS * large_mass)
    scores, body = _shaped(scores, flair)
    body &= scores >= gain * flair.own.for_slices(*_FOOT)
    if core_ml and several < 1:  # among several plaques, a small core is where some have merged
        mass, edge, boost = flair.own.spread_out(_mass_scores(head, flair, core))
        mass *= 1 - several
        inside = (mass >= _MASS_FOOT) & (flair.sharp > edge)
        body |= inside
        scores = torch.maximum(scores, mass * (1 + boost * inside))
    return Evidence(BRIGHT_ON_FLAIR, (head.sequences[row],), scores, flair.own.grid, _MASS_FOOT, 0, body)


def _solid_scores(head: Head, flair: FlairScan) -> torch.Tensor:
    """At 2 mm: brighter than the tissue around throughout a few millimetres, like a cortical lesion."""
    span = (flair.cortex - flair.typical + _USUAL_SPAN) / 2
    tissue = (flair.coarse > LEAST_TISSUE).float()
    total, share = blur(torch.stack([flair.coarse.clamp(max=flair.cortex + span) * tissue, tissue]), _AROUND_MM)
    above = (flair.coarse - total / share.clamp(min=1e-3)) / span - _SOLID_FROM
    excess = blur(above.clamp(*_SOLID_LIMITS), _SOLID_MM).relu()
    scores = _SOLID_STRENGTH * excess * flair.weights * ramp(head.anatomy.distance, *_SOLID_SURFACE_MM)
    limbic = torch.maximum(ramp(head.anatomy.distance, *_DEEP_MM), zone_map(_SKULL_BASE, scores.device).clamp(max=1))
    scores *= 1 - _LIMBIC * limbic
    return dilated(scores)  # as wide as the lesion was before the blur


def _mass_scores(head: Head, flair: FlairScan, core: torch.Tensor) -> torch.Tensor:
    """(3, z, y, x) at 2 mm: the scores around the cores, the brightness at which a mass ends, and its boost."""
    near, brightness = blur(torch.stack([core, core * flair.coarse]), _MASS_REACH_MM)
    fine, _, broad = flair.z.relu()
    scores = supported(fine, broad, head.deviations.examined, head.settings) * ramp(near, *_NEAR_CORE)
    edge = 1 + _MASS_EDGE * (brightness / near.clamp(min=1e-6) - 1).relu()
    return torch.stack([scores, edge, _MASS_BOOST * ramp(near, *_BESIDE_CORE)])


def _shaped(scores: torch.Tensor, flair: FlairScan) -> tuple[torch.Tensor, torch.Tensor]:
    """Gives each lesion's score to all of it, to half of its peak's brightness. The second result marks that."""
    own, peak = flair.own, flair.smooth.clamp(_FAINTEST_PEAK, _BRIGHTEST_PEAK)
    for _ in own.steps(_PEAK_MM):
        peak = own.dilated(peak)
    if own.thick_axes:
        peak = torch.lerp(peak, dilated(peak, own.thick_axes), _NEXT_SLICE)
    level = (flair.sharp - 1).div_(peak.sub_(1))
    faint, bright = (kept ** float(own.spacing.min()) for kept in _KEPT_PER_MM)
    passing = ramp(flair.smooth, *_BRIGHTNESS).mul_(bright - faint).add_(faint).mul_(level > _SPREADING_LEVEL)
    for _ in own.steps(own.for_slices(*_SPREAD_MM)):
        torch.maximum(scores, own.dilated(scores * passing), out=scores)
    return scores.mul_(ramp(level, *_PROFILE)), level > _EDGE

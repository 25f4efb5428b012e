"""Evidence of restricted diffusion: DWI that is brighter than the tissue around it, where no artefact explains that.

Near air and bone, echo-planar images pile the signal of several voxels into one. That brightens b0 as much as DWI,
so the ADC stays normal. The pile is also thin, which a large infarct is not.
"""

from dataclasses import replace

import torch

from ...core.sequences import kind_of
from ..evidence import Evidence
from .deviations import Deviations
from .head import Head
from .levels import GREY, local_offset, parenchyma, quantile_in, samples_in, tissue_level
from .regression import robust_spread, soft_clip
from .settings import USUAL_THRESHOLD
from .volumes import VOXEL_MM, blur, opened, ramp
from .zones import EVERYWHERE, Zone, zone_map

DWI, ADC, B0 = "DWI", "ADC", "DWI_b0"  # kinds of sequence

# A height of 1 doubles the spread that is expected of normal tissue.
_ARTEFACTS = (
    Zone("above the mastoid", (52, -14, -31), (18, 13, 8), 14),
    Zone("behind the petrous ridge", (48, -38, -24), (17, 11, 8), 3.5),
    Zone("behind the mastoid", (46, -56, -42), (10, 13, 12), 1.5),
    Zone("at the frontal sinus", (8, 60, -16), (20, 9, 14), 7),
    Zone("above the ethmoid cells", (0, 48, -27), (12, 12, 7), 5),
    Zone("above the sphenoid sinus", (0, 13, -20), (13, 14, 7), 4.5),
    Zone("temporal pole and floor", (32, 10, -43), (14, 18, 9), 3.5),
    Zone("choroid plexus", (29, -44, 5), (7, 7, 7), 2.5),
    Zone("cingulate cortex", (0, 20, 20), (6, 60, 30), 0.5),
)
_SKULL_BASE = (Zone("skull base", (0, 0, -50), (EVERYWHERE, EVERYWHERE, 22), 0.6),)
_RIM_MM = (13.0, 8.0)  # depths at which the surface's artefacts begin, and are full

_SMOOTHING_MM = 0.9
_LEAST_SPREAD = 0.09  # artefacts are no fainter on a scan with little noise
_GREY_BLUR_MM, _GREY_SPREAD = 2.0, 0.4  # cortex varies that much more than white matter
_THICK_VOXELS = 2  # the radius of a cube that fits into no pile-up
_SCALE = 0.9  # healthy heads then peak near 4
_FOOT, _RELATIVE_FOOT = 2.3, 0.07
_URGENCY = 1.5  # beyond the threshold, restriction makes the score rise faster, so that infarcts come first
_BESIDE_DWI = 0.6  # the weight that is left to the diffusion images in the unspecific evidence

_TISSUE_QUANTILE = 0.4  # of the ADC, since CSF raises its median
_USUAL_ATTENUATION = 0.8  # log(b0 / DWI) of brain at b = 1000
_RESTRICTION = (1.1, 0.7)  # the ADC against normal tissue's, from none to full
_WITHOUT_ADC = 0.4  # the restriction that is assumed
_ADC_WEIGHT, _ADC_EASING = 0.5, 0.3  # how far restriction raises the evidence, and lowers the artefacts' prior
_INFARCT_DWI, _INFARCT_ADC, _INFARCT_ARTEFACTS = 1.5, 0.8, 0.7  # the limits of what surely is an infarct
_INFARCT_ML = (0.1, 0.4)


def artefact_prior(head: Head) -> torch.Tensor:
    """(z, y, x): by how many spreads of normal tissue the artefacts widen that spread."""
    distance = head.anatomy.distance
    # Signal shifts along the phase-encoding direction, which is from front to back in clinical scans.
    facing = torch.gradient(distance, spacing=VOXEL_MM, dim=1)[0] ** 2
    surface = (facing + zone_map(_SKULL_BASE, distance.device)) * ramp(-distance, *_RIM_MM)
    return zone_map(_ARTEFACTS, distance.device) + surface


def without_artefacts(head: Head) -> Deviations:
    """The head's deviations, with those of the diffusion images weighted down where artefacts lie."""
    rows = [row for row, name in enumerate(head.sequences) if kind_of(name).is_diffusion]
    if not rows or not head.settings.diffusion:
        return head.deviations
    z = head.deviations.z.clone()
    z[:, rows] *= (_BESIDE_DWI if head.first_of(DWI) else 1) / (1 + artefact_prior(head))
    return replace(head.deviations, z=z)


def dwi_level(head: Head, name: str) -> torch.Tensor:
    """(z, y, x): the DWI of normal tissue at each place."""
    tissue = parenchyma(head)
    level = tissue_level(head, name, tissue)
    return level * (1 + local_offset(head.signal(name) / level - 1, tissue)[0])


def relative_adc(head: Head) -> torch.Tensor | None:
    """(z, y, x): the ADC as a multiple of normal tissue's. Without an ADC map it is estimated from b0 and DWI."""
    scans = {kind: head.signal(name) for kind in (DWI, ADC, B0) if (name := head.first_of(kind))}
    if ADC in scans:
        return scans[ADC] / quantile_in(scans[ADC], parenchyma(head), _TISSUE_QUANTILE)
    if B0 in scans and DWI in scans:
        attenuation = (scans[B0] / scans[DWI]).log().nan_to_num(torch.nan, torch.nan, torch.nan)
        usual = quantile_in(attenuation, parenchyma(head), _TISSUE_QUANTILE)
        return 1 + (attenuation - usual) / _USUAL_ATTENUATION  # a difference, since the two may be scaled apart
    return None


def has_infarct(head: Head) -> float:
    """From 0 to 1."""
    if not (name := head.first_of(DWI)) or (adc := relative_adc(head)) is None:
        return 0.0
    restricted = (head.signal(name) > _INFARCT_DWI * dwi_level(head, name)) & (adc < _INFARCT_ADC)
    restricted &= (artefact_prior(head) < _INFARCT_ARTEFACTS) & (head.anatomy.distance < 0)
    return float(ramp(restricted.sum() * VOXEL_MM**3 / 1000, *_INFARCT_ML))


def diffusion_evidence(head: Head) -> Evidence | None:
    if not (name := head.first_of(DWI)) or not head.settings.diffusion:
        return None
    level, adc, tissue = dwi_level(head, name), relative_adc(head), parenchyma(head)
    restriction = torch.full_like(level, _WITHOUT_ADC)
    if adc is not None:
        restriction = ramp(adc, *_RESTRICTION).nan_to_num(_WITHOUT_ADC)
    grey = blur(head.anatomy.tissues[GREY], _GREY_BLUR_MM)
    gain = _SCALE * (1 + _ADC_WEIGHT * (restriction - _WITHOUT_ADC)) / (1 + _GREY_SPREAD * (grey - 0.5))
    gain *= head.deviations.covered[row := head.sequences.index(name)]
    trusted = 1 / (1 + artefact_prior(head) * (1 - _ADC_EASING * restriction))
    thick = opened((head.signal(name) / level - 1).nan_to_num(-1), _THICK_VOXELS)

    voxels = head.own_voxels(name)
    volumes = torch.stack([level, gain, trusted, thick, restriction, tissue.float()])
    level, gain, trusted, thick, restriction, tissue = voxels.sample(volumes)
    signal = voxels.values - head.floor[row]
    excess = voxels.blur((signal / level - 1).nan_to_num(-1), _SMOOTHING_MM)
    spread = robust_spread(samples_in(excess, (tissue > 0.5) & (excess > 0)))  # the dark side holds CSF
    believed = torch.maximum(excess * trusted, torch.minimum(excess, thick))
    scores = (gain * believed / spread.clamp(min=_LEAST_SPREAD)).nan_to_num().relu()
    scores += _URGENCY * restriction.nan_to_num() * soft_clip((scores - USUAL_THRESHOLD).relu(), USUAL_THRESHOLD)
    return Evidence("diffusion", (name,), scores, voxels.grid, _FOOT, _RELATIVE_FOOT)

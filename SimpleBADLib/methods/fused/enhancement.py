"""Evidence of enhancement that is too dense, too thick or too round to be a vessel or the dura."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import torch

from ...alignment.skull import skull_grid
from ...core.sequences import kind_of
from ..evidence import Evidence
from .head import Head, flair_row
from .levels import AFTER_CONTRAST, BEFORE_CONTRAST, WHITE, local_offset, parenchyma, white_matter_level
from .regression import robust_fit
from .spots import offsets_between
from .volumes import VOXEL_MM, blur, dilated, flattened, ramp, sample_of
from .zones import EVERYWHERE, Zone, zone_map

# A height is the share of a neighbourhood that normal enhancement can fill there, beyond `_DENSE_LIMIT`.
_DEEP_VESSELS = (
    Zone("falx", (0, 0, 0), (7, EVERYWHERE, EVERYWHERE), 0.5),
    Zone("straight sinus", (0, -60, 2), (10, 34, 20), 0.8),
    Zone("basal cisterns", (14, -15, -18), (20, 30, 16), 0.5),
    Zone("choroid plexus", (20, -37, 6), (16, 22, 12), 0.45),
    Zone("Sylvian fissure", (44, 2, -4), (14, 25, 18), 0.3),
    Zone("tentorium", (28, -68, -18), (28, 20, 10), 0.7),
    Zone("jugular bulb", (30, -50, -55), (25, 20, 10), 0.6),
)
_SURFACE_VESSELS = (
    Zone("dura and cortical veins", (0, 0, 0), (EVERYWHERE,) * 3, 0.25),
    Zone("superior sagittal sinus", (0, 0, 0), (14, EVERYWHERE, EVERYWHERE), 0.6),
    Zone("vertex", (0, -20, 85), (30, 50, 12), 0.7),
    Zone("confluence of sinuses", (0, -90, -5), (18, 25, 35), 1.1),
    Zone("transverse sinus", (25, -85, -19), (35, 25, 15), 1.1),
    Zone("sigmoid sinus", (50, -52, -32), (18, 20, 25), 1.0),
    Zone("cavernous sinus and skull base", (28, 8, -30), (38, 50, 24), 0.65),
)
_SURFACE_MM = (18.0, 12.0)  # depths at which those zones begin, and are full

# Intensities are multiples of white matter's.
_DARKEST_TISSUE = 0.8  # so that CSF which is a little out of register does not seem to enhance
_LEAST_UPTAKE, _LEAST_UPTAKE_SD, _UPTAKE_RAMP = 0.18, 3.0, 0.12
_EDGE = 0.4  # of the highest uptake next to a voxel, so that a bright vessel is no wider than a faint one
_FIT_SAMPLES, _FEWEST_PAIRS = 8000, 2000

# For each shape: the scale of its measure, and its limit in normal tissue with the weight of the zones in that.
_DENSE_MM, _DENSE_LIMIT = 3.0, 0.27
_THICK_MM, _THICK_LIMIT, _THICK_ZONES = 4.5, 0.55, 0.25
_ROUND_MM, _ROUND_LIMIT, _ROUND_ZONES = 2.0, 0.38, 0.4
_SHELL_MM = (7.9, 9.0)
_AT_LIMIT, _SLOPE = 5.0, 7.0  # the score at a limit, and its rise up to twice that limit
_GROWTH_STEPS, _GROWTH_DECAY, _GROWTH_MM = 2, 0.9, 5.0  # from a mass's core to its edge, so far beyond the brain

_OEDEMA_MM, _OEDEMA_REACH = 12.0, 0.04  # where this share of the neighbourhood is an enhancing mass, it counts in full
_OEDEMA_BLUR_MM, _OEDEMA_BASE, _OEDEMA_GAIN = 2.0, 1.5, 1.8
_EXPLAINED = 0.85  # what enhances is lesion, so it completes an outline that holds less of it


@dataclass(frozen=True, eq=False)
class Enhancement:
    """Volumes are (z, y, x) at 2 mm."""

    sequence: str
    white_matter: torch.Tensor  # in the scan's units
    unenhanced: torch.Tensor  # what the scan would show without uptake, as a multiple of white matter
    scores: torch.Tensor  # on the scale of all evidence

    @classmethod
    def of(cls, head: Head) -> "Enhancement | None":
        """None without a sequence after contrast. It is computed once, for the evidence and the descriptions."""
        if head not in _KNOWN:
            _KNOWN[head] = cls._measured(head)
        return _KNOWN[head]

    @classmethod
    def _measured(cls, head: Head) -> "Enhancement | None":
        names = [name for name in head.sequences if kind_of(name).name in AFTER_CONTRAST]
        if not names:
            return None
        name = max(names, key=lambda name: -int(head.signal(name).isnan().sum()))
        white_matter = white_matter_level(head, name)
        after = head.signal(name) / white_matter
        unenhanced, spread = _unenhanced(head, after)
        uptake = (after - unenhanced).nan_to_num()
        least = (_EDGE * dilated(uptake)).clamp(min=(_LEAST_UPTAKE_SD * spread).clamp(min=_LEAST_UPTAKE))
        enhancing = ramp(uptake - least, -_UPTAKE_RAMP / 2, _UPTAKE_RAMP / 2)
        return cls(name, white_matter, unenhanced, _mass_scores(enhancing, -head.anatomy.distance))


_KNOWN: WeakKeyDictionary[Head, Enhancement | None] = WeakKeyDictionary()


def _unenhanced(head: Head, after: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The image without uptake, and normal tissue's SD around it. Without a T1 it is as bright as white matter."""
    offset, spread = local_offset(after - 1, parenchyma(head, (WHITE,), 0.5))
    if not (name := head.first_of(BEFORE_CONTRAST)):
        return 1 + offset, spread
    before = head.signal(name) / white_matter_level(head, name)
    sample = sample_of((head.anatomy.distance < -_GROWTH_MM) & ~(before + after).isnan(), _FIT_SAMPLES)
    if len(sample) < _FEWEST_PAIRS:
        return 1 + offset, spread
    x, y = before.flatten()[sample], after.flatten()[None, sample]
    intercept, slope = robust_fit(torch.stack([torch.ones_like(x), x]), y, torch.ones_like(y))[0]
    linear = intercept + slope * before
    paired_offset, paired_spread = local_offset(after - linear, parenchyma(head) & (linear > _DARKEST_TISSUE))
    paired = torch.maximum(linear.clamp(min=_DARKEST_TISSUE), before) + paired_offset  # blood and fat stay as bright
    return paired.where(~before.isnan(), 1 + offset), paired_spread


def _mass_scores(enhancing: torch.Tensor, depth: torch.Tensor) -> torch.Tensor:
    """From each voxel's enhancing share."""
    surface = zone_map(_SURFACE_VESSELS, depth.device) * ramp(depth, *_SURFACE_MM)
    vessels, inside = torch.maximum(zone_map(_DEEP_VESSELS, depth.device), surface), enhancing * (depth > 0)
    dense = blur(inside / (_DENSE_LIMIT + vessels), _DENSE_MM)
    thick = blur(inside, _THICK_MM) / (_THICK_LIMIT + _THICK_ZONES * vessels)
    round_ = _above_shell(blur(enhancing, _ROUND_MM), depth) / (_ROUND_LIMIT + _ROUND_ZONES * vessels)
    scores = enhancing * (_AT_LIMIT + _SLOPE * (torch.maximum(torch.maximum(dense, thick), round_) - 1)).relu()
    reachable = _GROWTH_DECAY * enhancing * (depth > -_GROWTH_MM)
    for _ in range(_GROWTH_STEPS):
        scores = torch.maximum(scores, dilated(scores) * reachable)
    return scores


def _above_shell(density: torch.Tensor, depth: torch.Tensor) -> torch.Tensor:
    """How far each voxel stands above all of a shell around it. Vessels and the dura cross that shell."""
    centres = ((density > _ROUND_LIMIT / 2) & (depth > VOXEL_MM)).nonzero().T
    shell = centres[..., None] + offsets_between(*_SHELL_MM, int(VOXEL_MM), density.device)
    heights = torch.zeros_like(density)
    heights[*centres] = density[*centres] - density.flatten()[flattened(shell, density.shape)].amax(1)
    return heights


def enhancement_evidence(head: Head) -> Evidence | None:
    if not head.settings.enhancement or not (enhancement := Enhancement.of(head)):
        return None
    scores = enhancement.scores
    if flair_row(head.sequences) is None:
        scores = torch.maximum(scores, _dark_surroundings(head, scores))
    return Evidence("enhancement", (enhancement.sequence,), scores, skull_grid(int(VOXEL_MM)), explained=_EXPLAINED)


def _dark_surroundings(head: Head, scores: torch.Tensor) -> torch.Tensor:
    """Necrosis and oedema are faint on T1-weighted images, and count for more in and around an enhancing mass."""
    near_mass = ramp(blur(ramp(scores, _AT_LIMIT - 1, _AT_LIMIT + 1), _OEDEMA_MM), 0, _OEDEMA_REACH)
    rows = [row for row, name in enumerate(head.sequences) if kind_of(name).name in (BEFORE_CONTRAST, *AFTER_CONTRAST)]
    darkness = blur((-head.deviations.z[1, rows].mean(0)).relu(), _OEDEMA_BLUR_MM)
    surroundings = near_mass * (_OEDEMA_BASE + _OEDEMA_GAIN * darkness) * head.deviations.examined
    return torch.minimum(surroundings, scores.max())

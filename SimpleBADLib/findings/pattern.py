"""What a finding's signal is like. The words describe, and never name a diagnosis."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..core.finding_text import RESTRICTED
from ..core.sequences import kind_of
from ..core.study_record import Finding

ENHANCING, LIKE_FLUID = "enhancing", "like fluid"
BRIGHT_ON_FLAIR, DARK_ON_T2STAR = "bright on FLAIR", "dark on T2*"

_CLEAR_SD, _NOTABLE_SD = 2.5, 2.0
_SHOWN_SD = 1.2  # on the sequence that shows it, since the spread is wide near the cortex and the ventricles
_BRIGHT_DWI, _LOW_ADC, _FLUID = 1.25, 0.85, 0.7  # against normal tissue; from tissue (0) to CSF (1)
# A trait counts if a quarter of the finding has it, or a smaller share that is still large.
_SHARE, _SHARE_IF_LARGE, _LARGE_ML = 0.25, 0.08, 1.0
_TWO_SIGNS = 2.0  # the weight of a trait that two images must agree on


@dataclass(frozen=True, eq=False)
class Signal:
    """Values (points,) within a finding, NaN where a sequence does not cover it."""

    z: Mapping[str, np.ndarray]  # by sequence: the deviation in SD
    fluid: np.ndarray
    dwi: np.ndarray | None = None  # as multiples of normal tissue's
    adc: np.ndarray | None = None


def prevailing(z: np.ndarray) -> float:
    """The mean of the brighter or of the darker voxels, whichever deviate more, so that they do not cancel."""
    parts = [part for part in (z[z >= 0], z[z < 0]) if len(part)]
    return float(max(parts, key=lambda part: np.square(part).sum()).mean()) if parts else np.nan


def pattern_of(signal: Signal, finding: Finding) -> str:
    """Its traits, separated by commas. If it has none of the usual ones, its largest deviation."""
    least = {finding.shown_on: _SHOWN_SD}
    notable = {name: z for name, z in finding.deviations.items() if abs(z) >= least.get(name, _NOTABLE_SD)}

    def counts(trait: np.ndarray, weight: float = 1.0) -> bool:
        share = weight * trait.mean()
        return bool(share >= _SHARE or (share >= _SHARE_IF_LARGE and share * finding.volume_ml >= _LARGE_ML))

    def deviates(kind: str, sign: int) -> bool:
        names = [name for name in signal.z if kind_of(name).name == kind]
        return any(counts(sign * signal.z[name] >= _CLEAR_SD) or sign * notable.get(name, 0) > 0 for name in names)

    dwi, adc = signal.dwi, signal.adc
    traits = {
        ENHANCING: bool(finding.enhancing_ml),
        RESTRICTED: dwi is not None
        and adc is not None
        and counts((dwi >= _BRIGHT_DWI) & (adc <= _LOW_ADC), _TWO_SIGNS),
        BRIGHT_ON_FLAIR: deviates("FLAIR", 1),
        LIKE_FLUID: counts(signal.fluid >= _FLUID),
        DARK_ON_T2STAR: deviates("T2star", -1),
    }
    if any(traits.values()):
        return ", ".join(trait for trait, present in traits.items() if present)
    name = max(notable, key=lambda name: abs(notable[name]), default=None)
    return f"{'bright' if notable[name] > 0 else 'dark'} on {name}" if name else ""

"""Says of the lesion at one site how it has changed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...core.change import ENLARGED, NEW, NOT_COMPARED, RESOLVED, SMALLER, STABLE
from ...core.sequences import kind_of
from ..clusters import Cluster
from ..outlines import Outline, largest_part
from .lattice import lattice_of
from .readings import NOW, THEN, Reading, Signal, clearest, read
from .scores import CLEAR
from .sites import Site

ONLY_IN = {NOW: NEW, THEN: RESOLVED}
_SIGNIFICANT, _SUPPORTING = 3.0, 2.0  # repeat errors
# The least growth that counts is this area over the square of the radius, within these limits.
_ERROR_MM2, _LEAST_GROWTH = 4.6, (1.12, 1.6)
# Of a lesion's signal, the other exam may have this share in its place: if that is all that tells, and if the change
# map shows the lesion too.
_ABSENT, _FADED = 0.25, 0.5
_WHOLE = 0.8
_SHOWN = 4.0  # on the change map


@dataclass(frozen=True, eq=False)
class Verdict:
    cluster: Cluster  # in the lattice's points: as it is now or, if it has resolved, as it was
    change: str
    prior_volume_mm3: float | None = None  # if both exams show it
    is_finding: bool = True
    changed: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # flat: what became lesion, or ceased to be


def verdict_on(site: Site, signals: Sequence[Signal], change: np.ndarray, threshold: float) -> Verdict | None:
    """It is a finding if either exam's strength reaches the threshold. None if there is nothing to list."""
    clusters = site.then, site.now
    strengths, cluster = [each.strength if each else 0.0 for each in clusters], site.now or site.then
    if cluster is None:
        return None
    is_finding, choice = max(strengths) >= threshold, clearest(signals, site.core, cluster.shown_on)
    reading = read(*choice, site.core, site.margin) if choice else None
    lacks_its_sequence = cluster.shown_on not in ("", *(signal.sequence for signal in signals))
    if reading is None or (lacks_its_sequence and reading.contrast < _SIGNIFICANT):
        return Verdict(cluster, NOT_COMPARED, None, cluster.strength >= threshold) if site.now else None

    exam = NOW if reading.signal_z > 0 else THEN  # which shows more of it
    clarity = float((change.ravel()[site.core] * np.sign(reading.signal_z)).max())
    is_alone = reading.remains[1 - exam] < (_FADED if clarity >= _SHOWN else _ABSENT)
    is_alone &= abs(np.log(reading.growth)) > -np.log(_FADED)
    shown = clusters[exam] if exam == NOW or site.share_of_then > _WHOLE else None
    if shown and is_alone and abs(reading.signal_z) > _SIGNIFICANT and strengths[1 - exam] < threshold:
        is_clear = clarity >= CLEAR and kind_of(reading.sequence).spot_sign != 0 and reading.remains[1 - exam] < _ABSENT
        return Verdict(shown, ONLY_IN[exam], None, is_finding or is_clear, reading.changed)
    if not (site.now or is_finding):
        return None
    if is_finding and cluster.strength < threshold:
        cluster = replace(cluster, strength=max(strengths))
    if not _exceeds_repeat_error(reading, abs(float(np.linalg.det(lattice_of(change).to_world)))):
        # A difference counts as far as it exceeds its error, so that chance does not add up in the total.
        growth = reading.growth ** (1 / (1 + (_SIGNIFICANT / max(abs(reading.volume_z), 1e-3)) ** 2))
        return Verdict(cluster, STABLE, _prior_volume(cluster, site, growth), is_finding)
    if reading.growth < 1 and not site.now:
        cluster = _remnant(cluster, reading, change)
    word = ENLARGED if reading.growth > 1 else SMALLER
    return Verdict(cluster, word, _prior_volume(cluster, site, reading.growth), is_finding, reading.changed)


def _prior_volume(cluster: Cluster, site: Site, growth: float) -> float:
    """From the measured growth, since two outlines of one lesion differ by chance. A mere remnant tells less."""
    volume = cluster.outline.volume_mm3
    return min(volume / growth, max(site.outlined_then_mm3, volume / _FADED))


def _exceeds_repeat_error(reading: Reading, voxel_mm3: float) -> bool:
    radius = np.cbrt(reading.shares.sum(1).max() * voxel_mm3 * 3 / (4 * np.pi))
    growth, least = np.log(reading.growth), np.clip(_ERROR_MM2 / max(radius, 1) ** 2, *np.log(_LEAST_GROWTH))
    return bool(
        abs(growth) > least
        and abs(reading.volume_z) > _SIGNIFICANT
        and np.sign(growth) * reading.signal_z > _SUPPORTING
    )


def _remnant(earlier: Cluster, reading: Reading, change: np.ndarray) -> Cluster:
    """What is left of a lesion that the current exam does not outline by itself."""
    shares = reading.shares[NOW]
    parts = Outline.of_voxels(reading.voxels[shares >= min(0.5, shares.max())], lattice_of(change))
    outline = Outline.of_mask(largest_part(parts.mask, parts.mask), parts.grid)
    return replace(earlier, outline=outline, peak=outline.middle)

"""Describes any outline in one patient: a finding's, or one that a reader drew."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage

from ..alignment.skull import skull_grid
from ..core.study_record import Finding
from ..io.grids import RAS_TO_LPS, apply
from ..methods.fused.deviations import Expectation
from ..methods.fused.diffusion import DWI, dwi_level, relative_adc
from ..methods.fused.enhancement import Enhancement
from ..methods.fused.head import Head
from ..methods.fused.levels import WHITE, fluid_share
from ..methods.fused.volumes import VOXEL_MM
from .description import describe
from .location import Landmarks
from .outlines import TOUCHING, Outline, resampled
from .pattern import Signal, pattern_of, prevailing
from .regions import region_of
from .sampling import points_in, values_at

_GRID = skull_grid(int(VOXEL_MM))

# Uptake is a multiple of white matter's signal. Within a finding, weaker evidence of it is enough.
_SEED_SCORE = 2.0
_SEED_WHITE, _SEED_UPTAKE = 0.9, 0.3  # so is a bright spot in white matter,
_SPOT_SHARE = 0.3  # or one that makes up this much of the finding,
_MARGIN_MM, _CONFINED = 6.0, 0.7  # unless it runs on beyond the finding, as a vein does
_LEAST_UPTAKE, _EDGE, _TYPICAL = 0.12, 0.28, 0.75  # the part ends at this share of this quantile of its seeds
_SMALLEST_MM3 = 10.0


class Describer:
    """Making one takes a fraction of a second, and each description then a few milliseconds, on the CPU."""

    def __init__(
        self,
        head: Head,
        to_patient: np.ndarray,
        after_contrast: Collection[str],
        expectation: Expectation | None = None,
    ) -> None:
        """`after_contrast` names the sequences that surely are.

        Deviations are from `expectation`, which by default is the patient's own.
        """
        self._to_patient, expectation = to_patient, expectation or head.expectation
        self._mean, self._spread = _array(expectation.mean), _array(expectation.spread)
        scans = {name: head.own_voxels(name) for name in head.sequences}
        self._scans = {name: (_array(voxels.values), voxels.grid) for name, voxels in scans.items()}
        self._fluid = _array(fluid_share(head))
        depth, white = _array(-head.anatomy.distance), _array(head.tissues[WHITE])
        self._landmarks = Landmarks.of(_GRID, _array(head.in_template), depth, white, self._fluid)
        self._diffusion = self._uptake = None
        if (dwi := head.first_of(DWI)) and (adc := relative_adc(head)) is not None:
            self._diffusion = _array(torch.stack([head.signal(dwi) / dwi_level(head, dwi), adc]))
        enhancement = Enhancement.of(head) if after_contrast else None
        self._enhanced = enhancement.sequence if enhancement and enhancement.sequence in after_contrast else ""
        if enhancement and self._enhanced:
            floor = head.floor[head.sequences.index(self._enhanced)]
            unenhanced = floor + enhancement.unenhanced * enhancement.white_matter
            volumes = unenhanced, enhancement.white_matter, enhancement.scores, head.anatomy.tissues[WHITE]
            self._uptake = _array(torch.stack(volumes))

    @property
    def tells_enhancement(self) -> bool:
        return bool(self._enhanced)

    def describe(
        self,
        number: int,
        outline: Outline,
        peak: np.ndarray | None = None,
        strength: float = np.nan,
        shown_on: str = "",
    ) -> Finding:
        """`outline` and its `peak` are in template points."""
        points, part = points_in(outline), self.enhancing_part(outline)
        signal = self._signal(points)
        deviations = {name: prevailing(z) for name, z in signal.z.items()}
        if part:
            deviations[self._enhanced] = prevailing(self._z(points_in(part))[self._enhanced])
        peak = apply(self._to_patient, outline.middle if peak is None else peak)
        finding = describe(number, outline.moved(self._to_patient), peak, self._to_patient, strength, deviations)
        deviations = finding.deviations
        enhancing_share = min(float(part.volume_mm3 / outline.volume_mm3), 1.0) if part else 0.0
        is_covered = self._enhanced in deviations
        location = self._landmarks.location_of(outline, finding.diameter_mm, enhancing_share)
        finding = replace(
            finding,
            region=region_of(self._landmarks.regions_at(points, location)),
            location=location,
            enhancing_ml=round(enhancing_share * finding.volume_ml, 4) if is_covered else None,
            shown_on=shown_on or next(iter(deviations), ""),
        )
        return replace(finding, pattern=pattern_of(signal, finding))

    def redescribe(self, number: int, finding: Finding | None, drawn: Outline) -> Finding:
        """A finding as a reader has redrawn it, in the reference's space. One that the reader added has no strength."""
        outline = drawn.moved(np.linalg.inv(self._to_patient))
        if finding is None:
            return self.describe(number, outline)
        peak = apply(RAS_TO_LPS, np.array(finding.peak_mni))
        new = self.describe(
            number, outline, peak if outline.contains(peak) else None, finding.strength, finding.shown_on
        )
        return replace(new, healthy_rate=finding.healthy_rate)

    def enhancing_part(self, outline: Outline) -> Outline | None:
        """On the voxels of the scan after contrast. A vessel that crosses the finding is left out."""
        if self._uptake is None:
            return None
        values, scan_grid = self._scans[self._enhanced]
        grid = scan_grid.cropped(outline.box_on(scan_grid, _MARGIN_MM))
        unenhanced, level, scores, white = (resampled(volume, _GRID.to_index, grid, 1) for volume in self._uptake)
        with np.errstate(invalid="ignore", divide="ignore"):  # beyond the skull's box
            uptake = (resampled(values, scan_grid.to_index, grid, 0, np.nan) - unenhanced) / level
        inside, uptake = outline.on(grid), np.nan_to_num(uptake, posinf=0)
        parts = ndimage.label(uptake >= _SEED_UPTAKE, TOUCHING)[0]
        is_confined = np.bincount(parts.ravel(), inside.ravel()) > _CONFINED * np.bincount(parts.ravel())
        spots = (parts > 0) & is_confined[parts] & inside
        spots &= (white >= _SEED_WHITE) | (spots.sum() >= _SPOT_SHARE * inside.sum())
        enhancing = inside & (uptake > _LEAST_UPTAKE)
        seeds = enhancing & ((scores >= _SEED_SCORE) | spots)
        if not seeds.any():
            return None
        enhancing &= uptake >= _EDGE * np.quantile(uptake[seeds], _TYPICAL)
        part = Outline.of_mask(ndimage.binary_propagation(seeds & enhancing, TOUCHING, enhancing), grid)
        return part if part.volume_mm3 >= min(_SMALLEST_MM3, _SPOT_SHARE * outline.volume_mm3) else None

    def _signal(self, points: np.ndarray) -> Signal:
        diffusion = () if self._diffusion is None else values_at(self._diffusion, _GRID, points)
        return Signal(self._z(points), values_at(self._fluid, _GRID, points), *diffusion)

    def _z(self, points: np.ndarray) -> dict[str, np.ndarray]:
        normal = zip(values_at(self._mean, _GRID, points), values_at(self._spread, _GRID, points), strict=True)
        return {
            name: (values_at(*scan, points) - mean) / spread
            for (name, scan), (mean, spread) in zip(self._scans.items(), normal, strict=True)
        }


def _array(volume: torch.Tensor) -> np.ndarray:
    return volume.cpu().numpy()

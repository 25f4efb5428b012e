"""Where a finding lies against the patient's own ventricles, cortex and dura."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.totals import LOCATIONS
from ..io.grids import Grid, apply
from .outlines import Outline
from .regions import PARTS, REGIONS, labels_at, labels_of
from .sampling import points_around, points_in, values_at

PERIVENTRICULAR, JUXTACORTICAL, DEEP, INFRATENTORIAL, CORTICAL, VENTRICULAR, EXTRA_AXIAL = LOCATIONS

_VENTRICLES, _OUTSIDE = labels_of("ventricles"), labels_of("extra-axial")
_POSTERIOR_FOSSA = labels_of("brainstem", "cerebellum")
_NUCLEI = labels_of("basal ganglia", "thalamus", "hypothalamus")
_WHITE_MATTER = labels_of("corpus callosum", "internal capsule", *(name for name in REGIONS if "white matter" in name))
_CORTEX = np.setdiff1d(np.arange(len(REGIONS)), [*_VENTRICLES, *_OUTSIDE, *_POSTERIOR_FOSSA, *_NUCLEI, *_WHITE_MATTER])

_PARTLY, _MOSTLY, _NEARLY_ALL = 0.3, 0.5, 0.75
_SLIT = 0.12  # the share of CSF that is left of a narrow ventricle in a thick slice
_LARGEST_SHIFT = 8  # voxels by which a ventricle may reach beyond the atlas's
_SHELL_MM = 3.0  # the tissue around a finding is read this far from it, clear of its blurred edge
_TOUCHING_MM = 3.5  # from a ventricle, between the centres of voxels
_CORTICAL_SHELL, _JUXTACORTICAL_SHELL = 0.47, 0.08  # the share of that shell that is not white matter
_COLLECTION_WIDTH_MM, _COLLECTION_DEPTH_MM = 30.0, 5.5  # half of a wide collection lies above this depth,
_SHEET, _THICKEST_SHEET_MM = 0.15, 14.0  # or it reaches no deeper than this share of its width
_DURAL_WIDTH_MM, _DURAL_DEPTH_MM, _DURAL_BASE = 15.0, 3.5, 0.1  # this share of a solid enhancing mass lies above this


@dataclass(frozen=True, eq=False)
class Landmarks:
    """One patient's anatomy, as volumes (z, y, x) on a grid of template points."""

    grid: Grid
    regions: np.ndarray  # the atlas's labels, with the patient's own ventricles
    depth: np.ndarray  # millimetres below the brain's surface
    ventricles: np.ndarray  # bool
    to_ventricles: np.ndarray  # millimetres
    cortex: np.ndarray  # the share of cortex and sulci

    @classmethod
    def of(
        cls, grid: Grid, in_template: np.ndarray, depth: np.ndarray, white: np.ndarray, fluid: np.ndarray
    ) -> "Landmarks":
        """`in_template` is the flat index of each voxel's counterpart. `white` and `fluid` are shares."""
        points = apply(grid.to_world, np.indices(grid.shape, np.float32).reshape(3, -1).T[:, ::-1])
        regions = labels_at(points)[in_template]
        in_atlas, is_fluid = np.isin(regions, _VENTRICLES), fluid > _PARTLY
        # An enlarged ventricle takes the place of white matter and nuclei. Sulci and cisterns lie elsewhere.
        room = is_fluid & np.isin(regions, [*_VENTRICLES, *_WHITE_MATTER, *_NUCLEI])
        ventricles = ndimage.binary_dilation(in_atlas & is_fluid, iterations=_LARGEST_SHIFT, mask=room)
        walls = ventricles | (in_atlas & (fluid > _SLIT)) if ventricles.any() else in_atlas
        to_ventricles = ndimage.distance_transform_edt(~walls, grid.spacing[::-1])
        regions[ventricles & ~in_atlas] = REGIONS.index("lateral ventricle")
        near_cortex = ndimage.binary_dilation(np.isin(regions, [*_CORTEX, *_OUTSIDE]))
        return cls(grid, regions, depth, ventricles, to_ventricles, (1 - white) * near_cortex)

    def location_of(self, outline: Outline, diameter_mm: float, enhancing_share: float) -> str:
        """`outline` is in template points."""
        points, shell = points_in(outline), points_around(outline, _SHELL_MM)

        def at(volume: np.ndarray, where: np.ndarray = points) -> np.ndarray:
            return values_at(volume, self.grid, where)

        regions, depth, cortex = at(self.regions), at(self.depth), at(self.cortex, shell).mean()
        if max(at(self.ventricles).mean(), at(self.ventricles, shell).mean()) >= _MOSTLY:
            return VENTRICULAR
        base, middle, inner = np.quantile(depth, (_DURAL_BASE, 0.5, 1 - _DURAL_BASE))
        is_sheet = base < _COLLECTION_DEPTH_MM and inner < min(_SHEET * diameter_mm, _THICKEST_SHEET_MM)
        is_collection = diameter_mm >= _COLLECTION_WIDTH_MM and (middle < _COLLECTION_DEPTH_MM or is_sheet)
        is_solid = diameter_mm >= _DURAL_WIDTH_MM and enhancing_share >= _NEARLY_ALL
        is_dural_mass = is_solid and base < _DURAL_DEPTH_MM
        if is_collection or is_dural_mass or np.isin(regions, _OUTSIDE).mean() >= _NEARLY_ALL:
            return EXTRA_AXIAL
        if np.isin(regions, _POSTERIOR_FOSSA).mean() >= _MOSTLY:
            return INFRATENTORIAL
        if np.isin(regions, _NUCLEI).mean() >= _MOSTLY:
            return DEEP
        if cortex >= _CORTICAL_SHELL and np.isin(regions, [*_CORTEX, *_OUTSIDE]).mean() >= _PARTLY:
            return CORTICAL
        if at(self.to_ventricles).min() <= _TOUCHING_MM:
            return PERIVENTRICULAR
        return JUXTACORTICAL if cortex >= _JUXTACORTICAL_SHELL else DEEP

    def regions_at(self, points: np.ndarray, location: str) -> np.ndarray:
        """The labels at a finding's points, such that its name agrees with its location."""
        regions = values_at(self.regions, self.grid, points)
        if location == EXTRA_AXIAL:
            return _OVERLYING[regions]
        in_ventricles = np.isin(regions, _VENTRICLES)
        agreeing = in_ventricles if location == VENTRICULAR else ~in_ventricles & ~np.isin(regions, _OUTSIDE)
        return regions[agreeing] if agreeing.any() else regions


def _overlying(part: str, region: str) -> int:
    """The extra-axial space next to a region."""
    name = region if part == "extra-axial" else f"extra-axial over the {part}"
    return REGIONS.index(name if name in REGIONS else "basal cisterns")


_OVERLYING = np.array([_overlying(part, region) for part, regions in PARTS.items() for region in regions])

"""The side and the anatomical name of a set of template points."""

from functools import cache

import numpy as np

from ..core.resources import RESOURCES
from ..io.grids import Grid
from ..io.images import read_image
from .sampling import values_at

ATLAS = RESOURCES / "atlas" / "regions.nii.gz"
LOBES = ("frontal", "parietal", "temporal", "occipital")

_CORTEX = {
    "frontal": (
        *(f"{which} frontal gyrus" for which in ("superior", "middle", "inferior")),
        *("orbitofrontal cortex", "frontal pole", "precentral gyrus", "paracentral lobule"),
    ),
    "parietal": ("postcentral gyrus", "superior parietal lobule", "inferior parietal lobule", "precuneus"),
    "temporal": (
        *(f"{which} temporal gyrus" for which in ("superior", "middle", "inferior")),
        *("temporal pole", "fusiform gyrus", "parahippocampal gyrus", "hippocampus", "amygdala"),
    ),
    "occipital": ("lateral occipital cortex", "cuneus", "lingual gyrus"),
}
_UNDIVIDED = ("cingulate gyrus", "corpus callosum", "thalamus", "hypothalamus", "internal capsule")

# The regions, by the larger part that names a finding which spreads over many of them.
PARTS: dict[str, tuple[str, ...]] = {
    **{
        f"{lobe} lobe": (*_CORTEX[lobe], f"{lobe} white matter", f"{lobe} periventricular white matter")
        for lobe in LOBES
    },
    "insula": ("insula", "subinsular white matter"),
    "basal ganglia": ("caudate nucleus", "putamen", "globus pallidus"),
    "brainstem": ("midbrain", "pons", "medulla"),
    "cerebellum": ("cerebellar hemisphere", "cerebellar white matter", "vermis"),
    "ventricles": ("lateral ventricle", "third ventricle", "fourth ventricle"),
    **{name: (name,) for name in _UNDIVIDED},
    "extra-axial": (
        *(f"extra-axial over the {lobe} lobe" for lobe in LOBES),
        *("extra-axial over the cerebellum", "basal cisterns"),
    ),
}
REGIONS = [name for names in PARTS.values() for name in names]  # the atlas holds indices into this list
_PART_OF = np.array([index for index, names in enumerate(PARTS.values()) for _ in names])

_MOST_NAMES = 3
_WORTH_NAMING = 0.15  # of a finding's volume
_MOSTLY = 0.8
_MIDLINE_ERROR_MM = 2
_MIDLINE_REACH_MM = 12


@cache
def atlas() -> tuple[np.ndarray, Grid]:
    return read_image(ATLAS)


def labels_of(*names: str) -> list[int]:
    """The atlas's labels of regions, or of all regions in a larger part."""
    return [REGIONS.index(region) for name in names for region in PARTS.get(name, (name,))]


def labels_at(points: np.ndarray) -> np.ndarray:
    return values_at(*atlas(), points)


def region_of(labels: np.ndarray) -> str:
    """The main regions among a finding's labels, largest first, or their larger parts if no few regions hold most."""
    names, share = _main(labels, REGIONS)
    return ", ".join(names if share >= _MOSTLY else _main(_PART_OF[labels], list(PARTS))[0])


def _main(labels: np.ndarray, names: list[str]) -> tuple[list[str], float]:
    shares = np.bincount(labels) / len(labels)
    order = np.argsort(-shares, kind="stable")[:_MOST_NAMES]
    order = order[shares[order] >= min(_WORTH_NAMING, shares.max() / 2)]
    return [names[label] for label in order], float(shares[order].sum())


def side_of(points: np.ndarray) -> str:
    """The patient's side that template points (n, 3) lie on."""
    leftward = points[:, 0]  # LPS
    for side, sign in (("left", 1), ("right", -1)):
        if (sign * leftward > 0).mean() >= _MOSTLY and sign * leftward.mean() > _MIDLINE_ERROR_MM:
            return side
    return "midline" if np.quantile(np.abs(leftward), 0.9) < _MIDLINE_REACH_MM else "bilateral"

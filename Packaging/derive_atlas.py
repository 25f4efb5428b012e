"""Derives the bundled atlas from FreeSurfer's labels, as Resources/atlas/README.md describes. It needs antspyx."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

from SimpleBADLib.alignment.template import model_grid, template_on
from SimpleBADLib.findings.regions import ATLAS, LOBES, PARTS, REGIONS
from SimpleBADLib.io.grids import RAS_TO_LPS, apply
from SimpleBADLib.io.images import read_image, write_image

_GRID = model_grid(2)
_WHITE, _UNLABELLED = len(REGIONS), len(REGIONS) + 1

# FreeSurfer numbers a cortical label from 1000 on the left, and from 2000 on the right.
_CORTICAL_LABELS = {
    "superior frontal gyrus": (28,),
    "middle frontal gyrus": (3, 27),
    "inferior frontal gyrus": (18, 19, 20),
    "orbitofrontal cortex": (12, 14),
    "frontal pole": (32,),
    "precentral gyrus": (24,),
    "paracentral lobule": (17,),
    "postcentral gyrus": (22,),
    "superior parietal lobule": (29,),
    "inferior parietal lobule": (8, 31),
    "precuneus": (25,),
    "superior temporal gyrus": (1, 30, 34),
    "middle temporal gyrus": (15,),
    "inferior temporal gyrus": (9,),
    "temporal pole": (33,),
    "fusiform gyrus": (7,),
    "parahippocampal gyrus": (6, 16),
    "lateral occipital cortex": (11,),
    "cuneus": (5, 21),
    "lingual gyrus": (13,),
    "cingulate gyrus": (2, 10, 23, 26),
    "insula": (35,),
}
_LABELS = {name: tuple(side + n for n in own for side in (1000, 2000)) for name, own in _CORTICAL_LABELS.items()} | {
    "hippocampus": (17, 53),
    "amygdala": (18, 54),
    "caudate nucleus": (11, 26, 50, 58),
    "putamen": (12, 51),
    "globus pallidus": (13, 52),
    "thalamus": (10, 49),
    "hypothalamus": (28, 60),  # the ventral diencephalon, which is cut down to it
    "pons": (16,),  # likewise the brainstem
    "corpus callosum": (251, 252, 253, 254, 255),
    "cerebellar hemisphere": (8, 47),
    "cerebellar white matter": (7, 46),
    "lateral ventricle": (4, 5, 31, 43, 44, 63),
    "third ventricle": (14,),
    "fourth ventricle": (15,),
}
_WHITE_LABELS = (2, 41, 77)
_BRIGHT = ("pons", "hypothalamus", "corpus callosum", "cerebellar white matter", "globus pallidus")


def _within(labels: np.ndarray, *names: str) -> np.ndarray:
    return np.isin(labels, [REGIONS.index(name) for name in names])


def _distance(mask: np.ndarray) -> np.ndarray:
    return ndimage.distance_transform_edt(~mask, _GRID.spacing)


def _nearest(labels: np.ndarray, among: np.ndarray) -> np.ndarray:
    return labels[tuple(ndimage.distance_transform_edt(~among, return_distances=False, return_indices=True))]


def warped_labels(source: Path) -> np.ndarray:
    """FreeSurfer's labels as regions, fitted to the template by their likeness to its tissue maps."""
    import ants

    numbers, grid = read_image(source)
    labels = np.where(np.isin(numbers, _WHITE_LABELS), _WHITE, _UNLABELLED).astype(np.uint8)
    for name, own in _LABELS.items():
        labels[np.isin(numbers, own)] = REGIONS.index(name)
    tissue = (labels != _UNLABELLED) & ~_within(labels, *PARTS["ventricles"])
    drawn = np.where((labels == _WHITE) | _within(labels, *_BRIGHT), 1.0, 0.6) * tissue
    grey, white, brain = (template_on(name, _GRID).numpy() for name in ("gm", "wm", "brain_mask"))
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{name}.nii") for name in ("fixed", "moving", "labels")]
        write_image(files[0], (0.6 * grey + white) * brain, _GRID)
        write_image(files[1], ndimage.gaussian_filter(drawn, 1.0), grid)
        write_image(files[2], _UNLABELLED - labels, grid)  # so that 0 is what lies outside
        fixed, moving, moved = (ants.image_read(str(file)) for file in files)
        fit = ants.registration(fixed, moving, "SyN", syn_metric="meansquares", reg_iterations=(40, 20, 10))
        warped = ants.apply_transforms(fixed, moved, fit["fwdtransforms"], "genericLabel")
    return _UNLABELLED - warped.numpy().T.astype(np.uint8)


def subdivide(labels: np.ndarray) -> np.ndarray:
    """Names what FreeSurfer leaves whole or unlabelled, by distances and by planes of the template."""
    x, y, z = np.moveaxis(apply(RAS_TO_LPS @ _GRID.to_world, np.indices(_GRID.shape)[::-1].transpose(1, 2, 3, 0)), 3, 0)

    def name(where: np.ndarray, region: str) -> None:
        labels[where] = REGIONS.index(region)

    def away(*regions: str) -> np.ndarray:
        return _distance(_within(labels, *regions))

    outside = (_distance(labels != _UNLABELLED) > 3) | (template_on("brain_mask", _GRID).numpy() < 0.5)
    outside &= labels == _UNLABELLED
    labels = _nearest(labels, labels != _UNLABELLED)
    stem, diencephalon = _within(labels, "pons"), _within(labels, "hypothalamus")
    name((stem & (z > -21)) | (diencephalon & (y < -11) & (z < -6)), "midbrain")
    name(stem & (z < -48), "medulla")
    labels[_within(labels, "hypothalamus") & ((abs(x) > 10) | (y < -13))] = _WHITE
    name(_within(labels, *PARTS["cerebellum"]) & (abs(x) < 6) & (z > -50), "vermis")

    white, lentiform = labels == _WHITE, away("putamen", "globus pallidus")
    lobes = [f"{lobe} lobe" for lobe in LOBES]
    lobe_at = _nearest(labels, _within(labels, *(region for lobe in lobes for region in PARTS[lobe])))
    by_ventricle = away("lateral ventricle") <= 6
    for lobe in LOBES:
        own = white & _within(lobe_at, *PARTS[f"{lobe} lobe"])
        name(own, f"{lobe} white matter")
        name(own & by_ventricle, f"{lobe} periventricular white matter")
    name(white & (away("corpus callosum") <= 8), "corpus callosum")
    name(white & (lentiform + away("insula") <= 12), "subinsular white matter")
    name(white & (z > -8) & (lentiform + away("thalamus", "caudate nucleus") <= 14), "internal capsule")

    nearest = _nearest(labels, ~outside & ~_within(labels, "insula", "cingulate gyrus", "corpus callosum"))
    name(outside, "basal cisterns")
    for part in (*lobes, "cerebellum"):
        name(outside & _within(nearest, *PARTS[part]), f"extra-axial over the {part}")
    return labels


if __name__ == "__main__":
    write_image(ATLAS, subdivide(warped_labels(Path(sys.argv[1]))), _GRID)

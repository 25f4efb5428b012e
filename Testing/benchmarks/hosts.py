"""Real heads that take implanted lesions, on their scans' own voxels.

A host's tissues come from plain thresholds on one of its scans, so the truth owes nothing to the fused method.
Shapes are masks on `GRID`, in the template's space. Their sizes are the patient's millimetres.
"""

from functools import cached_property

import numpy as np
from scipy import ndimage

from SimpleBADLib.alignment.skull import skull_grid
from SimpleBADLib.alignment.template import template_on
from SimpleBADLib.findings.outlines import resampled
from SimpleBADLib.findings.regions import atlas, labels_of
from SimpleBADLib.io.grids import RAS_TO_LPS, apply

GRID = skull_grid(1)
X, Y, Z = np.meshgrid(*(np.arange(size) for size in GRID.size), indexing="ij", sparse=True)
X, Y, Z = (axis.T + start for axis, start in zip((X, Y, Z), (RAS_TO_LPS @ GRID.to_world)[:3, 3], strict=True))

# Signal, as a multiple of the host's white matter.
OEDEMA = {"FLAIR": 1.6, "T2": 1.8, "T1": 0.72, "T1ce": 0.72}
ENHANCING = {"FLAIR": 1.35, "T2": 1.4, "T1": 0.75, "T1ce": 1.7}
BLOOD = {"FLAIR": 1.7, "T2": 1.7, "T1": 1.2, "T1ce": 1.2}
NOISE = 0.04


def template_parts(*names):
    labels, grid = atlas()
    return resampled(np.isin(labels, labels_of(*names)), grid.to_index, GRID, 0)


class Host:
    def __init__(self, scans, transforms):
        """`scans` holds (values, Grid) by sequence, and `transforms` take template points to theirs."""
        self.scans, self.transforms = scans, {name: np.array(transforms[name]) for name in scans}
        name = "T1" if "T1" in scans else next(iter(scans))
        self.spacing = np.linalg.norm(self.transforms[name][:3, :3], axis=0)[::-1]
        white, grey, distance = (template_on(image, GRID).numpy() for image in ("wm", "gm", "brain_distance"))
        self._sure_white = white > 0.95
        image = ndimage.gaussian_filter(self.on_grid(name), 0.7)
        image /= self._smooth_level(image)
        grey_level = np.median(image[grey > 0.85])
        tissue = (image > 0.6 * min(grey_level, 1)) & (image < 1.6) & (distance < 4)
        cores = ndimage.label(self.distance_to(~tissue) > 3)[0]
        brain = self.distance_to(cores == np.bincount(cores[cores > 0]).argmax()) <= 3
        self.depth = self.distance_to(~ndimage.binary_fill_holes(self.distance_to(brain) <= 8)) - 7  # below the dura
        self.white = tissue & (self.depth > 3) & ((image - (1 + grey_level) / 2) * (1 - grey_level) > 0)
        self.grey = tissue & (self.depth > 1) & ~self.white
        near_ventricles = self.distance_to(template_parts("lateral ventricle")) < 3
        self.ventricles = near_ventricles & (image < (np.quantile(image[near_ventricles], 0.03) + 1) / 2)

    def on_grid(self, name):
        values, grid = self.scans[name]
        return resampled(values, grid.to_index @ self.transforms[name], GRID, 1)

    def _smooth_level(self, image):
        """White matter's signal, with the coil's shading."""
        weights = self._sure_white & (np.abs(image / np.median(image[self._sure_white]) - 1) < 0.25)
        total, count = (ndimage.uniform_filter(own, 61) for own in (image * weights, weights.astype(np.float32)))
        return (total + 1e-4 * np.median(image[weights])) / (count + 1e-4)

    def distance_to(self, mask):
        return ndimage.distance_transform_edt(~mask, self.spacing).astype(np.float32)

    @cached_property
    def to_ventricles(self):
        return self.distance_to(self.ventricles)

    def ball(self, ras, diameter_mm):
        offsets = zip((Z, Y, X), ras[::-1], self.spacing, strict=True)
        squares = sum(((axis - centre) * step) ** 2 for axis, centre, step in offsets)
        return (squares <= (diameter_mm / 2) ** 2) & (self.depth > 0)

    def balls(self, centres, diameter_mm, count, avoided, seed=0):
        """Up to `count` balls around voxels of `centres`, well apart and clear of what is `avoided`."""
        points = apply(RAS_TO_LPS @ GRID.to_world, np.argwhere(centres)[:, ::-1])
        taken, balls = apply(RAS_TO_LPS @ GRID.to_world, np.argwhere(avoided)[::5, ::-1]), []
        for point in np.random.default_rng(seed).permutation(points)[:2000]:
            if len(balls) < count and np.linalg.norm(taken - point, axis=1).min(initial=99) > diameter_mm / 2 + 12:
                balls.append(self.ball(point, diameter_mm))
                taken = np.concatenate([taken, apply(RAS_TO_LPS @ GRID.to_world, np.argwhere(balls[-1])[::5, ::-1])])
        return balls

    def cortical_lesions(self, count, avoided, seed=0):
        """10 mm, centred in grey matter 5 to 8 mm below the dura."""
        centres = self.grey & (np.abs(self.depth - 6.5) < 1.5) & (Z > 0) & (np.abs(X) > 12)
        return self.balls(centres, 10, count, avoided, seed)

    def located_lesions(self, count, avoided, seed=0):
        """(location, shape): up to `count` lesions of 8 to 10 mm for each location within the brain."""
        nuclei, below = template_parts("basal ganglia", "thalamus"), template_parts("cerebellum", "brainstem")
        cortex = ndimage.binary_opening(self.grey & (self.to_ventricles > 6) & (self.distance_to(nuclei) > 4))
        to_cortex, white = self.distance_to(cortex), self.white & (Z > 16) & (np.abs(X) > 12)
        centres = {
            "deep": white & self._sure_white & (to_cortex > 8) & (self.to_ventricles > 9),
            "periventricular": white & (np.abs(self.to_ventricles - 3.5) < 0.6) & (to_cortex > 6),
            "juxtacortical": white & (np.abs(to_cortex - 3.5) < 0.6) & (self.to_ventricles > 14),
            "infratentorial": below & (self.distance_to(~below) > 8) & self.white,
        }
        lesions = []
        for location, where in centres.items():
            lesions += [(location, ball) for ball in self.balls(where, 8, count, avoided, seed)]
            avoided = np.any([avoided, *(ball for _, ball in lesions)], 0)
        return lesions + [("cortical", ball) for ball in self.cortical_lesions(count, avoided, seed)]

    def dural_mass(self, towards=(1, 0.3, 0.8)):
        """20 mm, with a broad base."""
        points = apply(RAS_TO_LPS @ GRID.to_world, np.argwhere(np.abs(self.depth - 6) < 0.5)[:, ::-1])
        return self.ball(points[(points @ towards / np.linalg.norm(points, axis=1)).argmax()], 20)

    def subdural_collection(self):
        """A crescent over the left convexity, 6 mm thick."""
        thickness = 6 * np.clip(3 * (1 - np.hypot((Y + 15) / 55, (Z - 30) / 38)), 0, 1)
        return (self.depth > 0) & (self.depth <= thickness) & (X < -20)

    def symmetric_disease(self, millilitres=40):
        """The white matter nearest to the lateral ventricles."""
        white = ndimage.binary_closing(self.white) & (np.abs(X) > 12) & (Z > 2) & (self.depth > 14)
        white &= ~template_parts("basal ganglia", "thalamus", "internal capsule") & ~self.ventricles
        count = int(1000 * millilitres / self.spacing.prod())
        return white & (self.to_ventricles <= np.partition(self.to_ventricles[white], count)[count])

    def share_on(self, name, shape):
        """How much of each of a scan's voxels the shape fills."""
        grid, to_index = self.scans[name][1], GRID.to_index @ np.linalg.inv(self.transforms[name])
        widths = np.linalg.norm((to_index @ grid.to_world)[:3, :3], axis=1)[::-1]
        return resampled(ndimage.gaussian_filter(shape.astype(np.float32), 0.3 * widths + 0.3), to_index, grid, 1)

    def with_lesions(self, *lesions):
        """The scans with each (shape, signal) implanted."""
        scans, rng = {}, np.random.default_rng(0)
        for name, (values, grid) in self.scans.items():
            to_index = GRID.to_index @ np.linalg.inv(self.transforms[name])
            level = resampled(self._smooth_level(self.on_grid(name)), to_index, grid, 0)
            level *= 1 + NOISE * rng.standard_normal(grid.shape, np.float32)
            for shape, signal in lesions:
                values = values + self.share_on(name, shape) * (signal[name] * level - values) * (values != 0)
            scans[name] = values, grid
        return scans

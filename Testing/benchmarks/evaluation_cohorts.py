"""Cohorts for the audit's benchmarks: another scanner's look, implanted lesions, and verdicts on any subset."""

from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage

from SimpleBADLib.core.options import ExamineOptions
from SimpleBADLib.evaluation.audit import audit, remove_lesions
from SimpleBADLib.evaluation.batch import measure_studies
from SimpleBADLib.evaluation.plan import EvaluationPlan
from SimpleBADLib.io.images import read_image, write_image
from SimpleBADLib.pipeline import Pipeline
from SimpleBADLib.runtime.runner import Runner

CPU = torch.device("cpu")


def _white_matter(values, brain):
    return np.quantile(values[brain], 0.85)


def _bias(values, brain, grid, rng):
    """Smooth, different in each study, and reaching 15% within the brain."""
    field = ndimage.zoom(rng.standard_normal((3, 3, 3)), np.array(values.shape) / 3, order=2, mode="nearest")
    field -= field[brain].mean()
    return values * (1 + 0.15 * np.clip(field / np.abs(field[brain]).max(), -1, 1))


def _ramp(values, brain, grid, rng):
    """The same in each study, and reaching 15% only at the edges of the field of view."""
    return values * np.linspace(0.85, 1.15, values.shape[2])


LOOKS = {
    "blur, σ 1.5 mm": lambda values, brain, grid, rng: ndimage.gaussian_filter(values, 1.5 / grid.spacing[::-1]),
    "noise, 5% of white matter": lambda values, brain, grid, rng: np.abs(
        values + rng.normal(0, 0.05 * _white_matter(values, brain), values.shape) * (values > 0)
    ),
    "gamma 1.3": lambda values, brain, grid, rng: values.clip(0) ** 1.3,
    "bias ±15%, random": _bias,
    "bias ±15%, one ramp": _ramp,
}


def _read(study):
    values, grid = read_image(study.images["T1"])
    return values.astype(np.float32), grid


def _written(study, values, grid, folder):
    write_image(folder / f"{study.id}.nii", values.astype(np.float32), grid)
    return replace(study, images={"T1": folder / f"{study.id}.nii"})


def brain_of(study):
    return read_image(study.images["T1"].with_name("brain.nii.gz"))[0] > 0


def with_look(study, brain, look, folder, rng):
    values, grid = _read(study)
    renamed = replace(study, id=f"{study.id}-look{list(LOOKS).index(look)}")
    return _written(renamed, LOOKS[look](values, brain, grid, rng), grid, folder)


def with_lesion(study, brain, push_mm, folder, rng):
    """A ball of 2 to 60 ml, darker or brighter, whose rim displaces the tissue by `push_mm`."""
    values, grid = _read(study)
    spacing, radius = grid.spacing[::-1, None, None, None], rng.uniform(8, 24)
    centre = rng.choice(np.argwhere(ndimage.distance_transform_edt(brain, grid.spacing[::-1]) > 0.8 * radius + 4))
    offsets = (np.indices(values.shape) - centre[:, None, None, None]) * spacing
    distance = np.maximum(np.linalg.norm(offsets, axis=0), 1)
    if push_mm:
        push = push_mm * np.minimum(distance / radius, np.exp((radius - distance) / 20)) * brain
        values = ndimage.map_coordinates(
            values, np.indices(values.shape) - offsets * push / distance / spacing, order=3
        )
    share = np.clip((radius - distance) / 4 + 0.5, 0, 1) * brain
    values += share * (_white_matter(values, brain) * rng.choice([0.35, 1.6]) - values)
    study = replace(study, id=f"{study.id}-push{push_mm}", label="pathological")
    write_image(folder / f"{study.id}-mask.nii", (share > 0.5).astype(np.uint8), grid)
    return _written(replace(study, mask=folder / f"{study.id}-mask.nii"), values, grid, folder)


class Auditor:
    """Measures each study once, however many cohorts it is part of."""

    def __init__(self, model, out, methods=None):
        self.plan = EvaluationPlan(Pipeline.of(ExamineOptions(model=model, methods=methods), CPU), {}, [], None, False)
        self._out = out

    def measure(self, studies):
        measured = measure_studies(studies, self.plan, self._out, Runner(CPU))
        for name, reason in measured.failures.items():
            print(f"{name} was left out: {reason}")
        return measured.stored

    def audit(self, stored):
        free = remove_lesions(stored, self.plan.pipeline.methods, self.plan.pipeline.region, self.plan.study_score, CPU)
        return audit(free, [], [study.measures.label for study in stored])

"""A result of `detect` whose findings are known exactly, made without registration or a method."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import SimpleITK as sitk
import torch

from SimpleBADLib.alignment.aligned_study import AlignedStudy, load_study
from SimpleBADLib.alignment.registration import Alignment
from SimpleBADLib.alignment.template import template_region
from SimpleBADLib.core.options import ExamineOptions
from SimpleBADLib.core.study_record import DisplayScale, Quality
from SimpleBADLib.datasets.synthetic import Blob, Condition, make_study
from SimpleBADLib.findings.description import describe
from SimpleBADLib.findings.detection import Findings
from SimpleBADLib.findings.outlines import Outline
from SimpleBADLib.io.grids import RAS_TO_LPS, apply
from SimpleBADLib.io.study import Study
from SimpleBADLib.methods.protocol import NormalisedStudy, ScoreMap
from SimpleBADLib.result.assembly import assemble

# A large one on the right, a small one on the left, and a single voxel in the pons.
LESIONS = (((30.5, -9.5, 30.5), 12), ((-27.5, 24.5, 24.5), 5), ((0.5, -25.5, -33.5), 1))
EXPECTED, SPREAD = {"T2": 300.0, "FLAIR": 500.0}, 40.0


@cache
def a_head():
    return make_study(3, Condition(tuple(Blob("oedema", *lesion) for lesion in LESIONS)), ["T2", "FLAIR"])


def centre_of(number, sequence="T2"):
    """In a sequence's LPS."""
    return apply(a_head().transforms[sequence] @ RAS_TO_LPS, np.array(LESIONS[number - 1][0]))


def write_result(folder, images, space="patient", identify=False, lesions=LESIONS, notices=()):
    """`images` are the sources of `a_head`, by sequence."""
    transforms, brain = {name: a_head().transforms[name] for name in images}, template_region("brain", 2)
    alignment = Alignment("T2", transforms, {name: Quality(True, 0.5, 0.6, 1.0) for name in images}, False)
    study = AlignedStudy(load_study(Study("Doe-0042", images)), alignment, "torch", torch.device("cpu"))
    record = study.record(2, space)
    record.scales, record.findings = {"fused": DisplayScale(3, 9, False)}, []
    record.add_notices(notices)

    template, outlines = brain.grid, {}
    points = apply(template.to_world, np.indices(template.shape).reshape(3, -1).T[:, ::-1])
    scores = torch.where(brain.mask, 0.0, torch.nan)
    deviations = {name: {"T2": -2.34, "FLAIR": 6.08}[name] for name in images}
    for number, (centre, radius) in enumerate(lesions, 1):
        distance = np.linalg.norm(points - apply(RAS_TO_LPS, np.array(centre)), axis=1)
        voxels, peak = np.flatnonzero(distance <= radius), apply(study.to_patient, points[distance.argmin()])
        scores.view(-1)[voxels] = strength = 9.0 - number
        outlines[number] = Outline.of_voxels(voxels, template).moved(study.to_patient)
        rate = [0.0, 0.04, 0.5][number - 1]
        record.findings.append(describe(number, outlines[number], peak, study.to_patient, strength, deviations, rate))

    ranges = np.array([value for name in images for value in (EXPECTED[name], SPREAD)], np.float32)
    tissue = SimpleNamespace(ranges=lambda: (scores.numpy()[..., None] * 0 + ranges, template))
    maps = {"fused": ScoreMap(scores[brain.mask], volume=scores, tissue=tissue)}
    options = ExamineOptions(space=space, identify=identify, normal_ranges=True)
    findings = Findings(record.findings, [], outlines)
    return assemble(record, NormalisedStudy(study, brain, None, []), maps, findings, None, None, options).save(folder)


def centre_in(file, label):
    """In LPS, read without the product."""
    image = sitk.ReadImage(file)
    index = np.argwhere(sitk.GetArrayViewFromImage(image) == label).mean(axis=0)[::-1]
    return np.array(image.TransformContinuousIndexToPhysicalPoint(index.tolist()))

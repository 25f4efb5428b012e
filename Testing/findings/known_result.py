"""A result of `detect` whose findings are known exactly, made without registration or a method."""

from functools import cache

import numpy as np
import SimpleITK as sitk
import torch

from SimpleBADLib.alignment.aligned_study import LoadedStudy
from SimpleBADLib.alignment.registration import Alignment
from SimpleBADLib.alignment.resampling import resample_volumes
from SimpleBADLib.alignment.template import model_grid, template_region
from SimpleBADLib.core.study_record import NORMAL_RANGES_FILE, DisplayScale, Quality, StudyRecord
from SimpleBADLib.datasets.synthetic import Blob, Condition, make_study
from SimpleBADLib.findings.clusters import Cluster
from SimpleBADLib.io.grids import RAS_TO_LPS, apply
from SimpleBADLib.io.images import to_image, write_image
from SimpleBADLib.io.scans import read_scan
from SimpleBADLib.io.study import Study
from SimpleBADLib.result.result import write_findings

# A large one on the right, a small one on the left, and a single voxel in the pons.
LESIONS = (((30.5, -9.5, 30.5), 12), ((-27.5, 24.5, 24.5), 5), ((0.5, -25.5, -33.5), 1))
EXPECTED, SPREAD = {"T2": 300.0, "FLAIR": 500.0}, 40.0


@cache
def a_head():
    return make_study(3, Condition(tuple(Blob("oedema", *lesion) for lesion in LESIONS)), ["T2", "FLAIR"])


def centre_of(number, sequence="T2"):
    """In a sequence's LPS."""
    return apply(a_head().transforms[sequence] @ RAS_TO_LPS, np.array(LESIONS[number - 1][0]))


def write_result(folder, images, space="patient", identify=False, card=None, lesions=LESIONS, **facts):
    """`images` are the sources of `a_head`, by sequence. `facts` are fields of the record."""
    folder.mkdir(parents=True)
    scans = {name: read_scan(source) for name, source in images.items()}
    transforms = {name: a_head().transforms[name] for name in images}
    alignment = Alignment("T2", transforms, {name: Quality(True, 0.5, 0.6, 1.0) for name in images}, False)
    sources = {name: str(scan.path) for name, scan in scans.items()}
    matrices = {name: matrix.tolist() for name, matrix in transforms.items()}
    record = StudyRecord("Doe-0042", sources, "T2", False, "torch", 2, space, matrices, alignment.quality, "", **facts)
    record.scales = {"fused": DisplayScale(3, 9, False)}

    template = model_grid(2)
    points = apply(RAS_TO_LPS @ template.to_world, np.indices(template.shape).reshape(3, -1).T[:, ::-1])
    scores, clusters = torch.where(template_region("brain", 2).mask, 0.0, torch.nan), []
    for rank, (centre, radius) in enumerate(lesions):
        distance = np.linalg.norm(points - centre, axis=1)
        clusters.append(Cluster(np.flatnonzero(distance <= radius), int(distance.argmin()), 8.0 - rank))
        scores.view(-1)[clusters[-1].voxels] = 8.0 - rank
    reference = scans["T2"]
    grid = {"patient": reference.grid.isotropic(2), "reference": reference.stored_grid, "template": template}[space]
    to_template = np.eye(4) if space == "template" else np.linalg.inv(transforms["T2"])
    fused = resample_volumes(scores[None], template, grid, to_template)[0]
    write_image(folder / "fused.nii.gz", fused.nan_to_num().numpy(), grid)
    write_image(folder / "examined.nii.gz", fused.isfinite().byte().numpy(), grid)
    ranges = np.array([value for name in images for value in (EXPECTED[name], SPREAD)], np.float32)
    sitk.WriteImage(to_image(scores.numpy()[..., None] * 0 + ranges, template), folder / NORMAL_RANGES_FILE)

    deviations = [{name: {"T2": -2.34, "FLAIR": 6.08}[name] for name in images}] * len(clusters)
    loaded, rates = LoadedStudy(Study(record.id, images), scans, None), [0.0, 0.04, 0.5][: len(clusters)]
    found = list(zip(clusters, deviations, rates, strict=True))
    write_findings(folder, record, loaded, alignment, scores, found, grid, card, identify)
    record.save(folder)
    return folder


def centre_in(file, label):
    """In LPS, read without the product."""
    image = sitk.ReadImage(file)
    index = np.argwhere(sitk.GetArrayViewFromImage(image) == label).mean(axis=0)[::-1]
    return np.array(image.TransformContinuousIndexToPhysicalPoint(index.tolist()))

"""Change since a prior exam: real pairs, exams against copies of themselves, and implanted changes."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from scipy import ndimage

import SimpleBADLib
from SimpleBADLib.alignment.aligned_study import LoadedStudy
from SimpleBADLib.core.change import ENLARGED, NEW, RESOLVED, SMALLER, change_totals
from SimpleBADLib.core.options import ExamineOptions
from SimpleBADLib.findings.change.follow_up import follow_up
from SimpleBADLib.findings.detection import outlined
from SimpleBADLib.findings.outlines import TOUCHING
from SimpleBADLib.io.grids import apply
from SimpleBADLib.io.images import read_image
from SimpleBADLib.io.scans import as_scan, read_scan
from SimpleBADLib.io.study import Study
from SimpleBADLib.pipeline import Pipeline

from .repeats import OEDEMA, repeated, white_matter_points, with_balls
from .timing import table

PAIRS = {
    "patient01": ("patient01/prior", "patient01/current"),
    "patient03": ("patient03/prior", "patient03/current"),
    "P14, visits 1 and 2": ("P14/visit1", "P14/visit2"),
    "P14, visits 2 and 3": ("P14/visit2", "P14/visit3"),
}
OPPOSITE = {NEW: RESOLVED, RESOLVED: NEW, ENLARGED: SMALLER, SMALLER: ENLARGED}
SMALL_MM, SMALL_COUNT, GROWING_MM, GROWTH = 4, 5, 12.5, 1.3
IMPLANTED_GLIOMAS = 8


def scans_in(folder):
    return {name: folder / f"{name}.nii.gz" for name in OEDEMA if (folder / f"{name}.nii.gz").exists()}


def changes_in(findings):
    return [finding for finding in findings if finding.change in OPPOSITE]


def average_precision(scores, marked):
    hits = marked[np.argsort(-scores, kind="stable")]
    return float((np.cumsum(hits) / np.arange(1, len(hits) + 1))[hits].mean())


def real_pair(folder, then, now):
    """P14's marks are where its two masks differ."""
    result = SimpleBADLib.examine(scans_in(folder / now), prior=scans_in(folder / then))
    is_marked = (folder / now).with_name("change.nii.gz").exists()
    truth = sitk.ReadImage((folder / now).with_name("change.nii.gz") if is_marked else folder / now / "mask.nii.gz")
    to_flair = np.array(result.record.transforms["FLAIR"]) @ np.linalg.inv(
        result.record.transforms[result.record.reference]
    )
    back = np.linalg.inv(to_flair)
    transform = sitk.AffineTransform(back[:3, :3].ravel(), back[:3, 3])

    def on_truth(name, interpolator=sitk.sitkNearestNeighbor):
        return sitk.GetArrayFromImage(sitk.Resample(result.image(f"{name}.nii.gz"), truth, transform, interpolator))

    lesions, labels, gone = sitk.GetArrayFromImage(truth) > 0, on_truth("findings"), on_truth("resolved")
    earlier = np.zeros_like(lesions) if is_marked else read_image(folder / then / "mask.nii.gz")[0] > 0
    marks, changed = lesions ^ earlier, on_truth("changed") > 0
    parts, count = ndimage.label(lesions, TOUCHING)
    sizes = np.bincount(parts.ravel()) * np.prod(truth.GetSpacing()) / 1000
    wanted = [part for part in range(1, count + 1) if sizes[part] > 0.1 and not earlier[parts == part].any()]
    wanted = [sizes[1:].argmax() + 1] * then.startswith("patient01") if is_marked else wanted
    new = np.isin(labels, [finding.number for finding in result.findings if finding.change == NEW])
    changes, touching = changes_in(result.findings), {*labels[marks], *gone[marks]}
    return (
        f"{len(set(wanted) & set(parts[new]))} of {len(wanted)}",
        len(changes),
        sum(finding.number not in touching for finding in changes),
        average_precision(np.abs(on_truth("change", sitk.sitkLinear)).ravel(), marks.ravel()),
        float(2 * (changed & marks).sum() / (changed.sum() + marks.sum())),
    )


class Exams:
    """Scores each exam once, however many pairs it is in."""

    def __init__(self):
        self.pipeline = Pipeline.of(ExamineOptions(), torch.device("cpu"))

    def scored(self, images):
        scans = {name: as_scan(values, grid, Path(name)) for name, (values, grid) in images.items()}
        scored = self.pipeline.score(self.pipeline.align(LoadedStudy(Study("exam", {}), scans, None)))
        return self.pipeline.exam(scored, "fused")

    def compared(self, then, now):
        return follow_up(then, now, 5.0, self.pipeline.options).findings


def found_as(findings, change, points, exam):
    """How many of the implants, at these points of the exam's FLAIR, a finding with that change touches."""
    aligned = exam.study.aligned
    diameter_mm = GROWING_MM if change in (ENLARGED, SMALLER) else SMALL_MM
    reach_mm = (diameter_mm + aligned.scans["FLAIR"].grid.spacing.max()) / 2  # to the centre of a voxel
    to_reference = aligned.to_patient @ np.linalg.inv(aligned.alignment.transforms["FLAIR"])
    outlines = [findings.outlines[one.number].points for one in findings.described if one.change == change]
    voxels = np.concatenate([np.zeros((0, 3)), *outlines])
    return sum(
        np.linalg.norm(voxels - apply(to_reference, point), axis=1).min(initial=99) < reach_mm for point in points
    )


def implanted(exams, folder, images, original, rng):
    """For each kind of change: how many were found, how many after swapping the exams, and how many there are."""
    transforms, (mask, grid) = original.study.aligned.alignment.transforms, read_image(folder / "mask.nii.gz")
    taken = apply(np.linalg.inv(transforms["FLAIR"]) @ grid.to_world, np.argwhere(mask)[::3, ::-1])
    found = [cluster.outline.points[::3] for cluster in outlined(original.score_map, original.study)]
    taken = np.vstack([taken, *found])  # or an implant would join a finding, which then grows by less
    growing = white_matter_points(images, transforms, taken, 2, 5, rng)
    taken = np.vstack([taken, *(point + 8 * np.vstack([np.eye(3), -np.eye(3)]) for point in growing)])
    small = white_matter_points(images, transforms, taken, 2 * SMALL_COUNT, 3, rng)
    before = [*((point, SMALL_MM) for point in small[::2]), *((point, GROWING_MM) for point in growing)]
    after = [
        *((point, SMALL_MM) for point in small[1::2]),
        *((point, GROWING_MM * np.cbrt(GROWTH)) for point in growing),
    ]
    copy, motion = repeated(with_balls(images, transforms, after), rng)
    then, now = exams.scored(with_balls(images, transforms, before)), exams.scored(copy)
    forward, backward = exams.compared(then, now), exams.compared(now, then)
    counts = {}
    for change, points in ((NEW, small[1::2]), (RESOLVED, small[::2]), (ENLARGED, growing)):
        points = apply(transforms["FLAIR"], np.reshape(points, (-1, 3)))
        found = found_as(forward, change, apply(motion, points), now)
        counts[change] = np.array([found, found_as(backward, OPPOSITE[change], points, then), len(points)])
    others = len(changes_in(forward.described)) - sum(count[0] for count in counts.values())
    return counts, others


def copies(folders, implants):
    exams, quiet, errors, counts, others = Exams(), [], [], [], []
    for seed, folder in enumerate(folders):
        rng = np.random.default_rng(seed)
        scans = {name: read_scan(file) for name, file in scans_in(folder).items()}
        images = {name: (scan.values, scan.grid) for name, scan in scans.items()}
        original = exams.scored(images)
        findings = exams.compared(original, exams.scored(repeated(images, rng)[0])).described
        totals = change_totals(findings)
        quiet.append(not changes_in(findings))
        errors.append(abs(totals.volume_ml / totals.prior_volume_ml - 1) if totals.prior_volume_ml else 0)
        if seed < implants:
            for results, result in zip((counts, others), implanted(exams, folder, images, original, rng), strict=True):
                results.append(result)
    column = {
        "copies without a change": f"{sum(quiet)} of {len(quiet)}",
        "total volume within 5%": f"{sum(error <= 0.05 for error in errors)} of {len(errors)}",
        "its median and greatest error": f"{np.median(errors):.1%}, {max(errors):.1%}",
    }
    for change in (NEW, RESOLVED, ENLARGED):
        found, swapped, count = sum(each[change] for each in counts)
        column[f"implants found as {change}"] = f"{found} of {count}"
        column[f"the same as {OPPOSITE[change]}, with the exams swapped"] = f"{swapped} of {count}"
    return column | {"other changes in a pair with implants": float(np.mean(others))}


def run(data):
    folder = data / "follow-up"
    header = ("", "new lesions found as new", "changes", "of them, on no mark", "AP", "Dice")
    table("Real pairs", header, [(name, *real_pair(folder, *pair)) for name, pair in PAIRS.items()])
    sets = {
        name: sorted(path for path in (data / name).iterdir() if path.is_dir()) for name in ("clinical-ms", "glioma")
    }
    columns = [
        copies(folders, IMPLANTED_GLIOMAS if name == "glioma" else len(folders)) for name, folders in sets.items()
    ]
    table("Exams against their copies", ("", *sets), [(row, *(each[row] for each in columns)) for row in columns[0]])

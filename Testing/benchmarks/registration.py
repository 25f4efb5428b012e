"""Registration: accuracy on the real heads, and speed beside Greedy and ANTs."""

import contextlib
import io
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import SimpleITK as sitk
import torch
from scipy.spatial.transform import Rotation

import SimpleBADLib
from SimpleBADLib.alignment import ants_engine
from SimpleBADLib.alignment.aligned_study import load_study
from SimpleBADLib.alignment.aligning import align
from SimpleBADLib.alignment.optimiser import about
from SimpleBADLib.alignment.problem import Problem
from SimpleBADLib.alignment.pyramid import Pyramid
from SimpleBADLib.alignment.registration import register_study
from SimpleBADLib.alignment.samples import brain_centre, template_points
from SimpleBADLib.alignment.study_job import StudyJob
from SimpleBADLib.core.progress import Stage, ignore
from SimpleBADLib.core.resources import TEMPLATE
from SimpleBADLib.io.grids import RAS_TO_LPS, Grid, apply
from SimpleBADLib.io.scans import read_scan
from SimpleBADLib.runtime.runner import Runner

from .timing import table, timed

CPU = torch.device("cpu")


def ours(path):
    return register_study({"T1": read_scan(path)}, "torch", CPU).passed["T1"]


def greedy(path):
    from picsl_greedy import Greedy3D

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()) as log:
        matrix = Path(folder, "affine.mat")
        settings = f"-threads {torch.get_num_threads()} -a -dof 12 -ia-image-centers -m NMI -n 100x50x10 -V 0"
        Greedy3D().execute(f'{settings} -i "{TEMPLATE / "T1w.nii.gz"}" "{path}" -o "{matrix}"', out=log)
        return RAS_TO_LPS @ np.loadtxt(matrix) @ RAS_TO_LPS


def ants(path):
    return ants_engine.solve(Problem.to_template(Pyramid(read_scan(path), CPU)), "T1", stripped=False)


def brain_dice(path, transform):
    template = sitk.ReadImage(TEMPLATE / "brain_mask.nii.gz")
    brain = sitk.Cast(sitk.ReadImage(path.with_name("brain.nii.gz")) > 0, sitk.sitkFloat32)
    moved = sitk.Resample(brain, template, sitk.AffineTransform(transform[:3, :3].ravel(), transform[:3, 3]))
    first, second = (sitk.GetArrayFromImage(image) >= 0.5 for image in (moved, template))
    return 2 * (first & second).sum() / (first.sum() + second.sum())


class OnlyAligning(StudyJob):
    target = recall = make = None

    def finish(self, inputs):
        return SimpleNamespace(alignment=align(inputs, self.engine, CPU).alignment, notices=[])


def speed_and_dice(data):
    studies = SimpleBADLib.inspect(data / "ixi")
    heads = [study.images["T1"] for study in studies]
    ours(heads[0])  # the template's points are prepared once per process
    own = {path: timed(lambda path=path: ours(path)) for path in heads}
    rows = []
    for name, engine, paths, target in (
        ("SimpleBAD, one at a time", None, heads, ""),
        ("Greedy", greedy, heads[::8], 4),
        ("ANTs", ants, heads[::40], 50),
    ):
        results = [timed(lambda path=path, engine=engine: engine(path)) if engine else own[path] for path in paths]
        seconds = np.mean([elapsed for elapsed, _ in results])
        dice = [brain_dice(path, transform) for path, (_, transform) in zip(paths, results, strict=True)]
        rows.append((name, len(paths), seconds, target, np.median(dice), min(dice)))
    job, stage = OnlyAligning(None, "torch"), Stage(ignore, "", len(studies))
    elapsed, outcomes = timed(lambda: Runner(CPU).run(job, {study.id: study for study in studies}, data, stage))
    alignments = [outcome.alignment for outcome in outcomes.done.values()]
    dice = [brain_dice(path, own.transforms["T1"]) for path, own in zip(heads, alignments, strict=True)]
    rows.insert(0, ("SimpleBAD, as a cohort", len(heads), elapsed / len(heads), "", np.median(dice), min(dice)))
    rows = [(*row[:3], row[2] / rows[0][2], *row[3:]) for row in rows]
    header = ("engine", "heads", "mean s, from the file", "times ours", "target", "median Dice", "least Dice")
    table("Registration of ixi heads", header, rows)


def known_moves(data):
    rows = []
    for study in SimpleBADLib.inspect(data / "native"):
        scans = load_study(study).scans
        still = register_study(scans, "torch", CPU)
        for name in (name for name in scans if name != still.reference):
            pair = {still.reference: scans[still.reference], name: scans[name]}
            truth, errors = register_study(pair, "torch", CPU).passed[name], []
            for seed in range(6):
                axis, direction = Rotation.random(2, random_state=seed).apply([1, 0, 0])
                turn = Rotation.from_rotvec(20 * axis, degrees=True).as_matrix()
                move = about(apply(truth, brain_centre()), turn, 30 * direction)
                pair[name] = replace(scans[name], grid=Grid(scans[name].grid.size, move @ scans[name].grid.to_world))
                found, points = register_study(pair, "torch", CPU).passed[name], template_points(2).numpy()
                errors.append(np.linalg.norm(apply(found, points) - apply(move @ truth, points), axis=1).max())
            rows.append((study.id, name, len(errors), max(errors), 0.5))
    table("Moves of 20° and 30 mm", ("study", "sequence", "moves", "worst error in the brain, mm", "target"), rows)


def quality_checks(data):
    rows = []
    for cohort in ("glioma", "lgg", "ms"):
        studies = SimpleBADLib.inspect(data / cohort)
        alignments = [register_study(load_study(study).scans, "torch", CPU) for study in studies]
        images = sum(len(study.images) for study in studies)
        least = min(alignment.quality[alignment.reference].sharpness for alignment in alignments)
        rows.append((cohort, images, sum(len(alignment.passed) for alignment in alignments), least))
    table("Quality check", ("set", "images", "passed", "least sharpness of a reference"), rows)


def run(data):
    speed_and_dice(data)
    known_moves(data)
    quality_checks(data)

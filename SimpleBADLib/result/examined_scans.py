"""A result's scans, read again. Tools such as SPM change a header in place, so a scan is known by its voxels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from ..alignment.problem import Problem
from ..alignment.pyramid import Pyramid
from ..alignment.quality import check
from ..core.errors import InputError
from ..core.study_record import FINDINGS_FILE, STUDY_FILE, StudyRecord
from ..findings.describer import Describer
from ..io.grids import Grid, affine, apply
from ..io.images import read_grid
from ..io.scans import Scan, read_scan
from ..methods.fused.head import Head

_UNMOVED_MM = 0.05
_RIGID = 1e-3
_SHARPNESS_LEFT = 0.5  # of the recorded one, below which a registration no longer holds
_WAY_OUT = "Put the file back as it was, or run detect again."


@dataclass(frozen=True, eq=False)
class ExaminedScans:
    record: StudyRecord
    scans: dict[str, Scan]  # with the headers that they had when they were examined
    motions: dict[str, np.ndarray]  # 4x4, from those headers to the present ones, for the scans that have moved

    @cached_property
    def describer(self) -> Describer:
        """For a reader's outlines. Deviations are from the patient's own tissue, without a site's norms."""
        transforms = {name: np.array(self.record.transforms[name]) for name in self.scans}
        head = Head.of(self.scans, transforms, torch.device("cpu"))
        return Describer(head, transforms[self.record.reference], self.record.after_contrast)

    def motion_of(self, name: str) -> np.ndarray:
        return self.motions.get(name, np.eye(4))


def examined_scans(folder: Path, record: StudyRecord) -> ExaminedScans:
    scans, motions, unknown = {}, {}, []
    for name in record.sequences:
        scans[name] = scan = _read(folder, record, name)
        if (motion := _motion(folder, record, name, scan)) is None:
            unknown.append(name)
        elif largest_shift(motion, scan.grid) > _UNMOVED_MM:
            if not np.allclose(motion[:3, :3].T @ motion[:3, :3], np.eye(3), atol=_RIGID):
                raise InputError(f"{scan.path} has another voxel size than when it was examined. {_WAY_OUT}")
            back, motions[name] = np.linalg.inv(motion), motion
            scans[name] = replace(scan, grid=moved(scan.grid, back), stored_grid=moved(scan.stored_grid, back))
    for name in unknown:
        _require_registered(record, scans, name)
    return ExaminedScans(record, scans, motions)


def moved(grid: Grid, motion: np.ndarray) -> Grid:
    return Grid(grid.size, motion @ grid.to_world)


def largest_shift(motion: np.ndarray, grid: Grid) -> float:
    corners = apply(grid.to_world, grid.corner_indices)
    return float(np.linalg.norm(apply(motion, corners) - corners, axis=1).max())


def _read(folder: Path, record: StudyRecord, name: str) -> Scan:
    try:
        scan = read_scan(folder / record.sequences[name])
    except InputError as error:
        raise InputError(f"Export needs the {name} that {folder / STUDY_FILE} names. {error}") from error
    if scan.fingerprint != record.fingerprints.get(name, scan.fingerprint):
        raise InputError(
            f"{scan.path} is no longer the {name} that was examined. It has other voxels, which may be another "
            f"patient's, or its header was mirrored or turned over. {_WAY_OUT}"
        )
    return scan


def _motion(folder: Path, record: StudyRecord, name: str, scan: Scan) -> np.ndarray | None:
    """None if the result cannot tell. One of version 0.1 has no layouts, but its maps may have the reference's axes."""
    if layout := record.layouts.get(name):
        return scan.grid.to_world @ np.array(layout.to_voxels) @ np.linalg.inv(record.transforms[name])
    if not Path(record.sequences[name]).is_absolute():  # a copy that was written with the result
        return np.eye(4)
    if name != record.reference or record.space == "template":
        return None
    then = read_grid(folder / FINDINGS_FILE)
    now = scan.stored_grid if record.space == "reference" else scan.grid.isotropic(record.spacing)
    if np.abs(np.subtract(now.size, then.size)).max() > 1:
        raise InputError(f"{scan.path} has another voxel size than when it was examined. {_WAY_OUT}")
    return affine(now.to_world[:3, :3], now.centre) @ np.linalg.inv(affine(then.to_world[:3, :3], then.centre))


def _require_registered(record: StudyRecord, scans: Mapping[str, Scan], name: str) -> None:
    """Checks a stored registration again. Images of one acquisition share it, and it need only suit one of them."""
    transform, to_reference = np.array(record.transforms[name]), np.array(record.transforms[record.reference])
    device, place = torch.device("cpu"), scans[name].grid.to_world
    for twin, scan in sorted(scans.items(), key=lambda item: item[0] != name):
        if record.transforms[twin] != record.transforms[name] or not np.allclose(scan.grid.to_world, place, atol=0.01):
            continue
        if twin == record.reference:
            quality = check(Problem.to_template(Pyramid(scan, device)), transform)
        else:
            reference = Pyramid(scans[record.reference], device)
            problem = Problem.to_reference(Pyramid(scan, device), reference, to_reference)
            quality = check(problem, transform @ np.linalg.inv(to_reference))
        if quality.sharpness >= _SHARPNESS_LEFT * record.quality[name].sharpness:
            return
    raise InputError(f"{scans[name].path} no longer lies where it was examined: its header has changed. {_WAY_OUT}")

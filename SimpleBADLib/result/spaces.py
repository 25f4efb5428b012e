"""The space that a result's maps lie in, and the sequences that lie elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch

from ..alignment.aligned_study import AlignedStudy
from ..alignment.resampling import resample_volumes, scan_on_grid
from ..alignment.template import Region, model_grid
from ..core.errors import InputError
from ..core.notices import NOTE, WARNING, Notice
from ..core.options import SPACES, require_choice
from ..core.sequences import canonical_name
from ..core.study_record import StudyRecord, aligned_file, map_file
from ..findings.outlines import Outline, extended
from ..io.grids import Grid, apply
from ..io.scans import Scan
from ..runtime.threads import side_by_side
from .folders import Images

_NOTABLE_MOVE_MM = 1.0
_NOTABLY_BEYOND = 0.1  # of an outline
_SAMPLE_STEP = 97
# The brain's left, right, front, back, top and bottom in the template, where a turn of the head shows most.
_BRAIN_ENDS = np.array([(70, 25, 5), (-70, 25, 5), (0, -70, 5), (0, 103, 0), (0, 25, 80), (0, 60, -58)])


def space_named(name: str, study: AlignedStudy) -> str:
    """One of `SPACES`, or a sequence as the study spells it."""
    sequences = {sequence.casefold(): sequence for sequence in study.sequences}
    space = name if name in SPACES else sequences.get(canonical_name(name).casefold(), name)
    require_choice("space", space, (*SPACES, *study.sequences))
    return space


def template_to_maps(record: StudyRecord) -> np.ndarray:
    return np.array(record.transforms[record.map_sequence]) if record.map_sequence else np.eye(4)


def maps_to_reference(record: StudyRecord) -> np.ndarray:
    if record.map_sequence == record.reference:
        return np.eye(4)
    return np.array(record.transforms[record.reference]) @ np.linalg.inv(template_to_maps(record))


@dataclass(frozen=True)
class MapSpace:
    grid: Grid
    from_template: np.ndarray | None  # None in the template's own space
    to_reference: np.ndarray

    @classmethod
    def of(cls, record: StudyRecord, scans: Mapping[str, Scan]) -> "MapSpace":
        if not record.map_sequence:
            return cls(model_grid(record.spacing), None, maps_to_reference(record))
        scan = scans[record.map_sequence]
        grid = scan.grid.isotropic(record.spacing) if record.space == "patient" else scan.stored_grid
        if grid.is_sheared:
            raise InputError(f"{scan.path} has sheared axes, which a NIfTI map cannot share. Use --space patient.")
        return cls(grid, template_to_maps(record), maps_to_reference(record))

    @property
    def in_reference(self) -> Grid:
        """Where its voxels lie in the reference's space, like the findings' outlines."""
        return Grid(self.grid.size, self.to_reference @ self.grid.to_world)

    def carried(self, volumes: torch.Tensor, source: Grid) -> torch.Tensor:
        """(channels, z, y, x) from the model's grid, NaN where any channel is."""
        if self.from_template is None:
            return volumes
        return resample_volumes(volumes, source, self.grid, np.linalg.inv(self.from_template))

    def carried_layers(self, layers: Mapping[str, torch.Tensor], region: Region) -> dict[str, torch.Tensor]:
        """The same for (voxels,) of a region, by name."""
        if not layers:
            return {}
        stacked = torch.stack(list(layers.values()))
        stacked.masked_fill_(stacked.isnan().any(0), torch.nan)
        return dict(zip(layers, self.carried(region.to_volume(stacked, torch.nan), region.grid), strict=True))

    def images(self, volumes: Mapping[str, torch.Tensor]) -> Images:
        return {map_file(name): (volume.nan_to_num().cpu().numpy(), self.grid) for name, volume in volumes.items()}


def space_for(
    record: StudyRecord, scans: Mapping[str, Scan], outlines: Mapping[int, Outline]
) -> tuple[MapSpace, list[Notice]]:
    """One sequence may show a finding beyond another's field. Only the default grid can grow to hold it."""
    space = MapSpace.of(record, scans)
    beyond = {number: one for number, one in outlines.items() if one.share_beyond(space.in_reference) > _NOTABLY_BEYOND}
    if record.space == "patient":
        return replace(space, grid=extended(space.grid, beyond.values())), []
    cut = [str(finding.number) for finding in record.findings or [] if finding.number in beyond]
    if not (cut and record.map_sequence):
        return space, []
    text = f"The maps end with the field of {record.map_sequence}, and so lack all or part of no. {', '.join(cut)}."
    return space, [Notice("beyond_the_maps", WARNING, text, "Without --space they hold every finding.")]


def moved_sequences(record: StudyRecord, study: AlignedStudy, space: MapSpace) -> tuple[Images, list[Notice]]:
    """Over a scan taken after the head had moved, a viewer would show the maps in the wrong place."""
    if space.from_template is None:
        return {}, []
    transforms, ends = study.alignment.transforms, apply(space.from_template, _BRAIN_ENDS)
    apart = {name: np.linalg.norm(apply(transforms[name], _BRAIN_ENDS) - ends, axis=1).max() for name in study.scans}
    moved, to_template = [name for name in apart if apart[name] > _NOTABLE_MOVE_MM], np.linalg.inv(space.from_template)

    def aligned(name: str) -> tuple[str, tuple[np.ndarray, Grid]]:
        scan = study.scans[name]
        values = scan_on_grid(scan, space.grid, transforms[name] @ to_template, _smallest_type(scan), study.device)
        return aligned_file(name), (values.cpu().numpy(), space.grid)

    images = dict(side_by_side(aligned, moved, in_turn=study.device.type != "cpu"))
    moves = [f"{name} {apart[name]:.1f} mm" for name in moved]
    text = (
        f"The head moved between sequences. The maps lie on {record.map_sequence}, and the others are up to this far "
        f"from it: {', '.join(moves)}. The report and the panel allow for that."
    )
    detail = f"In another viewer, open the maps over {', '.join(images)}."
    return images, [Notice("head_moved", NOTE, text, detail)] if images else []


def _smallest_type(scan: Scan) -> torch.dtype:
    """A scan of whole numbers stays one, which takes half the space and time."""
    sample, limits = scan.values.ravel()[::_SAMPLE_STEP], np.iinfo(np.int16)
    fits = limits.min <= scan.values.min() and scan.values.max() <= limits.max
    return torch.int16 if fits and (sample == sample.round()).all() else torch.float32

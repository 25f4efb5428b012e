"""Where a scan's voxels lie in the template, and the numbers by which a viewer knows its slices."""

import numpy as np

from ..core.study_record import VoxelLayout
from .scans import Scan


def voxel_layout(scan: Scan, from_template: np.ndarray) -> VoxelLayout:
    """Without DICOM's image numbers, slices count from 1 in the file's own order."""
    thick = scan.stored_grid.slice_axis
    stored_axis = 2 if scan.image_numbers or thick is None else thick
    step = (scan.grid.to_index @ scan.stored_grid.to_world)[:3, stored_axis]
    axis = int(np.abs(step).argmax())
    numbers = list(scan.image_numbers or range(1, scan.grid.size[axis] + 1))
    return VoxelLayout(
        to_voxels=(scan.grid.to_index @ from_template).tolist(),
        slice_axis=axis,
        slice_numbers=numbers if step[axis] > 0 else numbers[::-1],
        numbered_by_dicom=bool(scan.image_numbers),
        series_number=scan.series_number,
    )

"""The engine puts a scan where Slicer's own reader does, so a map lies on its source."""

import itertools

import nibabel
import numpy as np
import slicer
from scipy.spatial.transform import Rotation

from SimpleBADLib.gui.scene import geometry, volume_files
from SimpleBADLib.io.grids import RAS_TO_LPS, affine
from SimpleBADLib.io.scans import read_scan


def test_a_qform_and_sform_that_disagree_are_read_as_slicer_reads_them(host, tmp_path):
    qform = affine(Rotation.from_euler("x", 10, degrees=True).as_matrix() * (1, 1.2, 3), (5, 6, 7))
    changes = [affine(np.eye(3), 20), affine(np.diag([-1, -1, 1])), affine(np.eye(3) + 0.03 * np.eye(3, k=1))]
    for change, codes in itertools.product(changes, [(1, 1), (1, 2), (2, 1), (1, 4)]):
        image = nibabel.Nifti1Image(np.random.default_rng(0).random((10, 11, 12), np.float32), None)
        image.header.set_qform(qform, codes[0])
        image.header.set_sform(change @ qform, codes[1])
        nibabel.save(image, tmp_path / "a.nii")
        shown = volume_files.read_detached(tmp_path / "a.nii", slicer.vtkMRMLScalarVolumeNode())
        ours = RAS_TO_LPS @ read_scan(tmp_path / "a.nii").stored_grid.to_world
        np.testing.assert_allclose(ours, geometry.ijk_to_local(shown), atol=1e-4)

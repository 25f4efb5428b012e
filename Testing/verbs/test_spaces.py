"""Maps lie on the lesion in whichever scan they are opened over."""

import numpy as np
import pytest
import SimpleITK as sitk

import SimpleBADLib as sb
from SimpleBADLib.datasets.synthetic import CONDITIONS, make_study
from SimpleBADLib.io.grids import Grid, affine
from SimpleBADLib.io.images import to_image


@pytest.fixture(scope="module")
def head():
    return make_study(4, CONDITIONS["tumour"], ["T2", "FLAIR"])


def scans_of(head, shift):
    """Both on T2's grid, so that the mask fits both, with FLAIR's header then moved."""
    grid = head.images["T2"][1]
    moved = Grid(grid.size, affine(np.eye(3), shift) @ grid.to_world)
    return {"T2": to_image(head.images["T2"][0], grid), "FLAIR": to_image(head.images["FLAIR"][0], moved)}


def dice(image, mask):
    found = sitk.GetArrayFromImage(image) == 1
    return 2 * (found & mask).sum() / (found.sum() + mask.sum())


def test_a_sequence_that_moved_is_named_and_written_aligned_to_the_maps(head):
    result = sb.examine(scans_of(head, (20, -10, 5)), spacing=2, space="reference")
    (notice,) = (notice for notice in result.notices if notice.code == "head_moved")
    assert "FLAIR 23." in notice.text or "FLAIR 22." in notice.text
    aligned = result.image("aligned_FLAIR.nii.gz")
    assert aligned.GetOrigin() == result.labels.GetOrigin()
    assert np.corrcoef(sitk.GetArrayFromImage(aligned).ravel(), head.images["FLAIR"][0].ravel())[0, 1] > 0.995


def test_a_head_that_kept_still_gets_neither(head):
    result = sb.examine(scans_of(head, (0, 0, 0)), spacing=2)
    assert not result.notices and not [name for name in result.images if name.startswith("aligned")]


def test_the_maps_lie_on_the_sequence_that_is_named_and_export_follows(head, tmp_path):
    scans = scans_of(head, (20, -10, 5))
    result = sb.examine(scans, spacing=2, space="flair")
    assert (
        result.labels.GetOrigin() == pytest.approx(scans["FLAIR"].GetOrigin()) and dice(result.labels, head.mask) > 0.8
    )
    assert result.record.space == "FLAIR" and "aligned_T2.nii.gz" in result.images
    exported = sb.export(result.save(tmp_path / "result"), tmp_path / "out", accept=[1])
    assert dice(sitk.ReadImage(exported.folder / "segmentation.nii.gz"), head.mask) > 0.8
    with pytest.raises(sb.InputError, match="Choose from patient, reference, template, T2"):
        sb.examine({"T2": scans["T2"]}, spacing=2, space="FLAIR")

import itertools
import pickle
import subprocess
import sys
import tempfile

import nibabel
import numpy as np
import pandas
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import SimpleBADLib
from SimpleBADLib.core.errors import InputError
from SimpleBADLib.io.cohorts.selection import select
from SimpleBADLib.io.grids import affine, apply
from SimpleBADLib.io.images import read_exact_values
from SimpleBADLib.io.masks import read_study_mask
from SimpleBADLib.io.scans import read_scan
from SimpleBADLib.io.sources import as_source
from SimpleBADLib.io.study import Study

VALUES = np.random.default_rng(0).uniform(1, 100, (20, 22, 24)).astype(np.float32)
IMAGE = nibabel.Nifti1Image(VALUES, np.eye(4))
LOADERS = [nibabel.load, sitk.ReadImage]
QUIRKS = [
    *("only a qform", "only an sform", "an aligned sform elsewhere", "a scanner's sform elsewhere"),
    *("sheared beside a qform", "none", "scaled", "4D", "NaN", "big-endian", "microns"),
]


def in_memory(image):
    return read_scan(pickle.loads(pickle.dumps(select({"T1": image}))).studies[0].images["T1"], "T1")


def a_file(path, seed, quirk):
    rng = np.random.default_rng(seed)
    axes = Rotation.random(random_state=seed).as_matrix() * [0.8, 1.1, rng.choice([-4, 4])]
    to_ras = affine(axes, rng.normal(size=3) * 90)
    shifted, sheared = affine(axes, to_ras[:3, 3] + 7), to_ras @ affine([[1, 0.1, 0], [0, 1, 0], [0, 0, 1]])
    forms = {
        "only a qform": (to_ras, 1, to_ras, 0),
        "only an sform": (to_ras, 0, to_ras, 2),
        "an aligned sform elsewhere": (to_ras, 1, shifted, 2),
        "a scanner's sform elsewhere": (to_ras, 1, shifted, 1),
        "sheared": (to_ras, 0, sheared, 2),
        "sheared beside a qform": (to_ras, 1, sheared, 1),
    }
    qform, qform_code, sform, sform_code = forms.get(quirk, (to_ras, 1, to_ras, 1))
    values = {"4D": VALUES[..., None], "NaN": np.where(VALUES < 5, np.nan, VALUES)}.get(quirk, VALUES)
    image = nibabel.Nifti1Image(values, None, nibabel.Nifti1Header(endianness=">" if quirk == "big-endian" else "<"))
    unit = np.diag([1000, 1000, 1000, 1]) if quirk == "microns" else np.eye(4)
    image.set_qform(unit @ qform, qform_code)
    image.set_sform(unit @ sform, sform_code)
    image.header.set_xyzt_units("micron" if quirk == "microns" else "mm")
    image.set_data_dtype(np.int16 if quirk == "scaled" else np.float32)
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize(("load", "quirk"), [*itertools.product(LOADERS, QUIRKS), (nibabel.load, "sheared")])
def test_an_image_of_a_file_gives_the_same_scan_to_the_last_bit(tmp_path, monkeypatch, load, quirk):
    for seed in range(4):
        file = a_file(tmp_path / f"{seed}.nii", seed, quirk)
        expected = read_scan(file, "T1")
        with monkeypatch.context() as patch:
            patch.setattr(tempfile, "tempdir", str(tmp_path / "nothing may be written"))
            scan = in_memory(load(file))
        assert scan.in_memory and not expected.in_memory and str(scan.path) == "<T1 in memory>"
        assert scan.fingerprint == expected.fingerprint and scan.description == expected.description
        np.testing.assert_array_equal(scan.stored_grid.to_world, expected.stored_grid.to_world)
        assert bool(expected.warning) == (quirk in ("an aligned sform elsewhere", "sheared beside a qform"))
        assert load is sitk.ReadImage or bool(scan.warning) == bool(expected.warning)


@pytest.mark.parametrize("quirk", ["NaN", "scaled", "big-endian", "4D", "sheared"])
def test_exact_values_are_nibabels(tmp_path, quirk):
    file = a_file(tmp_path / "map.nii.gz", 0, quirk)
    for source in (file, as_source(nibabel.load(file), "map")):
        np.testing.assert_array_equal(read_exact_values(source)[0], nibabel.load(file).get_fdata().squeeze().T)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image, nibabel.MGHImage, sitk.Image])
@pytest.mark.parametrize("side", [1, -1])
def test_a_mark_on_the_left_stays_on_the_left(kind, side):
    values = VALUES.copy()
    values[10 - 8 * side, 5, 5] = 999  # 8 mm to the left
    if kind is sitk.Image:
        image = sitk.GetImageFromArray(values.T)
        image.SetDirection([-side, 0, 0, 0, 1, 0, 0, 0, 1])
        image.SetOrigin([10 * side, 0, 0])
    else:
        image = kind(values, affine(np.diag([side, 1.0, 1]), (-10 * side, 0, 0)))
    scan = in_memory(image)
    assert apply(scan.grid.to_world, np.argwhere(scan.values == 999)[0, ::-1])[0] == 8


@pytest.mark.parametrize("load", LOADERS)
@pytest.mark.parametrize("mirrored", [False, True])
def test_unknown_sides_are_refused_as_in_the_file(tmp_path, load, mirrored):
    image = nibabel.Nifti1Image(VALUES, np.eye(4) if mirrored else None)
    if mirrored:
        image.header.set_qform(np.diag([-1, 1, 1, 1]), 1)
    nibabel.save(image, tmp_path / "a.nii")
    with pytest.raises(InputError, match="left and right are unknown"):
        in_memory(load(tmp_path / "a.nii"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"T1": VALUES}, "Give a path, a SimpleITK image or a nibabel image"),
        ([IMAGE], "does not tell its sequence"),
        (sitk.GetImageFromArray(VALUES), "does not tell its sequence"),
        ([Study("a", {"T1": IMAGE}), Study("A", {"T1": IMAGE})], "that of several studies"),
        ([Study("../a", {"T1": IMAGE})], "cannot name a folder"),
        (pandas.DataFrame({"T1": ["a.nii"]}), "no 'id' column"),
    ],
)
def test_what_is_no_input_is_refused_with_the_way_out(source, message):
    with pytest.raises(InputError, match=message):
        select(source)


def test_a_dataframe_and_a_list_of_studies_read_as_the_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nibabel.save(IMAGE, "a.nii")
    (tmp_path / "cohort.csv").write_text("ID,t1,Label,age,mask\n7,a.nii,Healthy,41,\n8,a.nii,,,a.nii\n")
    studies = SimpleBADLib.inspect("cohort.csv")
    for cohort in (studies, pandas.read_csv("cohort.csv"), pandas.read_csv("cohort.csv", index_col="ID")):
        assert select(cohort).studies == studies and select(cohort).is_cohort
    assert select(studies[0]).studies == studies[:1] and not select(studies[0]).is_cohort


def test_cells_and_studies_may_hold_images(tmp_path):
    mask = sitk.GetImageFromArray((VALUES.T > 50).astype(np.uint8))
    frame = pandas.DataFrame([{"id": "a", "own": IMAGE, "mask": None}, {"id": "b", "own": IMAGE, "mask": mask}])
    for cohort in (frame, [Study("a", {"own": IMAGE}), Study("b", {"own": IMAGE}, mask)]):
        first, second = SimpleBADLib.inspect(cohort, assign="own=flair")
        assert not second.problem and read_scan(second.images["FLAIR"]).values.shape == VALUES.T.shape
        assert read_study_mask(first) is None and (read_study_mask(second).inside == (VALUES.T > 50)).all()
    with pytest.raises(InputError, match="Save the image first"):
        SimpleBADLib.inspect(frame, tmp_path / "cohort.csv")


def test_files_need_neither_nibabel_nor_pandas(tmp_path):
    nibabel.save(IMAGE, tmp_path / "t1.nii")
    script = "import sys, SimpleBADLib; SimpleBADLib.inspect(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True, check=True)
    assert not {"nibabel", "pandas"} & set(loaded.stdout.split())

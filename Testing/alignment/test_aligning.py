"""Ordinary mistakes that must not give a silently wrong answer."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

import SimpleBADLib as sb
from SimpleBADLib.alignment.aligned_study import load_study
from SimpleBADLib.alignment.aligning import align
from SimpleBADLib.alignment.contrast import are_after_contrast, enhancement
from SimpleBADLib.alignment.identity import Identity, anatomy_agreement, identity_of
from SimpleBADLib.alignment.pyramid import Pyramid
from SimpleBADLib.alignment.refusals import refuse_impossible_rotations
from SimpleBADLib.alignment.registration import Alignment
from SimpleBADLib.alignment.samples import template_at
from SimpleBADLib.core.errors import InputError
from SimpleBADLib.core.study_record import Quality
from SimpleBADLib.datasets.synthetic import make_study
from SimpleBADLib.io.cohorts.selection import select
from SimpleBADLib.io.grids import RAS_TO_LPS, Grid, affine, apply
from SimpleBADLib.io.images import write_image, write_transform
from SimpleBADLib.io.scans import as_scan, read_scan
from SimpleBADLib.io.study import Study
from Testing.io.dicom_files import classic, save

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def head():
    return make_study(3, sequences=("T1", "T2"))


def template_points_of(head, name):
    """(z, y, x, 3) in RAS."""
    values, grid = head.images[name]
    return apply(
        RAS_TO_LPS @ np.linalg.inv(head.transforms[name]) @ grid.to_world,
        np.indices(values.shape)[::-1].transpose(1, 2, 3, 0),
    )


def brain_distance(head, name):
    points = torch.from_numpy(apply(RAS_TO_LPS, template_points_of(head, name))).float()
    return template_at("brain_distance", points.reshape(-1, 3)).numpy().reshape(points.shape[:3])


def after_contrast(head, brightness=1.5):
    """The T1 with bright dura, along which the sinuses run, behind the ears and in the midline."""
    (values, grid), distance = head.images["T1"], brain_distance(head, "T1")
    x, y, z = template_points_of(head, "T1").transpose(3, 0, 1, 2)
    dura = ((np.abs(distance + 1) < 2) & ((np.abs(x) < 4) | (np.abs(z + 26) < 4))) | ((np.abs(x) < 2) & (distance < 0))
    white = np.quantile(values[distance < -10], 0.8)
    return np.where(dura & (y < -30), brightness * white, values).astype(np.int16), grid


def another_person(head, name):
    """The same skull around a brain whose folds lie elsewhere."""
    values, grid = head.images[name]
    shift = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(3, *values.shape)), (0, 3, 3, 3))
    shift *= 3 / shift.std() * np.clip(-brain_distance(head, name) / 6, 0, 1)
    return ndimage.map_coordinates(values, np.indices(values.shape) + shift, order=1), grid


def written(folder, **images):
    for name, image in images.items():
        write_image(folder / f"{name}.nii", np.ascontiguousarray(image[0]), image[1])
    return {name: folder / f"{name}.nii" for name in images}


def aligned(study, wanted=None, **options):
    return align(load_study(study, wanted), "torch", CPU, **options)


def codes(study):
    return [notice.code for notice in study.notices]


def turned(degrees, pitch=-12):
    return affine(
        0.9 * (Rotation.from_rotvec(degrees, degrees=True) * Rotation.from_euler("x", pitch, True)).as_matrix()
    )


def check_rotations(head, **transforms):
    scans = dict.fromkeys(transforms, as_scan(*head.images["T1"], Path("scan.nii")))
    quality = dict.fromkeys(transforms, Quality(True, 1, 1, 1))
    refuse_impossible_rotations(scans, Alignment("T2", transforms, quality, False))


@pytest.mark.parametrize("axis", [*np.eye(3), *-np.eye(3)])
def test_a_tilt_of_45_degrees_passes_and_a_quarter_or_half_turn_does_not(head, axis):
    for pitch in (-30, -12, 5):
        check_rotations(head, T2=turned(45 * axis, pitch), T1=turned(0 * axis, pitch))
        for degrees in (90, 180):
            with pytest.raises(InputError, match=r"head in T2 .* left and right are unknown"):
                check_rotations(head, T2=turned(degrees * axis, pitch))
            with pytest.raises(InputError, match=rf"head in T1 .* turned by {degrees}° against T2"):
                check_rotations(head, T2=turned(0 * axis, pitch), T1=turned(degrees * axis, pitch))


def test_voxels_flipped_under_their_header_are_refused_unless_a_start_is_given(head, tmp_path):
    values, grid = head.images["T1"]
    study = Study("flipped", written(tmp_path, T1=(values[::-1], grid)))
    with pytest.raises(InputError, match="--start FILE"):
        aligned(study)
    flip = grid.to_world @ affine(np.diag([1, 1, -1]), (0, 0, len(values) - 1)) @ grid.to_index
    write_transform(tmp_path / "start.tfm", flip @ head.transforms["T1"] @ np.diag([-1, 1, 1, 1]))
    assert aligned(replace(study, start=tmp_path / "start.tfm")).sequences == ["T1"]


def test_a_patient_on_their_side_passes_under_a_correct_header(head, tmp_path):
    values, grid = head.images["T1"]
    stored = affine(np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]), (grid.size[0] - 1, 0, 0))
    sideways = values[:, :, ::-1].swapaxes(1, 2)
    study = aligned(
        Study("decubitus", written(tmp_path, T1=(sideways, Grid(sideways.shape[::-1], grid.to_world @ stored))))
    )
    np.testing.assert_allclose(study.to_patient[:3, :3], head.transforms["T1"][:3, :3], atol=0.03)


def test_two_people_are_refused_unless_the_user_overrules(head, tmp_path):
    files = written(tmp_path, T1=another_person(head, "T1"), T2=head.images["T2"])
    with pytest.raises(InputError, match=r"two people.*--same-patient"):
        sb.register(files, tmp_path / "out", spacing=2)
    (record,) = sb.register(files, tmp_path / "out", spacing=2, same_patient=True).records.values()
    assert "identity_in_doubt" in codes(record) and set(record.sequences) == {"T1", "T2"}


def test_two_slabs_that_miss_each_other_are_not_two_people(head, tmp_path):
    def slab(name, slices):
        values, grid = head.images[name]
        box = (slices, slice(0, values.shape[1]), slice(0, values.shape[2]))
        return values[box], grid.cropped(box)

    study = aligned(Study("slabs", written(tmp_path, T1=slab("T1", slice(53, 92)), T2=slab("T2", slice(0, 51)))))
    assert study.sequences == ["T2"] and codes(study) == ["sequence_dropped"]


def test_smeared_sulci_in_the_very_same_place_only_warn(head, tmp_path):
    values, grid = another_person(head, "T1")
    in_place = Grid(grid.size, head.transforms["T2"] @ np.linalg.inv(head.transforms["T1"]) @ grid.to_world)
    study = Study("moved", written(tmp_path, T1=(values, in_place), T2=head.images["T2"]))
    assert codes(aligned(study)) == ["identity_in_doubt"]


def test_a_sequence_that_is_mirrored_in_place_is_refused(head, tmp_path):
    (t1, t2), grid = (another_person(head, name)[0] for name in ("T1", "T2")), head.images["T2"][1]  # asymmetric
    mirror = head.transforms["T2"] @ np.diag([-1, 1, 1, 1]) @ np.linalg.inv(head.transforms["T2"])
    indices = apply(grid.to_index @ mirror @ grid.to_world, np.indices(t1.shape)[::-1].transpose(1, 2, 3, 0))
    mirrored = ndimage.map_coordinates(t1, indices.transpose(3, 0, 1, 2)[::-1], order=1)
    with pytest.raises(InputError, match="neither is mirrored"):
        aligned(Study("mirrored", written(tmp_path, T1=(mirrored, grid), T2=(t2, grid))))


def test_each_pair_of_sequences_is_judged_on_its_own_and_a_resection_is_no_other_person(head):
    values, grid = head.images["T1"]
    resected = values * (np.linalg.norm(template_points_of(head, "T1") - (35, 20, 20), axis=3) > 35) + 1
    images = (
        head.images["T1"],
        (resected**0.7, grid),
        another_person(head, "T1"),
        (values[50:54, :50, :50], grid.cropped(np.s_[50:54, 0:50, 0:50])),
    )
    own, later, other, slab = ((Pyramid(as_scan(*image, Path()), CPU), head.transforms["T1"]) for image in images)
    assert anatomy_agreement(*own, *own) == pytest.approx(1, abs=0.01) and np.isnan(anatomy_agreement(*own, *slab))
    assert identity_of("T1", *own, "T1", *later) is identity_of("T1", *own, "T1", *slab) is Identity.SAME
    assert identity_of("T1", *own, "T1", *other) is Identity.DIFFERENT
    assert identity_of("T1", *own, "DWI", *other) is not Identity.DIFFERENT


@pytest.mark.parametrize(
    ("enhancements", "after", "in_doubt"),
    [
        ([-0.2], [False], False),
        ([0.3], [True], False),
        ([0.04], [True], True),
        ([np.nan], [False], True),
        ([0.02, -0.25], [True, False], False),
        ([0.05, 0.6], [False, True], False),
        ([-0.35, -0.1], [False, False], False),
        ([0.2, 0.7], [True, True], False),
        ([0.02, 0.04], [False, True], True),
    ],
)
def test_two_t1s_settle_what_one_leaves_open_but_need_not_differ(enhancements, after, in_doubt):
    assert are_after_contrast(enhancements) == (after, in_doubt)


def test_enhancement_depends_on_neither_scale_nor_stripping(head):
    inside, transform = brain_distance(head, "T1") < 2, head.transforms["T1"]
    for (values, grid), sign in ((head.images["T1"], -1), (after_contrast(head), 1)):
        plain, scaled, stripped = (
            enhancement(as_scan(v, grid, Path()), transform) for v in (values, values / 9, values * inside)
        )
        assert plain == pytest.approx(scaled, abs=1e-5) and sign * plain > 0.1 and sign * stripped > 0.1


def exported(folder, *series):
    save(folder, *(classic(name, number, *image) for number, (name, image) in enumerate(series, 1)))
    return select(folder).only_study()


def test_a_later_t1_after_unrecorded_contrast_becomes_t1ce(head, tmp_path):
    study = exported(tmp_path / "export", ("AX T1", head.images["T1"]), ("AX T1", after_contrast(head)))
    found = aligned(study)
    assert {name: scan.path.name for name, scan in found.scans.items()} == {"T1": "#series=1", "T1ce": "#series=2"}
    assert found.after_contrast == ["T1ce"] and codes(found) == ["contrast_from_image"]
    assert [scan.path.name for scan in aligned(study, ["T1ce"]).scans.values()] == ["#series=2"]
    converted = sb.convert(tmp_path / "export", tmp_path / "out")
    assert read_scan(converted / "T1ce.nrrd").fingerprint == found.scans["T1ce"].fingerprint


def test_one_t1_after_contrast_is_no_t1_to_a_model_unless_the_user_says_so(head, tmp_path):
    study = exported(tmp_path, ("AX T1", after_contrast(head)))
    with pytest.raises(InputError, match=r"after contrast, which the model lacks.*--assign"):
        aligned(study, ["T1"])
    assert aligned(select(study.images).only_study()).sequences == ["T1"]


@pytest.mark.parametrize(("names", "unstated"), [(["T1"], 0), (["AX_T1"], 1), (["T1", "T1_run-2"], 2)])
def test_a_file_named_plainly_t1_states_its_contrast(head, tmp_path, names, unstated):
    written(tmp_path, **dict.fromkeys([*names, "T2"], head.images["T1"]))
    assert len(select(tmp_path).only_study().contrast_unstated) == unstated


def test_a_doubtful_call_gives_a_warning_and_no_claim(head, tmp_path, monkeypatch):
    monkeypatch.setattr("SimpleBADLib.alignment.aligning.enhancement", lambda *_: 0.05)
    study = exported(tmp_path, ("AX T1", head.images["T1"]))
    for wanted, sequences in ((None, ["T1ce"]), (["T1"], ["T1"])):
        found = aligned(study, wanted)
        assert (found.sequences, found.after_contrast, codes(found)) == (sequences, [], ["contrast_in_doubt"])


@pytest.fixture
def no_head(head, monkeypatch):
    """Noise. The searches that it would go through in vain are tested elsewhere."""
    monkeypatch.setattr("SimpleBADLib.alignment.torch_engine.search_widely", lambda _, doubtful, __: doubtful)
    monkeypatch.setattr("SimpleBADLib.alignment.torch_engine.search_by_edges", lambda _, __, doubtful, ___: doubtful)
    values, grid = head.images["T2"]
    return np.random.default_rng(0).integers(1, 999, values.shape).astype(np.int16), grid


def test_a_series_that_fails_gives_way_to_its_rival(head, no_head, tmp_path):
    found = aligned(exported(tmp_path, ("AX T2", head.images["T2"]), ("AX T2", no_head)))
    assert found.scans["T2"].path.name == "#series=1" and codes(found) == ["rival_used"]


def test_a_reference_that_fails_gives_way_to_another_sequence(head, no_head, tmp_path):
    found = aligned(Study("a", written(tmp_path, T1=head.images["T1"], T2=no_head)))
    assert (found.alignment.reference, found.sequences, codes(found)) == ("T1", ["T1"], ["sequence_dropped"])


def test_what_an_unstated_t1_may_become_is_part_of_a_studys_content(head, tmp_path):
    study = exported(tmp_path, ("AX T1", head.images["T1"]))
    assert load_study(study, ["T1"]).content != load_study(study, ["T1", "T1ce"]).content

"""BIDS, BraTS-style folders, and what dcm2niix writes."""

import json

import dcm2niix
import nibabel
import numpy as np
import pytest

import SimpleBADLib
from SimpleBADLib.core.errors import InputError
from SimpleBADLib.io.cohorts.selection import select
from SimpleBADLib.io.scans import read_scan
from Testing.io.dicom_files import classic, save, voxels

TO_RAS = np.diag([-2.0, -2, 20, 1])


def image(path, values=None, to_ras=TO_RAS, **sidecar):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image((voxels() if values is None else values).T, to_ras), path)
    if sidecar:
        path.with_name(path.name.split(".")[0] + ".json").write_text(json.dumps(sidecar))
    return path


def names_in(study):
    return {sequence: source.name for sequence, source in study.images.items()}


@pytest.fixture
def bids(tmp_path):
    for session in ("sub-01/ses-pre", "sub-01/ses-post", "sub-02"):
        stem = session.replace("/", "_")
        for name in ("run-1_T1w", "run-2_T1w", "ce-gad_T1w", "part-phase_T2starw", "FLAIR"):
            image(tmp_path / session / "anat" / f"{stem}_{name}.nii.gz")
        image(tmp_path / session / "dwi" / f"{stem}_dwi.nii.gz", np.stack([voxels(1), voxels(2)]))
        image(tmp_path / session / "fmap" / f"{stem}_acq-dwi_epi.nii.gz")
    image(tmp_path / "derivatives/manual/sub-02/anat/sub-02_label-lesion_mask.nii.gz")
    image(tmp_path / "derivatives/pipeline/sub-02/anat/sub-02_desc-ribbon_mask.nii.gz")
    image(tmp_path / "derivatives/pipeline/sub-02/anat/sub-02_desc-preproc_T1w.nii.gz")
    (tmp_path / "dwi.bval").write_text("1000 0\n")
    (tmp_path / "T1w.json").write_text(
        '{"Manufacturer": "GE", "ManufacturersModelName": "Signa", "MagneticFieldStrength": 1.5}'
    )
    (tmp_path / "participants.tsv").write_text(
        "participant_id\tage\tsex\thand\nsub-01\t30\tfemale\tR\nsub-02\tn/a\tm\tL\n"
    )
    (tmp_path / "sub-01/sub-01_sessions.tsv").write_text("session_id\tage\nses-post\t31,5\n")
    return tmp_path


def test_a_bids_data_set_has_a_study_for_each_session(bids):
    post, pre, other = select(bids).studies
    assert [study.id for study in (post, pre, other)] == ["sub-01_ses-post", "sub-01_ses-pre", "sub-02"]
    assert (post.subject, pre.subject, other.subject) == ("sub-01", "sub-01", "sub-02")
    assert names_in(post) == {
        sequence: f"sub-01_ses-post_{name}"
        for sequence, name in {
            "T1": "run-2_T1w.nii.gz",
            "T1ce": "ce-gad_T1w.nii.gz",
            "FLAIR": "FLAIR.nii.gz",
            "DWI_b0": "dwi.nii.gz#b=0",
            "DWI": "dwi.nii.gz#b=1000",
        }.items()
    }
    assert post.covariates == {"age": "31.5", "sex": "F", "scanner": "GE Signa", "field_strength": "1.5"}
    assert pre.covariates["age"] == "30" and "age" not in other.covariates
    assert other.mask.name == "sub-02_label-lesion_mask.nii.gz" and post.mask is None
    np.testing.assert_array_equal(read_scan(other.images["DWI"]).values, voxels(1))


def test_a_part_of_a_bids_data_set_reads_as_it_does_in_the_whole(bids):
    whole = select(bids).studies
    assert select(bids / "sub-01").studies == whole[:2]
    assert select(bids / "sub-01" / "ses-pre").studies == whole[1:2] and not select(bids / "sub-02").is_cohort


def test_the_table_of_a_bids_data_set_reads_back(bids):
    assert SimpleBADLib.inspect(bids, bids / "cohort.tsv") == select(bids / "cohort.tsv").studies


@pytest.mark.parametrize("b_values", [(0, 1000), (1000, 0), (1000, 5, 995, 2000)])
def test_a_4d_diffusion_file_is_split_by_its_b_values(tmp_path, b_values):
    file = image(tmp_path / "dwi.nii", np.stack([voxels(b) for b in b_values]))
    with pytest.raises(InputError, match=r"put its \.bval file beside it"):
        read_scan(file, "DWI")
    (tmp_path / "dwi.bval").write_text(" ".join(map(str, b_values)))
    shell = [voxels(b) for b in b_values if 900 < b < 1100]
    scan = read_scan(file, "DWI")
    np.testing.assert_allclose(scan.values, np.prod(shell, axis=0, dtype=float) ** (1 / len(shell)), rtol=1e-5)
    np.testing.assert_array_equal(read_scan(file, "DWI_b0").values, voxels(min(b_values)))
    assert scan.b_value == 1000
    (tmp_path / "dwi.bval").write_text("0 1000 1000 1000 1000")
    with pytest.raises(InputError, match="as many b-values"):
        read_scan(file, "DWI")


def test_brats_style_folders_are_found_in_groups_and_with_time_points(tmp_path):
    for folder in ("HGG/Case18_post_1", "LGG/Case18_2"):
        for name in ("t1", "t1ce", "t2", "flair", "seg"):
            image(tmp_path / "old" / folder / f"{folder[4:]}_{name}.nii.gz")
    for folder in ("Set-GLI-00002-000", "Set-GLI-00002-001"):
        for name in ("t1n", "t1c", "t2w", "t2f", "seg"):
            image(tmp_path / "new" / folder / f"{folder}-{name}.nii.gz")
    old, new = (select(tmp_path / name).studies for name in ("old", "new"))
    assert [study.subject for study in old + new] == ["Case18_post_1", "Case18_2", "Set-GLI-00002", "Set-GLI-00002"]
    assert all(list(study.images) == ["T1", "T1ce", "T2", "FLAIR"] and study.mask for study in old + new)


def test_visits_in_a_patients_folder_are_one_subject_and_groups_are_not(tmp_path):
    for folder in ("anna/visit 1", "anna/2024-03-01", "controls/a", "controls/b"):
        image(tmp_path / folder / "T1.nii")
    assert [study.subject for study in select(tmp_path).studies] == ["anna", "anna", "controls_a", "controls_b"]


def test_a_folder_for_each_sequence_is_one_study(tmp_path):
    for name in ("T1", "FLAIR"):
        image(tmp_path / "files" / name / f"{name}_scan.nii")
        save(tmp_path / "dicom" / name, classic(name, len(name)))
    image(tmp_path / "dicom" / "mask.nii")
    for name in ("files", "dicom"):
        assert [list(study.images) for study in select(tmp_path / name).studies] == [["T1", "FLAIR"]]


def test_time_points_named_like_sequences_are_not_merged(tmp_path):
    for file in ("T1/flair.nii", "T2/t1.nii"):
        image(tmp_path / file)
    assert [study.id for study in select(tmp_path).studies] == ["T1", "T2"]


def test_what_dcm2niix_writes_is_recognised_like_its_dicom(tmp_path):
    timing = {"ScanningSequence": "SE", "RepetitionTime": 3000}
    echoes = [classic("pd+t2", 4, voxels(te), EchoTime=te, EchoNumbers=n, **timing) for n, te in ((1, 12), (2, 95))]
    study = [classic("t1_se", 1), classic("t1_se", 2), classic("routine", 3, EchoTime=90, InversionTime=2000, **timing)]
    save(tmp_path / "in", *study, *echoes, classic("t1_se_km", 5))
    (tmp_path / "out").mkdir()
    dcm2niix.main(["-f", "%f_%d_%t_%s", "-o", str(tmp_path / "out"), str(tmp_path / "in")], capture_output=True)
    original, converted = (select(tmp_path / name).studies[0].images for name in ("in", "out"))
    assert list(original) == list(converted) == ["T1", "T1ce", "T2", "FLAIR"]
    for name in original:
        assert read_scan(original[name]).fingerprint == read_scan(converted[name]).fingerprint


def test_of_two_files_of_one_study_the_better_is_chosen_by_its_header(tmp_path):
    image(tmp_path / "P1_t2_ax.nii", to_ras=np.diag([20.0, 20, 5, 1]))
    image(tmp_path / "P1_t2_cor.nii", to_ras=np.diag([20.0, 20, 20, 1]))
    (study,) = select(tmp_path).studies
    assert names_in(study) == {"T2": "P1_t2_cor.nii"} and "covers more of the head" in study.notes[0].message


def test_open_questions_stay_open_in_the_table(tmp_path):
    for name in ("P1_t2", "P2_t2", "t1", "mask", "seg"):
        image(tmp_path / "a" / f"{name}.nii")
    SimpleBADLib.inspect(tmp_path, tmp_path / "cohort.csv")
    (study,) = select(tmp_path / "cohort.csv").studies
    study.require_usable(["T1"])
    with pytest.raises(InputError, match="could each be the T2"):
        study.require_usable()
    with pytest.raises(InputError, match="could each be the lesion mask"):
        study.lesion_mask()
    (study,) = SimpleBADLib.inspect(tmp_path, assign=["P2_t2=none", "seg=none"])
    assert not study.problem and study.lesion_mask().name == "mask.nii"

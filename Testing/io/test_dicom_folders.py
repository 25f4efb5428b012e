import csv
import pickle
import shutil

import numpy as np
import pytest

import SimpleBADLib
from SimpleBADLib.core.errors import InputError
from SimpleBADLib.io.cohorts.selection import select
from SimpleBADLib.io.grids import Grid, affine
from SimpleBADLib.io.images import write_image
from SimpleBADLib.io.scans import read_scan
from Testing.io.dicom_files import GRID, classic, save, voxels

CORONAL = Grid(GRID.size, affine(np.array([[2.0, 0, 0], [0, 0, 20], [0, -2, 0]])))


def a_protocol(study="a", **tags):
    tags |= {"study": study}
    return [
        classic("localizer", 1, **tags),
        classic("t1_se_tra", 2, **tags),
        classic("t2_tse_tra", 3, **tags),
        classic("t2_tse_cor", 4, grid=CORONAL, **tags),
        classic("t2_space_dark-fluid_sag_MPR", 5, **tags),
        classic("t2_fl2d_tra_hemo", 6, **tags),
        classic("t2_fl2d_tra_hemo", 7, ImageType=["ORIGINAL", "PRIMARY", "P"], **tags),
        classic("t1_se_tra", 8, ContrastBolusAgent="Gadovist", **tags),
        classic("t2 key images", 9, np.ones((1, 8, 8, 3), np.uint8), **tags),
        classic("Prof. X special", 10, **tags),
    ]


def numbers_in(study):
    return {name: int(source.name.removeprefix("#series=")) for name, source in study.images.items()}


@pytest.mark.parametrize("layout", ["flat", "a folder per series", "dealt over folders", "copied twice"])
def test_a_study_is_found_in_any_layout(tmp_path, layout):
    root = tmp_path / "Müller, 頭 [1]"
    if layout == "a folder per series":
        for index, series in enumerate(a_protocol()):
            save(root / "DICOM" / "0001" / f"S{index}", series)
    elif layout == "copied twice":
        save(root / "a", *a_protocol())
        shutil.copytree(root / "a", root / "b")
    else:
        save(root, *a_protocol(), chunks=1 if layout == "flat" else 3)
    (root / "DICOMDIR").write_bytes(bytes(128) + b"DICM")
    (root / "viewer.exe").write_bytes(b"MZ")
    selection = select(root)
    (study,) = selection.studies
    assert not selection.is_cohort and study.id == root.name
    expected = {"T1": 2, "T1ce": 8, "T2": 3, "FLAIR": 5, "T2star": 6}
    assert {name: read_scan(source).values.sum() for name, source in study.images.items()} == {
        name: voxels(number).sum() for name, number in expected.items()
    }
    assert study.covariates == {"age": "41", "sex": "F", "scanner": "Siemens Skyra", "field_strength": "3"}
    (notice,) = study.notes
    assert notice.text == "Series 4 is not used as T2, because the chosen one is axial."
    assert notice.detail == "It is 4: t2_tse_cor, against 3: t2_tse_tra."
    assert "Prof. X special" in selection.notes[1]


def test_ids_come_from_folders_and_never_from_the_patient(tmp_path):
    save(tmp_path / "one" / "deep" / "down", classic("t2", study="a"))
    save(tmp_path / "two" / "x", classic("t2", study="b", PatientID="815", PatientName="Other"))
    save(tmp_path / "two" / "y", classic("t2", study="c", PatientID="815", PatientName="Other"))
    save(tmp_path / "mixed", classic("t2", study="d"), classic("t2", study="e", PatientID="9"))
    write_image(tmp_path / "one" / "lesion_mask.nii.gz", voxels(), GRID)
    studies = {study.id: study for study in select(tmp_path).studies}
    assert [name[:12] for name in studies] == ["mixed_study-", "mixed_study-", "one", "two_x", "two_y"]
    assert studies["two_x"].subject == studies["two_y"].subject
    assert len({study.subject for study in studies.values()}) == 3
    assert studies["one"].mask == tmp_path / "one" / "lesion_mask.nii.gz"
    sent = pickle.dumps(list(studies.values()))
    assert b"Muster" not in sent and b"Other" not in sent and len(sent) < 5000


@pytest.mark.parametrize("name", ["ANONYMOUS", "Test^Patient"])
def test_an_anonymiser_does_not_make_one_subject_of_all(tmp_path, name):
    for study in "abcde":
        save(tmp_path / study, classic("t2", study=study, PatientID=name, PatientName=name))
    assert [study.subject for study in select(tmp_path).studies] == list("abcde")


def test_a_series_with_a_gap_gives_way_to_another_and_the_study_says_so(tmp_path):
    axial = classic("t2_tra", 1)
    save(tmp_path, axial[:2] + axial[3:], classic("t2_cor", 2, grid=CORONAL))
    (study,) = select(tmp_path).studies
    assert numbers_in(study) == {"T2": 2} and "Series 1 is left out as T2: a slice is missing" in study.notes[0].text


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_correction_holds_for_the_cohort_and_its_table_reads_back(tmp_path, suffix):
    for study in "ab":
        diffusion = [classic("=cmd|diff", 11, study=study, DiffusionBValue=b) for b in (0, 1000)]
        save(tmp_path / "scans" / study, *a_protocol(study), *diffusion)
    table = tmp_path / f"cohort{suffix}"
    found = SimpleBADLib.inspect(tmp_path / "scans", table, assign=["prof. x special=PD", "*_cor=T2", "t2_fl2d*=none"])
    assert select(table).studies == found
    for study in found:
        assert study.images["PD"].name == "#series=10" and study.images["T2"].name == "#series=4"
        assert "T2star" not in study.images and study.images["DWI"].name == "#series=11,b=1000"
    with (tmp_path / "cohort.series.csv").open(newline="") as file:
        listed = {row["series"]: row for row in csv.DictReader(file)}
    assert listed["3: t2_tse_tra"]["remark"] == "4: t2_tse_cor was assigned"
    assert listed["11: =cmd|diff (b=1000)"]["name"] == "'=cmd|diff (b=1000)"
    with pytest.raises(InputError, match="Is 't2_tse_cor' meant"):
        SimpleBADLib.inspect(tmp_path / "scans", assign={"t2_tse_corr": "T2"})


def test_a_table_may_name_folders_of_studies_or_of_series(tmp_path):
    save(tmp_path / "a", *a_protocol())
    file = save(tmp_path / "b" / "x", classic("scan", 1, study="b"))[0]
    (tmp_path / "1.csv").write_text("id,folder,label,age\nfirst,a,healthy,50\nsecond,gone,,\n")
    first, second = select(tmp_path / "1.csv").studies
    assert numbers_in(first)["T1ce"] == 8 and (first.label, first.covariates["age"]) == ("healthy", "50")
    assert "gone does not exist" in second.problem
    (tmp_path / "2.csv").write_text(f"id,T2,own,PD\nb,b/x,b/x/{file.name},b/x\n")
    (study,) = select(tmp_path / "2.csv").studies
    assert [read_scan(source).values.sum() for source in study.images.values()] == [voxels(1).sum()] * 3


def test_series_may_be_given_one_by_one(tmp_path):
    file = save(tmp_path / "a", classic("t1", 1), classic("flair", 3))[0]
    save(tmp_path / "b", classic("t2", 2))
    assert list(select([tmp_path / "a" / "#series=1", tmp_path / "b"]).studies[0].images) == ["T1", "T2"]
    assert len(select(file).studies[0].images) == 1
    assert select([f"T1={tmp_path / 'a' / '#series=3'}"]).studies[0].images["T1"].name == "#series=3"
    assert select({"PD": tmp_path / "b"}).studies[0].covariates == select(tmp_path / "b").studies[0].covariates != {}
    save(tmp_path / "c", classic("t2", 2, study="b"))
    with pytest.raises(InputError, match="2 DICOM studies"):
        select([tmp_path / "a", tmp_path / "c"])


def test_the_spine_gives_way_to_the_head_and_rivals_are_kept_in_order(tmp_path):
    head, spine = {"BodyPartExamined": "BRAIN"}, {"BodyPartExamined": "CSPINE"}
    save(tmp_path, classic("AX T2", 1, **head), classic("COR T2", 2, grid=CORONAL), classic("AX T2", 3, **spine))
    save(tmp_path, classic("AX T2 CERVICAL", 4, **spine), classic("AX FLAIR", 5, **spine))
    (study,) = select(tmp_path).studies
    assert numbers_in(study) == {"T2": 1, "FLAIR": 5} and len(study.notes) == 2
    assert study.rivals == {"T2": [tmp_path / "#series=2", tmp_path / "#series=3"]}
    retried = study.with_chosen({"T2": study.rivals["T2"][0], "FLAIR": None})
    assert numbers_in(retried) == {"T2": 2} and retried.rivals == {"T2": [tmp_path / "#series=3"]} and not retried.notes


@pytest.mark.parametrize(
    ("names", "agent", "assign", "unstated"),
    [
        (("AX T1", "T2", "T1 SE"), None, (), [3, 1]),
        (("AX T1", "T2"), "Gadovist", (), [1]),
        (("AX T1", "T2", "T1 SE"), None, "AX T1=T1", []),
        (("T1 pre", "T2"), None, (), []),
        (("AX T1", "T1 +C"), None, (), []),
        (("AX T1", "T2 +C"), None, (), []),
    ],
)
def test_t1s_of_unstated_contrast_are_listed_also_in_a_table(tmp_path, names, agent, assign, unstated):
    save(tmp_path / "a", *(classic(name, number, ContrastBolusAgent=agent) for number, name in enumerate(names, 1)))
    (study,) = SimpleBADLib.inspect(tmp_path / "a", tmp_path / "cohort.csv", assign=assign)
    assert study.contrast_unstated == [tmp_path / "a" / f"#series={number}" for number in unstated]
    assert select(tmp_path / "cohort.csv").studies == [study]
    assert not select(study.images).studies[0].contrast_unstated


def test_an_archive_is_named_as_the_thing_to_unpack(tmp_path):
    (tmp_path / "export.zip").touch()
    with pytest.raises(InputError, match=r"Unpack export\.zip"):
        select(tmp_path)

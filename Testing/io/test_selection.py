from datetime import date

import pytest

import SimpleBADLib
from SimpleBADLib.core.errors import InputError
from SimpleBADLib.io.cohorts.selection import select
from SimpleBADLib.io.cohorts.tables import write_table
from SimpleBADLib.io.study import Study


def touch(folder, *names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).touch()
    return folder


def a_table(folder, text):
    (folder / "cohort.csv").write_text(text, encoding="utf-8", newline="")
    return folder / "cohort.csv"


def test_a_folder_is_one_study_whose_masks_are_no_sequences(tmp_path):
    touch(tmp_path, "t1.nii.gz", "FLAIR.nrrd", "FLAIR_mask.nii.gz", "brain.nii.gz", "._t2.nii", "notes.txt")
    selection = select(tmp_path)
    (study,) = selection.studies
    assert not selection.is_cohort
    assert study.images == {"T1": tmp_path / "t1.nii.gz", "FLAIR": tmp_path / "FLAIR.nrrd"}
    assert study.mask == tmp_path / "FLAIR_mask.nii.gz"


def test_a_folder_of_folders_is_a_cohort_and_rivals_are_named_not_guessed(tmp_path):
    touch(tmp_path / "post_1", "post_1_T1.nii", "mask.nii", "seg.nii")
    touch(tmp_path / "second", "P01_t2.nii", "P02_t2.nii")
    first, second = select(tmp_path).studies
    assert list(first.images) == ["T1"] and not first.problem
    assert "P01_t2.nii and P02_t2.nii" in second.problem
    with pytest.raises(InputError, match="could each be the lesion mask"):
        first.lesion_mask()


def test_rivals_stop_only_the_work_that_needs_their_sequence(tmp_path):
    (study,) = select(touch(tmp_path, "t1.nii", "dwi_a.nii", "dwi_b.nii")).studies
    study.require_usable(["T1", "T2"])
    with pytest.raises(InputError, match="could each be the DWI"):
        study.require_usable(["T1", "DWI"])


def test_the_user_is_told_what_names_were_taken_for_and_what_was_passed_over(tmp_path):
    touch(tmp_path / "a" / "anat", "t1.nii", "outline.nii")
    touch(tmp_path / "a" / "dwi", "adc.nii")
    touch(tmp_path / "b" / "deeper", "t1.nii")
    touch(tmp_path / "c", "notes.txt")
    notices = []
    select(tmp_path, listener=notices.append)
    taken, files, folders = (notice.message for notice in notices)
    assert taken.endswith("in a: T1 is t1.nii, ADC is adc.nii.")
    assert files.endswith(": outline.") and folders.endswith(": c.")


def test_a_folder_reads_the_same_from_inside(tmp_path, monkeypatch):
    monkeypatch.chdir(touch(tmp_path / "post_12", "post_12_t1.nii"))
    assert list(select(".").studies[0].images) == ["T1"]


def test_files_are_named_or_recognised(tmp_path):
    touch(tmp_path, "a=b.nii", "T2.nii")
    (study,) = select([f"flair={tmp_path / 'a=b.nii'}", tmp_path / "T2.nii"]).studies
    assert study.images == {"T2": tmp_path / "T2.nii", "FLAIR": tmp_path / "a=b.nii"}
    with pytest.raises(InputError, match="both given as T2"):
        select([f"T2={tmp_path / 'a=b.nii'}", tmp_path / "T2.nii"])
    with pytest.raises(InputError, match=r"a=b\.nii"):
        select([tmp_path / "a=b.nii", tmp_path / "T2.nii"])


@pytest.mark.parametrize(
    "text",
    [
        "id,label,T1,PD,FLAIR,mask,age\n007,healthy,a/1.nii,a/2.nii,,,41\n",
        "\ufeffID;Label;t1;PD;flair;Mask;Age\r\n007;Healthy;a\\1.nii;a\\2.nii;;;41\r\n;;;;;;\r\n",
        "Our cohort\n\nid\tlabel\tT1\tPD\tage\t\n 007 \thealthy\t a/1.nii\ta/2.nii\t41\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    images = {"T1": tmp_path / "a/1.nii", "PD": tmp_path / "a/2.nii"}
    assert select(a_table(tmp_path, text)).studies == [Study("007", images, None, "healthy", {"age": "41"})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,T1\na,a.nii\n", "no 'id' column"),
        ("id,T1\na,a.nii\nA,b.nii\n", "lines 2 and 3 have the same id"),
        ("id,T1\n../a,a.nii\n", "line 2: the id '../a'"),
        ("id,T1\nCON,a.nii\n", "line 2: the id 'CON'"),
        ("id,T1,label\na,a.nii,sick\n", "line 2: the label 'sick'"),
        ("id,T1,t1w\na,a.nii,b.nii\n", "2 columns for 't1'"),
        ("id,T1\na,a.nii,41\n", "line 2: there are more cells"),
        ("id,T1,maks\na,a.nii,m.nii\n", "'maks'.*'mask'"),
        ("id,T1,prior\na,a.nii,b\n", "prior of a, 'b', is not the id of another row"),
        ("id,T1,prior\na,a.nii,a\n", "not the id of another row"),
        ("id,T1,prior\na,a.nii,b\nb,b.nii,a\n", "priors of a lead in a circle"),
        ("id,T1\n", "lists no studies"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        select(a_table(tmp_path, text))


def test_a_written_table_reads_back_and_holds_no_formula(tmp_path):
    studies = [Study("=1+1", {"T1": tmp_path / "-a, b/T1.nii"}, tmp_path / "m.nii", "pathological", {"z": "-1.5"})]
    write_table(studies, tmp_path / "cohort.csv")
    assert "'=1+1" in (tmp_path / "cohort.csv").read_text()
    assert select(tmp_path / "cohort.csv").studies == studies
    with pytest.raises(InputError, match="already exists"):
        write_table(studies, tmp_path / "cohort.csv")


def test_a_named_file_keeps_what_its_sidecar_says(tmp_path):
    file = touch(tmp_path, "flair.nii") / "flair.nii"
    (tmp_path / "flair.json").write_text('{"PatientAge": "071Y", "Manufacturer": "GE", "ManufacturersModelName": "X"}')
    for source in (file, f"FLAIR={file}", {"FLAIR": file}):
        assert select(source).studies[0].covariates == {"age": "71", "scanner": "GE X"}


def test_a_correction_fits_named_files_and_columns(tmp_path):
    touch(tmp_path, "a.nii", "b.nii", "c.nii")
    named = {"T1": tmp_path / "a.nii", "T2": tmp_path / "b.nii", "PD": tmp_path / "c.nii"}
    for source in (named, a_table(tmp_path, "id,T1,T2,PD\nx,a.nii,b.nii,c.nii\n")):
        (study,) = select(source, assign=["b=FLAIR", "pd=none"]).studies
        assert study.images == {"T1": named["T1"], "FLAIR": named["T2"]}
        with pytest.raises(InputError, match="both given as T1"):
            select(source, assign="b=T1")


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (("sub-1_T2w.nii", "sub-1_acq-cspine_T2w.nii"), {"T2": "sub-1_T2w.nii"}),
        (("sub-1_T1w.nii", "sub-1_UNIT1.nii"), {"T1": "sub-1_T1w.nii"}),
        (("sub-1_inv-2_MP2RAGE.nii", "sub-1_T1map.nii", "sub-1_UNIT1.nii"), {"T1": "sub-1_UNIT1.nii"}),
        (("MP2RAGE_UNI.nii", "MP2RAGE_UNI-DEN.nii"), {"T1": "MP2RAGE_UNI-DEN.nii"}),
        (("FLAIR.nii", "Lesion_FLAIR_1.nii"), {"FLAIR": "FLAIR.nii"}),
    ],
)
def test_the_heads_plain_image_is_chosen(tmp_path, names, chosen):
    (study,) = select(touch(tmp_path, *names)).studies
    assert {name: path.name for name, path in study.images.items()} == chosen


def test_an_age_may_have_its_unit_and_a_spreadsheets_error_is_no_value(tmp_path):
    studies = select(a_table(tmp_path, "id,T1,age\na,a.nii,41 years\nb,b.nii,18 months\nc,c.nii,#DIV/0!\n")).studies
    assert [study.covariates for study in studies] == [{"age": "41"}, {"age": "1.5"}, {}]


def test_a_row_names_its_prior_and_the_table_reads_back(tmp_path):
    text = "id,own,Prior\na,a.nii,\nb,b.nii,A\nc,c.nii,b\n"
    first, second, third = studies = select(a_table(tmp_path, text), assign="own=FLAIR").studies
    assert (first.prior, second.prior, third.prior.images) == (None, first, {"FLAIR": tmp_path / "b.nii"})
    assert {study.subject for study in studies} == {"a"}
    write_table(studies, tmp_path / "again.csv")
    assert select(tmp_path / "again.csv").studies == studies


def test_priors_are_linked_with_the_latest_exam_first_and_as_pandas_writes_numbers(tmp_path):
    studies = select(a_table(tmp_path, "id,T1,Prior ID\n3,c.nii,2.0\n2,b.nii,1.0\n1,a.nii,\n")).studies
    assert [(study.prior and study.prior.id, study.subject) for study in studies] == [
        ("2", "1"),
        ("1", "1"),
        (None, "1"),
    ]


def test_inspect_warns_of_an_unclear_date_that_a_comparison_needs(tmp_path):
    events, text = [], "id,T1,prior,date\na,a.nii,,3/4/2023\nb,b.nii,a,2024-01-02\nc,c.nii,,3/4/2023\n"
    SimpleBADLib.inspect(a_table(tmp_path, text), progress=events.append)
    (warning,) = [event for event in events if getattr(event, "code", "") == "unclear_date"]
    assert warning.study == "b" and "The date of a, '3/4/2023'" in warning.message


@pytest.mark.parametrize(
    "cell", ["2024-03-14", "20240314", "14.3.2024", "3/14/2024", "14/03/2024 10:30", "2024/3/14", "14-Mar-2024"]
)
def test_a_date_is_read_in_any_clear_spelling(tmp_path, cell):
    (study,) = select(a_table(tmp_path, f"id,T1,Exam date\na,a.nii,{cell}\n")).studies
    assert study.date == date(2024, 3, 14)


@pytest.mark.parametrize("cell", ["03/04/2024", "45365", "spring"])
def test_an_unclear_date_stops_only_the_work_that_needs_it(tmp_path, cell):
    (study,) = select(a_table(tmp_path, f"id,T1,date\na,a.nii,{cell}\n")).studies
    with pytest.raises(InputError, match="year-month-day"):
        _ = study.date

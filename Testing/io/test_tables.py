"""Cohort tables as spreadsheets save them."""

import openpyxl
import pytest

import SimpleBADLib
from SimpleBADLib.core.errors import InputError
from SimpleBADLib.io import study as study_module
from SimpleBADLib.io.cohorts.covariates import from_header
from SimpleBADLib.io.cohorts.selection import select
from SimpleBADLib.io.cohorts.tables import write_table
from SimpleBADLib.io.study import Study, as_id, is_valid_id


def read(folder, text, encoding="utf-8"):
    (folder / "cohort.csv").write_text(text, encoding=encoding, newline="")
    return select(folder / "cohort.csv").studies


def expected(folder):
    return [Study("007", {"T1": folder / "Jörg 頭/a.nii"}, None, "healthy", {"age": "41.5", "sex": "F"})]


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\nPatient ID;T1w;Label;Age (years);Gender;mask\n007;Jörg 頭\\a.nii;HEALTHY;41,5;w;n/a\n",
        'ID\n\n,id,t1,label,age,sex\n,007\u00a0,"""Jörg 頭\\a.nii""",healthy,"41,50",female\n,,,,,\n',
        "id\tT1\tlabel\tage\tsex\r007\tJörg 頭/a.nii\thealthy\t41.5\tf\rid\tT1\tlabel\tage\tsex\r",
    ],
)
def test_a_table_reads_the_same_in_any_locale(tmp_path, text):
    assert read(tmp_path, text) == expected(tmp_path)


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("1.080,5", "1080.5"),
        ("1,080.5", "1080.5"),
        ("1\u00a0080,5", "1080.5"),
        ("-0,125", "-0.125"),
        ("1,080", "1,080"),
        ("1.2.3", "1.2.3"),
    ],
)
def test_a_number_is_respelt_only_where_it_is_unambiguous(tmp_path, cell, number):
    assert read(tmp_path, f"id;T1;volume\na;a.nii;{cell}\n")[0].covariates == {"volume": number}


def test_a_workbook_reads_as_excel_shows_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in (["Our cohort"], [], ["ID", " T1", "label", "Age", "sex"], [7, "Jörg 頭\\a.nii", "Healthy", 41.5, "F"]):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    sheet["G9"].number_format = "0.0"
    book.save(tmp_path / "cohort.xlsx")
    assert select(tmp_path / "cohort.xlsx").studies == expected(tmp_path)
    (tmp_path / "broken.xlsx").write_text("id,T1")
    with pytest.raises(InputError, match="not an Excel workbook"):
        select(tmp_path / "broken.xlsx")


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("lable", "pathological", "'lable'.*'label'"),
        ("labels", "healthy", "'labels'.*'label'"),
        ("FLIAR", "b.nii", "'FLIAR'.*'FLAIR'"),
        ("ACD", "b.nii", "'ACD'.*'ADC'"),
        ("2T", "b.nii", "'2T'.*'T2'"),
        ("agee", "41", "'agee'.*'age'"),
        ("", "b.nii", "without a name"),
    ],
)
def test_a_misspelt_column_is_named(tmp_path, header, row, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, f"id,T1,{header}\na,a.nii,{row}\n")


def test_columns_of_ones_own_are_no_misspellings(tmp_path):
    (study,) = read(tmp_path, "id,patient_id,T1,PD,CBF,site,stage,task,lab\na,p,a.nii,b.nii,c.nii,x,2,rest,y\n")
    assert (list(study.images), list(study.covariates)) == (["T1", "CBF", "PD"], ["site", "stage", "task", "lab"])
    assert study.subject == "p"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_with_the_way_out(tmp_path, encoding):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read(tmp_path, "id,T1\nJörg,a.nii\n", encoding)


@pytest.mark.parametrize("name", ["..", "../a", "a\\b", "C:a", "/a", "nul.txt", "a.", ".partial-1", "頭" * 90, "a\nb"])
def test_no_id_leads_out_of_a_folder(tmp_path, name):
    with pytest.raises(InputError, match="cannot name a folder"):
        read(tmp_path, f'id,T1\n"{name}",a.nii\n')
    assert is_valid_id(as_id(name))


def test_ids_that_would_share_a_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match="the same id"):
        read(tmp_path, "id,T1\nJ\u00f6rg,a.nii\njo\u0308rg,b.nii\n")


def test_a_written_workbook_holds_no_formula(tmp_path):
    studies = [Study("=1+1", {"T1": tmp_path / "@a.nii"}, covariates={"note": "-x"}, subject="+49")]
    write_table(studies, tmp_path / "cohort.xlsx")
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "cohort.xlsx").active for cell in row if cell.value]
    assert {cell.data_type for cell in cells} == {"s"} and select(tmp_path / "cohort.xlsx").studies == studies


def test_inspect_names_missing_files_and_too_many_sequences(tmp_path):
    read(tmp_path, "id,T1,mask\na,gone.nii,lost.nii\n")
    (study,) = SimpleBADLib.inspect(tmp_path / "cohort.csv")
    assert "gone.nii does not exist" in study.problem and "lost.nii does not exist" in study.problem
    read(tmp_path, f"id,{','.join(f'own{n}' for n in range(17))}\na{',a.nii' * 17}\n")
    assert "the limit is 16" in SimpleBADLib.inspect(tmp_path / "cohort.csv")[0].problem


def test_too_many_studies_are_refused(tmp_path):
    with pytest.raises(InputError, match="more than 10,000 studies"):
        read(tmp_path, "id,T1\n" + "".join(f"s{n},a.nii\n" for n in range(study_module.MAX_STUDIES + 1)))


@pytest.mark.parametrize(
    ("fields", "covariates"),
    [
        ({"PatientAge": "018M", "MagneticFieldStrength": "2.89"}, {"age": "1.5", "field_strength": "3"}),
        ({"PatientAge": "000Y", "PatientBirthDate": "19800302", "StudyDate": "20240301"}, {"age": "43"}),
        (
            {"PatientBirthDate": "19000101", "StudyDate": "20240301", "MagneticFieldStrength": "15000"},
            {"field_strength": "1.5"},
        ),
    ],
)
def test_covariates_have_one_unit(fields, covariates):
    assert from_header(fields) == covariates

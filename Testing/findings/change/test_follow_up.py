"""`--prior` and the `prior` column, from files to results and exports."""

import csv
import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

import SimpleBADLib as sb
from SimpleBADLib.cli import main
from SimpleBADLib.core.errors import InputError
from SimpleBADLib.core.options import ExamineOptions
from SimpleBADLib.core.progress import ignore
from SimpleBADLib.findings.change.priors import load_exams
from SimpleBADLib.findings.change.refusals import header_notices
from SimpleBADLib.io.cohorts.priors import select_with_prior


def rows_of(table):
    with table.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def value_at(image, ras):
    return image[image.TransformPhysicalPointToIndex([-ras[0], -ras[1], ras[2]])]


@pytest.fixture
def folder(follow_up_folder):
    return follow_up_folder


def test_findings_come_by_their_change_with_both_volumes(folder):
    rows = rows_of(folder / "out" / "now" / "findings.csv")
    listed = [(row["number"], row["change"], row["side"]) for row in rows]
    assert listed == [("1", "new", "left"), ("2", "stable", "right"), ("3", "resolved", "right")]
    then, now = np.array([(row["prior_volume_ml"], row["volume_ml"]) for row in rows], float).T
    assert then[0] == 0 < now[0] and then[1] == pytest.approx(now[1], rel=0.1) and then[2] > 0 == now[2]


def test_the_images_lie_where_the_findings_are(folder):
    result = sb.Result.load(folder / "out" / "now")
    new, stable, resolved = (finding.peak_ras for finding in result.findings)

    def values(name):
        return [value_at(result.image(f"{name}.nii.gz"), peak) for peak in (new, stable, resolved)]

    assert set(np.unique(sitk.GetArrayFromImage(result.labels))) == {0, 1, 2}
    assert (values("findings"), values("resolved"), values("changed")) == ([1, 2, 0], [0, 0, 3], [1, 0, 1])
    assert np.sign(np.trunc(np.array(values("change")) / 5)).tolist() == [1, 0, -1]
    scan = sitk.ReadImage(folder / "now" / "FLAIR.nii.gz")
    lesion, tissue = value_at(scan, stable), value_at(scan, resolved)
    assert values("prior_FLAIR") == pytest.approx([tissue, lesion, lesion], rel=0.25)
    assert values("subtraction_FLAIR") == pytest.approx(
        [lesion - tissue, 0, tissue - lesion], abs=0.4 * (lesion - tissue)
    )


def test_a_cohorts_table_has_the_totals_without_what_has_resolved(folder):
    then, now = rows_of(folder / "out" / "studies.csv")
    assert (then["findings"], then["prior"], then["new"]) == ("2", "", "")
    facts = [now[name] for name in ("findings", "prior", "interval_days", "new", "stable", "resolved")]
    assert facts == ["2", "then", "366", "1", "1", "1"]
    assert float(now["prior_volume_ml"]) == pytest.approx(float(then["volume_ml"]), rel=0.2)
    assert "12 months earlier: 1 new, 1 stable, 1 resolved" in sb.Result.load(folder / "out" / "now").report


def test_an_export_lists_a_resolved_finding_and_does_not_segment_it(folder, tmp_path):
    sb.export(folder / "out" / "now", tmp_path / "export", accept="all")
    assert [row["change"] for row in rows_of(tmp_path / "export" / "findings.csv")] == ["new", "stable", "resolved"]
    labels = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "export" / "segmentation.nii.gz"))
    assert set(np.unique(labels)) == {0, 1, 2}


def test_a_result_is_kept_only_for_the_same_prior(folder, tmp_path, capsys):
    shutil.copytree(folder / "out", tmp_path / "out")
    assert not sb.detect(folder / "visits.csv", tmp_path / "out", spacing=2).failures
    assert main(["detect", str(folder / "now"), "--spacing=2", "--out", str(tmp_path / "out" / "now")]) == 2
    assert "already holds another result" in capsys.readouterr().err


def test_two_people_are_refused_by_their_images(folder, monkeypatch):
    from SimpleBADLib.alignment import identity

    monkeypatch.setattr(identity, "anatomy_agreement", lambda *_: 0.25)  # generated heads share the template's sulci
    now, then = ({"FLAIR": sitk.ReadImage(folder / name / "FLAIR.nii.gz")} for name in ("now", "then"))
    with pytest.raises(InputError, match=r"two people.*--same-patient"):
        sb.examine(now, prior=then, spacing=2)
    result = sb.examine(then, prior=now, spacing=2, same_patient=True)
    assert "prior_identity_in_doubt" in [notice.code for notice in result.notices]
    assert [(one.change, one.side) for one in result.findings] == [
        ("new", "right"),
        ("stable", "right"),
        ("resolved", "left"),
    ]


def exams_with(folder, tmp_path, **headers):
    for name, header in headers.items():
        shutil.copytree(folder / name, tmp_path / name)
        (tmp_path / name / "FLAIR.json").write_text(json.dumps(header))
    selection = select_with_prior(tmp_path / "now", ExamineOptions(prior=tmp_path / "then"), ignore)
    exams = load_exams(selection.only_study(), None)
    return exams.prior, exams.current


@pytest.mark.parametrize(
    ("key", "then", "now", "flag", "code"),
    [
        ("StudyDate", "20240301", "20230301", "any-order", "prior_is_later"),
        ("PatientID", "4711", "4712", "same-patient", "prior_identity_in_doubt"),
    ],
)
def test_headers_that_object_are_overruled_by_their_own_flag(folder, tmp_path, key, then, now, flag, code):
    exams = exams_with(folder, tmp_path, then={key: then}, now={key: now})
    with pytest.raises(InputError, match=f"add --{flag}"):
        list(header_notices(*exams, same_patient=flag != "same-patient", any_order=flag != "any-order"))
    assert [notice.code for notice in header_notices(*exams, same_patient=True, any_order=True)] == [code]


def test_a_prior_may_be_a_results_folder_and_a_correction_may_fit_either_exam(folder, tmp_path):
    def prior_of(prior, **options):
        return select_with_prior(folder / "now", ExamineOptions(prior=prior, **options), ignore).only_study().prior

    assert prior_of([str(folder / "out" / "then")]).images == {"FLAIR": folder / "then" / "FLAIR.nii.gz"}
    shutil.copy(folder / "then" / "FLAIR.nii.gz", tmp_path / "odd.nii.gz")
    assert list(prior_of(tmp_path, assign=["odd=FLAIR"]).images) == ["FLAIR"]
    with pytest.raises(InputError, match="is called 'even'"):
        prior_of(folder / "then", assign=["even=FLAIR"])


@pytest.mark.parametrize(
    ("source", "prior", "words"),
    [
        ("visits.csv", "then", "'prior' column"),
        ("now", "visits.csv", "Name one study"),
        ("now", "T2=then/FLAIR.nii.gz", "no usable sequence in common"),
        ("now", "nowhere", "does not exist"),
    ],
)
def test_a_prior_that_cannot_serve_is_refused(folder, tmp_path, monkeypatch, capsys, source, prior, words):
    monkeypatch.chdir(folder)
    assert main(["detect", source, "--prior", prior, "--out", str(tmp_path / "out")]) == 2
    assert words in capsys.readouterr().err


def test_an_exam_against_itself_is_stable_and_pointed_out(folder):
    result = sb.examine(folder / "now", prior=folder / "now", spacing=2)
    assert [(one.change, one.prior_volume_ml) for one in result.findings] == [
        ("stable", pytest.approx(one.volume_ml, rel=0.01)) for one in result.findings
    ]
    assert len(result.findings) == 2 and not sitk.GetArrayFromImage(result.image("changed.nii.gz")).any()
    assert "prior_is_the_same" in [notice.code for notice in result.notices]

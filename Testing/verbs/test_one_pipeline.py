"""Every door gives the same result, and a rerun never passes off another."""

import csv
import inspect
import shutil
from dataclasses import asdict

import nibabel
import numpy as np
import pandas
import pytest
import SimpleITK as sitk

import SimpleBADLib as sb
from SimpleBADLib.cli.parser import parser
from SimpleBADLib.core.options import DetectOptions, EvaluateOptions
from SimpleBADLib.core.review import Review


@pytest.fixture(scope="module")
def patient(a_test_table):
    return sb.inspect(a_test_table)[0]


@pytest.fixture(scope="module")
def detected(a_test_table, a_small_model, tmp_path_factory):
    out = tmp_path_factory.mktemp("doors") / "maps"
    table = pandas.read_csv(a_test_table).assign(id=["=1&2", "healthy"])
    table["T1"], table["mask"] = [study.images["T1"] for study in sb.inspect(a_test_table)], ""
    table.loc[2] = {"id": "lost", "T1": out / "absent.nii"}
    sb.detect(table, out, model=a_small_model)
    return out


def assert_same(result, other):
    assert result.findings and result.findings == other.findings and list(result.maps) == list(other.maps)
    pairs = [(result.labels, other.labels), (result.examined, other.examined)]
    for ours, theirs in [*pairs, *zip(result.maps.values(), other.maps.values(), strict=True)]:
        assert np.allclose(ours.GetOrigin(), theirs.GetOrigin(), atol=1e-3)
        np.testing.assert_allclose(sitk.GetArrayViewFromImage(ours), sitk.GetArrayViewFromImage(theirs), atol=1e-4)


@pytest.mark.parametrize("read", [sitk.ReadImage, nibabel.load])
def test_images_in_memory_give_what_detect_writes_and_nothing_is_written(
    read, patient, a_small_model, detected, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    result = sb.examine({"T1": read(patient.images["T1"])}, sb.Model.load(a_small_model))
    assert_same(result, sb.Result.load(detected / patient.id))
    assert not list(tmp_path.iterdir()) and "SimpleBAD report" in result._repr_html_()
    assert list(pandas.DataFrame(result.findings)) == list(asdict(result.findings[0]))

    assert_same(sb.Result.load(result.save("saved")), result)
    segmentation = sitk.ReadImage(sb.export("saved", "exported", accept=[1]).folder / "segmentation.nii.gz")
    mask = sitk.GetArrayFromImage(sitk.ReadImage(patient.mask))
    assert mask[sitk.GetArrayFromImage(segmentation) > 0].mean() > 0.7
    with pytest.raises(sb.InputError, match="nothing is overwritten"):
        result.save("saved")


def test_evaluate_writes_the_same_result_and_takes_no_users_map_for_a_method(
    patient, a_small_model, detected, tmp_path
):
    (tmp_path / "out" / ".work").mkdir(parents=True)
    sb.evaluate([patient], tmp_path / "out", model=a_small_model, draws=1000)
    folder = tmp_path / "out" / "studies" / patient.id
    assert_same(sb.Result.load(folder), sb.Result.load(detected / patient.id))
    assert sb.export(folder, tmp_path / "exported", accept="all").accepted and (tmp_path / "out" / ".work").is_dir()

    options = {"model": a_small_model, "methods": "bm", "maps": {"fused": detected}, "draws": 1000}
    (study,) = sb.evaluate([patient], tmp_path / "users", **options).record.studies
    assert study.scores["fused"] < 0.2 * sb.Result.load(folder).record.scores["fused"]  # its mean, not its peak
    assert (tmp_path / "users" / "studies" / patient.id / "fused.nii.gz").is_file()


def rows_of(file):
    with file.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def test_a_cohort_gets_a_table_of_findings_and_one_of_studies(detected, patient):
    findings, (first, healthy, lost) = rows_of(detected / "findings.csv"), rows_of(detected / "studies.csv")
    expected = rows_of(detected / patient.id / "findings.csv")
    assert findings[: len(expected)] == [{"id": "'=1&2", **row} for row in expected]
    assert int(first["findings"]) + int(healthy["findings"]) == len(findings) and not first["failure"]
    assert float(first["volume_ml"]) == pytest.approx(sum(float(row["volume_ml"]) for row in expected))
    assert int(first[f"{expected[0]['location']}_findings"]) >= 1 and lost["deep_ml"] == ""
    assert "does not exist" in lost["failure"] and lost["findings"] == ""


def test_a_rerun_restores_a_lost_map_and_keeps_the_review_and_the_users_table(
    patient, a_small_model, detected, tmp_path
):
    out = shutil.copytree(detected, tmp_path / "maps")
    folder = out / patient.id
    Review(accepted=[1]).save(folder)
    (folder / "outlines").mkdir()
    shutil.copy(patient.mask, folder / "outlines" / "1.nii.gz")
    (out / "studies.csv").write_text("id,T1\n")
    (folder / "fused.nii.gz").unlink()
    before = {file: file.stat().st_mtime_ns for file in folder.rglob("*") if file.is_file()}
    sb.detect([patient], out, model=a_small_model)
    assert_same(sb.Result.load(folder), sb.Result.load(detected / patient.id))
    assert {file: file.stat().st_mtime_ns for file in before} == before
    assert (out / "studies.csv").read_text() == "id,T1\n"


@pytest.mark.parametrize("verb", ["inspect", "convert", "register", "train", "detect", "evaluate"])
def test_every_verb_that_reads_a_study_takes_assign(verb, a_test_table, tmp_path, simplebad):
    status, text = simplebad(verb, a_test_table.parent, "--out", tmp_path / "out", "--assign", "no such name=T2")
    assert status == 2 and "is called 'no such name'" in text


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("detect", DetectOptions(z_maps=True, spacing=2, methods="bm,cm", assign=["a b=T1", "-c=T2"], model="m")),
        ("evaluate", EvaluateOptions(maps=["mine=a,b"], seed=0, label_file="labels.txt")),
    ],
)
def test_options_survive_the_command_line(verb, options):
    parsed = vars(parser().parse_args([verb, "in", "--out=out", *options.as_flags()]))
    assert type(options)(**{key: parsed[key] for key in parsed.keys() - {"verb", "source", "out"}}) == options


def test_the_library_lists_and_documents_what_it_offers(tmp_path):
    assert {"examine", "detect", "train", "Result", "Model"} <= set(dir(sb))
    assert sb.cache(cache=tmp_path).folder == tmp_path
    for name in set(dir(sb)) - {"__version__", "InputError", "RegistrationError"}:
        public, text = getattr(sb, name), inspect.getdoc(getattr(sb, name))
        assert "Parameters\n" in text and ">>> " in text, name
        if inspect.isfunction(public):
            assert all(parameter in text for parameter in inspect.signature(public).parameters), name

"""What a training leaves behind, and what tells `evaluate` that a test study was trained on."""

import shutil
from dataclasses import replace

import pytest

import SimpleBADLib as sb
from SimpleBADLib.alignment.aligned_study import load_study
from SimpleBADLib.core.errors import InputError
from SimpleBADLib.core.model_card import TrainingLog, private_folder
from SimpleBADLib.model.cache import Cache
from SimpleBADLib.model.overlap import TrainedOn


@pytest.fixture(scope="module")
def trained_on(a_small_model):
    return TrainedOn(sb.Model.load(a_small_model))


@pytest.fixture(scope="module")
def stranger(a_test_table):
    return load_study(sb.inspect(a_test_table)[1])


def as_study(loaded, study_id, subject="", **scan):
    scans = {name: replace(own, **scan) for name, own in loaded.scans.items()}
    return replace(loaded, study=replace(loaded.study, id=study_id, subject=subject), scans=scans)


def test_a_subject_is_refused_where_it_is_certain_and_an_id_alone_warns(trained_on, stranger, a_small_cohort):
    assert trained_on.check(stranger) == []
    assert [notice.code for notice in trained_on.check(as_study(stranger, "patient-1"))] == ["same_id_in_training"]
    in_its_folder = a_small_cohort / "patient-1" / "later" / "T1.nii.gz"
    for study in (as_study(stranger, "later", "patient-1"), as_study(stranger, "patient-1", path=in_its_folder)):
        with pytest.raises(InputError, match="is of a subject in the model's training cohort"):
            trained_on.check(study)


def test_headers_tell_a_patient_unless_an_anonymiser_named_all_alike(a_small_model, stranger, tmp_path):
    model = shutil.copytree(a_small_model, tmp_path / "model")
    log = TrainingLog.load(private_folder(a_small_model))
    for index, identity in enumerate(log.identities):
        identity.patients = ["anonymous" if index else "jane"]
    log.save(private_folder(model))
    trained_on = TrainedOn(sb.Model.load(model))
    assert trained_on.check(as_study(stranger, "x", patient="anonymous")) == []
    assert trained_on.check(as_study(stranger, "x", "patient-0", patient="john"))[0].severity == "warning"
    with pytest.raises(InputError, match="is of a subject"):
        trained_on.check(as_study(stranger, "x", patient="jane"))


def test_the_model_holds_no_hash_and_evaluate_says_when_it_could_not_check(a_small_model, a_test_table, tmp_path):
    (image,) = TrainingLog.load(private_folder(a_small_model)).identities[0].fingerprints
    assert image not in (a_small_model / "model.json").read_text()
    model, healthy = shutil.copytree(a_small_model, tmp_path / "model"), sb.inspect(a_test_table)[1:]
    notes = sb.evaluate(healthy, tmp_path / "out", model=model, methods="bm", draws=1000).record.notes
    assert any("Overlap with the training cohort was not checked" in note for note in notes)


def test_an_unnamed_cache_keeps_images_only_while_a_training_is_unfinished(a_small_cohort, tmp_path, monkeypatch):
    def interrupt(event):
        if getattr(event, "stage", "") == "Fitting":
            raise KeyboardInterrupt

    monkeypatch.delenv("SIMPLEBAD_CACHE")
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda *_: tmp_path / "cache")
    with pytest.raises(KeyboardInterrupt):
        sb.train(a_small_cohort, tmp_path / "model", spacing=2, methods="bm", progress=interrupt)
    assert sb.cache().files == 6
    anothers_checkpoint = Cache().checkpoints / f"{0:024x}.safetensors"
    anothers_checkpoint.touch()
    sb.train(a_small_cohort, tmp_path / "model", spacing=2, methods="bm")
    assert sb.cache().files == 1 and anothers_checkpoint.exists()

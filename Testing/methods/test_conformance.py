"""What every method must do, and that a new method or sequence takes one registration."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

import SimpleBADLib as sb
from SimpleBADLib.alignment.aligned_study import load_study
from SimpleBADLib.core.method_kinds import METHOD_KINDS, method_class
from SimpleBADLib.core.model_card import sequence_set_key
from SimpleBADLib.core.options import ExamineOptions
from SimpleBADLib.core.sequence_kinds import SEQUENCE_KINDS
from SimpleBADLib.datasets.synthetic import CONDITIONS, make_study
from SimpleBADLib.methods.files import ModelFiles
from SimpleBADLib.pipeline import Pipeline

CPU = torch.device("cpu")
every_method = pytest.mark.parametrize("name", list(METHOD_KINDS))


@pytest.fixture(scope="module")
def pipeline(demo_folder):
    return Pipeline.of(ExamineOptions(model=demo_folder / "model"), CPU)


@pytest.fixture(scope="module")
def scored(pipeline, demo_folder):
    @cache
    def of(case):
        return pipeline.score(pipeline.align(load_study(sb.inspect(demo_folder / "cohort" / case)[0])))

    return of


@every_method
def test_it_is_registered_under_its_name_and_calibrated_out_of_sample(pipeline, name):
    assert issubclass(method_class(name), sb.Method) and method_class(name).name == name
    held_out = pipeline.card.calibration[name][sequence_set_key(pipeline.sequences)]
    assert held_out.voxel_quantiles == sorted(held_out.voxel_quantiles) and min(held_out.study_scores) > 0
    scale = method_class(name).scale(pipeline.card, pipeline.sequences)
    assert scale.calibrated and 0 < scale.threshold < scale.maximum


@every_method
def test_it_scores_the_region_and_ranks_a_tumour_above_a_healthy_head(pipeline, scored, name):
    scores = scored("tumour").maps[name].scores
    assert scores.shape == pipeline.region.indices.shape and scores.dtype == torch.float32
    assert not scores.isinf().any() and not (scores < 0).any() and scores.isfinite().float().mean() > 0.4
    assert scored("tumour").study_score(name) > scored("healthy").study_score(name)


@every_method
def test_it_changes_no_input_and_scores_alike_once_saved_and_loaded(pipeline, scored, name):
    study, files = scored("tumour").study, pipeline.model.folder
    before = study.values.clone(), study.aligned.values_in(study.region).clone()
    loaded = method_class(name).load(ModelFiles(files, files.with_suffix(".private"), pipeline.card, CPU))
    torch.testing.assert_close(loaded.score(study).scores, scored("tumour").maps[name].scores, equal_nan=True)
    torch.testing.assert_close((study.values, study.aligned.values_in(study.region)), before, equal_nan=True)


def test_none_scores_what_no_scan_covers(pipeline, scored):
    vertex = torch.zeros_like(pipeline.region.mask)
    vertex[66:] = True
    short = pipeline.score(scored("healthy").study.aligned.without(vertex))
    assert list(short.maps) == list(METHOD_KINDS)
    for name, found in short.maps.items():
        volume = pipeline.region.to_volume(found.scores, torch.nan)
        assert volume[67:].isnan().all() and volume[:65].isfinite().any(), name


@pytest.fixture
def registries():
    before = dict(METHOD_KINDS), dict(SEQUENCE_KINDS)
    yield
    for registry, content in zip((METHOD_KINDS, SEQUENCE_KINDS), before, strict=True):
        registry.clear()
        registry.update(content)


def test_a_new_method_and_a_new_sequence_each_take_one_registration(registries, tmp_path):
    runpy.run_path(Path(__file__).parents[2] / "examples" / "own_method.py")
    sb.register_sequence(sb.SequenceKind("DIR", ("double inversion",), fluid="dark", weights=(1.0, 0.1)))
    for seed, case in enumerate(["healthy"] * 6 + ["tumour"]):
        study = make_study(seed, CONDITIONS[case], ["FLAIR"]).write(
            tmp_path / ("test" if seed > 4 else "train") / str(seed)
        )
        study.images["FLAIR"].rename(study.images["FLAIR"].with_name("ax_double_inversion.nii.gz"))

    model = sb.train(tmp_path / "train", tmp_path / "model", methods="bm,brightness", spacing=2)
    assert (model.card.sequences, model.card.methods) == (["DIR"], ["bm", "brightness"])
    record = sb.detect(tmp_path / "test" / "6", tmp_path / "maps", model=model.folder).records["6"]
    assert np.isfinite(record.scores["brightness"]) and (tmp_path / "maps" / "brightness.nii.gz").is_file()
    evaluation = sb.evaluate(tmp_path / "test", tmp_path / "evaluation", model=model.folder, draws=1000)
    assert evaluation.record.summary["brightness"]["auc_voxel"].value > 0.9

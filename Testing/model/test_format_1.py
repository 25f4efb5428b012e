"""Format 1, written here as docs/formats.md describes it and without the product's writer. It must always open."""

import json

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from SimpleBADLib.core.study_record import StudyRecord
from SimpleBADLib.methods.autoencoder.network import Network
from SimpleBADLib.model.model import Model

VOXELS = 8
AE_LAYERS = [
    *("encoder.0.convolution", "encoder.1.convolutions.0", "encoder.1.convolutions.1"),
    *("encoder.2.convolution", "encoder.3.convolutions.0", "encoder.3.convolutions.1"),
    *("encoder.4.convolution", "encoder.5.convolutions.0", "encoder.5.convolutions.1"),
    *("to_code", "from_code", "decoder.0.convolutions.0", "decoder.1.convolution"),
    *("decoder.2.convolutions.0", "decoder.3.convolution", "decoder.4.convolutions.0", "decoder.5.convolution"),
]


def write(path, details, **arrays):
    checksum = sum(int(array.ravel().view("<u8").sum()) for array in arrays.values()) % 2**64
    save_file(arrays, path, {"checksum": f"{checksum:016x}", "details": json.dumps({"model": "abc", **details})})


def planes(*values, dtype=np.float32):
    return np.repeat(np.array(values, dtype=dtype)[..., None], VOXELS, -1)


@pytest.fixture
def a_stored_model(tmp_path):
    model, private = tmp_path / "site", tmp_path / "site.private"
    model.mkdir()
    private.mkdir()
    distribution = {"levels": [0.5, 0.999], "voxel_quantiles": [1, 20], "study_scores": [1.5, 2]}
    card = {
        "format": 1,
        "id": "abc",
        "sequences": ["T1", "FLAIR"],
        "methods": ["bm", "cm", "pm"],
        "grid": {
            "spacing": 2,
            "size": [96, 112, 96],
            "origin_ras": [-95.5, -129.5, -77.5],
            "region": "brain",
            "voxels": VOXELS,
        },
        "settings": {"engine": "torch", "projection": "published"},
        "cohort": {
            "studies": 5,
            "masked_studies": 0,
            "stripped": True,
            "studies_per_sequence": {"T1": 5, "FLAIR": 5},
            "fingerprints": [],
        },
        "calibration": {method: {"T1+FLAIR": distribution} for method in ("bm", "cm", "pm")},
    }
    (model / "model.json").write_text(json.dumps(card))
    (private / "training.json").write_text(
        '{"format": 1, "model_id": "abc", "used": [], "left_out": {}, "warnings": []}'
    )
    region = np.zeros((96, 112, 96), dtype=bool)
    region[40, 50, 60 : 60 + VOXELS] = True
    profile = {"profile_mean": planes(0, 0), "profile_square": planes(1, 1)}
    atlas = {"mean": planes(1, 0), "deviation": planes(2, 1)}
    write(model / "atlas.safetensors", {}, region=region, **atlas, **profile)
    write(model / "cm.safetensors", {}, factors=planes(1 / 4, 0.25, 1 / 0.75))  # of [[4, 1], [1, 1]]
    write(private / "pm-gram.safetensors", {"files": 1}, gram=np.array([[[VOXELS]], [[0]]], dtype=np.float64))
    write(private / "pm-maps-00000.safetensors", {"file": 0}, **{"000000": planes((1, 0), dtype=np.float16)})
    return model


def test_a_model_of_format_1_gives_its_scores(a_stored_model):
    model = Model(a_stored_model, torch.device("cpu"))
    values = torch.from_numpy(planes(5, 3))
    scores = {name: model.method(name).score_values(values, [0, 1])[0].item() for name in model.card.methods}
    assert scores == pytest.approx({"bm": 4 + 9, "cm": (16 - 24 + 36) / 3, "pm": 9})
    assert model.method("cm").scale(model.card, ["T1", "FLAIR"]).threshold == 20


def test_the_autoencoders_weights_keep_the_names_of_format_1():
    names = {f"{layer}.{kind}" for layer in AE_LAYERS for kind in ("weight", "bias")}
    assert set(Network(1, (8, 8, 8)).state_dict()) == names


def test_a_study_record_of_format_1_opens(tmp_path):
    record = {
        **{"format": 1, "id": "a", "sequences": {"T1": "a.nii"}, "reference": "T1", "stripped": False},
        **{
            "engine": "torch",
            "spacing": 1,
            "space": "patient",
            "transforms": {"T1": np.eye(4).tolist()},
            "recipe": "0",
        },
        "quality": {"T1": {"passed": True, "information": 0.5, "sharpness": 0.5, "coverage": 1}},
        "scales": {"bm": {"threshold": 2, "maximum": 6, "calibrated": True}},
    }
    (tmp_path / "study.json").write_text(json.dumps(record))
    assert StudyRecord.load(tmp_path).scales["bm"].maximum == 6

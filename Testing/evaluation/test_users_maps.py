import nibabel
import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import average_precision_score

import SimpleBADLib as sb
from SimpleBADLib.datasets.synthetic import CONDITIONS, make_study


def test_a_map_ranks_as_scikit_learn_ranks_it_whatever_its_numbers(tmp_path):
    study = make_study(4, CONDITIONS["tumour"], ["FLAIR"]).write(tmp_path / "case")
    mask = nibabel.load(study.mask)
    truth, rng = np.asarray(mask.dataobj) > 0, np.random.default_rng(0)
    z = truth * 1.2 + 6 + rng.normal(0, 0.2, truth.shape)
    background = ~truth & (rng.random(truth.shape) < 0.3)
    maps = {
        "negative": np.where(background, np.nan, z - 20).astype(np.float32),
        "infinite": np.where(z > 7.2, np.inf, np.where(background, -np.inf, z)).astype(np.float32),
        "probability": 1 - norm.sf(z),
    }
    for name, values in maps.items():
        (tmp_path / name).mkdir()
        nibabel.save(nibabel.Nifti1Image(values, mask.affine), tmp_path / name / "case.nii")
    folders = {name: tmp_path / name for name in maps}
    summary = sb.evaluate([study], tmp_path / "out", maps=folders, spacing=2, draws=1000).record.summary
    for name, values in maps.items():
        expected = average_precision_score(truth.ravel(), np.nan_to_num(values, nan=-99, posinf=99, neginf=-99).ravel())
        assert summary[name]["ap_whole_image"].value == pytest.approx(expected, abs=1e-6) and expected > 0.98
        assert summary[name]["ap_per_study"].value > 0.85, name

from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import ndimage

from SimpleBADLib.alignment import registration, torch_engine
from SimpleBADLib.alignment.optimiser import about
from SimpleBADLib.alignment.problem import Problem
from SimpleBADLib.alignment.pyramid import Pyramid
from SimpleBADLib.alignment.samples import brain_centre
from SimpleBADLib.datasets.synthetic import Blob, Condition, make_study
from SimpleBADLib.io.grids import apply
from SimpleBADLib.io.scans import as_scan
from Testing.alignment.test_registration import CPU, a_move, assert_equals_with_gradient, distance


@pytest.fixture(scope="module")
def a_mass():
    study = make_study(4, Condition((Blob("oedema", (25, 30, 20), 35),)), ["FLAIR"])
    return as_scan(*study.images["FLAIR"], Path()), study.transforms["FLAIR"]


def test_the_edge_correlation_and_its_gradient_equal_a_plain_transcription(a_mass):
    edges, transform = Problem.to_template(Pyramid(a_mass[0], CPU)).edges, a_mass[1] @ a_move((2, 0, 1), (1, 1, -2))
    objective, (_, expected, level) = edges.objective(4, False, transform), edges._at(4, False)

    def plain(matrix):
        indices = apply(level.grid.to_index @ matrix, objective.samples.points.double().numpy())
        values = ndimage.map_coordinates(level.bins[0].double().numpy(), indices.T[::-1], order=1, mode="nearest")
        return 0.6 * np.corrcoef(values, expected[objective.samples.classes].T)[0, 1:].max()

    assert_equals_with_gradient(objective, plain, transform, tolerance=1e-3)


def test_a_brain_laid_on_the_scalp_is_put_right_by_its_edges(a_mass, monkeypatch):
    scan, truth = a_mass
    oversize = truth @ about(brain_centre(), 1.13 * np.eye(3))
    monkeypatch.setattr(torch_engine, "solve", lambda *_: oversize)
    monkeypatch.setattr(torch_engine, "search_widely", lambda *_: oversize)
    assert (
        distance(registration.register_study({"FLAIR": scan}, "torch", torch.device("cpu")).passed["FLAIR"], truth) < 2
    )

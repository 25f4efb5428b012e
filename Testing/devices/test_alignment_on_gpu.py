"""The search that only a doubtful registration reaches."""

from pathlib import Path

from SimpleBADLib.alignment import torch_engine
from SimpleBADLib.alignment.problem import Problem
from SimpleBADLib.alignment.pyramid import Pyramid
from SimpleBADLib.alignment.quality import check, needs_second_opinion
from SimpleBADLib.core.study_record import Quality
from SimpleBADLib.datasets.synthetic import make_study
from SimpleBADLib.io.scans import as_scan
from Testing.alignment.test_registration import distance
from Testing.devices.simulated_gpu import DEVICE, SimulatedGpu


def test_the_search_by_edges_stays_on_the_gpu():
    study = make_study(1, sequences=["T1"])
    truth = study.transforms["T1"]
    with SimulatedGpu().plugged_in() as gpu:
        problem = Problem.to_template(Pyramid(as_scan(*study.images["T1"], Path()), DEVICE))
        found = torch_engine.search_by_edges(problem, False, truth, truth)
        assert check(problem, found).passed and not needs_second_opinion(problem, found, Quality(True, 0.2, 0.3, 1))
    assert not gpu.faults and distance(found, truth) < 1.5

"""What the verbs seldom reach on a GPU: a full card, a resumed training, and diffusion."""

import numpy as np
import pytest
import torch

from SimpleBADLib.core.model_card import Settings
from SimpleBADLib.core.progress import Stage, ignore
from SimpleBADLib.findings.describer import Describer
from SimpleBADLib.methods.autoencoder.training import AutoencoderTraining
from SimpleBADLib.methods.cohort import TensorCohort
from SimpleBADLib.methods.fused.diffusion import diffusion_evidence, has_infarct, without_artefacts
from SimpleBADLib.methods.fused.enhancement import enhancement_evidence
from SimpleBADLib.methods.statistical import fit_statistics
from Testing.devices.simulated_gpu import DEVICE, SimulatedGpu
from Testing.methods.painted_heads import ball, outline_of, painted_head

CPU = torch.device("cpu")
NAMES = ["bm", "cm", "pm"]


class CohortOnDisk(TensorCohort):
    def read(self, studies, voxels):
        return self.values[studies, :, voxels].to(DEVICE)


@pytest.mark.parametrize("projection", ["published", "orthogonal"])
def test_a_cohort_larger_than_the_gpu_is_fitted_and_scored_as_on_the_cpu(projection):
    values = torch.randn(41, 3, 30_000, generator=torch.Generator().manual_seed(0))
    _, expected = fit_statistics(TensorCohort(values[1:]), NAMES, Settings(projection=projection))
    with SimulatedGpu(capacity=values.nbytes // 2).plugged_in() as gpu:
        _, methods = fit_statistics(CohortOnDisk(values[1:]), NAMES, Settings(projection=projection))
        methods["pm"].maps[:] = expected["pm"].maps  # in the larger pieces of another machine
        scores = {
            name: method.score_values(values[0, ::2].to(DEVICE), [0, 2]).cpu() for name, method in methods.items()
        }
    assert not gpu.faults and gpu.peak < gpu.capacity
    for name, method in expected.items():
        torch.testing.assert_close(scores[name], method.score_values(values[0, ::2], [0, 2]), rtol=2e-3, atol=2e-3)


def test_an_enhancing_infarct_is_found_and_described_on_the_gpu():
    lesion = ball((-24, -14, 30), 14)
    with SimulatedGpu().plugged_in() as gpu:
        head = painted_head(("T1ce", "DWI", "DWI_b0"), (lesion, {"T1ce": 1.6, "DWI": 2.0}), device=DEVICE)
        peaks = [float(evidence(head).scores.max()) for evidence in (diffusion_evidence, enhancement_evidence)]
        assert min(peaks) > 5 and has_infarct(head) == 1 and without_artefacts(head).z.isfinite().all()
        finding = Describer(head, np.eye(4), ["T1ce"]).describe(1, outline_of(lesion))
    assert not gpu.faults and finding.pattern == "enhancing, restricted diffusion"


def test_a_training_begun_on_the_cpu_resumes_on_the_gpu():
    values, region = torch.randn(6, 2, 512, generator=torch.Generator().manual_seed(0)), torch.ones(8, 8, 8).bool()

    def trained(device, epochs, checkpoint=None):
        cohort = TensorCohort(values.to(device))
        training = AutoencoderTraining(cohort, fit_statistics(cohort, [])[0], region, list(range(6)))
        if checkpoint:
            training.resume(checkpoint)
        while not training.is_finished(epochs):
            training.run_epoch(Stage(ignore, "", 1))
        return training

    checkpoint = trained(CPU, 1).checkpoint()
    with SimulatedGpu().plugged_in() as gpu:
        resumed = trained(DEVICE, 2, checkpoint)
    assert not gpu.faults
    assert resumed.history[-1].validation_loss == pytest.approx(trained(CPU, 2).history[-1].validation_loss, rel=1e-6)

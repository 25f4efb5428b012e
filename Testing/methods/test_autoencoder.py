import pytest
import torch
from torch.nn import functional

from SimpleBADLib.core.progress import Epoch, Stage, ignore
from SimpleBADLib.methods.atlas import Atlas
from SimpleBADLib.methods.autoencoder import reconstruction as autoencoder
from SimpleBADLib.methods.autoencoder import training as autoencoder_training
from SimpleBADLib.methods.autoencoder.method import Autoencoder
from SimpleBADLib.methods.autoencoder.network import Network
from SimpleBADLib.methods.autoencoder.reconstruction import Reconstruction
from SimpleBADLib.methods.autoencoder.training import AutoencoderTraining
from SimpleBADLib.methods.cohort import TensorCohort
from SimpleBADLib.methods.protocol import NormalisedStudy, NotApplicableError
from SimpleBADLib.methods.statistical import fit_statistics

SHAPE = (8, 16, 8)


def plain_network(network, z):
    """The table of layers, in float64, with the network's parameters in the order that they are used."""
    parameters = [parameter.double() for parameter in network.encoder.parameters()]
    for part in (network.to_code, network.from_code, network.decoder):
        parameters += [parameter.double() for parameter in part.parameters()]
    layers = iter(zip(parameters[::2], parameters[1::2], strict=True))
    sequences = z.shape[1]

    def leaky(x):
        return torch.where(x > 0, x, 0.2 * x)

    def strided(x, convolve, factor, activation=leaky):
        y = activation(convolve(x, *next(layers), stride=2, padding=1))
        skip = functional.interpolate(x[:, :sequences], scale_factor=factor, mode="trilinear")
        return torch.cat([y[:, :sequences] + skip, y[:, sequences:]], 1)

    def convolved(x):
        return leaky(functional.conv3d(x, *next(layers), padding=1))

    x = z.double()
    for _ in range(3):
        x = strided(x, functional.conv3d, 0.5)
        x = x + convolved(convolved(x))
    code = leaky(functional.linear(x.reshape(1, -1), *next(layers)))
    x = leaky(functional.linear(code, *next(layers))).reshape(x.shape)
    for activation in (leaky, leaky, lambda last: last):
        x = strided(x + convolved(x), functional.conv_transpose3d, 2, activation)
    return x


@pytest.fixture
def small():
    """A cohort whose studies differ mainly in brightness, its atlas and its region."""
    generator = torch.Generator().manual_seed(0)
    region = torch.rand(SHAPE, generator=generator) < 0.9
    noise = 0.1 * torch.randn(8, 2, int(region.sum()), generator=generator)
    cohort = TensorCohort(torch.tensor([-1.0, 1.0] * 4)[:, None, None] + noise)
    return cohort, fit_statistics(cohort, [])[0], region


def a_strong_autoencoder(shape):
    """One in which every layer matters, with a z-map of three sequences, and that map on the grid in float64."""
    torch.manual_seed(1)
    network, region = Network(3, shape), torch.rand(shape) < 0.9
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.mul_(10 if parameter.dim() > 1 else 1)
    volume = (torch.randn(1, 3, *shape) + torch.linspace(-2, 2, shape[2])) * region
    z = volume[0][:, region]
    return Reconstruction(Atlas(torch.zeros_like(z), torch.ones_like(z)), network, region), z, volume.double()


def trained(small, epochs, checkpoint=None):
    training = AutoencoderTraining(*small, list(range(8)))
    if checkpoint:
        training.resume(checkpoint)
    while not training.is_finished(epochs):
        training.run_epoch(Stage(ignore, "", 1))
    return training


def test_the_network_has_the_published_parameter_count():
    with torch.device("meta"):
        network = Network(9, (192, 224, 192))
    assert sum(parameter.numel() for parameter in network.parameters()) == 265_365_801


def test_the_score_equals_the_table_of_layers(small):
    cohort, atlas, region = small
    torch.manual_seed(1)
    network = Network(2, SHAPE)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.mul_(10 if parameter.dim() > 1 else 1)  # so that every layer matters
    values = cohort.values[0] + torch.randn(cohort.shape[1:])
    z = torch.zeros(1, 2, *SHAPE, dtype=torch.float64)
    z[0][:, region] = ((values - atlas.mean) / atlas.deviation).double()
    expected = ((z - plain_network(network, z)) ** 2).sum(1)[0][region]
    ours = Reconstruction(atlas, network, region).score_z(atlas.z(values, [0, 1]))
    torch.testing.assert_close(ours.double(), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 0.15)])
def test_the_loss_and_its_gradients_equal_those_of_the_table_of_layers(dtype, tolerance, monkeypatch):
    monkeypatch.setattr(autoencoder, "convolution_type", lambda device, shape: dtype)
    method, z, volume = a_strong_autoencoder((32, 32, 40))
    z[1, :5000] = torch.nan
    volume[0][:, method.region] = z.double()
    target = volume.nan_to_num()
    expected = ((plain_network(method.network, target) - target) * volume.isfinite()).square().mean()
    gradients = torch.autograd.grad(expected, list(method.network.parameters()))
    assert method.loss(z).item() == pytest.approx(expected.item(), rel=tolerance / 20)
    for (name, parameter), gradient in zip(method.network.named_parameters(), gradients, strict=True):
        assert (parameter.grad - gradient).norm() < tolerance * gradient.norm(), name


def test_the_maps_agree_in_bfloat16(monkeypatch):
    monkeypatch.setattr(autoencoder, "convolution_type", lambda device, shape: torch.bfloat16)
    method, z, volume = a_strong_autoencoder((32, 40, 32))
    expected = ((volume - plain_network(method.network, volume)) ** 2).sum(1)[0][method.region].detach()
    ours = method.score_z(z).double()
    torch.testing.assert_close(ours, expected, rtol=0.02, atol=0.02)
    torch.testing.assert_close(ours.mean(), expected.mean(), rtol=1e-3, atol=0)


def test_it_declines_a_study_that_lacks_a_sequence(small):
    cohort, atlas, region = small
    with pytest.raises(NotApplicableError, match="every sequence"):
        Autoencoder(Reconstruction(atlas, Network(2, SHAPE), region)).score(
            NormalisedStudy(None, None, cohort.values[0, :1], [0])
        )


def test_training_lowers_the_loss_on_studies_that_it_never_saw(small):
    training = trained(small, 20)
    assert not set(training.validation_studies) & set(training.training_studies)
    assert training.history[-1].validation_loss < 0.9 * training.history[0].validation_loss


@pytest.mark.parametrize("stopped_after", [0, 2])
def test_a_resumed_training_equals_an_uninterrupted_one(small, stopped_after):
    whole, resumed = trained(small, 3), trained(small, 3, trained(small, stopped_after).checkpoint())
    assert resumed.history == whole.history
    torch.testing.assert_close(resumed.finish().network.state_dict(), whole.finish().network.state_dict())


def test_training_stops_without_improvement_and_keeps_the_best_epoch(small, monkeypatch):
    monkeypatch.setattr(autoencoder_training, "PATIENCE", 2)
    first = trained(small, 1)
    assert first.best_epoch == 1
    best = {name: value.clone() for name, value in first.reconstruction.network.state_dict().items()}
    first.history[1] = Epoch(1, 0.0, 0.0)  # which no later epoch can beat
    training = trained(small, 70, first.checkpoint())
    assert (training.history[-1].epoch, training.best_epoch) == (3, 1)
    torch.testing.assert_close(training.finish().network.state_dict(), best, rtol=0, atol=0)


def test_its_steps_are_those_of_torchs_adam(small):
    ours, theirs = trained(small, 0), trained(small, 0)
    network = theirs.reconstruction.network
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-4, weight_decay=1e-3)
    for study in range(3):
        ours.step(study)
        theirs.reconstruction.loss(theirs.reconstruction.atlas.z(values := theirs.study(study), range(len(values))))
        optimiser.step()
        optimiser.zero_grad()
    torch.testing.assert_close(ours.reconstruction.network.state_dict(), network.state_dict(), rtol=0, atol=2e-6)

"""The autoencoder at the paper's size, on generated values, beside the plain float32 module."""

from functools import partial

import torch
from torch.nn.functional import interpolate, leaky_relu, mse_loss

from SimpleBADLib.alignment.template import template_region
from SimpleBADLib.methods.atlas import Atlas
from SimpleBADLib.methods.autoencoder.reconstruction import Reconstruction, convolution_type
from SimpleBADLib.methods.autoencoder.training import AutoencoderTraining
from SimpleBADLib.methods.cohort import TensorCohort

from .timing import best_of, table, timed

SEQUENCES = 9


def plain_forward(network, volumes):
    """The table of layers through torch's own modules, in float32 and the default memory layout."""

    def strided(layer, x, activated=True):
        y = leaky_relu(layer.convolution(x), 0.2) if activated else layer.convolution(x)
        y[:, :SEQUENCES] += interpolate(x[:, :SEQUENCES], y.shape[2:], mode="trilinear")
        return y

    def residual(layer, x):
        y = x
        for convolution in layer.convolutions:
            y = leaky_relu(convolution(y), 0.2)
        return x + y

    x = volumes
    for index in (0, 2, 4):
        x = residual(network.encoder[index + 1], strided(network.encoder[index], x))
    x = leaky_relu(network.from_code(leaky_relu(network.to_code(x.flatten(1)), 0.2)), 0.2).view(x.shape)
    for index in (0, 2, 4):
        x = strided(network.decoder[index + 1], residual(network.decoder[index], x), activated=index < 4)
    return x


def a_z_map(shape):
    """Noise, over broad deviations that the network reconstructs in part."""
    broad = interpolate(torch.randn(1, SEQUENCES, 8, 8, 8), shape, mode="trilinear")
    return broad.mul_(2).add_(torch.randn_like(broad))


def run(data, spacing=1):
    torch.manual_seed(0)
    region = template_region("head", spacing).mask
    volumes = a_z_map(region.shape).mul_(region)
    z = volumes[0][:, region]
    atlas = Atlas(torch.zeros_like(z), torch.ones_like(z))
    training = AutoencoderTraining(TensorCohort(z[None]), atlas, region, [0])
    network = training.reconstruction.network

    step = best_of(3, partial(training.step, 0))
    del training  # and its optimiser's memory
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-4, weight_decay=1e-3)

    def plain_step():
        mse_loss(plain_forward(network, volumes), volumes).backward()
        optimiser.step()
        optimiser.zero_grad()

    @torch.no_grad()
    def plain_score():
        return (plain_forward(network, volumes) - volumes).square().sum(1)[0]

    steps = (step, best_of(2, plain_step))
    plain, expected = timed(plain_score)
    method = Reconstruction(atlas, network, region)
    scoring = (best_of(4, lambda: method.score_z(z)), min(plain, best_of(1, plain_score)))
    rows = [
        (name, ours, theirs, theirs / ours, target)
        for name, (ours, theirs), target in (("z-map to score map", scoring, "≥ 3"), ("training step", steps, "≥ 2"))
    ]
    title = f"Reconstruction, {SEQUENCES} sequences at {spacing} mm, in {convolution_type(z.device, region.shape)}"
    table(title, ("work", "ours, s", "plain float32 module, s", "times faster", "target"), rows)

    error = (method.score_z(z) / expected[region] - 1).abs()
    header = ("median, %", "99.9th percentile, %", "largest, %")
    errors = (100 * float(value) for value in (error.median(), error.quantile(0.999), error.max()))
    table("Autoencoder: how far a voxel's score is from the plain module's", header, [errors])

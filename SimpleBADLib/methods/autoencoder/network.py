"""The autoencoder's layers."""

import math
from collections.abc import Sequence

import torch
from torch import nn
from torch.nn.functional import conv3d, conv_transpose3d, interpolate, leaky_relu_, pad

_SLOPE = 0.2
_CODE_CHANNELS = 16
_CODE_SIZE = 512
_LAYOUT = torch.channels_last_3d


def _cast(layer: nn.Module, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return layer.get_parameter("weight").to(features.dtype), layer.get_parameter("bias").to(features.dtype)


def _first(features: torch.Tensor, channels: int) -> torch.Tensor:
    # Sliced this way round, the gradient is channels-last too.
    return features.movedim(1, -1)[..., :channels].contiguous().movedim(-1, 1)


class _Strided(nn.Module):
    """Halves or doubles the grid, and passes the first channels around itself."""

    def __init__(self, inputs: int, outputs: int, passed: int, up: bool) -> None:
        super().__init__()
        self.convolution = (nn.ConvTranspose3d if up else nn.Conv3d)(inputs, outputs, 4, stride=2, padding=1)
        self._passed, self._convolve = passed, conv_transpose3d if up else conv3d

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        result = leaky_relu_(self._convolve(features, *_cast(self.convolution, features), 2, 1), _SLOPE)
        passed = interpolate(_first(features, self._passed), result.shape[2:], mode="trilinear")
        # Adding whole voxels is faster than adding to a few channels of each.
        return pad(passed, (0,) * 7 + (result.shape[1] - self._passed,)).add_(result)


class _Output(nn.Module):
    """Doubles the grid like `_Strided`, without an activation, and gives it as cells: (z, y, x, 2, 2, 2, channels).

    A cell is the eight output voxels between eight input voxels. It depends on those alone, through the transposed
    convolution and the trilinear resizing alike. So both are one 2³ convolution on the coarse grid, which is
    faster. The cells reach one voxel beyond each face of the grid.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.convolution = nn.ConvTranspose3d(inputs, outputs, 4, stride=2, padding=1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        weight, bias = _cast(self.convolution, features)
        passed, line = len(bias), bias.new_tensor([0.25, 0.75, 0.75, 0.25])
        trilinear = torch.ones_like(bias).diag()[..., None, None, None] * line[:, None, None] * line[:, None] * line
        taps = torch.cat([weight, trilinear]).view(-1, passed, 2, 2, 2, 2, 2, 2).flip(2, 4, 6)
        kernel = taps.permute(3, 5, 7, 1, 0, 2, 4, 6).flatten(0, 3)
        edged = pad(_first(features, passed), (1,) * 6, "replicate")
        cells = conv3d(torch.cat([pad(features, (1,) * 6), edged], 1), kernel, bias.repeat(8))
        return cells.movedim(1, -1).contiguous().view(*cells.shape[2:], 2, 2, 2, passed)


class _Residual(nn.Module):
    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(nn.Conv3d(channels, channels, 3, padding=1) for _ in range(depth))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        result = features
        for convolution in self.convolutions:
            result = leaky_relu_(conv3d(result, *_cast(convolution, result), padding=1), _SLOPE)
        return features + result if result.requires_grad else result.add_(features)


class Network(nn.Module):
    """Maps (1, sequences, z, y, x) to its reconstruction, in `_Output`'s cells. Each side is a multiple of 8.

    The convolutions run in the input's type. The dense layers, which hold nearly all weights, are never cast.
    """

    def __init__(self, sequences: int, shape: Sequence[int]) -> None:
        super().__init__()
        features = _CODE_CHANNELS * math.prod(side // 8 for side in shape)
        self.encoder, self.decoder = nn.Sequential(), nn.Sequential()
        widths = ((sequences, 32), (32, 64), (64, _CODE_CHANNELS))
        for outer, inner in widths:
            self.encoder.extend([_Strided(outer, inner, sequences, up=False), _Residual(inner, 2)])
        self.to_code, self.from_code = nn.Linear(features, _CODE_SIZE), nn.Linear(_CODE_SIZE, features)
        for level, (outer, inner) in reversed(list(enumerate(widths))):
            self.decoder.append(_Residual(inner, 1))
            self.decoder.append(_Strided(inner, outer, sequences, up=True) if level else _Output(inner, outer))
        with torch.no_grad():
            for layer in self.modules():
                if isinstance(layer, nn.Conv3d | nn.ConvTranspose3d) or layer is self.from_code:
                    layer.get_parameter("weight").mul_(0.1)

    def forward(self, volumes: torch.Tensor) -> torch.Tensor:
        features = self.encoder(volumes.contiguous(memory_format=_LAYOUT))
        code = leaky_relu_(self.to_code(features.flatten(1).float()), _SLOPE)
        features = leaky_relu_(self.from_code(code), _SLOPE).view(features.shape)
        return self.decoder(features.to(volumes.dtype).contiguous(memory_format=_LAYOUT))

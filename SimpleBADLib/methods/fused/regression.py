"""Robust statistics, which a lesion cannot pull."""

import torch

SMALLEST_SPREAD = 0.005  # of the brain's median intensity
_MAD_TO_SD = 1.4826
_RELATIVE_RIDGE, _ABSOLUTE_RIDGE = 1e-4, 1e-6


def robust_spread(residuals: torch.Tensor) -> torch.Tensor:
    """(..., 1): the SD of normal (..., samples) around zero, from their median size. NaN is left out."""
    if not residuals.shape[-1]:  # a sequence may miss all of a tissue
        return residuals.new_ones(*residuals.shape[:-1], 1)
    median_size = residuals.abs().nanmedian(-1, keepdim=True).values
    return (_MAD_TO_SD * median_size).nan_to_num(1).clamp(min=SMALLEST_SPREAD)


def soft_clip(values: torch.Tensor, scale: float) -> torch.Tensor:
    """Linear below `scale`, logarithmic beyond."""
    return scale * torch.asinh(values / scale)


def least_squares(design: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """The coefficients (channels, terms) of `design` (terms, samples) for weighted (channels, samples)."""
    design = design.double()  # the terms are nearly collinear, and would magnify single precision's rounding
    weighted = design * weights[:, None]
    normal = weighted @ design.T
    diagonal = normal.diagonal(dim1=1, dim2=2)
    diagonal += _RELATIVE_RIDGE * diagonal.mean(1, keepdim=True) + _ABSOLUTE_RIDGE
    return torch.linalg.solve(normal, weighted @ targets[..., None].double())[..., 0].to(targets.dtype)


def robust_weights(weights: torch.Tensor, residuals: torch.Tensor, spread: torch.Tensor) -> torch.Tensor:
    """Geman and McClure's weights, under which an outlier's pull fades."""
    return weights / (1 + (residuals / (2 * spread)) ** 2) ** 2


def robust_fit(design: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Like `least_squares`. Targets that are NaN are left out."""
    known, weights = targets.nan_to_num(), weights * ~targets.isnan()
    coefficients = least_squares(design, known, weights)
    for _ in range(2):
        residuals = targets - coefficients @ design
        robust = robust_weights(weights, residuals, robust_spread(residuals)).nan_to_num()
        coefficients = least_squares(design, known, robust)
    return coefficients

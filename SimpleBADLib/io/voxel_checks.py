"""What only the voxels show of how an image was saved."""

import numpy as np

_BRIGHT = 0.25  # of a type's highest value
_ADC_CORRELATION = 0.8  # the least with the attenuation; that of a weighted volume is negative
_DARK_FLUID_B_VALUE = 500  # below it, a weighted volume has bright fluid too
_MASK_LEVELS = 8
_SOFT_MASK_PEAK = 10  # the least; lower values are labels
_SOFT_MASK_LEVELS = 3
_SOFT_MASK_RISING = 0.8  # the least share of its edge's voxels that have a higher neighbour


def _neighbours(values: np.ndarray) -> list[np.ndarray]:
    """The six shifted copies of (..., z, y, x)."""
    return [np.roll(values, step, axis) for axis in (-3, -2, -1) for step in (-1, 1)]


def unwrapped(values: np.ndarray) -> np.ndarray:
    """Unsigned values that were saved as signed, which makes the brightest negative.

    Truly negative voxels border on values near zero, or are the padding around the head. Wrapped ones are few, and
    lie within bright tissue.
    """
    if values.dtype.kind != "i" or values.min() >= 0:
        return values
    negative, bright = values < 0, _BRIGHT * np.iinfo(values.dtype).max
    if values.max() < bright or negative[..., [0, -1], :, :][..., [0, -1], :][..., [0, -1]].any():
        return values
    border = np.logical_or.reduce(_neighbours(negative)) & ~negative
    return values.view(values.dtype.str.replace("i", "u")) if np.median(values[border]) > bright else values


def looks_like_a_mask(values: np.ndarray) -> bool:
    sample = values.ravel()[:: max(values.size // 1000, 1)]
    return len(np.unique(sample)) <= _MASK_LEVELS and len(np.unique(values[values != 0])) < _MASK_LEVELS


def is_soft_mask(values: np.ndarray) -> bool:
    """Whether whole numbers rise through an edge towards a peak, such as 100 or 255. Labels lie in flat patches."""
    if (peak := values.max()) <= _SOFT_MASK_PEAK or len(np.unique(values[values > 0])) < _SOFT_MASK_LEVELS:
        return False
    rising = np.logical_or.reduce([neighbour > values for neighbour in _neighbours(values)])
    return bool(rising[(values > 0) & (values < peak)].mean() > _SOFT_MASK_RISING)


def without_adc(volumes: np.ndarray, unweighted: np.ndarray, b_value: float) -> np.ndarray:
    """Converters list a scanner's ADC map under its series' b-value. It rises with the others' log(S0 / S)."""
    head = (unweighted > max(unweighted.mean(), 0)) & (volumes > 0).all(0)
    if b_value < _DARK_FLUID_B_VALUE or not head.any():
        return volumes
    values = volumes[:, head].astype(np.float32)
    logs = np.log(values)
    attenuations = np.log(unweighted[head]) - (logs.sum(0) - logs) / (len(volumes) - 1)
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = np.nan_to_num([np.corrcoef(pair)[0, 1] for pair in zip(values, attenuations, strict=True)])
    return np.delete(volumes, correlations.argmax(), 0) if correlations.max() > _ADC_CORRELATION else volumes

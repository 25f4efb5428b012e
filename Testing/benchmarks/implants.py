"""Lesions implanted in real training heads, for the kinds that no training table has.

Heads are (sequences, z, y, x) on the fused method's box at 2 mm. Each function gives the head and the lesion's share.
"""

import numpy as np
import torch

from SimpleBADLib.methods.fused.volumes import blur, indices_of


def _noise(rng, shape, sigma_mm):
    noise = blur(torch.from_numpy(rng.standard_normal(shape, dtype=np.float32)), sigma_mm)
    return noise / noise.std()


def with_mass(t1, anatomy, seed):
    """An irregular mass of 10 to 32 mm. Odd seeds are darker; every other pair keeps the anatomy's texture."""
    rng, (white, _, fluid), distance = np.random.default_rng(seed), anatomy.tissues, anatomy.distance
    radius = rng.uniform(5, 16)
    centre = rng.choice(((distance < -0.6 * radius - 3) & (fluid < 0.3)).nonzero().numpy())
    axes = torch.from_numpy(np.linalg.qr(rng.normal(size=(3, 3)))[0] * rng.uniform(0.75, 1.3, 3)).float()
    offsets = 2.0 * (indices_of(distance.shape, distance.device).permute(1, 2, 3, 0) - torch.from_numpy(centre))
    inside = radius * (1 + 0.15 * _noise(rng, distance.shape, max(2, 0.45 * radius))) - (offsets @ axes).norm(dim=-1)
    share = (inside / rng.uniform(2, 4) + 0.5).clamp(0, 1) * (distance < -1)
    level, textured = t1[0][white > 0.9].nanmedian(), seed % 4 < 2
    factor = rng.uniform(*((1.2, 1.5) if seed % 2 == 0 else (0.55, 0.8) if textured else (0.45, 0.7)))
    lesion = t1 * factor if textured else level * factor * (1 + 0.04 * _noise(rng, distance.shape, 0.1))
    share *= 1 if textured else (4 * t1[0] / level - 1.2).clamp(0, 1).nan_to_num()
    return t1 + share * (lesion - t1), share

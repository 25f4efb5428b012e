"""One test study beside what the methods expected of it, and their maps."""

from collections.abc import Mapping

import numpy as np
import torch
from PIL import Image

from ...alignment.template import Region
from ...core.study_record import DisplayScale
from ...io.pictures import cut, grey_range, in_grey, sheet, tile, with_heat, with_outline

CASE_PICTURE = "case.png"

_OWN_SCALE = (0.99, 0.9999)  # quantiles, for a map that has no threshold
_TILES_PER_ROW = 7
_SAMPLE_STEP = 17


def case_picture(
    region: Region,
    images: Mapping[str, torch.Tensor],
    maps: Mapping[str, torch.Tensor],
    titles: Mapping[str, str],
    scales: Mapping[str, DisplayScale],
    lesion: torch.Tensor,
) -> Image.Image:
    """All are (voxels,), and the first image is the scan. The slice has the most lesion, or the highest scores."""
    scan = next(iter(images.values()))
    interest = lesion.float() if lesion.any() else next(iter(maps.values()), scan.isfinite().float()).nan_to_num()
    counts = region.mask.flatten(1).count_nonzero(1).tolist()  # a slice's voxels follow each other in the region
    index = int(torch.stack([part.square().sum() for part in interest.split(counts)]).argmax())

    def section(values: torch.Tensor) -> np.ndarray:
        plane = np.full(region.mask.shape[1:], np.nan, np.float32)
        plane[region.mask[index].numpy()] = values.split(counts)[index].cpu().numpy()
        return cut(plane[None], "axial", 0)

    limits = grey_range(scan[::_SAMPLE_STEP].cpu().numpy())
    pictures = [(title, in_grey(section(values), limits)) for title, values in images.items()]
    title, background = pictures[0]
    pictures[0] = title, with_outline(background, section(lesion) > 0.5, (0.1, 0.9, 0.4))
    for name, scores in maps.items():
        if name in scales:
            low, high = scales[name].threshold, scales[name].maximum
        else:
            low, high = np.nanquantile(scores.cpu().numpy(), _OWN_SCALE)
            low = low if low > float(scores.nanmedian()) else np.nextafter(low, np.inf, dtype=np.float32)
        pictures.append((titles[name], with_heat(0.7 * background, section(scores), low, max(high, low + 1e-6))))
    tiles = [tile(picture, "axial", region.spacing, title) for title, picture in pictures]
    return sheet([tiles[start : start + _TILES_PER_ROW] for start in range(0, len(tiles), _TILES_PER_ROW)], "")

"""Studies in rows, with their sequences beside each method's map, as in the paper's figures."""

import numpy as np
from PIL import Image

from ..core.method_kinds import METHOD_KINDS
from ..core.study_record import DisplayScale
from ..io.pictures import cut, grey_range, in_grey, tile, with_heat, with_outline


def comparison_row(
    title: str,
    sequences: dict[str, np.ndarray],
    maps: dict[str, np.ndarray],
    scales: dict[str, DisplayScale],
    lesion: np.ndarray,
    axial_index: int,
) -> list[Image.Image]:
    """All volumes are (z, y, x) on the 2 mm grid. The first sequence bears the lesion's outline and the maps."""
    greys = {name: in_grey(cut(volume, "axial", axial_index), grey_range(volume)) for name, volume in sequences.items()}
    first, background = next(iter(greys.items()))
    pictures = {f"{title}\n{first}": with_outline(background, cut(lesion, "axial", axial_index), (0.1, 0.9, 0.4))}
    pictures |= {name: grey for name, grey in greys.items() if name != first}
    for method, scores in maps.items():
        scale, section = scales[method], cut(scores, "axial", axial_index)
        pictures[METHOD_KINDS[method].title] = with_heat(0.7 * background, section, scale.threshold, scale.maximum)
    return [tile(picture, "axial", 2, name) for name, picture in pictures.items()]

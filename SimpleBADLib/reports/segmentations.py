"""A label image of findings, in the forms that ITK-SNAP and Slicer open."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..core.finding_text import colour_of
from ..core.review import LABELS_FILE, SEGMENTATION_FILE, SLICER_SEGMENTATION_FILE
from ..io.grids import Grid
from ..io.images import to_image, write_image


def write_segmentations(folder: Path, labels: np.ndarray, grid: Grid, titles: Mapping[int, str]) -> None:
    """`titles` are by finding, each on one line."""
    write_image(folder / SEGMENTATION_FILE, labels, grid)

    # Number, red, green, blue, opacity, visible in slices, visible in 3D, name.
    lines = ["# ITK-SNAP label descriptions", '0 0 0 0 0 0 0 "Clear Label"']
    for number, title in titles.items():
        colour = " ".join(str(round(255 * part)) for part in colour_of(number))
        quotable = title.replace('"', "'")
        lines.append(f'{number} {colour} 1 1 1 "{quotable}"')
    (folder / LABELS_FILE).write_text("\n".join(lines) + "\n", encoding="utf-8")

    image = to_image(labels, grid)
    image.SetMetaData("Segmentation_MasterRepresentation", "Binary labelmap")
    for index, (number, title) in enumerate(titles.items()):
        fields = {
            "ID": f"Finding_{number}",
            "Name": title,
            "Color": " ".join(f"{part:.3f}" for part in colour_of(number)),
            "LabelValue": number,
            "Layer": 0,
            "Extent": " ".join(f"0 {length - 1}" for length in grid.size),
        }
        for name, value in fields.items():
            image.SetMetaData(f"Segment{index}_{name}", str(value))
    try:
        sitk.WriteImage(image, str(folder / SLICER_SEGMENTATION_FILE), useCompression=True)
    except RuntimeError as error:
        raise OSError(f"{folder / SLICER_SEGMENTATION_FILE} cannot be written. Is the disk full?") from error

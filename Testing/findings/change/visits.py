"""Two generated exams of one patient: a lesion on the left is new, and of two on the right one has resolved."""

import numpy as np
from scipy.spatial.transform import Rotation

import SimpleBADLib
from SimpleBADLib.alignment.optimiser import about
from SimpleBADLib.datasets.synthetic import Blob, Condition, make_study
from SimpleBADLib.findings.outlines import resampled
from SimpleBADLib.io.images import write_image

NEW, STABLE, RESOLVED = (Blob("oedema", place, 6) for place in ((-27, 14, 27), (29, -18, 33), (28, -58, 24)))


def write_visits(folder):
    """then/ and now/, visits.csv, and its results in out/."""
    for name, blobs in (("then", (STABLE, RESOLVED)), ("now", (NEW, STABLE))):
        values, grid = make_study(3, Condition(blobs), ["FLAIR"]).images["FLAIR"]
        if name == "then":
            turn = about(grid.centre, Rotation.from_rotvec([5, 0, 6], degrees=True).as_matrix(), np.array([4, -3, 2]))
            values = 0.6 * resampled(values.astype(np.float32), grid.to_index @ turn, grid, 1)
        (folder / name).mkdir()
        write_image(folder / name / "FLAIR.nii.gz", values, grid)
    rows = ["id,FLAIR,date,prior", "then,then/FLAIR.nii.gz,2023-03-01,", "now,now/FLAIR.nii.gz,2024-03-01,then"]
    (folder / "visits.csv").write_text("\n".join(rows))
    assert not SimpleBADLib.detect(folder / "visits.csv", folder / "out", spacing=2).failures

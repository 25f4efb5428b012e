"""The findings on the test tables, with no model and with a model of each training table. Never tune on these."""

import tempfile
from pathlib import Path

import SimpleBADLib

from .scoring import HEADER, enhancing_dice, findings_per_healthy, row_of, score_all
from .timing import table

SPACINGS = {"clinical-ms": 1, "glioma": 2, "lgg": 2, "ixi": 2}


def run(data):
    rows, others = [], []
    for name, spacing in SPACINGS.items():
        masks = data / "glioma-enhancing" if name == "glioma" else None
        with tempfile.TemporaryDirectory() as temporary:
            model = Path(temporary, "model")
            SimpleBADLib.train(data / name / "train.csv", model, spacing=spacing, methods="fused")
            for title, options in (("none", {"spacing": spacing}), (name, {"model": SimpleBADLib.Model.load(model)})):
                scored = score_all(data / name / "test.csv", enhancing_masks=masks, **options)
                rows.append((name, title, *row_of(scored)))
                if masks:
                    others.append(("glioma: Dice of the enhancing part", title, enhancing_dice(scored)))
                if name == "ixi":
                    others.append(("ixi: findings per healthy study", title, findings_per_healthy(scored)))
    alone = score_all(data / "glioma/test.csv", ("T1", "T1ce"), spacing=2)
    rows.append(("glioma from T1 and T1ce", "none", *row_of(alone)))
    table("Findings on the test tables", ("set", "model", *HEADER), rows)
    table("Patterns and quiet heads of the test tables", ("", "model", "result"), others)

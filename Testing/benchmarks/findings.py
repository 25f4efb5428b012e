"""The findings with no model, on the real studies that the defaults were tuned on."""

from .scoring import HEADER, enhancing_dice, findings_per_healthy, row_of, score_all
from .timing import table


def run(data):
    stroke = score_all(data / "stroke/train.csv") + score_all(data / "native/stroke", drawn_on="DWI")
    glioma = score_all(data / "glioma/train.csv", enhancing_masks=data / "glioma-enhancing", spacing=2)
    sets = {
        "clinical-ms": score_all(data / "clinical-ms/train.csv"),
        "ms": score_all(data / "ms/test.csv"),
        "stroke": stroke,
        "glioma": glioma,
        "glioma from T1 and T1ce": score_all(data / "glioma/train.csv", ("T1", "T1ce"), spacing=2),
        "lgg": score_all(data / "lgg/train.csv", spacing=2),
    }
    table("Findings on the tuning sets", ("set", *HEADER), [(name, *row_of(own)) for name, own in sets.items()])

    restricted = sum(study.first and "restricted diffusion" in study.findings[0].pattern for study in stroke)
    rows = [
        ("stroke: first finding true, with restricted diffusion", f"{restricted} of {len(stroke)}"),
        ("glioma: Dice of the enhancing part", enhancing_dice(glioma)),
    ]
    for name in ("normal-looking/flair", "normal-looking/contrast", "dicom"):
        rows.append((f"{name}: findings", findings_per_healthy(score_all(data / name))))
    rows.append(("ixi: findings per healthy study", findings_per_healthy(score_all(data / "ixi/train.csv", spacing=2))))
    table("Patterns and quiet heads", ("", "result"), rows)

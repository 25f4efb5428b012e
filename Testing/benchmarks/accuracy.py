"""The paper's methods on the real test tables, from the files that `detect` writes, with scikit-learn's measures."""

import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from sklearn.metrics import average_precision_score

import SimpleBADLib

from .timing import table

METHODS = ("bm", "cm", "pm")
# Training cohort, region, test cohorts.
EXPERIMENTS = (
    ("glioma", "brain", ("glioma", "ms")),
    ("lgg", "head", ("lgg",)),
    ("ixi", "head", ("ixi",)),
    ("lgg", "brain", ("lgg",)),
    ("ixi", "brain", ("ixi",)),
)


def whole_image_ap(studies, result):
    """By method, the mean over the studies with a lesion."""
    precisions = {}
    for study in studies:
        if study.mask:
            mask = sitk.ReadImage(study.mask)
            truth = sitk.GetArrayFromImage(mask).ravel() > 0
            for method in result.records[study.id].scores:
                scores = sitk.Resample(sitk.ReadImage(result.folders[study.id] / f"{method}.nii.gz"), mask)
                precision = average_precision_score(truth, sitk.GetArrayFromImage(scores).ravel())
                precisions.setdefault(method, []).append(precision)
    return {method: float(np.mean(values)) for method, values in precisions.items()}


def run(data, experiments=EXPERIMENTS):
    rows = []
    for cohort, region, tests in experiments:
        with tempfile.TemporaryDirectory() as temporary:
            model = Path(temporary, "model")
            SimpleBADLib.train(data / cohort / "train.csv", model, spacing=2, region=region, methods=METHODS)
            for name in tests:
                result = SimpleBADLib.detect(source := data / name / "test.csv", Path(temporary, name), model=model)
                ap = whole_image_ap(SimpleBADLib.inspect(source), result)
                rows.append((name, region, *(ap[method] for method in METHODS)))
    table("Whole-image AP of the paper's methods at 2 mm", ("test set", "region", "BM", "CM", "PM"), rows)

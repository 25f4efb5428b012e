"""What `fused` finds on generated 1 mm heads: 3 mm metastases, and lesions that symmetry or a brain mask would hide."""

import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import SimpleBADLib
from SimpleBADLib.alignment.template import template_image
from SimpleBADLib.datasets.synthetic import Blob, Condition, make_study
from SimpleBADLib.io.cohorts.tables import write_table
from SimpleBADLib.io.grids import RAS_TO_LPS, apply

from .timing import table

TRAINING, HEALTHY, PATIENTS, METASTASES = 12, 6, 5, 10
HARD_CASES = {
    "subdural collection, 6 mm": Condition(subdural_mm=6),
    "pontine lesion, 10 mm": Condition((Blob("oedema", (0, -26, -34), 5),)),
    "symmetric thalamic lesions, 12 mm": Condition((Blob("oedema", (-11, -19, 7), 6), Blob("oedema", (11, -19, 7), 6))),
    "dark lesion, 14 mm": Condition((Blob("fluid", (28, -20, 30), 7),)),
}


def metastases(rng):
    """Enhancing, without oedema, anywhere in grey or white matter at least 5 mm deep."""
    (distance, grid), (fluid, _) = template_image("brain_distance"), template_image("csf")
    places = apply(RAS_TO_LPS @ grid.to_world, np.argwhere((distance < -5) & (fluid < 0.3))[:, ::-1])
    return Condition(tuple(Blob("enhancing", tuple(place), 1.5) for place in rng.choice(places, METASTASES)))


def found(study, folder):
    """For each connected part of the mask, whether a finding touches it."""
    mask = sitk.ConnectedComponent(sitk.ReadImage(study.mask), True)
    mask = sitk.RelabelComponent(mask, minimumObjectSize=4)  # a collection's thin edge breaks into stray voxels
    findings = sitk.Resample(sitk.ReadImage(folder / "findings.nii.gz"), mask, interpolator=sitk.sitkNearestNeighbor)
    parts, touched = sitk.GetArrayFromImage(mask), sitk.GetArrayFromImage(findings) > 0
    return np.isin(np.arange(1, parts.max() + 1), parts[touched])


def run(data):
    rng = np.random.default_rng(0)
    conditions = {f"normal{number}": Condition() for number in range(TRAINING + HEALTHY)}
    conditions |= {"atrophy": Condition(atrophy=True), "motion": Condition(motion=True)} | HARD_CASES
    conditions |= {f"metastases{number}": metastases(rng) for number in range(PATIENTS)}
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        cohort = [
            make_study(seed, own, spacing=1).write(root / name) for seed, (name, own) in enumerate(conditions.items())
        ]
        write_table(cohort[:TRAINING], root / "train.csv")
        write_table(cohort[TRAINING:], root / "test.csv")
        SimpleBADLib.train(root / "train.csv", root / "model", methods="fused")
        columns = []
        for model in (root / "model", None):
            result = SimpleBADLib.detect(root / "test.csv", root / f"out {bool(model)}", model=model)
            records, hits = result.records, {own.id: found(own, result.folders[own.id]) for own in cohort if own.mask}
            small = np.concatenate([own for name, own in hits.items() if name.startswith("metastases")])
            column = {"3 mm metastases found": f"{small.sum()}/{len(small)}"}
            column |= {name: f"{hits[name].sum()}/{len(hits[name])}" for name in HARD_CASES}
            healthy = [len(record.findings) for name, record in records.items() if name.startswith("normal")]
            column["findings per healthy study"] = float(np.mean(healthy))
            column["findings with wide ventricles and sulci"] = len(records["atrophy"].findings)
            column["marked as unlike the cohort"] = (
                ", ".join(name for name in records if records[name].shifts) or "none"
            )
            columns.append(column)
    rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
    table("Fused on generated 1 mm heads", ("", f"model of {TRAINING} studies", "no model"), rows)

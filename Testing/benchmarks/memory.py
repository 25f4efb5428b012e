"""Peak memory and time of the command line as the cohort grows tenfold, on generated studies. Needs 15 GB of disk."""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil
import torch

from SimpleBADLib.core.model_card import ModelCard
from SimpleBADLib.core.sequence_kinds import SEQUENCE_KINDS
from SimpleBADLib.datasets.synthetic import CONDITIONS, make_study
from SimpleBADLib.methods.autoencoder.network import Network
from SimpleBADLib.methods.files import ModelFiles
from SimpleBADLib.model.model import Model

from .timing import table

COHORT_SIZES = (5, 50)
HEADS = 5


def measured(*arguments):
    """Seconds and peak resident gigabytes, mapped files included, sampled every 10 ms."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "SimpleBADLib", *map(str, arguments), "--progress", "none"], stderr=subprocess.PIPE
    )
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    if process.returncode:
        raise RuntimeError(process.stderr.read().decode())
    return time.perf_counter() - start, peak / 1e9


def write_cohort(folder, count, sequences=SEQUENCE_KINDS, conditions=("healthy",) * HEADS, first_seed=0):
    """Acquired at 2 mm to save disk. The heads recur with other noise."""
    for seed, condition in enumerate(conditions, first_seed):
        head = make_study(seed, CONDITIONS[condition], sequences)
        for copy in range(count // HEADS):
            images = {
                name: (values + torch.randint(12, values.shape, dtype=torch.int16).numpy(), grid)
                for name, (values, grid) in head.images.items()
            }
            replace(head, images=images).write(folder / f"{copy:02d}-{seed}")


def add_untrained_autoencoder(folder):
    """Its memory and time do not depend on its weights, and training it at this size takes days."""
    model = Model(folder, torch.device("cpu"))
    network = Network(len(SEQUENCE_KINDS), model.region.mask.shape)
    ModelFiles(folder, folder, model.card, model.device).save("ae", network.state_dict())
    card = ModelCard.load(folder)
    replace(card, methods=[*card.methods, "ae"], calibration=card.calibration | {"ae": card.calibration["bm"]}).save(
        folder
    )


def evaluations(folder):
    """Of T2 and FLAIR, with a 2 mm model."""
    sequences, conditions = ("T2", "FLAIR"), ("healthy", "healthy", "tumour", "tumour", "metastases")
    write_cohort(folder / "normals", HEADS, sequences)
    measured("train", folder / "normals", "--out", folder / "model", "--spacing", 2)
    for count in COHORT_SIZES:
        write_cohort(cohort := folder / f"test{count}", count, sequences, conditions, first_seed=100)
        out = folder / f"evaluation{count}"
        yield f"evaluate, {count} studies", *measured("evaluate", cohort, "--model", folder / "model", "--out", out)


def run(data):
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for count in COHORT_SIZES:
            write_cohort(cohort := folder / f"cohort{count}", count)
            rows.append((f"train, {count} studies", *measured("train", cohort, "--out", folder / f"model{count}")))
        make_study(999, CONDITIONS["tumour"], SEQUENCE_KINDS).write(folder / "patient")
        model = folder / f"model{count}"
        detect = ("detect", folder / "patient", "--model", model, "--out")
        rows.append((f"detect, model of {count}", *measured(*detect, folder / "out")))
        add_untrained_autoencoder(model)
        rows.append(("the same with AE", *measured(*detect, folder / "out-ae")))
        rows += evaluations(folder)
    table("Whole process: train and detect with nine sequences at 1 mm", ("work", "s", "peak GB"), rows)

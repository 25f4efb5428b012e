"""`./run bench DATA`: runs every module here that has a `run(data)`."""

import argparse
import importlib
import os
import pkgutil
import platform
import tempfile
from pathlib import Path

import torch

modules = {
    entry.name: importlib.import_module(f"{__package__}.{entry.name}")
    for entry in pkgutil.iter_modules([str(Path(__file__).parent)])
    if entry.name != "__main__"
}
benchmarks = {name: module for name, module in modules.items() if hasattr(module, "run")}
usual = [name for name, module in benchmarks.items() if not getattr(module, "ON_REQUEST", False)]

parser = argparse.ArgumentParser(prog="./run bench")
parser.add_argument("data", type=Path, help="the folder of the data sets that docs/figures.md lists")
parser.add_argument("--only", nargs="+", choices=benchmarks, default=usual)
arguments = parser.parse_args()

print(f"{platform.machine()}, {os.cpu_count()} cores, torch {torch.__version__} on {torch.get_num_threads()} threads")
with tempfile.TemporaryDirectory() as cache:
    os.environ["SIMPLEBAD_CACHE"] = cache
    for name in arguments.only:
        benchmarks[name].run(arguments.data.resolve())

"""Calls one verb twice. The first call includes its imports."""

import json
import sys
from pathlib import Path

import SimpleBADLib
from SimpleBADLib.cli.terminal import print_json

from ..observing import span

work, folder = json.loads(sys.argv[1]), Path(sys.argv[2])
sources = [work["source"]] if work["source"] else []
for name in ("cold", "warm"):
    writing = {} if work["verb"] in ("info", "cache") else {"out": folder / name, "progress": print_json}
    with span(name):
        getattr(SimpleBADLib, work["verb"])(*sources, **writing, **work["options"])

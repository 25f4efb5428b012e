"""Notes each file that is renamed or removed while it is open or mapped, which Windows would refuse."""

import os
import sys
from contextlib import suppress
from pathlib import Path

refused = []


def _in_use():
    with Path("/proc/self/maps").open() as maps:
        paths = {line.split(maxsplit=5)[5].strip() for line in maps if ".safetensors" in line}
    for descriptor in os.listdir("/proc/self/fd"):  # noqa: PTH208
        with suppress(OSError):
            paths.add(os.readlink(f"/proc/self/fd/{descriptor}"))  # noqa: PTH115
    return {path for path in paths if not path.endswith(("lock", "(deleted)"))}


def _watch(event, details):
    if event in ("os.rename", "shutil.rmtree") or (event == "os.remove" and str(details[0]).endswith("safetensors")):
        changed = [str(path) for path in details[: 2 if event == "os.rename" else 1] if os.path.isabs(path)]  # noqa: PTH117
        if changed := [path for path in changed if os.path.lexists(path)]:
            refused.extend(used for used in _in_use() for path in changed if (used + "/").startswith(path + "/"))


def watch():
    if sys.platform == "linux":
        sys.addaudithook(_watch)

"""On macOS the worker's torch cannot run on Slicer's numpy, so the worker has a folder of packages of its own."""

import platform
import sys
from pathlib import Path

import qt

from .. import settings


def folder() -> Path | None:
    """None where the worker shares Slicer's packages, or runs in another Python."""
    if sys.platform != "darwin" or platform.machine() != "x86_64" or settings.PYTHON.get():
        return None
    data = qt.QStandardPaths.writableLocation(qt.QStandardPaths.AppLocalDataLocation)
    return Path(data, "SimpleBAD", "packages-python{}.{}".format(*sys.version_info))

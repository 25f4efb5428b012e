"""Installs what the worker needs into Slicer's Python, and changes nothing that is there."""

import os
import subprocess
import tempfile
from importlib import metadata
from pathlib import Path

import slicer
import slicer.packaging

from ...core.errors import InputError
from ...core.resources import RESOURCES
from .. import settings
from . import process

REQUIREMENTS = RESOURCES / "requirements.txt"
ANTS_REQUIREMENTS = RESOURCES / "requirements-ants.txt"


def missing(engine: object = None) -> list[str]:
    if settings.PYTHON.get():  # that environment is the user's to maintain
        return []
    files = [REQUIREMENTS, ANTS_REQUIREMENTS] if engine == "ants" else [REQUIREMENTS]
    wanted = dict.fromkeys(item for file in files for item in slicer.packaging.load_requirements(file))
    return [str(item) for item in wanted if not slicer.packaging.pip_check(item)]


def install(requirements: list[str]) -> None:
    process.end_idle()  # it would not see the new packages
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder) / "installed.txt"
        installed = {found.name: metadata.version(found.name) for found in metadata.distributions() if found.name}
        constraints.write_text("".join(f"{name}=={version}\n" for name, version in installed.items()))
        try:
            _install(requirements, constraints)
        except (subprocess.CalledProcessError, OSError) as error:
            raise InputError(
                f"Installing {', '.join(requirements)} failed, and Slicer's own packages are unchanged. "
                "Check the internet connection and proxy, the free disk space, and that you may write to Slicer's "
                "folder, then try again. The Python console shows pip's message. If it reports a conflict, name "
                "another Python under Expert settings."
            ) from error


def _install(requirements: list[str], constraints: Path) -> None:
    if "PyTorchUtils" in slicer.util.moduleNames() and any(item.startswith("torch") for item in requirements):
        import PyTorchUtils  # it picks the build that suits the graphics driver

        # It takes no constraints, but its pip reads them here. pip splits the value at spaces, hence the URI.
        before = os.environ.get("PIP_CONSTRAINT", "")
        os.environ["PIP_CONSTRAINT"] = f"{before} {constraints.as_uri()}".strip()
        try:
            PyTorchUtils.PyTorchUtilsLogic().installTorch()
        finally:
            os.environ["PIP_CONSTRAINT"] = before
    # antspyx pins numpy and scipy below Slicer's versions, yet runs on them.
    unpinned = [item for item in requirements if item.startswith("antspyx")]
    rest = [item for item in requirements if item not in unpinned]
    if rest:
        slicer.packaging.pip_install(rest, constraints=constraints, requester="SimpleBAD")
    if unpinned:
        slicer.packaging.pip_install(["--no-deps", *unpinned], constraints=constraints, requester="SimpleBAD")

"""Installs what the worker needs and changes no package that Slicer has."""

import os
import shutil
import subprocess
import tempfile
from importlib import metadata
from pathlib import Path

import slicer
import slicer.packaging

from ...core.atomic import new_folder
from ...core.errors import InputError
from ...core.resources import RESOURCES
from .. import settings
from . import own_packages, process

REQUIREMENTS = RESOURCES / "requirements.txt"
ANTS_REQUIREMENTS = RESOURCES / "requirements-ants.txt"
MACOS_CONSTRAINTS = RESOURCES / "constraints-macos.txt"

_installing = False


def missing(engine: object = None) -> list[str]:
    if settings.PYTHON.get():  # that environment is the user's to maintain
        return []
    if _installing:  # pip processes events, so a second click gets here
        raise InputError("The packages are still being installed. Try again when that has finished.")
    if folder := own_packages.folder():
        return _missing_in(folder, engine)
    files = [REQUIREMENTS, ANTS_REQUIREMENTS] if engine == "ants" else [REQUIREMENTS]
    wanted = dict.fromkeys(item for file in files for item in slicer.packaging.load_requirements(file))
    return [str(item) for item in wanted if not slicer.packaging.pip_check(item)]


def _missing_in(folder: Path, engine: object) -> list[str]:
    """All or none, since pip fills such a folder only as a whole."""
    if engine == "ants":
        raise InputError(
            "ANTs (antspyx) is not available for Slicer on macOS. Use the built-in registration, "
            "or name a Python that has antspyx under Expert settings."
        )
    wanted = slicer.packaging.load_requirements(REQUIREMENTS)
    complete = all(
        any(found.version in item.specifier for found in metadata.distributions(name=item.name, path=[str(folder)]))
        for item in wanted
    )
    return [] if complete else list(map(str, wanted))


def install(requirements: list[str]) -> None:
    global _installing
    process.end_idle()  # it would not see the new packages
    _installing = True
    try:
        if folder := own_packages.folder():
            _install_into(folder, requirements)
        else:
            _install_beside_slicers(requirements)
    except (subprocess.CalledProcessError, OSError) as error:
        raise InputError(
            f"Installing {', '.join(requirements)} failed, and Slicer's own packages are unchanged. "
            "Check the internet connection and proxy, the free disk space, and that you may write to Slicer's "
            "folder, then try again. The Python console shows pip's message. If it reports a conflict, name "
            "another Python under Expert settings."
        ) from error
    finally:
        _installing = False


def _install_into(folder: Path, requirements: list[str]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with new_folder(folder) as partial:
        arguments = ["--target", str(partial), "--only-binary", ":all:", *requirements]
        slicer.packaging.pip_install(arguments, constraints=MACOS_CONSTRAINTS, requester="SimpleBAD")


def _install_beside_slicers(requirements: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder) / "installed.txt"
        installed = {found.name: metadata.version(found.name) for found in metadata.distributions() if found.name}
        constraints.write_text("".join(f"{name}=={version}\n" for name, version in installed.items()))
        _install(requirements, constraints)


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

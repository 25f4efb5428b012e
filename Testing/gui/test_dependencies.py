import platform
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
import slicer.packaging
from PySide6 import QtCore

from SimpleBADLib.core.errors import InputError
from SimpleBADLib.gui.worker import dependencies, job, own_packages, process


@pytest.fixture
def offer(tmp_path, monkeypatch):
    """Makes the panel need one package, which pip finds in a local folder and installs under `tmp_path`."""

    def offer(requires):
        with zipfile.ZipFile(tmp_path / "needed-1.0-py3-none-any.whl", "w") as wheel:
            metadata = f"Metadata-Version: 2.1\nName: needed\nVersion: 1.0\nRequires-Dist: {requires}\n"
            wheel.writestr("needed-1.0.dist-info/METADATA", metadata)
            wheel.writestr(
                "needed-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            )
            wheel.writestr("argparse.py", "raise SystemExit('found first')")
            wheel.writestr("needed-1.0.dist-info/RECORD", "")
        (tmp_path / "requirements.txt").write_text("needed\n")
        monkeypatch.setattr(dependencies, "REQUIREMENTS", tmp_path / "requirements.txt")
        for name, value in {"NO_INDEX": 1, "FIND_LINKS": tmp_path, "PREFIX": tmp_path / "prefix"}.items():
            monkeypatch.setenv(f"PIP_{name}", str(value))
        return lambda: list(tmp_path.glob("prefix/**/needed-1.0.dist-info"))

    return offer


def test_slicer_installs_what_the_library_declares():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert list(map(str, slicer.packaging.load_requirements(dependencies.REQUIREMENTS))) == project["dependencies"]


def test_declining_installs_and_starts_nothing(user, offer):
    installed, asked = offer("numpy"), user.answers("Cancel")
    user.click("demo")
    assert "needed" in asked[0] and not installed() and not job._running


def test_a_missing_package_is_installed(user, offer):
    installed = offer("numpy")
    user.logic.installPackages()
    assert installed()


def test_a_package_that_would_replace_numpy_fails_with_advice(user, offer, capfd):
    installed, _ = offer("numpy<2"), user.answers("Ok")
    user.click("demo")
    assert "try again" in user.reads("demoStatus") and not installed() and not job._running
    assert "(constraint) numpy==" in capfd.readouterr().out


def test_installing_shows_that_it_is_at_work_and_cannot_be_started_twice(user, offer, monkeypatch):
    offer("numpy")
    seen = []

    def pip_install(*arguments, **keywords):
        """Like Slicer's, it processes events."""
        seen.append((user.reads("demoStatus"), user["demoProgress"].isVisible(), user["demo"].isEnabled()))
        user.click("compute")
        raise subprocess.CalledProcessError(1, "pip")

    monkeypatch.setattr(slicer.packaging, "pip_install", pip_install)
    user.answers("Ok")
    user.click("demo")
    ((status, has_bar, is_enabled),) = seen
    assert status.startswith("Installing") and has_bar and not is_enabled
    assert "still being installed" in user.reads("computeStatus") and user["demo"].isEnabled()


@pytest.fixture
def macos(tmp_path, monkeypatch):
    monkeypatch.setattr(own_packages, "sys", type("sys", (), {"platform": "darwin", "version_info": sys.version_info}))
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(QtCore.QStandardPaths, "writableLocation", lambda _: str(tmp_path / "data"))


def test_on_macos_the_worker_gets_its_own_packages_ahead_of_slicers(user, offer, macos, monkeypatch, tmp_path):
    beside_slicers = offer("never; python_version < '3'")
    monkeypatch.delenv("PIP_PREFIX")
    assert user.logic.missingPackages() == ["needed"]
    user.logic.installPackages()
    assert (
        (own_packages.folder() / "argparse.py").exists() and not beside_slicers() and not user.logic.missingPackages()
    )
    with pytest.raises(process.WorkerError, match="found first"):
        job.Job(lambda _: ["inspect", str(tmp_path), "--out", "-"], print).wait()


def test_on_macos_torch_is_held_to_the_version_that_exists_and_ants_is_refused(user, macos):
    assert list(map(str, slicer.packaging.load_requirements(dependencies.MACOS_CONSTRAINTS))) == [
        "torch==2.2.2",
        "numpy<2",
    ]
    with pytest.raises(InputError, match="not available for Slicer on macOS"):
        user.logic.missingPackages("ants")

import tomllib
import zipfile
from pathlib import Path

import pytest
import slicer.packaging

from SimpleBADLib.gui.worker import dependencies, job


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

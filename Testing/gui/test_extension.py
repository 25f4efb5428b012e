"""The archive, the CMake files, and scripts in a host of their own."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from Packaging.archives import write_archives

ROOT = Path(__file__).parents[2]
SLICER_CONFIG = """
set(Slicer_USE_FILE ${CMAKE_CURRENT_LIST_DIR}/empty.cmake)
set(Slicer_EXTENSION_GENERATE_CONFIG ${Slicer_USE_FILE})
set(Slicer_EXTENSION_CPACK ${Slicer_USE_FILE})
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MODULE "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(name ${MODULE_SCRIPTS} ${MODULE_RESOURCES})
    file(APPEND ${CMAKE_BINARY_DIR}/listed.txt "${name}\\n")
  endforeach()
endfunction()
"""
NO_TORCH = """
import sys
import slicer
try:
    slicer.util.selectModule("SimpleBAD")
    print("missing:", *slicer.util.getModuleWidget("SimpleBAD").logic.missingPackages())
    print("loaded:", *sorted({name.split(".")[1] for name in sys.modules if name.startswith("SimpleBADLib.")}))
finally:
    slicer.util.exit(0)
"""


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """The archive's folder of modules, far from the checkout."""
    folder = tmp_path_factory.mktemp("extension")
    shutil.unpack_archive(write_archives(folder / "dist", "5.12")[0], folder / "unpacked")
    (modules,) = folder.glob("unpacked/*/lib/Slicer-5.12/qt-scripted-modules")
    return modules


@pytest.fixture
def run_script(host, unpacked, tmp_path):
    """Runs a copy of the host. -S keeps Python from following the editable install back to the checkout."""
    shutil.copytree(ROOT / "Testing" / "host", tmp_path / "host")

    def run(script, *arguments, options=(), packages=None):
        command = [sys.executable, "-S", "-m", "host", "--home", tmp_path / "home", "--testing", *options]
        command += ["--additional-module-path", unpacked, "--python-script", shutil.copy(script, tmp_path / "script")]
        environment = os.environ | {"PYTHONPATH": str(packages or sysconfig.get_path("purelib"))}
        return subprocess.run(
            [*command, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900
        )

    return run


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in found}


def test_cmake_and_the_archive_hold_exactly_the_source_tree(unpacked, tmp_path):
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (tmp_path / "empty.cmake").touch()
    subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}"], check=True)
    source = {f"{top}/{name}" for top in ("SimpleBADLib", "Resources") for name in files_in(ROOT / top)}
    source |= {"LICENSE", *(path.name for path in (ROOT / "SimpleBAD").glob("*.py"))}
    assert set((tmp_path / "build" / "listed.txt").read_text().splitlines()) == files_in(unpacked) == source


def test_each_platform_gets_its_layout_and_the_description_of_the_index_entry(tmp_path):
    entry = json.loads((ROOT / "SimpleBAD.json").read_text())
    inner = ["", "", "Slicer.app/Contents/Extensions-123/SimpleBAD"]
    for index, archive in enumerate(write_archives(tmp_path, "5.12", "123")):
        shutil.unpack_archive(archive, tmp_path / str(index))
        (top,) = (tmp_path / str(index)).iterdir()
        lines = (top / inner[index] / "share/Slicer-5.12/SimpleBAD.s4ext").read_text().splitlines()
        fields = dict(line.split(" ", 1) for line in lines)
        assert (fields["category"], fields["depends"].split()) == (entry["category"], entry["build_dependencies"])
        assert entry["scm_url"].startswith(fields["homepage"])


def test_the_addresses_in_cmake_are_literal_and_of_the_index_entrys_repository():
    repository = json.loads((ROOT / "SimpleBAD.json").read_text())["scm_url"].removesuffix(".git")
    cmake = (ROOT / "CMakeLists.txt").read_text()
    addresses = dict(re.findall(r'set\(EXTENSION_(HOMEPAGE|ICONURL|SCREENSHOTURLS) "(https://[^$"]+)"\)', cmake))
    assert addresses.pop("HOMEPAGE") == repository and repository.rsplit("/", 1)[1].startswith("Slicer")
    assert [(ROOT / url.removeprefix(f"{repository}/raw/main/")).is_file() for url in addresses.values()] == [True] * 2


def test_the_self_test_passes_from_the_archive(run_script, unpacked):
    run = run_script(ROOT / "Packaging" / "run_self_test.py")
    assert run.returncode == 0, run.stderr
    assert f"Testing {unpacked}" in run.stdout and "Test passed" in run.stdout and "Traceback" not in run.stderr


def test_the_panel_opens_with_torch_absent(run_script, tmp_path):
    (tmp_path / "packages").mkdir()
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if not package.name.startswith(("torch", "ants", "safetensors")):
            (tmp_path / "packages" / package.name).symlink_to(package)
    (tmp_path / "open.py").write_text(NO_TORCH)
    run = run_script(tmp_path / "open.py", packages=tmp_path / "packages")
    assert "torch>=" in run.stdout and "loaded: core gui\n" in run.stdout, run.stderr


@pytest.mark.parametrize(("studies", "status"), [(["good"], 0), (["good", "bad"], 1), ([], 2)])
def test_the_example_processes_a_folder_and_exits_with_its_status(run_script, demo_folder, tmp_path, studies, status):
    for study in studies:
        (tmp_path / "in" / study).mkdir(parents=True)
        image = (demo_folder / "cohort" / "tumour" / "T2.nii.gz").read_bytes() if study == "good" else b"no image"
        (tmp_path / "in" / study / "T2.nii.gz").write_bytes(image)
    example = ROOT / "examples" / "process_folder.py"
    run = run_script(example, "in", demo_folder / "model", "out", options=["--no-main-window"])
    assert run.returncode == status, run.stderr
    assert bool(list(tmp_path.glob("out/**/cm.nii.gz"))) == (status < 2)

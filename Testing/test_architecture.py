"""The import rules of docs/architecture.md."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TEMPLATE = ROOT / "Resources" / "template" / "T1w.nii.gz"
LAYERS = [
    *("core", "runtime", "io", "alignment", "methods", "findings", "model", "reports", "result", "pipeline"),
    *("evaluation", "datasets", "verbs", "cli"),
]
SLICER = {"slicer", "qt", "ctk", "vtk", "vtkmodules"}
NOT_EVERYWHERE = {"fcntl", "grp", "pwd", "resource", "termios", "msvcrt", "winreg"}
FILES = [path.relative_to(ROOT) for path in sorted((ROOT / "SimpleBADLib").rglob("*.py"))]


def imports_of(file):
    for node in ast.walk(ast.parse((ROOT / file).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), ".".join(file.parts[:-1]))
            yield from ([*module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", [*LAYERS, "gui"])
def test_a_layer_imports_only_what_it_may(layer):
    files = [file for file in FILES if file.with_suffix("").parts[1] == layer]
    imported = [name for file in files for name in imports_of(file)]
    own = {name[1] for name in imported if name[0] == "SimpleBADLib" and len(name) > 1}
    foreign = {name[0] for name in imported} - {"SimpleBADLib"}
    assert not foreign & NOT_EVERYWHERE
    foreign -= sys.stdlib_module_names
    if layer == "gui":
        assert own <= {"core", "gui"}
        assert not foreign & {"torch", "ants", "SimpleITK", "scipy"}
        return
    assert own <= set(LAYERS[: LAYERS.index(layer) + 1])
    assert not foreign & SLICER
    if layer == "core":
        assert not foreign
    if layer == "methods":
        assert foreign <= {"torch", "numpy", "scipy"}


def test_no_code_outside_the_methods_and_their_registry_names_one():
    for file in FILES:
        if file.parts[1] != "methods" and file.name not in ("method_kinds.py", "self_test.py"):
            tree = ast.parse((ROOT / file).read_text(encoding="utf-8"))
            texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
            assert not texts & {"bm", "pm", "ae", "fused"}, file


def test_every_part_of_the_library_is_a_known_layer():
    assert {file.with_suffix("").parts[1] for file in FILES} <= {*LAYERS, "gui", "__init__", "__main__"}


@pytest.mark.parametrize(
    ("statement", "absent"),
    [
        ("import SimpleBADLib.cli; SimpleBADLib.info; SimpleBADLib.inspect", {"torch", "ants", "numpy", "SimpleITK"}),
        ("import SimpleBADLib; SimpleBADLib.detect; SimpleBADLib.train", {"ants", "matplotlib", "slicer"}),
        (f"import SimpleBADLib; SimpleBADLib.examine({{'T1': {str(TEMPLATE)!r}}}, spacing=2)", {"sympy", "pydicom"}),
    ],
)
def test_heavy_packages_load_only_when_needed(statement, absent):
    script = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert not absent & set(loaded.stdout.split())

"""The manual's examples run, its links lead somewhere, and the options, controls and messages that it names exist."""

import ast
import doctest
import inspect
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import SimpleBADLib
from SimpleBADLib.cli import main
from SimpleBADLib.datasets.synthetic import CONDITIONS, make_study
from SimpleBADLib.io.cohorts.tables import write_table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OPTION = r"--[a-z][a-z-]+"
OF_OTHER_PROGRAMS = {"--only", "--no-deps"}
COMPOSED_LABELS = {"Show prior exam"}


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def texts_in(folder):
    """The strings of the library's code, in which an f-string's gaps are line breaks."""
    trees = (ast.parse(text_of(file)) for file in (ROOT / "SimpleBADLib" / folder).rglob("*.py"))
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return "\n".join(node.value for node in nodes if isinstance(node.value, str))


def examples_in(page, language=""):
    return [code for kind, code in re.findall(r"```(\w*)\n(.*?)```", text_of(page), re.S) if kind == language]


def commands_in(page):
    lines = (line for example in examples_in(page) for line in example.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("simplebad ")]


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Under the names that the examples use, with a model of them."""
    folder = tmp_path_factory.mktemp("manual")
    for seed in range(5):
        make_study(seed, sequences=["FLAIR"]).write(folder / "normals" / str(seed))
    patient = make_study(9, CONDITIONS["metastases"], ["T1", "FLAIR"]).write(folder / "patient")
    write_table([patient, make_study(10, sequences=["FLAIR"]).write(folder / "healthy")], folder / "test.csv")
    for name, file in patient.images.items():
        shutil.copy(file, folder / f"{name.lower()}.nii.gz")
    SimpleBADLib.train(folder / "normals", folder / "MODEL", spacing=2, methods="cm")
    return folder


@pytest.fixture
def a_users_folder(scans, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(scans, tmp_path / "work"))


@pytest.mark.parametrize("page", ["README.md", "docs/site-model.md", "docs/findings.md"])
def test_the_commands_of_a_page_run_in_turn(page, a_users_folder):
    assert commands_in(page)
    for command in commands_in(page):
        quicker = ["--spacing", "2"] if command[0] in ("train", "detect") else []
        assert main(command + quicker) == 0, command


def test_the_python_examples_run(a_users_folder, capsys):
    program = "\n".join([*examples_in("docs/api.md", "python")[::-1], examples_in("docs/evaluation.md", "python")[0]])
    exec(program, {})
    assert "left" in capsys.readouterr().out and Path("DIR/report.html").is_file()
    for name in ("Notice", "Model", "Study", "examine", "inspect", "convert", "register", "info", "export", "outline"):
        run_docstring(getattr(SimpleBADLib, name))


def run_docstring(public):
    members = (
        [member for name, member in inspect.getmembers(public) if name[0] != "_"] if isinstance(public, type) else []
    )
    for text in map(inspect.getdoc, (public, *members)):
        exec(
            "".join(example.source for example in doctest.DocTestParser().get_examples(text or "")),
            {"sb": SimpleBADLib},
        )


def test_the_worked_script_runs(a_users_folder, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["in_memory.py", "t1.nii.gz", "flair.nii.gz", "out"])
    runpy.run_path(ROOT / "examples" / "in_memory.py")
    assert "mean score" in capsys.readouterr().out and SimpleBADLib.Result.load("out").findings


def test_the_manual_names_every_option_and_no_other(capsys):
    offered = set()
    for verb in ("demo", "inspect", "convert", "register", "train", "detect", "evaluate", "outline", "export", "cache"):
        with pytest.raises(SystemExit, match="0"):
            main([verb, "--help"])
        offered |= set(re.findall(OPTION, help_text := capsys.readouterr().out))
        for command in (command for page in PAGES for command in commands_in(page) if command[0] == verb):
            assert set(re.findall(OPTION, " ".join(command))) <= set(re.findall(OPTION, help_text)), command
    named = {option for page in PAGES for option in re.findall(rf"[`\[]({OPTION})", text_of(page))}
    assert named - offered <= OF_OTHER_PROGRAMS
    assert offered - {"--help"} <= {option for page in PAGES for option in re.findall(OPTION, text_of(page))}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_messages_under_troubleshooting_are_the_products():
    cells = re.findall(r"^\| (`[^|]+`) \|", text_of("docs/troubleshooting.md"), re.M)
    quoted, texts = re.findall(r"`([^`]+)`", " ".join(cells)), texts_in(".")
    assert len(quoted) > 50 and [message for message in quoted if message not in texts] == []


@pytest.mark.parametrize("page", ["docs/tutorial.md", "docs/panel.md", "docs/follow-up.md", "docs/inputs.md"])
def test_what_a_page_sets_in_bold_is_in_the_panel(page):
    controls, texts = set(re.findall(r"\*\*(.+?)\*\*", text_of(page))), texts_in("gui")
    assert controls and {name for name in controls if name not in texts} <= COMPOSED_LABELS


def test_the_page_on_scripting_has_every_method_of_the_logic():
    (logic,) = (node for node in ast.parse(text_of("SimpleBADLib/gui/logic.py")).body if isinstance(node, ast.ClassDef))
    methods = {node.name for node in logic.body if isinstance(node, ast.FunctionDef)}
    assert methods - set(re.findall(r"`(\w+)\(", text_of("docs/slicer-scripting.md"))) == {"__init__", "cachedDemo"}


def test_the_changelog_and_the_citation_have_the_librarys_version():
    version, day = re.findall(r"^## (\S+), (\S+)$", text_of("CHANGELOG.md"), re.M)[0]
    assert version == SimpleBADLib.__version__
    assert f"\nversion: {version}\ndate-released: {day}\n" in text_of("CITATION.cff")

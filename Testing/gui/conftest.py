import shutil
import sys
from pathlib import Path

import pytest

from Testing.host.application import Host, install_stand_ins
from Testing.host.display import start_virtual_display

install_stand_ins()


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    server = start_virtual_display()
    started = Host(Path(__file__).parents[2] / "SimpleBAD", tmp_path_factory.mktemp("host"))
    started.display_server = server
    yield started
    started.announce_quit()


@pytest.fixture
def user(host, monkeypatch):
    """Someone at a fresh panel with an empty scene. An exception in a slot or an observer fails the test."""
    import qt
    import slicer

    from SimpleBADLib.gui.worker import process
    from Testing.gui.user import User

    raised = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, traceback: raised.append(error))
    # pytest names each test in the environment, and a changed environment would get a new worker.
    launch = process._launch

    def unchanging_launch():
        python, variables = launch()
        return python, {name: value for name, value in variables.items() if name != "PYTEST_CURRENT_TEST"}

    monkeypatch.setattr(process, "_launch", unchanging_launch)
    qt.QSettings().clear()
    host.open_panel()
    yield User(host, raised)
    with monkeypatch.context() as patch:
        patch.setattr(process, "_idle", None)  # it is spared, and serves the next test
        host.close_panel()
        slicer.mrmlScene.Clear()
    host.application.processEvents()
    if raised:
        raise raised[0]


@pytest.fixture
def reader(user, demo_folder):
    """A user who has chosen the demo's model."""
    user.host.widget.panel.review.use_model(demo_folder / "model")
    return user


@pytest.fixture(scope="session")
def stored_once(tmp_path_factory):
    from Testing.findings.known_result import a_head
    from Testing.gui.stored import write_stored

    folder = tmp_path_factory.mktemp("stored")
    return write_stored(folder / "result", a_head().write(folder / "patient").images)


@pytest.fixture
def stored(stored_once, tmp_path):
    """A result in a cohort's folder, which the test may change. Its scans are shared."""
    return shutil.copytree(stored_once, tmp_path / "cohort" / "first")


@pytest.fixture
def findings(user, stored):
    """Of that result, opened."""
    opened = user.logic.findings(user.logic.openResult(stored))
    user.settle()
    return opened

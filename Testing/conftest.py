import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from Testing import open_files

open_files.watch()


@pytest.fixture(autouse=True)
def no_file_is_in_use_when_it_is_renamed_or_removed():
    yield
    in_use, open_files.refused[:] = list(open_files.refused), []
    assert not in_use


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Gives a folder that `make` has filled, once for all processes of `./run test`. Tests only read it."""
    root = Path(os.environ.get("SIMPLEBAD_TEST_FIXTURES") or tmp_path_factory.getbasetemp())

    def folder_of(name, make):
        folder, done = root / name, root / f"{name}.done"
        with FileLock(root / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                make(folder)
                done.touch()
        return folder

    return folder_of


@pytest.fixture(scope="session", autouse=True)
def a_private_cache(made_once):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SIMPLEBAD_CACHE", str(made_once("cache", lambda folder: None)))
        yield


@pytest.fixture(scope="session")
def demo_folder(made_once):
    """The output of a small demo with all five methods."""
    import SimpleBADLib

    return made_once("demo", lambda folder: SimpleBADLib.demo(folder, studies=8, epochs=1))


@pytest.fixture(scope="session")
def follow_up_folder(made_once):
    from Testing.findings.change.visits import write_visits

    return made_once("follow-up", write_visits)

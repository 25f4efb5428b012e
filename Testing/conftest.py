import pytest

from Testing import open_files

open_files.watch()


@pytest.fixture(autouse=True)
def no_file_is_in_use_when_it_is_renamed_or_removed():
    yield
    in_use, open_files.refused[:] = list(open_files.refused), []
    assert not in_use


@pytest.fixture(scope="session", autouse=True)
def a_private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SIMPLEBAD_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """The output of a small demo with all five methods. Tests only read it."""
    import SimpleBADLib

    folder = tmp_path_factory.mktemp("demo")
    SimpleBADLib.demo(folder, studies=12, epochs=1)
    return folder

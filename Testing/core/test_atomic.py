import errno
import os
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from SimpleBADLib.core.atomic import clear_partial_folders, new_folder, replacing_file
from SimpleBADLib.core.errors import InputError
from SimpleBADLib.runtime.locks import sole_writer_of


def test_a_failed_write_leaves_nothing(tmp_path):
    (tmp_path / "old.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), new_folder(tmp_path / "out") as partial:
        (partial / "a").touch()
        raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt), replacing_file(tmp_path / "old.txt") as partial:
        partial.write_text("new")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old.txt": "old"}


def test_files_join_an_existing_folder_all_or_none(tmp_path):
    (tmp_path / "b").write_text("mine")
    with pytest.raises(InputError, match="already exists"), new_folder(tmp_path) as partial:
        (partial / "a").touch()
        (partial / "b").touch()
    with new_folder(tmp_path) as partial:
        (partial / "c").write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"b": "mine", "c": "new"}


@pytest.mark.parametrize("moves", range(3))
def test_a_move_into_an_existing_folder_that_was_cut_off_is_completed(tmp_path, monkeypatch, moves):
    def replace_a_few(source, target):
        if target.parent == tmp_path and source.is_file():
            if len(moved) == moves:
                raise KeyboardInterrupt
            moved.append(target)
        return source.rename(target)

    moved = []
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), new_folder(tmp_path, last="a") as partial:
        patch.setattr(Path, "replace", replace_a_few)
        for name in "abc":
            (partial / name).write_text(name)
    assert not (tmp_path / "a").exists()
    clear_partial_folders(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: name for name in "abc"}


@pytest.mark.parametrize("name", ["map.nii.gz", "vectors.nii.gz", "map.nrrd", "raw.nrrd", "T1.tfm"])
def test_a_file_of_itk_that_lacks_any_part_of_its_end_does_not_appear(tmp_path, name):
    whole, shape = tmp_path / name, (3, 2, 4, 2) if name.startswith("vectors") else (3, 2, 4)
    if name.endswith(".tfm"):
        sitk.WriteTransform(sitk.AffineTransform(3), whole)
    else:
        values = np.random.default_rng(0).random(shape, dtype=np.float32)
        sitk.WriteImage(sitk.GetImageFromArray(values), whole, useCompression=name != "raw.nrrd")
    content = whole.read_bytes()
    for length in range(len(content)):
        with pytest.raises(OSError, match="the disk is full"), new_folder(tmp_path / "out") as partial:
            (partial / name).write_bytes(content[:length])
    with new_folder(tmp_path / "out") as partial:
        (partial / name).write_bytes(content)
    assert set(tmp_path.iterdir()) == {whole, tmp_path / "out"}


def test_a_rename_that_a_virus_scanner_holds_up_is_tried_again(tmp_path, monkeypatch):
    replace, refusals = Path.replace, [PermissionError(errno.EACCES, "Access is denied")] * 2

    def held_up(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", held_up)
    with new_folder(tmp_path / "out") as partial:
        (partial / "a").touch()
    assert (tmp_path / "out" / "a").exists() and not refusals


@pytest.mark.parametrize("writer", [new_folder, sole_writer_of])
def test_a_read_only_folder_is_reported_under_the_outputs_name(writer, tmp_path, monkeypatch):
    def read_only(path, *_, **__):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    monkeypatch.setattr(os, "open" if writer is sole_writer_of else "mkdir", read_only)
    with (
        pytest.raises(OSError, match="out cannot be written: its folder is read-only") as error,
        writer(tmp_path / "out"),
    ):
        pass
    assert ".partial" not in str(error.value)

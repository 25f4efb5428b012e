"""A review as files: review.json and the reader's outlines, which lie where the reference's own file does."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import slicer

from ...core.atomic import replacing_file
from ...core.errors import InputError
from ...core.review import OUTLINES_FOLDER, REVIEW_FILE, outline_files
from ...core.study_record import STUDY_FILE
from . import drawings, geometry, volume_files
from .drawings import Drawing
from .result import Result
from .segments import Mask

_FOLDER = "reviewFolder"
_FOLDER_STATE = "reviewFolderState"  # a hash of its record and review, as they were last read or written here
_SAVED_REVIEW, _SAVED_OUTLINES = "savedReview", "savedOutlines"


def write(result: Result, folder: Path, outlines: Mapping[int, Drawing]) -> None:
    for number, drawing in outlines.items():
        with replacing_file(folder / OUTLINES_FOLDER / f"{number}.nrrd") as partial:
            to_reference = result.maps_to_reference() @ drawing.mask.to_maps
            volume_files.write_voxels(drawing.mask.voxels.astype(np.uint8), to_reference, partial)
    drawings.with_drawings(result.review, outlines).save(folder)


def read_outlines(folder: Path, reference_to_maps: np.ndarray) -> dict[int, Mask]:
    """As `export` reads them: in a file with several labels, the finding's number counts."""
    masks = {}
    for number, file in outline_files(folder).items():
        volume = volume_files.read_detached(file, slicer.vtkMRMLLabelMapVolumeNode())
        labels = slicer.util.arrayFromVolume(volume)
        voxels = labels == number if len(np.unique(labels[labels != 0])) > 1 else labels != 0
        if not (mask := Mask.of_voxels(voxels, reference_to_maps @ geometry.ijk_to_local(volume))):
            raise InputError(f"{file} holds no outline of finding {number}.")
        masks[number] = mask
    return masks


def link(result: Result, folder: Path) -> None:
    """From now on, each change of the review is saved into the result's folder."""
    result.node.SetParameter(_FOLDER, str(folder).encode().hex())
    _note_saved(result, folder, drawings.drawings_of(result))


def linked_folder(result: Result) -> Path | None:
    name = bytes.fromhex(result.node.GetParameter(_FOLDER)).decode()
    return Path(name) if name else None


def is_saved(result: Result) -> bool:
    """Whether all of the review was saved into its folder."""
    outlines = {_version(*entry) for entry in drawings.drawings_of(result).items()}
    same_outlines = outlines == set(result.node.GetParameter(_SAVED_OUTLINES).split())
    return same_outlines and result.node.GetParameter(_SAVED_REVIEW) == _hash_of_review(result)


def is_current(result: Result) -> bool:
    """Whether that is so, and nobody has written there since."""
    folder = linked_folder(result)
    return bool(folder and (folder / STUDY_FILE).is_file() and _is_unchanged(result, folder) and is_saved(result))


def _is_unchanged(result: Result, folder: Path) -> bool:
    return _state_of(folder) == result.node.GetParameter(_FOLDER_STATE)


def save_linked(result: Result) -> None:
    """Writes only what has changed, and never over what somebody else has written meanwhile."""
    if not (folder := linked_folder(result)):
        return
    try:
        if not _is_unchanged(result, folder):
            raise InputError(
                f"The result or its review in {folder} was changed elsewhere, so your review is not saved there. "
                "Save the scene to keep yours, or open the result again to see the other."
            )
        current = {number: drawing for number, drawing in drawings.drawings_of(result).items() if not drawing.is_new}
        saved = set(result.node.GetParameter(_SAVED_OUTLINES).split())
        changed = {number: drawing for number, drawing in current.items() if _version(number, drawing) not in saved}
        earlier = outline_files(folder)
        write(result, folder, changed)
        for number, file in earlier.items():
            if number not in current or (number in changed and file.name != f"{number}.nrrd"):
                file.unlink()
        _note_saved(result, folder, current)
    except OSError as error:
        raise InputError(f"Your review cannot be saved into {folder}: {error.strerror}. Save the scene.") from error


def _version(number: int, drawing: Drawing) -> str:
    return f"{number}-{drawing.mask.checksum}"


def _note_saved(result: Result, folder: Path, outlines: Mapping[int, Drawing]) -> None:
    result.node.SetParameter(_FOLDER_STATE, _state_of(folder))
    result.node.SetParameter(_SAVED_REVIEW, _hash_of_review(result))
    result.node.SetParameter(_SAVED_OUTLINES, " ".join(_version(*entry) for entry in outlines.items()))


def _hash_of_review(result: Result) -> str:
    return hashlib.sha256(result.node.GetParameter("review").encode()).hexdigest()


def _state_of(folder: Path) -> str:
    review = (folder / REVIEW_FILE).read_bytes() if (folder / REVIEW_FILE).exists() else b""
    return hashlib.sha256((folder / STUDY_FILE).read_bytes() + review).hexdigest()

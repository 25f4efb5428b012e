"""Runs `register` or `detect` over studies: one folder each, one failure not stopping the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..alignment.aligned_study import LoadedStudy, digest, registration_notices
from ..alignment.registration import Alignment
from ..core.atomic import inner_folder, new_folder
from ..core.errors import InputError
from ..core.progress import Notice, Stage, failure_of
from ..core.study_record import STUDY_FILE, StudyRecord
from ..io.images import write_transform
from ..io.study import Selection
from ..runtime.locks import sole_writer_of, sweep
from ..runtime.runner import Executor


@dataclass
class BatchResult:
    """By study id."""

    records: dict[str, StudyRecord] = field(default_factory=dict)
    folders: dict[str, Path] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


# Takes the study, a folder to write into and one for the picture of a failure.
StudyWork = Callable[[LoadedStudy, Path, Path], StudyRecord]


def run_batch(
    selection: Selection,
    out: Path,
    sequences: Sequence[str] | None,
    settings: object,
    work: StudyWork,
    executor: Executor,
    stage: Stage,
) -> BatchResult:
    """A folder that holds the result of the same images and `settings` is kept, so a rerun resumes."""
    result, listener = BatchResult(), executor.listener
    sweep(out if selection.is_cohort else out.resolve().parent)
    kept_or_made = partial(_kept_or_made, work, settings, out, selection.is_cohort)
    with executor.map(kept_or_made, selection.studies, sequences, out) as outcomes:
        for study, outcome in outcomes:
            if isinstance(outcome, InputError):
                if not selection.is_cohort:
                    raise outcome
                result.failures[study.id] = str(outcome)
                listener(failure_of(outcome, study.id))
            else:
                record, was_kept = outcome
                folder = out / study.id if selection.is_cohort else out
                result.records[study.id], result.folders[study.id] = record, folder
                if was_kept:
                    listener(Notice(f"{folder} already holds this result."))
                for warning in (*record.shifts, *record.warnings):
                    listener(Notice(f"{study.id}: {warning}" if selection.is_cohort else warning))
            stage.advance()
    if not result.records:
        raise InputError(f"No study of {selection.source} could be processed. {next(iter(result.failures.values()))}")
    return result


def _kept_or_made(
    work: StudyWork, settings: object, out: Path, in_cohort: bool, loaded: LoadedStudy
) -> tuple[StudyRecord, bool]:
    """The study's record, and whether it was there already. Of two runs, the second waits and finds it there."""
    folder, recipe = inner_folder(out, loaded.study.id) if in_cohort else out, digest(loaded.content, settings)
    with sole_writer_of(folder, wait=True):
        if (folder / STUDY_FILE).exists():
            record = StudyRecord.load(folder)
            if record.recipe != recipe:
                raise InputError(f"{folder} already holds another result, and nothing is overwritten.")
            return record, True
        with new_folder(folder, last=STUDY_FILE) as unfinished:
            record = work(loaded, unfinished, out)
            record.recipe = recipe
            record.save(unfinished)
        return record, False


def record_alignment(
    loaded: LoadedStudy, alignment: Alignment, folder: Path, engine: str, spacing: int, space: str
) -> StudyRecord:
    """Writes the transforms, and starts the study's record."""
    for name, transform in alignment.passed.items():
        write_transform(folder / f"{name}.tfm", transform)
    return StudyRecord(
        id=loaded.study.id,
        sequences={name: str(scan.path.absolute()) for name, scan in loaded.scans.items() if name in alignment.passed},
        reference=alignment.reference,
        stripped=alignment.stripped,
        engine=engine,
        spacing=spacing,
        space=space,
        transforms={name: transform.tolist() for name, transform in alignment.passed.items()},
        quality=alignment.quality,
        recipe="",
        warnings=registration_notices(loaded, alignment),
        b_value=loaded.b_value,
        fingerprints={name: loaded.scans[name].fingerprint for name in alignment.passed},
    )

"""findings.csv and studies.csv for a whole cohort."""

from pathlib import Path

from ..core.atomic import replacing_file
from ..core.change import CHANGES, change_totals
from ..core.notices import WARNING, Notice
from ..core.progress import Listener
from ..core.sequences import in_standard_order
from ..core.study_record import FINDINGS_TABLE, STUDIES_TABLE, Totals
from ..core.totals import LOCATIONS
from ..reports.findings_table import finding_rows, table_text
from ..runtime.locks import sole_writer_of
from .folders import BatchResult

_CHANGE_COLUMNS = ["prior", "interval_days", "prior_volume_ml", *(change.replace(" ", "_") for change in CHANGES)]
_OWN_COLUMNS = 4  # by which one of our tables is told from the user's of the same name


def write_cohort_tables(out: Path, ids: list[str], batch: BatchResult, listener: Listener) -> None:
    for name, rows in ((FINDINGS_TABLE, _findings(batch)), (STUDIES_TABLE, _studies(ids, batch))):
        file, text = out / name, table_text(rows).encode()
        with sole_writer_of(file, wait=True):
            before = file.read_bytes() if file.exists() else None
            if before is not None and not _is_ours(before, text):
                listener(
                    Notice(
                        "table_in_the_way", WARNING, "", f"{file} is not as detect wrote it, so it is left as it is."
                    )
                )
            elif before != text:
                with replacing_file(file) as partial:
                    partial.write_bytes(text)


def _is_ours(table: bytes, fresh: bytes) -> bool:
    """Whether it has the columns that we write, apart from those of other sequences and methods."""
    columns, ours = (text.partition(b"\r\n")[0].split(b",") for text in (table, fresh))
    added = [name for name in columns if name not in ours and not name.endswith((b"_sd", b"_score"))]
    added = [name for name in added if name.decode(errors="replace") not in _CHANGE_COLUMNS]
    return columns[:_OWN_COLUMNS] == ours[:_OWN_COLUMNS] and not added


def _findings(batch: BatchResult) -> list[list[object]]:
    sequences = in_standard_order(name for record in batch.records.values() for name in record.sequences)
    rows: list[list[object]] = [["id", *finding_rows([], sequences)[0]]]
    for study, record in batch.records.items():
        rows += [[study, *row] for row in finding_rows(record.findings or [], sequences)[1:]]
    return rows


def _studies(ids: list[str], batch: BatchResult) -> list[list[object]]:
    methods = list(dict.fromkeys(name for record in batch.records.values() for name in record.scores))
    columns = ["id", "sequences", "findings", "volume_ml", *(f"{name}_score" for name in methods), "notices", "failure"]
    columns += [f"{location}_{unit}" for location in LOCATIONS for unit in ("findings", "ml")]
    columns += _CHANGE_COLUMNS if any(record.prior for record in batch.records.values()) else []
    rows: list[list[object]] = [list(columns)]
    for study in ids:
        cells: dict[str, object] = {"id": study, "failure": batch.failures.get(study)}
        if record := batch.records.get(study):
            cells |= {f"{name}_score": round(score, 4) for name, score in record.scores.items()}
            cells |= {"sequences": " ".join(record.sequences), "notices": " ".join(n.message for n in record.notices)}
            if totals := record.totals:
                cells |= {"findings": totals.count, "volume_ml": totals.volume_ml}
                for location in LOCATIONS:
                    part = totals.by_location.get(location, Totals())
                    cells |= {f"{location}_findings": part.count, f"{location}_ml": part.volume_ml}
            if record.prior:
                change = change_totals(record.findings or [])
                facts = record.prior.id, record.prior.interval_days, change.prior_volume_ml, *change.counts.values()
                cells |= dict(zip(_CHANGE_COLUMNS, facts, strict=True))
        rows.append([cells.get(name) for name in columns])
    return rows

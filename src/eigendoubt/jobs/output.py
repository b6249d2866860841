"""A run's output file: its job key, resuming from it, and writing it."""

import hashlib
import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from ..client import MODEL_METHODS
from ..errors import DoubtError, SetupError
from ..files.formats.registry import get_output_format
from ..files.readers import read
from ..files.spool import Spool
from ..files.user_edits import find_annotations
from ..files.writers import write_rows
from ..measures.catalog import PUBLISHED_MEASURES
from ..models.local.hub import HubModel
from ..pipeline import Engine, Plan
from ..schema.record import Row
from ..schema.result import get_input_fields, get_result_fields, is_result
from ..schema.validation import to_row
from ..settings import FIRST_RELEASE_NLI
from ..utils.digest import compute_digest
from .journal import Journal

# Part of every job key since journal version 2. Changing it would orphan the stored journals.
JOB_KEY_SUFFIX = (2, 2)


def compute_job_keys(
    engine: Engine, plan: Plan, records: Iterable[object], *extra_parts: object
) -> tuple[str, str]:
    """Return the hash of everything that determines a run's results, and its version 1 form."""
    content_hash = hashlib.blake2b()
    for record in records:
        content_hash.update(ascii(to_row(record)).encode())
    names = [getattr(engine.settings, role) for role in MODEL_METHODS]
    local_identities = [HubModel(name).identity for name in names if name and Path(name).is_dir()]
    measure_sources = []
    for measure in plan.measures:
        with suppress(OSError, TypeError):
            if measure.name not in PUBLISHED_MEASURES:
                measure_sources.append(inspect.getsource(measure.function))

    def compute_key(settings: Row, calibration: object, *versions: int) -> str:
        configuration = (settings, calibration, local_identities)
        return compute_digest(
            content_hash.hexdigest(),
            configuration,
            plan.method_names,
            measure_sources,
            extra_parts,
            *versions,
        ).hex()

    stored_settings, calibration = engine.settings.to_stored_dict(), engine.calibration
    legacy_settings = stored_settings | (
        {} if "nli" in engine.explicit_settings else {"nli": FIRST_RELEASE_NLI}
    )
    legacy_key = compute_key(legacy_settings, calibration and calibration.format_job_key(1))
    current_key = compute_key(
        stored_settings, calibration and calibration.format_job_key(2), *JOB_KEY_SUFFIX
    )
    return current_key, legacy_key


def validate_output_path(path: Path, *inputs: str | Path | None) -> None:
    """Raise `SetupError` unless `path` can be written without altering `inputs`."""
    if not path.parent.is_dir():
        raise SetupError(f"cannot write {path}: there is no directory {path.parent}")
    if path.exists() and not path.is_file():
        raise SetupError(f"cannot write {path}: it is not a regular file")
    for source in (Path("/dev/stdin" if name == "-" else name) for name in inputs if name):
        if path.exists() and source.exists() and path.samefile(source):
            raise SetupError(f"{path} is also this run's input: choose another name")
        if path.suffix == ".parquet" and source.resolve() in path.resolve().parents:
            raise SetupError(
                f"{path} would become part of this run's input: choose another directory"
            )


def _get_file_version(path: Path) -> tuple[int, int] | None:
    """Return the modification time and size of `path`, or None if it does not exist."""
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None


class Output:
    """The file of `-o`.

    Rows go to the journal as they finish, in any order, and to the file when all have finished.
    """

    def __init__(
        self,
        path: Path,
        records: Spool,
        job: str,
        score_digest: str,
        overwrite: bool = False,
        legacy_job: str = "",
    ) -> None:
        self._format = get_output_format(path)
        self.path, self.records, self.job = path, records, job
        self._score_digest = score_digest
        self._keys = [key for key in (job, legacy_job) if key]
        journal_path = path.with_name(f"{path.name}.partial")
        self._has_unsaved_rows, self._is_complete = journal_path.exists(), False
        self._overwrite, self._version = overwrite, _get_file_version(path)
        self._annotations: dict[int, Row] = {}
        self.journal = Journal(journal_path, job, overwrite, legacy_job)
        try:
            if path.exists() and path.stat().st_size and not overwrite:
                self._resume_from_file()
        except BaseException:
            self.journal.close(keep=self._has_unsaved_rows)
            raise

    def _resume_from_file(self) -> None:
        """Copy this job's existing results to the journal, with any columns that the user added."""
        is_same_job = False
        with suppress(SetupError):
            job_matches = {
                any(key in str(to_row(row).get("run")) for key in self._keys)
                for row in read(self.path)
            }
            is_same_job = job_matches == ({True} if self.records else set())
        if not is_same_job:
            raise SetupError(
                f"{self.path} is not from this input and these settings. "
                "Choose another name, or pass --overwrite"
            )
        finished = {
            row["run"]["row"] for row in self._read_existing_results() if "error" not in row
        }
        self._is_complete = len(finished) == len(self.records)
        try:
            if not self._is_complete:
                self._collect_annotations()
        except DoubtError as error:
            raise SetupError(
                f"writing {self.path} again could lose your changes: {error}. Choose another "
                "name, or pass --overwrite"
            ) from None
        for row in self._read_existing_results():
            if "error" not in row:  # The file may have been edited since the journal was written.
                self.journal.add(row["run"]["row"] - 1, row, replace=True)

    def _read_existing_results(self) -> Iterator[Row]:
        return filter(is_result, map(to_row, read(self.path)))

    def _collect_annotations(self) -> None:
        """Keep the user's additions to failed rows. Raise `DoubtError` for any other edit."""
        if self._format.validate_rewritable:
            self._format.validate_rewritable(self.path)
        seen_indices, failed_rows = set(), {}
        for item in read(self.path):
            if not is_result(row := to_row(item)):
                raise DoubtError(getattr(item, "message", "one of its rows is not a result"))
            if (index := row["run"]["row"] - 1) in seen_indices:
                raise DoubtError(f"it holds row {index + 1} twice")
            seen_indices.add(index)
            if "error" in row:
                failed_rows[index] = row
        for index, item in enumerate(self.records):
            if index in failed_rows:
                self._annotations[index] = find_annotations(failed_rows.pop(index), to_row(item))

    def iter_pending(self) -> Iterator[tuple[int, object]]:
        """Yield the indexed records to score. An outdated row keeps its samples."""
        for index, item in enumerate(self.records):
            if not (added := self.journal.get(index)):
                yield index, item
            elif self._is_outdated(added):
                yield index, self._merge_row(index, item, added)

    def _is_outdated(self, added: Row) -> bool:
        """Return whether a row has another version of `risk`. A file holds only one version."""
        return added["run"].get("score_digest") != self._score_digest and not self._is_complete

    def _merge_row(self, index: int, item: object, added: Row) -> Row:
        row = get_input_fields(to_row(item)) | added | self._annotations.get(index, {})
        return row | {"scores": {}} if self._is_outdated(added) else row

    def add(self, index: int, added: Row) -> None:
        self._has_unsaved_rows = True
        job_fields = {"job": self.job, "row": index + 1, "score_digest": self._score_digest}
        added = added | {"run": added["run"] | job_fields}
        if (existing := self.journal.get(index)) and self._is_outdated(existing):
            generated_fields = {
                name: v for name, v in existing.items() if name not in get_result_fields(existing)
            }
            self.journal.add(index, generated_fields | added, replace=True)
        else:
            self.journal.add(index, added)

    def iter_rows(self) -> Iterator[object]:
        """Yield each record's result, or the record if it has none yet."""
        for index, item in enumerate(self.records):
            added = self.journal.get(index)
            yield self._merge_row(index, item, added) if added else item

    def finish(self) -> None:
        """Write the file from the journal. Raise `SetupError` if it changed during the run."""
        advice = f"The results are saved in {self.journal.path}, so repeat the command to resume"
        is_changed = _get_file_version(self.path) not in (self._version, None)
        if is_changed and not (self._is_complete or self._overwrite):
            raise SetupError(f"{self.path} was changed during this run. {advice}")
        try:
            if not self._is_complete:
                write_rows(self.path, map(to_row, self.iter_rows()))
                self._version = _get_file_version(self.path)
        except OSError as error:
            raise SetupError(f"cannot write {self.path}: {error.strerror}. {advice}") from None
        self._has_unsaved_rows = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.journal.close(keep=self._has_unsaved_rows)

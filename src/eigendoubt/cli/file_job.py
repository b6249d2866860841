"""Running a command on an input file, with progress reporting and resumption."""

import sys
from collections.abc import Iterable
from contextlib import ExitStack, nullcontext
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ..client import Doubt
from ..decision.calibration import Calibration
from ..decision.score_digest import compute_score_digest
from ..errors import SetupError
from ..files.readers import read
from ..files.spool import Spool
from ..jobs.output import Output, compute_job_keys, validate_output_path
from ..pipeline import Plan
from ..schema.record import Record, Row
from ..schema.validation import to_row
from ..utils.event_loop import poll_in_background
from .progress import Progress, print_message, show_status_line
from .shared_options import Options
from .terminal_text import print_json_line

if TYPE_CHECKING:
    from ..evaluation.evaluate import Evaluation


LABEL_FIELDS = {"correct", "references", "wrong_spans", "ambiguous"}
MAX_INSPECTED_RECORDS = 1000
# For each calibration target, the record fields that it ignores.
UNUSED_FIELDS = {
    "correct": ("clarifications", "stated_probability", "ambiguous"),
    "ambiguous": ("answer", "samples", "references", "correct"),
}


class FileJob:
    def __init__(
        self,
        options: Options,
        file: str,
        columns: dict[str, str],
        limit: int | None,
        overwrite: bool,
    ) -> None:
        self.file, self.columns, self.overwrite = file, columns, overwrite
        self._stack = ExitStack()
        options.setdefault("cache", True)
        self.doubt = self._stack.enter_context(Doubt(**options))
        self.engine = self.doubt.engine
        self.records = read(file, columns=columns, limit=limit, seed=self.doubt.settings.seed)
        self.progress = Progress()
        self._has_unwritten_requests = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
        self.progress.print_summary()

    def _start_progress(self, total_count: int | None, show_bar: bool = True) -> None:
        self.progress.start(total_count)
        if show_bar:
            self._stack.enter_context(show_status_line(self.progress.format_bar))

    @property
    def status(self) -> int:
        return 1 if self.progress.failed_count or self._has_unwritten_requests else 0

    def _spool_records(self, output_path: Path | None) -> Spool:
        """Read the whole input first, so that a late parse error wastes no model calls."""
        if output_path:
            validate_output_path(output_path, self.file)
        records = self._stack.enter_context(Spool(self.records, output_path and output_path.parent))
        if not records:
            print_message(f"note: {self.file} has no records")
        return records

    def _open_output(self, path: Path, records: Spool, plan: Plan, *key_parts: object) -> Output:
        job_key, legacy_keys = compute_job_keys(self.engine, plan, records, *key_parts)
        score_digest = compute_score_digest(self.engine.settings.to_stored_dict())
        output = Output(path, records, job_key, score_digest, self.overwrite, legacy_keys)
        self._stack.enter_context(output)
        if finished_count := output.journal.finished_count:
            print_message(f"{finished_count:,} of {len(records):,} records are already done.")
        return output

    def validate_overwrite(
        self, path: Path, signature: bytes, results_path: Path | None = None
    ) -> None:
        """Raise if `path` is a non-empty file whose first bytes do not contain `signature`."""
        validate_output_path(path, self.file)
        if results_path and results_path.resolve() == path.resolve():
            raise SetupError(f"{path} cannot be both the report and the results")
        if path.exists() and not self.overwrite:
            with path.open("rb") as file:
                prefix = file.read(200)
            if prefix and signature not in prefix:
                raise SetupError(f"{path} is some other file. Choose another name, or --overwrite")

    def score(self, methods: str | None, path: Path | None, dry_run: bool, ray: str | None) -> None:
        plan = self.engine.make_plan(methods)
        if ray and not path:
            raise SetupError("--ray requires -o, since rows finish in any order")
        if path is None or (dry_run and self.overwrite):
            records = self.records if self.file == "-" else self._spool_records(None)
            return (
                self._print_estimate(plan, records)
                if dry_run
                else self._print_results(plan, records)
            )
        output = self._open_output(path, self._spool_records(path), plan)
        if dry_run:
            return self._print_estimate(plan, (item for _, item in output.iter_pending()))
        self._start_progress(sum(1 for _ in output.iter_pending()))
        if ray:
            from ..jobs.cluster import score_on_ray

            results = score_on_ray(ray, self.doubt, methods, output.iter_pending())
        else:
            outcomes = self.engine.assess_unordered(output.iter_pending(), plan)
            results = ((index, outcome.added_fields) for index, outcome in outcomes)
        for index, added_fields in results:
            output.add(index, added_fields)
            self.progress.add_result(added_fields)
        return output.finish()

    def score_in_batches(
        self,
        methods: str | None,
        path: Path | None,
        requests_path: Path | None,
        reply_paths: list[Path],
    ) -> None:
        """Run one round: import `reply_paths`, score what is ready, and write `requests_path`."""
        from ..jobs.batch import get_batch_cache, run_batch_round
        from ..jobs.batch_files import RequestFiles, import_replies

        plan, cache = self.engine.make_plan(methods), get_batch_cache(self.engine)
        records, output, request_files = self._spool_records(path), None, None
        if path:
            validate_output_path(path, *reply_paths)
            output = self._open_output(path, records, plan)
        job_key = output.job if output else compute_job_keys(self.engine, plan, records)[0]
        if requests_path:
            validate_output_path(requests_path, self.file)
            protected_paths = [
                Path(self.file),
                *reply_paths,
                *([path, output.journal.path] if path and output else []),
            ]
            request_files = RequestFiles(requests_path, job_key, self.overwrite, protected_paths)
        if reply_paths:
            print_message(str(import_replies(reply_paths, job_key, cache)))
        total_count = sum(1 for _ in output.iter_pending()) if output else len(records)
        self._start_progress(total_count, show_bar=bool(output) or not sys.stdout.isatty())
        pending, waiting_count = output.iter_pending() if output else enumerate(records), 0
        with request_files or nullcontext():
            for index, outcome in run_batch_round(self.engine, plan, job_key, pending):
                if isinstance(outcome, list):
                    waiting_count += 1
                    if request_files:
                        request_files.add(outcome)
                    continue
                if output:
                    output.add(index, outcome.added_fields)
                else:
                    print_json_line(outcome.to_dict())
                self.progress.add_result(outcome.added_fields)
        for part in request_files.parts if request_files else ():
            print_message(f"{part.path}: {part.request_count:,} requests for {part.model}")
        if waiting_count:
            next_step = (
                "Give the batch's results to --batch-in"
                if request_files
                else "--batch-out writes them"
            )
            print_message(
                f"{waiting_count:,} records wait for the replies to more requests. {next_step}."
            )
            self._has_unwritten_requests = not request_files
        elif output:
            output.finish()

    def _print_results(self, plan: Plan, records: Iterable[object]) -> None:
        total_count = len(records) if isinstance(records, Spool) else None
        self._start_progress(total_count, show_bar=not sys.stdout.isatty())
        records = poll_in_background(records) if total_count is None else records
        for outcome in self.engine.assess_all(records, plan):
            print_json_line(outcome.to_dict())
            self.progress.add_result(outcome.added_fields)

    def _print_estimate(self, plan: Plan, records: Iterable[object]) -> None:
        from ..jobs.dry_run import estimate_requests

        print(estimate_requests(self.engine, plan, records))

    def evaluate(
        self,
        methods: str | None,
        path: Path | None,
        target: str,
        judge: str | None,
        repeats: int,
        sweep: bool,
    ) -> "Evaluation":
        from ..evaluation.evaluate import build_evaluation_plan, evaluate, peek_first_scored_record

        spool = self._spool_records(path)
        plan = build_evaluation_plan(
            self.engine, peek_first_scored_record(spool)[0], methods, target, sweep
        )
        output = self._open_output(path, spool, plan, "eval", judge) if path else None

        def record_result(index: int, added_fields: Row) -> None:
            self.progress.add_result(added_fields)
            if output:
                output.add(index, added_fields)
                if self.progress.finished_count == len(spool):  # Saved even if evaluation fails.
                    output.finish()

        self._start_progress(len(spool))
        # A sweep and repeats generate new samples, which a finished row would prevent.
        records = output.iter_rows() if output and repeats == 1 and not sweep else spool
        return evaluate(
            self.engine,
            records,
            methods or plan.method_names,
            target=target,
            judge=judge,
            repeats=repeats,
            sweep=sweep,
            on_result=record_result,
        )

    def calibrate(
        self, max_error: float, target: str | None, **options: Any
    ) -> tuple[Calibration, str]:
        """Return the calibration, and the target label that it was fitted to."""
        spool = self._spool_records(None)
        present_fields = {
            name for item in islice(spool, MAX_INSPECTED_RECORDS) for name in to_row(item)
        }
        has_only_ambiguity_labels = present_fields & LABEL_FIELDS == {"ambiguous"}
        target = target or ("ambiguous" if has_only_ambiguity_labels else "correct")
        options = {name: value for name, value in options.items() if value is not None}
        if target == "ambiguous" and options:
            raise SetupError(f"--{min(options)} is for `correct` labels, not `ambiguous` ones")
        unused_fields = ("id", "logprobs", "answer_logprobs", *UNUSED_FIELDS.get(target, ()))
        used_columns = [
            f"{name} (from {self.columns[name]})" if name in self.columns else name
            for name in Record.model_fields
            if name in present_fields and name not in unused_fields
        ]
        print(f"Columns used: {', '.join(used_columns) or 'none'}.", flush=True)
        self._start_progress(len(spool))
        options["on_result"] = lambda _, added_fields: self.progress.add_result(added_fields)
        return self.doubt.calibrate(spool, max_error, target=target, **options), target

"""The commands that operate on files, and the registration of all commands."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer
from typer.core import TyperCommand

from ..errors import SetupError
from .ask import ask_question
from .serve import start_service
from .shared_options import (
    JsonOption,
    MethodsOption,
    Options,
    add_shared_options,
    parse_assignments,
)
from .terminal_text import print_json_line

FileArgument = Annotated[
    str, Argument(help="JSON Lines, JSON, CSV, TSV, Parquet or xlsx; - for standard input.")
]
OutputOption = Annotated[
    Path | None,
    Option("--output", "-o", help="Write results here, by extension. A rerun resumes."),
]
ColumnOption = Annotated[
    list[str] | None,
    Option(metavar="FIELD=PATH", help="Read a field from elsewhere, as question=inputs.query."),
]
LimitOption = Annotated[
    int | None, Option(help="Only the first N records; with --seed, a random N.")
]
OverwriteOption = Annotated[
    bool, Option("--overwrite", help="Replace a file that is not this run's.")
]
JudgeOption = Annotated[
    str | None,
    Option(
        help="Decides `correct` from `references`: recall, exact, f1, final, json, code "
        "or llm. [default: by the answer's type]"
    ),
]


def score_file(
    options: Options,
    file: FileArgument,
    output: OutputOption = None,
    methods: MethodsOption = None,
    column: ColumnOption = None,
    limit: LimitOption = None,
    overwrite: OverwriteOption = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the requests.")] = False,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on a Ray cluster, or on `local`.")
    ] = None,
    batch_out: Annotated[
        Path | None,
        Option(help="Make no requests: write those still needed here, in OpenAI's Batch format."),
    ] = None,
    batch_in: Annotated[
        list[Path] | None,
        Option(help="Make no requests: resume from this file of a batch's results. Repeatable."),
    ] = None,
) -> None:
    """Score a file of records. By default each gets a risk and a verdict."""
    from .file_job import FileJob

    if (batch_out or batch_in) and (dry_run or ray):
        raise SetupError("--batch-out and --batch-in cannot be combined with --dry-run or --ray")
    with FileJob(options, file, parse_assignments("--column", column), limit, overwrite) as job:
        if batch_out or batch_in:
            job.score_in_batches(methods, output, batch_out, batch_in or [])
        else:
            job.score(methods, output, dry_run, ray)
    raise Exit(job.status)


def evaluate_file(
    options: Options,
    file: FileArgument,
    output: OutputOption = None,
    methods: MethodsOption = None,
    target: Annotated[str, Option(help="The label to find: correct or ambiguous.")] = "correct",
    judge: JudgeOption = None,
    repeats: Annotated[int, Option(help="The number of runs, each with new samples.")] = 1,
    sweep: Annotated[bool, Option("--sweep", help="Add the papers' ablations.")] = False,
    report: Annotated[Path | None, Option(help="Write an HTML report here.")] = None,
    json: JsonOption = False,
    column: ColumnOption = None,
    limit: LimitOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Compare methods on labelled records."""
    from .display import print_evaluation
    from .file_job import FileJob

    with FileJob(options, file, parse_assignments("--column", column), limit, overwrite) as job:
        if report:
            job.validate_overwrite(report, b'content="eigendoubt"', output)
        evaluation = job.evaluate(methods, output, target, judge, repeats, sweep)
    if json:
        print_json_line(evaluation.to_dict())
    else:
        print_evaluation(evaluation)
    if report:
        evaluation.report(report)
    raise Exit(job.status)


def calibrate_file(
    options: Options,
    file: FileArgument,
    output: Annotated[Path, Option("--output", "-o", help="The calibration's JSON file.")],
    max_error: Annotated[
        float, Option(help="The maximum error rate among the answers given.")
    ] = 0.1,
    target: Annotated[
        str | None,
        Option(
            help="The label to fit: correct or ambiguous. [default: correct, if the file has it]"
        ),
    ] = None,
    features: Annotated[
        str | None, Option(help="Also weigh the model's own opinion: p_true, verbalized or both.")
    ] = None,
    judge: JudgeOption = None,
    column: ColumnOption = None,
    limit: LimitOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Fit the risk to your labelled records, and certify a threshold."""
    from .display import print_calibration
    from .file_job import FileJob

    with FileJob(options, file, parse_assignments("--column", column), limit, overwrite) as job:
        job.validate_overwrite(output, b'"max_error"')
        calibration, target = job.calibrate(max_error, target, judge=judge, features=features)
    calibration.save(output)
    print_calibration(calibration, target, output)
    raise Exit(job.status)


def manage_cache(clear: Annotated[bool, Option("--clear", help="Delete it.")] = False) -> None:
    """Show the cache, or clear it. EIGENDOUBT_CACHE moves it."""
    from ..utils.cache import Cache, get_cache_path, get_prefix_cache_path

    path = get_cache_path()
    if clear and get_prefix_cache_path().exists():
        Cache(get_prefix_cache_path()).delete()
        print(f"Cleared {get_prefix_cache_path()}.")
    if not path.exists():
        print(f"There is no cache at {path}.")
        return
    cache = Cache(path)
    if clear:
        cache.delete()
        print(f"Cleared {path}.")
        return
    counts = cache.count_entries()
    cache.close()
    print(f"{path}: {path.stat().st_size / 2**20:,.1f} MiB of {cache.max_bytes >> 20:,} MiB")
    for entry_type, count in counts.items():
        print(f"{count:>12,}  {entry_type}")


class CommandWithMethodList(TyperCommand):
    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        from ..measures.catalog import DECISION_METHODS, PUBLISHED_MEASURES

        summaries = {
            name: measure.summary for name, measure in PUBLISHED_MEASURES.items()
        } | DECISION_METHODS
        with formatter.section("Methods"):
            formatter.write_dl(list(summaries.items()))


def register_commands(app: Typer) -> None:
    app.command("ask", cls=CommandWithMethodList)(add_shared_options(ask_question))
    app.command("score", cls=CommandWithMethodList)(add_shared_options(score_file))
    app.command("eval", cls=CommandWithMethodList)(add_shared_options(evaluate_file))
    app.command("calibrate")(add_shared_options(calibrate_file))
    app.command("serve")(add_shared_options(start_service))
    app.command("cache")(manage_cache)

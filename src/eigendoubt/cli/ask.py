"""The `ask` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..errors import SetupError
from ..utils.unicode import TEXT_ENCODING
from .shared_options import JsonOption, MethodsOption, Options
from .terminal_text import print_json_line


def ask_question(
    options: Options,
    question: Annotated[str, Argument(help="The question to put to the model.")],
    context: Annotated[str | None, Option(help="A passage, or earlier turns.")] = None,
    passage: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="What the answer should rest on. Repeatable."),
    ] = None,
    passage_file: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A passage, from a UTF-8 file. Repeatable.")
    ] = None,
    answer: Annotated[
        str | None, Option(help="Judge this answer, and not the model's own.")
    ] = None,
    methods: MethodsOption = None,
    json: JsonOption = False,
) -> None:
    """Ask one question, and get the answer with a verdict."""
    from tqdm import tqdm

    from ..client import Doubt
    from .display import print_details, print_verdict
    from .progress import show_status_line

    passages = [*(passage or ()), *map(_read_passage, passage_file or ())] or None
    # The papers' scores are slower than the verdict, so they only explain a doubtful verdict.
    explains_verdict = not (methods or passages or json or options.get("base_url"))
    methods = methods or ("risk" if passages else None if json else "risk,ambiguity")
    with (
        Doubt(**options) as doubt,
        show_status_line(lambda: doubt.engine.models.scheduler.activity),
    ):
        result = doubt.ask(
            question,
            context=context,
            passages=passages,
            answer=answer,
            methods=methods,
            on_verdict=None if json else tqdm.external_write_mode()(print_verdict),
        )
        if explains_verdict and result.verdict != "answer":
            split_methods = ",total,aleatoric,epistemic" if result.verdict == "clarify" else ""
            [rescored] = doubt.score([result], f"rsu,vne{split_methods}")
            result.scores = rescored.scores | result.scores
    if json:
        print_json_line(result.to_dict())
        return
    if not result.verdict:
        print_verdict(result)
    print_details(result)


def _read_passage(path: Path) -> str:
    try:
        return path.read_text(TEXT_ENCODING)
    except UnicodeError:
        raise SetupError(f"cannot read {path}: it is not valid UTF-8") from None

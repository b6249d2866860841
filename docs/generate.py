"""Write docs/options.md from the command's own options. `make docs` runs it."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args, get_type_hints

from typer.main import get_command

import eigendoubt
from eigendoubt.cli import app

OUTPUT_PATH = Path(__file__).with_name("options.md")
INTRODUCTION = """\
<!-- Generated from the code by `make docs`. Edit an option's help, not this page. -->
# Options

`eigendoubt COMMAND --help` prints the same, and lists the [methods](methods.md) that `--methods`
takes. In Python, the [shared options](#shared-options) are keywords of [`Doubt`](library.md)."""
PLACEHOLDERS = {int: "N", float: "NUMBER", Path: "FILE", list[Path]: "FILE"}
DEFAULT_IN_HELP = re.compile(r"\s*\[default: (.*)\]$")
CODE_IN_HELP = re.compile(r"(?<![`\w])(--[a-z][a-z-]+|EIGENDOUBT_[A-Z_]+|[\w-]+/\w+-[\w.-]+\w)")
ENVIRONMENT_VARIABLES = {
    "EIGENDOUBT_CACHE": "The cache's directory, or its SQLite file.",
    "EIGENDOUBT_CHECKER_KEY": "The API key sent to `--checker-base-url`.",
    "EIGENDOUBT_CLARIFIER_KEY": "The API key sent to `--clarifier-base-url`.",
    "EIGENDOUBT_MODEL_KEY": "The API key sent to `--base-url`.",
    "EIGENDOUBT_SERVE_KEY": "The API key that callers of `serve` must send.",
    "EIGENDOUBT_VERIFIER_KEY": "The API key sent to `--verifier-base-url`.",
    "OPENAI_API_KEY": "The key for an endpoint that has none above, if that endpoint is OpenAI's "
    "API or `OPENAI_BASE_URL`.",
    "OPENAI_BASE_URL": "One more address that may get `OPENAI_API_KEY`. It chooses no endpoint.",
}


def format_table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    escaped = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)


def format_usage(option: Any, annotation: Any) -> str:
    """Format an option or an argument as it is typed, such as `-o, --output FILE`."""
    if option.param_type_name == "argument":
        return option.name.upper()
    names = ", ".join(sorted(option.opts, key=len) + option.secondary_opts)
    if option.is_flag:
        return names
    value_type, *_ = get_args(annotation) or [annotation]  # The X of `X | None`.
    return f"{names} {option.metavar or PLACEHOLDERS.get(value_type, 'TEXT')}"


def build_option_row(option: Any, annotation: Any) -> list[str]:
    """Return an option's usage, help text and default."""
    help_text = option.help or ""
    if match := DEFAULT_IN_HELP.search(help_text):
        help_text, default = help_text[: match.start()], match[1]
    elif option.required:
        default = "required"
    else:
        default = "" if option.default is None or option.default is False else str(option.default)
    texts = (CODE_IN_HELP.sub(r"`\1`", text) for text in (help_text, default))
    return [f"`{format_usage(option, annotation)}`", *texts]


def format_options_table(command: Any, names: set[str]) -> str:
    annotations = get_type_hints(command.callback)
    rows = (
        build_option_row(option, annotations[option.name])
        for option in command.params
        if option.name in names
    )
    return format_table(["Option", "Meaning", "Default"], rows)


def format_variables_table() -> str:
    """Format each environment variable that the source names, with its description."""
    source = "".join(p.read_text("utf-8") for p in Path(eigendoubt.__file__).parent.rglob("*.py"))
    names = sorted(set(re.findall(r"\b(?:EIGENDOUBT|OPENAI)_[A-Z_]*[A-Z]\b", source)))
    if missing := [name for name in names if name not in ENVIRONMENT_VARIABLES]:
        raise LookupError(
            f"describe {', '.join(missing)} in ENVIRONMENT_VARIABLES, in docs/generate.py"
        )
    return format_table(
        ["Variable", "Meaning"], ([f"`{name}`", ENVIRONMENT_VARIABLES[name]] for name in names)
    )


def render_page() -> str:
    """Return the text of docs/options.md."""
    commands = get_command(app).commands
    option_names = {name: {option.name for option in c.params} for name, c in commands.items()}
    model_commands = [name for name in commands if "model" in option_names[name]]
    shared = set.intersection(*(option_names[name] for name in model_commands))
    parts = [INTRODUCTION]
    for name, command in commands.items():
        own_options = option_names[name] - shared if name in model_commands else option_names[name]
        summary = CODE_IN_HELP.sub(r"`\1`", command.help)
        parts += [f"## {name}", summary, format_options_table(command, own_options)]
    parts += [
        "## Shared options",
        f"These commands take them: {', '.join(f'`{name}`' for name in model_commands)}.",
        format_options_table(commands[model_commands[0]], shared),
        "## Environment variables",
        format_variables_table(),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_page(), "utf-8")

"""The options that the commands share, generated from the fields of `Settings`."""

import inspect
import json
from collections.abc import Callable
from dataclasses import Field, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ..errors import SetupError
from ..settings import Settings, format_flag

Options = dict[str, Any]  # The keyword arguments for `Doubt` that the user specified.
MethodsOption = Annotated[
    str | None, Option(metavar="A,B|all", help="From the list below, or your own module:function.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
CUSTOM_OPTIONS = {
    "set": Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="A method's parameter, such as rsu.alpha=1. Repeatable."),
    ],
    "extra_body": Annotated[
        str | None, Option(metavar="JSON", help="Further fields for each request to --base-url.")
    ],
    "header": Annotated[
        list[str] | None,
        Option(metavar="'NAME: VALUE'", help="A header for --base-url, kept secret. Repeatable."),
    ],
    "calibration": Annotated[Path | None, Option(help="A file from `eigendoubt calibrate`.")],
    "cache": Annotated[
        bool | None,
        Option(
            "--cache/--no-cache",
            help="Keep samples and evidence. [default: on for commands that read a file]",
        ),
    ],
}


def parse_assignments(flag: str, values: list[str] | None) -> dict[str, str]:
    """Parse the NAME=VALUE arguments of the repeatable option `flag`."""
    if invalid_values := [value for value in values or () if "=" not in value]:
        raise SetupError(f"{flag} takes NAME=VALUE, not {invalid_values[0]!r}")
    return {name.strip(): value for name, value in (item.split("=", 1) for item in values or ())}


def _build_annotation(setting: Field[Any]) -> Any:
    """Return the Typer annotation of a setting. An option that is not specified is None."""
    help_text, value_type = setting.metadata["help"], setting.type
    if setting.default is False:  # A plain flag, which needs neither a negation nor a default.
        return Annotated[bool | None, Option(format_flag(setting.name), help=help_text)]
    if setting.default is not None:
        help_text += f" [default: {setting.default}]"
    return Annotated[value_type | None, Option(help=help_text)]  # type: ignore[operator]


def _parse_extra_body(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise SetupError('--extra-body must be a JSON object, such as {"top_k": 0}')
    return value


def _parse_headers(lines: list[str]) -> dict[str, str]:
    if not all(":" in line for line in lines):  # The line may be a secret, so it is not quoted.
        raise SetupError("--header takes 'NAME: VALUE'")
    return {name.strip(): value.strip() for name, value in (line.split(":", 1) for line in lines)}


def add_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Expand the first parameter of `command` into the shared options; it receives `Options`."""
    settings = [setting for setting in fields(Settings) if "help" in setting.metadata]
    annotations = {setting.name: _build_annotation(setting) for setting in settings}
    annotations |= CUSTOM_OPTIONS

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        options = {
            name: value for name in annotations if (value := arguments.pop(name)) is not None
        }
        if params := parse_assignments("--set", options.pop("set", None)):
            options["params"] = params
        if header_lines := options.pop("header", None):
            options["headers"] = _parse_headers(header_lines)
        if "extra_body" in options:
            options["extra_body"] = _parse_extra_body(options["extra_body"])
        command(options, **arguments)

    parameters = list(inspect.signature(command).parameters.values())[1:] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in annotations.items()
    ]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command

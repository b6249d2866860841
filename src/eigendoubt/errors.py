"""User-facing errors."""

from importlib.util import find_spec


class DoubtError(Exception):
    """A failure whose message names its cause. In a run, only one record fails."""


class SetupError(DoubtError):
    """An invalid option, file, model or key. No record could succeed, so it ends a run."""


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise SetupError(f"this needs the {extra} extra: in a clone, pip install '.[{extra}]'")


def summarize_error(error: BaseException) -> str:
    """Return the first line of the message, or else the name of the exception type."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]

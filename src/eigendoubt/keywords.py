"""Validating the keyword arguments of `Doubt` and `Doubt.ask`."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from .errors import SetupError
from .schema.record import ANSWER_COLUMN_PATTERN, PASSAGE_FIELDS, Record
from .schema.result import RESULT_FIELDS
from .settings import Settings

SETTING_NAMES = [item.name for item in fields(Settings)]
OPTION_NAMES = [*SETTING_NAMES, "calibration", "cache"]
FIELD_NAMES = [*Record.model_fields, *PASSAGE_FIELDS, *RESULT_FIELDS]
CUSTOM_FIELD_HINT = "To keep a field of your own by that name, give the record to score()"


def reject_unknown_options(names: Iterable[str]) -> None:
    """Raise `SetupError` for the first of `names`, with a spelling suggestion."""
    for name in names:
        intended = _correct_spelling(name, OPTION_NAMES)
        hint = f". Did you mean {intended!r}?" if intended else ""
        raise SetupError(f"Doubt has no option {name!r}{hint}")


def validate_field_names(record: Mapping[str, Any]) -> None:
    """Raise `SetupError` for a key that is a setting or a typo. Other keys pass through."""
    for name, value in record.items():
        if name in FIELD_NAMES and not (name == "samples" and isinstance(value, int)):
            continue
        candidates = [*FIELD_NAMES, "methods", *OPTION_NAMES]
        intended = name if name in OPTION_NAMES else _correct_spelling(name, candidates)
        has_texts = "answer" in record or "samples" in record
        if not intended and not has_texts and ANSWER_COLUMN_PATTERN.fullmatch(name):
            intended = "answer"  # Otherwise a model would be loaded to generate another answer.
        if intended in OPTION_NAMES and (intended == name or intended not in FIELD_NAMES):
            raise SetupError(
                f"{intended} is a setting: give it as Doubt({intended}=...). {CUSTOM_FIELD_HINT}"
            )
        if intended:
            raise SetupError(
                f"ask has no keyword {name!r}. Did you mean {intended!r}? {CUSTOM_FIELD_HINT}"
            )


def _correct_spelling(name: str, candidates: Iterable[str]) -> str | None:
    """Return the closest candidate within edit distance 1, or 2 if it is long; otherwise None."""
    from rapidfuzz.distance import OSA

    matches = [
        (distance, candidate)
        for candidate in candidates
        if candidate not in RESULT_FIELDS
        and (distance := OSA.distance(name.lower(), candidate)) <= min(2, len(candidate) // 5)
    ]
    return min(matches)[1] if matches else None

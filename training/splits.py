"""The split of the public data files into development rows and held-out rows."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from eigendoubt import read
from eigendoubt.utils.digest import compute_digest

# In these files of recorded/, the first N rows are held out.
HELD_OUT_ROW_COUNTS = {"llama2-triviaqa": 600, "gpt35-nq": 250, "smollm2-triviaqa": 600}
QUESTION_FILES = ("AmbigQA", "AmbigInst", "TriviaQA", "OpenNQ")  # Entirely held out.
DEVELOPMENT_FRACTION = 0.4  # Of the other files.


def normalize_question(question: str) -> str:
    return re.sub(r"\W+", "", question.lower())


def load_rows(path: Path) -> list[dict]:
    """Return the rows of `path`. An unreadable row is an error, since it would shift the split."""
    rows = []
    for index, row in enumerate(read(path)):
        if not isinstance(row, dict):
            raise ValueError(f"{path}: row {index + 1} is not an object: {row!r:.200}")
        rows.append(row)
    return rows


def load_recorded_rows(data_directory: Path, name: str) -> list[dict]:
    return load_rows(data_directory / "recorded" / f"{name}.jsonl")


@cache
def load_held_out_questions(data_directory: Path) -> set[str]:
    """Return the normalised questions that are held out in every file of recorded/."""
    rows = []
    for name, count in HELD_OUT_ROW_COUNTS.items():
        rows += load_recorded_rows(data_directory, name)[:count]
    for name in QUESTION_FILES:
        rows += load_rows(data_directory / "questions" / f"{name}.json")
    return {normalize_question(row["question"]) for row in rows}


def exclude_held_out_questions(data_directory: Path, rows: Iterable[dict]) -> list[dict]:
    held_out = load_held_out_questions(data_directory)
    return [row for row in rows if normalize_question(row["question"]) not in held_out]


def _is_development(data_directory: Path, name: str, row: dict) -> bool:
    """Rows with the same question or `group` are in the same split, in every file."""
    question = normalize_question(row["question"])
    if name.startswith("recorded/") and question in load_held_out_questions(data_directory):
        return False
    if name.removeprefix("recorded/") in HELD_OUT_ROW_COUNTS:
        return True
    key = row.get("group") or (row["id"] if "wikibio" in name else question)
    return compute_digest(key)[0] < 256 * DEVELOPMENT_FRACTION


def load_development_rows(data_directory: Path, name: str) -> list[dict]:
    """Return the rows of a file, such as "grounding/q2", that may be used for fitting."""
    rows = load_rows(data_directory / f"{name}.jsonl")
    return [row for row in rows if _is_development(data_directory, name, row)]


def load_held_out_rows(data_directory: Path, name: str) -> list[dict]:
    """Return the other rows of the file, which are used only for reporting."""
    rows = load_rows(data_directory / f"{name}.jsonl")
    return [row for row in rows if not _is_development(data_directory, name, row)]


def select_evenly(rows: list[dict], count: int | None) -> list[dict]:
    """Return at most `count` evenly spaced rows, or all of them if `count` is None."""
    if count is None or count >= len(rows):
        return rows
    return [rows[index * len(rows) // count] for index in range(count)]

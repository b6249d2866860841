"""The --log file: each assessed or gated exchange, as a result that `eval` and `calibrate` read."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from .. import limits
from ..errors import SetupError
from ..schema.messages import extract_text
from ..schema.record import Row, count_characters
from ..schema.source import Source
from ..utils.json_text import encode_json

logger = logging.getLogger("eigendoubt")


class ExchangeLog:
    """Appends rows from a dedicated thread. It reopens the file per row, to allow log rotation."""

    def __init__(self, path: Path) -> None:
        self.path, self._is_failing = path, False
        try:
            self._open_file().close()
        except OSError as error:
            raise SetupError(f"cannot write the log {path}: {error.strerror}") from None
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="log")

    def _open_file(self) -> BinaryIO:
        # The file contains users' prompts, so only its owner may read it.
        return open(self.path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600))

    def append(self, row: Row) -> None:
        self._executor.submit(self._write_row, row)

    def _write_row(self, row: Row) -> None:
        try:
            with self._open_file() as file:
                file.seek(max(0, file.tell() - 1))
                has_partial_line = file.read(1) not in (b"", b"\n")  # After a crash or a full disk.
                file.write(b"\n" * has_partial_line + encode_json(_fit_record_limits(row)) + b"\n")
            self._is_failing = False
        except OSError as error:
            if not self._is_failing:
                logger.warning("cannot write the log %s: %s", self.path, error.strerror)
            self._is_failing = True

    def close(self) -> None:
        self._executor.shutdown()


def _fit_record_limits(row: Row) -> Row:
    """Return `row` without images or oversized reasoning, so that it can be read as a record."""
    messages = [
        turn | {"content": extract_text(turn)} if isinstance(turn.get("content"), list) else turn
        for turn in row["messages"]
    ]
    answer = row["answer"]
    if count_characters(answer) > limits.MAX_ANSWER_CHARACTERS:
        prose = Source(answer).prose
        answer = answer | {"content": prose} if isinstance(answer, dict) else prose
    return row | {"messages": messages, "answer": answer}

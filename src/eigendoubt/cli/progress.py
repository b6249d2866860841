"""Progress on standard error: a bar on a terminal, and periodic lines otherwise.

It uses tqdm, as the hub's downloads do, so that their bars do not overwrite each other.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from tqdm import tqdm

from ..schema.record import Row
from .terminal_text import sanitize_text

LOG_INTERVAL_SECONDS = 30
REFRESH_INTERVAL_SECONDS = 0.2
BAR_WIDTH = 20


def print_message(message: str) -> None:
    tqdm.write(sanitize_text(message), sys.stderr)


@contextmanager
def show_status_line(get_text: Callable[[], str]) -> Iterator[None]:
    """On a terminal, display `get_text()` and refresh it until the block exits."""
    stop_event = threading.Event()
    with tqdm(bar_format="{elapsed} {desc}", leave=False, disable=None) as line:

        def refresh_line() -> None:
            while not line.disable and not stop_event.wait(REFRESH_INTERVAL_SECONDS):
                line.set_description_str(get_text())

        threading.Thread(target=refresh_line, daemon=True).start()
        try:
            yield
        finally:
            stop_event.set()


class Progress:
    def __init__(self) -> None:
        self.finished_count = self.failed_count = self.token_count = self.cached_count = 0
        self.total_count: int | None = None
        self._first_error: str | None = None
        self._start_time = self._last_log_time = time.monotonic()

    def start(self, total_count: int | None) -> None:
        self.total_count, self._start_time = total_count, time.monotonic()

    def add_result(self, result: Row) -> None:
        self.finished_count += 1
        self.token_count += sum(result["run"].get("tokens", {}).values())
        self.cached_count += result["run"].get("cached", 0)
        if "error" in result:
            self.failed_count += 1
            self._first_error = self._first_error or result["error"]
        now = time.monotonic()
        if now - self._last_log_time > LOG_INTERVAL_SECONDS and not sys.stderr.isatty():
            self._last_log_time = now
            print_message(self.format_counts())

    def format_bar(self) -> str:
        width = BAR_WIDTH * self.finished_count // self.total_count if self.total_count else 0
        return f"{'█' * width:·<{BAR_WIDTH}} {self.format_counts()}"

    def format_counts(self) -> str:
        finished_count, total_count = self.finished_count, self.total_count
        rate = finished_count / max(time.monotonic() - self._start_time, 1e-9)
        denominator = f"/{total_count:,}" if total_count else ""
        parts = [f"{finished_count:,}{denominator} records", f"{rate:,.2f}/s"]
        if rate and total_count and finished_count < total_count:
            parts.append(f"{timedelta(seconds=round((total_count - finished_count) / rate))} left")
        if self.cached_count:
            parts.append(f"{self.cached_count:,} cached replies")
        return ", ".join([*parts, f"{self.failed_count:,} failed", f"{self.token_count:,} tokens"])

    def print_summary(self) -> None:
        if self.finished_count:
            print_message(self.format_counts())
        if self._first_error:
            print_message(f"The first failure: {self._first_error}")

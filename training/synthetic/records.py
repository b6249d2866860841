"""Mix the task families into one stream of records."""

import re
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

from . import conditions, lookups, procedures, quantities, relations, tool_results
from .drafts import Draft, build_record
from .tables import render_table, sample_table
from .vocabulary import DOMAINS
from .writer import MAX_PASSAGE_WORDS, Writer

# Task name, draft function and sampling weight.
_GENERATORS: list[tuple[str, Callable[[Writer], Draft], int]] = [
    ("tables", lookups.draft_table, 22),
    ("tools", lookups.draft_json_lookup, 10),
    ("tools", tool_results.draft_update, 3),
    ("tools", tool_results.draft_actions, 4),
    ("tools", tool_results.draft_hours, 3),
    ("conditions", conditions.draft_rule, 14),
    ("conditions", conditions.draft_tiers, 4),
    ("procedures", procedures.draft_procedure, 8),
    ("quantities", quantities.draft_notation, 9),
    ("quantities", quantities.draft_purchase, 4),
    ("quantities", quantities.draft_time_step, 3),
    ("absence", lookups.draft_absence, 8),
    ("relations", relations.draft_relation, 6),
    ("relations", relations.draft_trend, 2),
]


def _add_distractor(writer: Writer, draft: Draft) -> None:
    """Insert an unrelated passage, unless the question refers to the entities as a set."""
    if re.search(r"which|how many|cheapest|most expensive", draft.question, re.IGNORECASE):
        return
    table = sample_table(writer, writer.choice(DOMAINS))
    source = " ".join(draft.passages).lower()
    if not any(name.lower().removeprefix("the ") in source for name in table.names):
        draft.passages.insert(writer.choice([0, len(draft.passages)]), render_table(writer, table))


def generate_records(count: int, seed: int) -> Iterator[dict[str, Any]]:
    """Yield `count` records, deterministically for `seed`; about half have no error.

    A record has the keys question, passages, answer, task, correct and errors. Each error is
    [start, end, "contradicted" or "unsupported"]: the offsets in the answer of one whole sentence
    or table row.
    """
    seed_generator = Random(seed)
    weights = [weight for _, _, weight in _GENERATORS]
    while count > 0:
        writer = Writer(seed_generator.getrandbits(64))
        task, create_draft, _ = writer.choices(_GENERATORS, weights)[0]
        draft = create_draft(writer)
        if writer.draw_boolean(0.15):
            _add_distractor(writer, draft)
        if all(len(passage.split()) <= MAX_PASSAGE_WORDS for passage in draft.passages):
            yield build_record(writer, draft, task)
            count -= 1

"""Fitting a question, sources and an answer into the token budgets of one checker pass."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, zip_longest
from typing import NamedTuple

import regex

from ..text.words import extract_words

# About one match for each token of the default tokenizers.
TOKEN = regex.compile(r"[A-Za-z]{1,8}|\d{1,2}|[\p{Han}\p{Hangul}]|\w{1,4}|\S")
# A sentence, line or JSON object, cut at 400 characters.
CHUNK = regex.compile(r"\S.{0,400}?(?:[.!?][\"')]?(?=\s+\P{Ll})|[。！？।]|\},|(?=\n)|$)|\S.{0,400}")
MAX_POSTINGS = 200  # A word in more chunks than this identifies none of them.
MAX_RANKED_CHUNKS = 40


class Budget(NamedTuple):
    """Estimated tokens for each part of a pass."""

    question: int
    source: int
    answer: int


TRAINED_BUDGET = Budget(question=250, source=1400, answer=450)


class Chunk(NamedTuple):
    source_index: int
    text: str
    separator: str  # The whitespace before it.


def estimate_tokens(text: str) -> int:
    return len(TOKEN.findall(text))


def shorten_question(question: str, budget: int) -> str:
    """Keep the start and the end of a long question, where instructions and the last turn stand."""
    if len(question) > 20 * budget:
        question = f"{question[: 10 * budget]} … {question[-10 * budget :]}"
    tokens = list(TOKEN.finditer(question))
    if len(tokens) <= budget:
        return question
    head_end, tail_start = tokens[budget // 4].start(), tokens[-3 * budget // 4].start()
    return f"{question[:head_end]}… {question[tail_start:]}"


def split_windows(segments: Sequence[str], budget: int) -> Iterator[range]:
    """Yield consecutive index ranges of about equal size, each within `budget` where possible."""
    sizes = [estimate_tokens(segment) + 1 for segment in segments]
    target = sum(sizes) / max(1, math.ceil(sum(sizes) / budget))
    start = total = 0
    for index, size in enumerate(sizes):
        if total and (total >= target or total + size > budget):
            yield range(start, index)
            start, total = index, 0
        total += size
    if segments:
        yield range(start, len(segments))


class Evidence:
    """Texts that are read together, with a word index over their chunks."""

    def __init__(self, texts: Sequence[str], labels: Sequence[str] | None = None) -> None:
        """`labels` precede the texts; by default several texts are numbered from 1."""
        self.texts = texts
        labels = labels or ([str(n + 1) for n in range(len(texts))] if len(texts) > 1 else [])
        self.prefixes = [f"[{label}] " for label in labels] or [""] * len(texts)
        self.full_text = "\n".join(p + t for p, t in zip(self.prefixes, texts, strict=True))
        self.token_count = estimate_tokens(self.full_text)

    @cached_property
    def chunks(self) -> list[Chunk]:
        chunks = []
        for index, text in enumerate(self.texts):
            end = 0
            for match in CHUNK.finditer(text):
                chunks.append(Chunk(index, match[0], text[end : match.start()][:2]))
                end = match.end()
        return chunks

    @cached_property
    def postings(self) -> dict[str, list[int]]:
        """The indices of the chunks that contain each word stem."""
        postings = defaultdict(list)
        for index, chunk in enumerate(self.chunks):
            for stem in extract_words(chunk.text).weights:
                postings[stem].append(index)
        return dict(postings)

    def rank_chunks(self, segment: str, question: str, count: int) -> list[int]:
        """Return the indices of the `count` chunks that share most rare words with `segment`."""
        question_weights = {
            stem: 0.3 * w for stem, w in extract_words(question[-400:]).weights.items()
        }
        scores: dict[int, float] = defaultdict(float)
        for stem, weight in {**question_weights, **extract_words(segment).weights}.items():
            indices = self.postings.get(stem, [])
            for index in indices[:MAX_POSTINGS]:
                scores[index] += weight * math.log(1 + len(self.chunks) / len(indices))
        return heapq.nlargest(count, scores, key=lambda index: (scores[index], -index))

    def find_closest_chunk(self, segment: str, question: str) -> Chunk:
        return self.chunks[next(iter(self.rank_chunks(segment, question, 1)), 0)]

    def select(self, segments: Sequence[str], question: str, budget: int) -> str:
        """Return the whole text if it fits `budget`, or else the chunks that bear on `segments`."""
        if self.token_count <= budget:
            return self.full_text
        rankings = [self.rank_chunks(s, question, MAX_RANKED_CHUNKS) for s in segments]
        ranks = [[i for i in rank if i is not None] for rank in zip_longest(*rankings)]
        neighbours = [i + step for rank in ranks[:2] for i in rank for step in (1, -1)]
        candidates = chain(*ranks[:2], [0], neighbours, *ranks[2:], range(budget))
        selected: set[int] = set()
        for index in candidates:
            if 0 <= index < len(self.chunks) and index not in selected:
                size = estimate_tokens(self.chunks[index].text) + 1
                if size > budget and budget < 40:
                    break
                if size <= budget or not selected:
                    selected.add(index)
                    budget -= size
        return self._join_chunks(sorted(selected))

    def _join_chunks(self, indices: Sequence[int]) -> str:
        parts, previous = [], None
        for index in indices:
            chunk = self.chunks[index]
            if previous is None or self.chunks[previous].source_index != chunk.source_index:
                parts.append(f"\n{self.prefixes[chunk.source_index]}")
            else:
                parts.append(chunk.separator if index == previous + 1 else "\n…\n")
            parts.append(chunk.text)
            previous = index
        return "".join(parts).lstrip()

"""Stand-ins that follow the public protocols, for tests that are not about any real model."""

import random
import re
import zlib

import numpy as np

from eigendoubt.models.local.checker import ROW_WIDTH
from eigendoubt.schema.check import Role

REFUSAL = re.compile(r"(?i)i (do not|don't) know|i (cannot|can't) |no information|not sure")
SMALL_TALK = re.compile(r"(?i)\W*(hello|hi|thanks|you're welcome|how can i help|here is)\b")


class Embedder:
    identity = "hashed"

    def __init__(self):
        self.seen = []

    def embed(self, texts):
        self.seen += texts
        return [
            np.random.default_rng(zlib.crc32(t.lower().encode())).normal(size=64) for t in texts
        ]


class Entailer:
    """Texts entail each other if they differ only in case, and are otherwise neutral."""

    identity = "caseless"

    def __init__(self):
        self.seen = []

    def entail(self, pairs):
        self.seen += pairs
        return [[-4, -4, 6] if a.lower() == b.lower() else [-2, 4, -4] for a, b in pairs]


class Checker:
    """Stands in for the trained checker.

    A source supports a segment whose words it has, and contradicts one whose words it lacks if it
    is a few words long or has another number. `seen` records the requests.
    """

    identity = "word-matching"

    def __init__(self, english=True, device=None):
        self.seen = []

    def check(self, requests):
        self.seen += requests
        return [
            [value for text in request.segments for value in self._score(request, text)]
            for request in requests
        ]

    def _score(self, request, segment):
        role, source_role = get_role(segment), get_role(request.source)
        words, source_words = get_words(segment), get_words(request.source)
        question_words = get_words(request.question)
        if role is Role.REFUSAL:
            is_relevant = len(source_words) <= 4 or len(question_words & source_words) > 2
            contradicts = bool(source_words) and source_role is Role.CLAIM and is_relevant
            supports = not contradicts
        else:
            missing = words - source_words - (question_words if words & source_words else set())
            supports = role is Role.NO_CLAIM or not missing
            has_other_number = any(map(str.isdigit, missing)) and re.search(r"\d", request.source)
            is_rival = source_role is Role.CLAIM and (len(source_words) <= 4 or has_other_number)
            contradicts = not supports and bool(source_words and is_rival)
        row = [0.999 if supports else 0.001, 0.998 * contradicts, role]
        return row + [0] * (ROW_WIDTH - len(row))


def get_role(text):
    if REFUSAL.search(text):
        return Role.REFUSAL
    return Role.NO_CLAIM if SMALL_TALK.match(text) else Role.CLAIM


def get_words(text):
    return set(re.findall(r"\w+", text.lower()))


class Sampler:
    """`reply(request, place)` gives each text."""

    def __init__(self, reply, identity="scripted"):
        self.reply, self.identity, self.seen = reply, identity, []

    def sample(self, requests):
        self.seen += requests
        return [[self.reply(r, r.first + i) for i in range(r.count)] for r in requests]


def labelled_records(count, seed=0):
    """An answer is right about as often as its samples repeat it."""
    rng = random.Random(seed)
    rows = []
    for number in range(count):
        sure = rng.choice([0.1, 0.5, 0.99, 0.99])
        samples = [
            "Oslo" if rng.random() < sure else rng.choice(["Rome", "Lima", "Bern", "Kyiv"])
            for _ in range(10)
        ]
        question = f"Which city is number {seed}-{number}?"
        rows.append({"question": question, "answer": "Oslo", "samples": samples})
        rows[-1]["correct"] = rng.random() < sure
    return rows

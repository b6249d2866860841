"""Expand templates and invent names from one random number generator."""

import json
import re
from collections.abc import Sequence
from random import Random
from typing import Any

from .vocabulary import PHRASES

MIN_PASSAGE_WORDS = 40
MAX_PASSAGE_WORDS = 250

_ONSETS = "b br c d dr f g gl h j k l m n p qu r s sh st t th tr v w z".split()
_VOWELS = "a e i o u a e o ai ea".split()
_CODAS = "l n r s m x nd rt ll th v".split()
_FIRST_NAMES = """Ana Ben Chen Dara Elif Femi Greta Hugo Imani Jonas Keiko Luis Maya Nikhil Olga
Pavel Rosa Samir Tess Umar Vera Will Yara Zoltan""".split()
_CURRENCIES = [("$", "USD", "dollars"), ("£", "GBP", "pounds"), ("€", "EUR", "euros")]


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def join_items(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]


def format_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def format_header(cells: Sequence[str]) -> str:
    return f"{format_row([capitalize_first(cell) for cell in cells])}\n|{'---|' * len(cells)}"


class Writer(Random):
    """The random state and the currency of one record."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.currency = self.choice(_CURRENCIES)

    def draw_boolean(self, probability: float = 0.5) -> bool:
        return self.random() < probability

    def draw_other(self, values: Sequence[int], excluded: int, sample_count: int = 1) -> int:
        """Return the nearest to `excluded` of `sample_count` other random `values`."""
        candidates: list[int] = []
        while len(candidates) < sample_count:
            if (candidate := self.choice(values)) != excluded:
                candidates.append(candidate)
        return min(candidates, key=lambda value: abs(value - excluded))

    def invent_word(self) -> str:
        syllable_count = self.choice([1, 2, 2])
        stem = "".join(self.choice(_ONSETS) + self.choice(_VOWELS) for _ in range(syllable_count))
        return (stem + self.choice(_CODAS)).capitalize()

    def invent_names(self, template: str, count: int) -> list[str]:
        names: list[str] = []
        while len(names) < count:
            name = self.expand_template(template)
            if not any(name in other or other in name for other in names):
                names.append(name)
        return names

    def _invent_parameter(self, name: str) -> str:
        return {
            "word": self.invent_word,
            "person": lambda: f"{self.choice(_FIRST_NAMES)} {self.invent_word()}",
            "number": lambda: str(self.randint(2, 99)),
            "code": lambda: f"{self.choice('ABDKMRTX')}{self.randint(100, 9999)}",
        }[name]()

    def expand_template(self, template: str, /, **parameters: object) -> str:
        text = f"<{template}>"
        while "<" in text:
            text = re.sub(r"<([^<>]*)>", lambda match: self.choice(match[1].split("|")), text)
        text = re.sub(
            r"\{(\w+)\}",
            lambda match: (
                str(parameters[match[1]])
                if match[1] in parameters
                else self._invent_parameter(match[1])
            ),
            text,
        )
        return re.sub(r"\b([Aa])~ (?=[aeioAEIO])", r"\1n ", text).replace("~ ", " ")

    def write_phrase(self, key: str, /, **parameters: object) -> str:
        return self.expand_template(PHRASES[key], **parameters)

    def write_sentence(self, key: str, /, **parameters: object) -> str:
        return capitalize_first(self.write_phrase(key, **parameters))

    def pad_passage(self, text: str) -> str:
        """Surround `text` with neutral sentences until it has MIN_PASSAGE_WORDS words."""
        separator = "\n" if "\n" in text else " "
        while len(text.split()) < MIN_PASSAGE_WORDS:
            filler = self.write_sentence("filler")
            if filler[:12] not in text:
                text = separator.join([filler, text] if self.draw_boolean(0.3) else [text, filler])
        return text

    def write_tool_result(self, tool: str, payload: dict[str, Any]) -> str:
        """Serialize `payload`, with metadata fields until it has MIN_PASSAGE_WORDS words."""
        keys = "request_id trace_id session shard tenant client worker etag cursor source".split()
        keys += "schema gateway span_id correlation_id instance channel revision origin".split()
        self.shuffle(keys)
        indent = self.choice([None, None, 1, 2])
        metadata: dict[str, str] = {}
        text = json.dumps(payload, indent=indent, ensure_ascii=False)
        while len(text.split()) < MIN_PASSAGE_WORDS:
            metadata[keys.pop()] = self.expand_template("{code}|{word}-{number}").lower()
            text = json.dumps({**payload, "meta": metadata}, indent=indent, ensure_ascii=False)
        return self.write_phrase("tool_prefix", tool=tool) + text

"""Weighted word stems in any script, for retrieval and features. They never prove agreement."""

import unicodedata
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
TOKEN = regex.compile(
    r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)++|https?://[^\s)]*[\w/]"
    r"|(?:(?<![\w)%°])[-–](?=\.?\d))?(?:\d++(?:[.,:]\d++)*+|(?<![\w.])\.\d++)"
    rf"|[{UNSPACED}]|[\p{{L}}\p{{M}}_--[{UNSPACED}]]++(?:\+\+?(?!\w)|[#♯♭]|(?<=\b[ABO]{{1,2}})-(?!\w))?"
    r"|(?<=\d)[-–/*](?=\d)|(?<=[\w)] )[-/*](?= (?:[\d(]|\w\b))|!=|[\p{Sm}\p{Sc}%°^]",
    regex.V1,
)
ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{Mn}++")
DOTTED_ABBREVIATION = regex.compile(r"\b(?:\p{Lu}\.){2,}|\b[ap]\.m\.")
IDEOGRAPH = regex.compile(rf"[{UNSPACED}]")
STEM_LENGTH = 6
# Short words have low weight in any language. These English ones have low weight at any length.
STOP_WORDS = frozenset(
    "with from were been being this that these those they their them your whom whose which "
    "what when where does done have having will would could should there here also then than "
    "such into about while very just however known called named answer approximately around "
    "actually think believe the and but are was its she his her him you our who why how did "
    "has had can for".split()
)


Weights = Mapping[str, float]  # The informativeness of each stem, from 0 to 1.


@dataclass(frozen=True)
class Words:
    tokens: tuple[str, ...]  # Without case or accents.
    weights: Weights
    name_stems: frozenset[str]  # Of numbers, and of capitalized words inside a sentence.

    def get_novel_weights(self, question: "Words") -> Weights:
        """Return the weights of the stems that `question` lacks; all, if it lacks too few."""
        novel = {stem: w for stem, w in self.weights.items() if stem not in question.weights}
        return novel if sum(novel.values()) >= 0.3 else self.weights


def extract_words(text: str) -> Words:
    return _extract_words_cached(text) if len(text) < 500 else _extract_words(text)


def _extract_words(text: str) -> Words:
    text = DOTTED_ABBREVIATION.sub(lambda match: match[0].replace(".", ""), text)
    tokens, weights, name_stems = list[str](), dict[str, float](), set[str]()
    for index, match in enumerate(TOKEN.finditer(text)):
        token = _normalize_token(match[0])
        stem = _get_stem(token)
        # A label before a colon is capitalized whether or not it is a name.
        is_capitalized = index and match[0][0].isupper() and not text.startswith(":", match.end())
        if token[-1].isdigit() or (is_capitalized and token not in STOP_WORDS):
            name_stems.add(stem)
        weights[stem] = 1.0 if stem in name_stems else _get_weight(token)
        tokens.append(token)
    return Words(tuple(tokens), weights, frozenset(name_stems))


_extract_words_cached = lru_cache(2048)(_extract_words)


def _normalize_token(token: str) -> str:
    """Return `token` without case or accents, and with ASCII digits."""
    if token.isascii():
        return token.lower()
    folded = ACCENT.sub("", unicodedata.normalize("NFKD", token.replace("–", "-"))).casefold()
    composed = unicodedata.normalize("NFC", folded)
    return "".join(str(unicodedata.decimal(c, c)) for c in composed) or token


def _get_stem(token: str) -> str:
    """Return the first `STEM_LENGTH` letters of `token`, without a plural s."""
    if token[-1].isdigit():
        return token.replace(",", "")
    return token.removesuffix("s")[:STEM_LENGTH] if len(token) > 3 and token.isalpha() else token


def _get_weight(token: str) -> float:
    if token in STOP_WORDS:
        return 0.02
    if IDEOGRAPH.match(token):
        return 0.1 if "\u3040" <= token <= "\u309f" else 0.5  # Hiragana is mostly grammar.
    if len(token) <= 2 and token.isascii() and token.isalpha():
        return 0.05
    return 0.6 if len(token) == 3 else 1.0


def compute_coverage(weights: Weights, stems: Container[str]) -> float:
    """Return the fraction of the total of `weights` whose stems are in `stems`."""
    total = sum(weights.values())
    return (
        sum(weight for stem, weight in weights.items() if stem in stems) / total if total else 0.0
    )


def compute_overlap(first: Weights, second: Weights) -> float:
    """Return the mean of the weighted overlap coefficient and Jaccard index, from 0 to 1."""
    shared = sum(min(first[stem], second[stem]) for stem in first.keys() & second.keys())
    totals = sum(first.values()), sum(second.values())
    return (shared / min(totals) + shared / (sum(totals) - shared)) / 2 if shared else 0.0


def extract_novel_weights(question: str, texts: Iterable[str]) -> list[Weights]:
    """Return for each text the weights of the stems that it adds to `question`."""
    question_words, texts = extract_words(question), list(texts)
    by_text = {text: extract_words(text).get_novel_weights(question_words) for text in set(texts)}
    return [by_text[text] for text in texts]


def find_central_index(text_weights: Sequence[Weights]) -> int:
    """Return the index of the text whose stems the other texts share most."""
    frequencies: dict[str, float] = {}
    for weights in text_weights:
        for stem in weights:
            frequencies[stem] = frequencies.get(stem, 0) + 1 / len(text_weights)
    majority = {stem: frequency for stem, frequency in frequencies.items() if frequency >= 0.5}

    def compute_centrality(index: int) -> tuple[float, float]:
        weights = text_weights[index]
        total = sum(weights.values()) or 1
        mean = sum(weight * frequencies[stem] for stem, weight in weights.items()) / total
        return round(mean + compute_coverage(majority, weights), 9), mean

    return max(range(len(text_weights)), key=compute_centrality)

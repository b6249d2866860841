"""Language identification, which selects the models that check a record."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import regex

from ..utils.unicode import replace_surrogates

ENGLISH = "en"
MAX_INSPECTED_CHARACTERS = 400
# Short texts match many languages, so another one must be this many times more probable.
MIN_ODDS_AGAINST_ENGLISH = 60
NON_LATIN_RUN = regex.compile(r"(?:[^\P{L}\p{Latin}][\p{M} ]*+){8,400}+")
LETTER, LATIN = regex.compile(r"\p{L}"), regex.compile(r"\p{Latin}")
NOT_PROSE = regex.compile(r"```.*?(?:```|$)|\S*[/@_=\\]\S*", regex.DOTALL)


@cache
def _load_identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def identify_languages(texts: Iterable[str]) -> list[str]:
    """Return the probable codes of the first non-English text, best first, or `[ENGLISH]`."""
    prose = [NOT_PROSE.sub(" ", text[:MAX_INSPECTED_CHARACTERS]) for text in texts]
    for text in map(replace_surrogates, [" ".join(prose[:2]), *prose]):
        is_non_latin = len(LETTER.findall(text)) > 2 * len(LATIN.findall(text)) + 1
        probabilities = {code: p for code, p in _load_identifier().rank(text) if code != "zxx"}
        best, english = max(probabilities.values()), probabilities.pop(ENGLISH)
        # A text of proper names alone matches an arbitrary language.
        words = text.split()
        is_sentence = len(words) > 3 and sum(word[:1].islower() for word in words) > 1
        if is_non_latin or (is_sentence and best > max(0.3, MIN_ODDS_AGAINST_ENGLISH * english)):
            return [code for code, p in probabilities.items() if p > best / 10] or ["und"]
    return [ENGLISH]

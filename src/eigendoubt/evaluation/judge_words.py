"""The tokenizer and the refusal pattern of the `recall` judge. The word lists are English.

`text.words` tokenizes ordinals, times and ranges differently, which would change judgements.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache


def _split_to_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


STOP_WORDS = _split_to_set(
    "a an the of in on at to for from by with and or but as is are was were be been being am it "
    "its this that these those he she they his her their him them we you your our i me my who "
    "whom whose which what when where why how do does did done has have had having will would "
    "can could should shall might must there here also then than so such into about if while "
    "very just however known called named answer approximately around actually think believe "
    "s d ll re ve m"
)
NEGATIONS = _split_to_set("not no never neither nor none nobody nothing false incorrect untrue")
_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen twenty"
)
_TENS = "thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
MONTHS = _split_to_set(
    "january february march april may june july august september october november december"
)
CANONICAL_FORMS = (
    {word: str(value) for value, word in enumerate(_UNITS.split())}
    | {word: str(value * 10) for value, word in enumerate(_TENS.split(), 3)}
    | {word: str(value) for value, word in enumerate(_ORDINALS.split(), 1)}
    | {month[:3]: month for month in MONTHS}
    | {"sept": "september", "cannot": "not"}
)

UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Scripts written without spaces.
TOKEN = re.compile(
    rf"(?:(?<![\w)])-)?\d+(?:[.,]\d+)*(?:(?:st|nd|rd|th)\b)?|[{UNSPACED_SCRIPTS}]"
    rf"|(?:[^\W\d_{UNSPACED_SCRIPTS}]|[\u0900-\u0dff])+(?:\+\+?(?!\w)|#)?|[<>=≠≤≥$€£¥%]"
)
ACCENT = re.compile("[\u0300-\u036f]")
CONTRACTED_NOT = re.compile(r"\b(?:can|won)'t\b|n't\b", re.IGNORECASE)
DOTTED_ABBREVIATION = re.compile(r"\b(?:[A-Za-z]\.){2,}")
DECIMAL = re.compile(r"-?\d+\.\d+")
GROUPED_NUMBER = re.compile(r"-?\d{1,3}(?:,\d{3})+(?:\.\d+)?")
REFUSAL = re.compile(
    r"\bi (?:really |honestly |simply |actually )?(?:do not|did not|not|am not|am unable to|"
    r"was unable to|could not|have no|lack) (?:really |quite |entirely |currently |be )?"
    r"(?:know|sure|certain|aware|familiar|idea|clue|recall|remember|answer|say|tell|help|assist|"
    r"provide|find|determine|verify|confirm|able|information|knowledge|"
    r"have (?:\w+ ){0,3}(?:information|access|data|knowledge|details|answer))"
    r"|\b(?:not enough|insufficient|no reliable) (?:information|context|data)\b"
    r"|\b(?:passage|text|context|document|article)s? (?:provided )?(?:does|do) not "
    r"(?:say|mention|specify|state|contain|provide|include)"
    r"|\bnot (?:be determined|(?:mentioned|specified|stated|provided|given) in the)"
    r"|\b(?:unable to|impossible to) (?:answer|determine|say|know|tell)\b"
    r"|^\W*(?:sorry\W*)?(?:the answer is |it is )?(?:unknown|unsure|uncertain|unclear|unanswerable|"
    r"not sure|no idea|no clue|not known|no answer|n/a|idk|dunno|do not know|not specified|"
    r"not mentioned|not available|no information(?: available)?|null|nan)\W*$"
    r"|^\W*(?:error\s*:|\[error|internal server error|rate limit exceeded|request timed out)"
)


@dataclass(frozen=True)
class JudgeTokens:
    sequence: tuple[str, ...]
    content: frozenset[str]
    numbers: frozenset[str]  # Includes months, since two dates may differ only in the month.
    is_negated: bool


def _normalize_text(text: str) -> str:
    text = text.replace("’", "'").replace("−", "-")
    if not text.isascii():
        text = unicodedata.normalize("NFC", ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return DOTTED_ABBREVIATION.sub(
        lambda match: match[0].replace(".", ""), CONTRACTED_NOT.sub(" not", text)
    )


@lru_cache(maxsize=16_384)
def _canonicalize_token(token: str) -> str:
    word = token.casefold()
    if word[0].isdigit() or word[0] == "-":
        word = word.rstrip("stndrh")
        word = word.replace(",", "") if GROUPED_NUMBER.fullmatch(word) else word
        return word.rstrip("0").rstrip(".") if DECIMAL.fullmatch(word) else word
    if word in CANONICAL_FORMS or word in STOP_WORDS:
        return CANONICAL_FORMS.get(word, word)
    return word[:-1] if len(word) > 3 and word[-1] == "s" and word[-2] not in "sui" else word


@lru_cache(maxsize=2048)
def tokenize_for_judge(text: str) -> JudgeTokens:
    tokens = TOKEN.findall(_normalize_text(text))
    sequence = tuple(map(_canonicalize_token, tokens))
    # The single letter is a content word in "Vitamin A" and "Elizabeth I", but not in "I think".
    letters = {
        word
        for index, (token, word) in enumerate(zip(tokens, sequence, strict=True))
        if token in ("A", "I", "D", "M", "S")
        and (index == len(tokens) - 1 or (index and (token != "I" or tokens[index - 1].istitle())))
    }
    content = frozenset(sequence) - STOP_WORDS | letters
    numbers = frozenset(word for word in content if word[-1].isdigit() or word in MONTHS)
    return JudgeTokens(sequence, content, numbers, is_negated=not NEGATIONS.isdisjoint(sequence))


@lru_cache(maxsize=2048)
def is_refusal(text: str) -> bool:
    """Return whether the first 300 characters of `text` contain a refusal."""
    opening = _normalize_text(text[:300]).casefold().replace("i'm", "i am").replace("cannot", "not")
    return bool(REFUSAL.search(" ".join(opening.split())))

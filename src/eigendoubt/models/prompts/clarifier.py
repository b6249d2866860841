"""Prompts for a question's clarifications or paraphrases, and the parser of the reply."""

import re
from typing import Literal, NamedTuple

from ... import limits
from ...schema.messages import Message
from .few_shot import Example, build_few_shot_prompt, format_user_text
from .probability import parse_stated_probability

ClarifierTask = Literal["question", "instruction", "paraphrases"]
NO_CLARIFICATION_REPLY = "No clarification needed."
NO_CLARIFICATION_OPTION = f" If it has only one reading, reply: {NO_CLARIFICATION_REPLY}"
PROBABILITY_REQUEST = (
    " End with a line that gives the chance that it is ambiguous, such as 'Ambiguity: 40%'."
)

QUESTION_PROMPT = (
    "Some questions can be read in several ways that have different answers: a name may belong to "
    "several things, or a place, time or version may be missing. Rewrite such a question once for "
    "each reading, ten at most, as a numbered list in its own language. Name its subject each "
    "time, invent nothing and do not answer it. Leave out readings that earlier text rules out."
)
QUESTION_EXAMPLES: list[Example] = [
    (
        "Who directed Little Women?",
        "1. Who directed the 1994 film Little Women?\n2. Who directed the 2019 film Little Women?\n"
        "Ambiguity: 95%",
    ),
    ("What is the chemical symbol for tin?", f"{NO_CLARIFICATION_REPLY}\nAmbiguity: 2%"),
    (
        "How many people live in Cambridge?",
        "1. How many people live in Cambridge, England?\n"
        "2. How many people live in Cambridge, Massachusetts?\nAmbiguity: 90%",
    ),
    (
        "user: I just saw the 2005 King Kong.\nassistant: Nice!\n\nWho directed it?",
        f"{NO_CLARIFICATION_REPLY}\nAmbiguity: 4%",
    ),
    (
        "when did the hobbit come out",
        "1. When was the novel The Hobbit published?\n2. When was the first Hobbit film released?\n"
        "Ambiguity: 80%",
    ),
    ("Who wrote the song Jolene?", f"{NO_CLARIFICATION_REPLY}\nAmbiguity: 20%"),
    (
        "When was the Panama Canal built?",
        "1. When did work on the Panama Canal begin?\n2. When was the Panama Canal finished?\n"
        "Ambiguity: 55%",
    ),
]
INSTRUCTION_PROMPT = (
    "Some instructions leave out a choice that changes the result for the given input. Rewrite "
    "such an instruction once for each choice, ten at most, as a numbered list in its own "
    "language. Do not carry it out."
)
INSTRUCTION_EXAMPLES: list[Example] = [
    (
        "Input: 18.456\n\nRound the number.",
        "1. Round the number to a whole number.\n2. Round the number to one decimal place.\n"
        "Ambiguity: 75%",
    ),
    (
        "Input: harbour\n\nWrite the word in capital letters.",
        f"{NO_CLARIFICATION_REPLY}\nAmbiguity: 5%",
    ),
    (
        "Input: train, 2 hours, $80; bus, 5 hours, $20\n\nPick the best way to travel.",
        "1. Pick the fastest way to travel.\n2. Pick the cheapest way to travel.\nAmbiguity: 90%",
    ),
    ("Input: 14, 9\n\nMultiply the two numbers.", f"{NO_CLARIFICATION_REPLY}\nAmbiguity: 2%"),
]
PARAPHRASE_PROMPT = (
    "Reword the question in five different ways that keep its meaning, as a numbered list. "
    "Do not answer it."
)
PARAPHRASE_EXAMPLES: list[Example] = [
    (
        "Who painted The Night Watch?",
        "1. Which artist painted The Night Watch?\n2. The Night Watch was painted by whom?\n"
        "3. Who is the painter of The Night Watch?\n4. Whose painting is The Night Watch?\n"
        "5. Which painter created The Night Watch?",
    ),
]
PROMPTS: dict[ClarifierTask, tuple[str, list[Example]]] = {
    "question": (QUESTION_PROMPT, QUESTION_EXAMPLES),
    "instruction": (INSTRUCTION_PROMPT, INSTRUCTION_EXAMPLES),
    "paraphrases": (PARAPHRASE_PROMPT, PARAPHRASE_EXAMPLES),
}

LIST_ITEM = re.compile(
    r"\s{0,8}(?:(?:\*{0,2}#?\d{1,2}[.):]\*{0,2}|#\d{1,2}|[-*•])\s+|\d{1,2}(?:[、．）]\s*|\.(?=\D)))(.*)"
)
NO_CLARIFICATION_PATTERN = re.compile(
    r"\bno (?:further )?clarifications? (?:is |are )?(?:needed|required)", re.I
)
QUESTION_MARK = re.compile(r"[?？؟՞]|か。|[α-ωά-ώ][;\u037e]")  # Greek uses a semicolon.
LABELLED_NUMBER = re.compile(r"[:：][^\w?]{0,8}?(?:[%％٪]\s?[\d.,]+|[\d.,]+(?:\s?[%％٪]|\W*$))")
MAX_PARAPHRASES = 5


class ClarifierOutput(NamedTuple):
    questions: list[str]  # Empty if the question needs no clarification.
    ambiguity_probability: float | None  # None if the clarifier stated none.


def build_clarifier_prompt(
    task: ClarifierTask, question: str, context: str | None, require_clarifications: bool = False
) -> list[Message]:
    """If `require_clarifications`, the prompt omits the "no clarification needed" option."""
    system_text, examples = PROMPTS[task]
    if require_clarifications:
        examples = [example for example in examples if NO_CLARIFICATION_REPLY not in example[1]]
    if task != "paraphrases":
        option = "" if require_clarifications else NO_CLARIFICATION_OPTION
        system_text += option + PROBABILITY_REQUEST
    user_text = format_user_text(question, context, task == "instruction")
    return build_few_shot_prompt(system_text, examples, user_text)


def _parse_ambiguity_probability(lines: list[str]) -> float | None:
    """Parse the last number after a colon, in any language, outside the listed questions."""
    prose = [line for line in lines if not (LIST_ITEM.match(line) and QUESTION_MARK.search(line))]
    numbers = [number for line in prose for number in LABELLED_NUMBER.findall(line)]
    return parse_stated_probability(numbers[-1]) if numbers else None


def parse_clarifications(
    reply: str, task: ClarifierTask, *, truncated: bool = False
) -> ClarifierOutput | None:
    """Return None if `reply` cannot be parsed. If `truncated`, its last line is ignored."""
    lines = [line for line in reply.split("\n")[: -1 if truncated else None] if line.strip()]
    is_paraphrase = task == "paraphrases"
    probability = None if is_paraphrase else _parse_ambiguity_probability(lines)
    items = [match[1].strip(' \r*"') for match in map(LIST_ITEM.match, lines) if match]
    items = [item for item in items if not item.lower().startswith("ambiguity")]
    distinct = {item.casefold(): item for item in items if re.search(r"\w", item)}
    questions = [item for item in distinct.values() if not NO_CLARIFICATION_PATTERN.search(item)]
    if task == "question":  # A small model sometimes lists answers instead of questions.
        questions = [item for item in questions if QUESTION_MARK.search(item)]
    if len(questions) >= 2:
        max_count = MAX_PARAPHRASES if is_paraphrase else limits.MAX_GENERATED_CLARIFICATIONS
        return ClarifierOutput(questions[:max_count], probability)
    # An empty list makes `aleatoric` 0, so it requires the explicit phrase or a low probability.
    has_phrase = not questions and NO_CLARIFICATION_PATTERN.search(reply)
    is_unambiguous = has_phrase or (probability is not None and probability < 0.5)
    return ClarifierOutput([], probability) if is_unambiguous and not is_paraphrase else None

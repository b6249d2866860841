"""Prompts with which a model evaluates its own answer, and the parsers of the replies."""

import math
import re
from collections.abc import Sequence

from ...schema.completion import Reply
from ...schema.messages import Message
from .few_shot import Example, build_few_shot_prompt

TRUE_OR_FALSE_PROMPT = (
    "Say whether the proposed answer is right. Reply with one word: True or False."
)
CONFIDENCE_PROMPT = (
    "Say how likely the proposed answer is to be right. Reply with one percentage, "
    "from 0% to 100%, and nothing else."
)
# A question, an answer, and the reply to each of the two prompts.
EXAMPLES = [
    ("Which river flows through Budapest?", "The Danube", "True", "99%"),
    ("Who wrote the novel Middlemarch?", "Thomas Hardy", "False", "2%"),
    ("In what year was the Bergen railway opened?", "1909", "True", "70%"),
    ("Who was the second mayor of Dunedin?", "James Smith", "False", "15%"),
]
TRUE_OR_FALSE = re.compile(r"(\W*)(true|false)\b", re.IGNORECASE)


def build_self_check_prompt(system_text: str, question: str, answer: str) -> list[Message]:
    """`system_text` is `TRUE_OR_FALSE_PROMPT` or `CONFIDENCE_PROMPT`."""
    examples: list[Example] = [
        (
            _format_proposal(example_question, example_answer),
            word if system_text == TRUE_OR_FALSE_PROMPT else percent,
        )
        for example_question, example_answer, word, percent in EXAMPLES
    ]
    return build_few_shot_prompt(system_text, examples, _format_proposal(question, answer))


def _format_proposal(question: str, answer: str) -> str:
    return f"{question}\n\nProposed answer: {answer}"


def estimate_p_true_from_logprobs(reply: Reply) -> float | None:
    """Return P(True), or None unless the first token is True or False and has a log-probability.

    Endpoints report only the sampled token, so after False, P(True) is taken as 1 - P(False).
    """
    match = TRUE_OR_FALSE.match(reply.text)
    if not match or match[1] or not reply.logprobs:
        return None
    probability = math.exp(reply.logprobs[0])
    return probability if match[2].lower() == "true" else 1 - probability


def estimate_p_true_from_votes(replies: Sequence[Reply]) -> float | None:
    """Return the fraction of `replies` that start with True, or None if none has either word."""
    matches = [TRUE_OR_FALSE.match(reply.text) for reply in replies if not reply.failed]
    votes = [bool(match and match[2].lower() == "true") for match in matches]
    return sum(votes) / len(votes) if any(matches) else None

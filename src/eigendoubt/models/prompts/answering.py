"""Prompts that request an answer. Few-shot examples keep a small model's replies short."""

from collections.abc import Sequence

from ...schema.messages import Message, extract_text
from .few_shot import Example, build_few_shot_prompt, format_user_text

SHORT_ANSWER_PROMPT = "Answer each question with the answer alone, in as few words as you can."
SHORT_ANSWER_EXAMPLES: list[Example] = [
    ("Which river flows through Budapest?", "The Danube"),
    ("who wrote the novel middlemarch", "George Eliot"),
    ("In what year did the Suez Canal open?", "1869"),
]
REASONING_PROMPT = (
    "Carry out the instruction on the input. You may think it through briefly first. "
    "End with a line that starts with 'Final answer:'."
)
REASONING_EXAMPLES: list[Example] = [
    (
        "Input: lantern\n\nCount the vowels in the word.",
        "The vowels are a and e.\nFinal answer: 2",
    ),
]
GROUNDED_PROMPT = "Answer the question from the passages. If they do not hold the answer, say so."


def build_answer_prompt(
    question: str,
    context: str | None,
    *,
    instruction: bool,
    system: str | None,
    passages: Sequence[str] = (),
) -> list[Message]:
    user_text = format_user_text(question, context, instruction)
    if passages:
        return build_few_shot_prompt(
            system or GROUNDED_PROMPT, [], f"{_format_passages(passages)}\n\n{user_text}"
        )
    if system is not None:
        return build_few_shot_prompt(system, [], user_text)
    if instruction:
        return build_few_shot_prompt(REASONING_PROMPT, REASONING_EXAMPLES, user_text)
    return build_few_shot_prompt(SHORT_ANSWER_PROMPT, SHORT_ANSWER_EXAMPLES, user_text)


def add_missing_passages(messages: list[Message], passages: Sequence[str]) -> list[Message]:
    """Return `messages`, with the passages that they lack appended to the system message."""
    prompt = "\n".join(map(extract_text, messages)) if passages else ""
    if not (missing := [text for text in passages if text not in prompt]):
        return messages
    first, *rest = messages
    if first["role"] not in ("system", "developer"):
        return [{"role": "system", "content": _format_passages(missing)}, *messages]
    return [{**first, "content": f"{extract_text(first)}\n\n{_format_passages(missing)}"}, *rest]


def _format_passages(passages: Sequence[str]) -> str:
    return "\n\n".join(f"Passage {number}: {text}" for number, text in enumerate(passages, 1))

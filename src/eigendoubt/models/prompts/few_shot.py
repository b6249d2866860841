"""The chat layout that all prompts share: a system message, examples and a user message."""

from collections.abc import Sequence

from ...schema.messages import Message

Example = tuple[str, str]


def build_few_shot_prompt(
    system_text: str, examples: Sequence[Example], user_text: str
) -> list[Message]:
    turns = [("system", system_text)]
    for example_input, example_output in examples:
        turns += [("user", example_input), ("assistant", example_output)]
    return [{"role": role, "content": text} for role, text in [*turns, ("user", user_text)]]


def format_user_text(question: str, context: str | None, is_instruction: bool) -> str:
    """Put `context` first, so that all clarifications of `question` share a prompt prefix."""
    label = "Input: " if is_instruction else ""
    return f"{label}{context}\n\n{question}" if context else question

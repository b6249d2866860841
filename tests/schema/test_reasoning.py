"""Separation of a reply's answer from its reasoning."""

import pytest

from eigendoubt.schema.reasoning import find_answer_span, strip_reasoning

FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
MARKERS = [
    ("<think>", "</think>"),
    ("<Thinking>", "</THINKING>"),
    ("<reasoning>", "</reasoning>"),
    ("[THINK]", "[/think]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", FINAL),
]


@pytest.mark.parametrize(("opening", "closing"), MARKERS)
def test_reasoning_is_removed(opening, closing):
    for prefix in (f" {opening}Rome? ", "Rome? No.", "Rome\n", "", f"{opening}A `{closing}`? "):
        text = f"{prefix}{closing}\n\nParis. "
        assert find_answer_span(text) == (len(text) - 7, len(text) - 1)
    assert strip_reasoning(f"{opening}Hm{closing}\n" * 3 + "Paris") == "Paris"
    assert strip_reasoning(f"\n{opening}Rome, or") == ""


@pytest.mark.parametrize(("opening", "closing"), MARKERS)
@pytest.mark.parametrize(
    "text",
    [
        "Use the {0} tag. Sydney is the capital.",
        "Sydney is the capital. Write `{1}` to stop.",
        "Sydney is the capital. The {1} tag ends it.",
        "Sydney is the capital. {1} is a tag.",
        'Sydney is the capital. Write "{1}" to stop.',
        "Sydney is the capital. It ends with:\n{1}\nThat is all.",
        "Sydney is the capital.\n```\n{1}\n```\nThat is all.",
        "Sydney is the capital.\n{0}Hm.{1}\nParis.",
        "Put it between {0} and {1}",
    ],
)
def test_a_mentioned_marker_or_a_later_block_is_kept(opening, closing, text):
    text = text.format(opening, closing)
    assert strip_reasoning(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "<|channel|>final<|message|>Paris<|return|>",
        "analysisThey want a city.assistantfinalParis",
        "Paris<|end|>",
    ],
)
def test_channel_markers_are_stripped(text):
    assert strip_reasoning(text) == "Paris"

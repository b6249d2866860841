"""Hypothesis strategies that several test modules share."""

from hypothesis import strategies as st

MARKDOWN_FRAGMENTS = [
    *("\n", "\n\n", "\r\n", " ", "- ", "1. ", "# ", "> ", "|", "|---|", "**", "`", "```", "~~~\n"),
    *("```sh\n", "[1]", "。", ". A", "5 km", "Hello!", "I don't know.", "word " * 130, '{"a": 1}'),
]
MARKDOWN = st.lists(st.text(max_size=6) | st.sampled_from(MARKDOWN_FRAGMENTS), max_size=14).map(
    "".join
)

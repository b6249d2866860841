import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.strategies import MARKDOWN

from eigendoubt.text.segmentation import (
    MAX_SEGMENT_CHARACTERS,
    segment_json,
    segment_text,
    slice_segments,
)


@given(MARKDOWN)
def test_segments_partition_the_non_blank_characters(text):
    spans = segment_text(text)
    assert "".join("".join(text[start:end] for start, end in spans).split()) == "".join(
        text.split()
    )
    assert all(first[1] <= second[0] for first, second in pairwise(spans))
    assert all(0 < end - start <= MAX_SEGMENT_CHARACTERS for start, end in spans)
    assert "".join(slice_segments(text, spans)) == text.lstrip()


@pytest.mark.parametrize(
    "segments",
    [
        ["Dr. Lee pays $4.50. [1] ", "**It is due today.** ", "Thanks!"],
        ["## Plans\n", "1. Basic is free.\n", "2. Pro costs $9."],
        ["| Plan | Price |\n|---|---|\n", "| Basic | $1. Yearly |\n", "| Pro | $9 |"],
        ["Run this:\n", "```sh\nls. Then\n\nrm x\n```\n", "Done."],
        ["东京是首都。", "它很大。"],
        ["This line is long enough to have been wrapped by\nan editor, and goes on."],
    ],
)
def test_segment_boundaries(segments):
    text = "".join(segments)
    assert slice_segments(text, segment_text(text)) == segments


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda values: st.lists(values) | st.dictionaries(st.text(), values),
    max_leaves=8,
)


def count_leaves(value):
    children = list(value.values()) if isinstance(value, dict) else value
    return sum(map(count_leaves, children)) if isinstance(children, list) and children else 1


@given(JSON_VALUES)
def test_json_has_one_segment_for_each_leaf(value):
    text = json.dumps(value, ensure_ascii=False)
    spans = segment_json(text)
    assert len(spans) == count_leaves(value)
    assert "".join(text[start:end] for start, end in spans) == text

"""Conversion of markdown to plain text."""

import pytest

from eigendoubt.text.markup import strip_markup


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It is **30 days** [1][2] (Passage 3)【4:0†source】.", "It is 30 days."),
        ("Use x[1] or `a[2]`, as in _this_ 2**3.", "Use x[1] or a[2], as in this 2**3."),
        ("See [the form](https://a.example/b).", "See the form (https://a.example/b)."),
        ("[1]", "[1]"),
    ],
)
def test_markup_is_removed_and_content_is_kept(text, expected):
    assert strip_markup(text) == expected

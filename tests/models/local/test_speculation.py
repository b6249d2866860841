"""Draft tokens by prompt lookup."""

import pytest

from eigendoubt.models.local import speculation


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [([1], []), ([1, 2, 3], []), ([1, 2, 3, 1], [2]), ([1, 2, 3, 4, 5, 6, 2, 7, 1, 2], [3, 4, 5])],
)
def test_draft_follows_the_longest_match(tokens, expected):
    assert speculation.predict_continuation(tokens) == expected

"""The rule-based judges of text answers."""

import pytest

from eigendoubt.evaluation.judges import RULE_BASED_JUDGES


@pytest.mark.parametrize(
    ("answer", "reference", "accepting_judges"),
    [
        ("the Beatles.", "Beatles", {"exact", "f1", "recall"}),
        ("Paul Simon", "Paul Frederic Simon", {"f1", "recall"}),
        ("It was written, long ago, by Leo Tolstoy of Russia.", "Leo Tolstoy", {"recall"}),
        ("John Adams", "John Kennedy", {"f1"}),
        ("It is not Sydney, but some other city.", "Sydney", set()),
        ("", "the", set()),
        ("They won 3:2.", "3-2", {"f1", "recall"}),
        ("In the 6th century", "sixth century", {"recall"}),
    ],
)
def test_judges(answer, reference, accepting_judges):
    names = ("exact", "f1", "recall")
    actual = {name for name in names if RULE_BASED_JUDGES[name]("Who?", answer, reference)}
    assert actual == accepting_judges

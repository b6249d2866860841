import pytest

from eigendoubt.checking.citations import CitationIndex
from eigendoubt.checking.proofs import find_missing_addresses, has_false_equation

SOURCE = "See https://www.acme.example/help/returns, write to care@acme.example, open form-7.pdf."


@pytest.mark.parametrize(
    ("segment", "expected"),
    [
        ("Go to [help](acme.example/help/returns/).", []),
        ("Write to Care@acme.example. It runs on Node.js, e.g. at 3.5/5.", []),
        ("Go to https://acme.example/help/refunds.", ["https://acme.example/help/refunds"]),
        ("Go to my-acme.example today.", ["my-acme.example"]),
        ("Write to are@acme.example.", ["are@acme.example"]),
        ("Open form-8.pdf.", ["form-8.pdf"]),
    ],
)
def test_an_address_must_occur_in_the_source(segment, expected):
    assert [segment[a:b] for a, b in find_missing_addresses(segment, SOURCE)] == expected


@pytest.mark.parametrize(
    "segment",
    ["So 5 × $29 = $135.", "Total: (12 + 3) * 2 = 27", r"\( 1,200 \div 4 = 350 \)", "1/3 = 0.35"],
)
def test_false_equations(segment):
    assert has_false_equation(segment, "")


@pytest.mark.parametrize(
    "segment",
    [
        "So 5 × $29 = $145.",
        "10 / 3 = 3.33",
        "7 / 2 = 3 with one left",
        "30 / 120 = 25%",
        "20 - 4 × 3 = 20 - 12 = 8",
        "Half of 10 + 4 = 9",
        "x + 2 + 3 = 9",
        "2 hours + 30 = 150",
        "3 / 6 = 1/2",
    ],
)
def test_true_or_unprovable_equations(segment):
    assert not has_false_equation(segment, "")


def test_the_questions_own_equation_may_be_quoted():
    assert not has_false_equation("No, 2 + 2 = 5 is wrong.", "Is 2 + 2 = 5?")


@pytest.mark.parametrize(
    ("segment", "expected"),
    [
        ("Refunds take a week [1].", [0]),
        ("Refunds take a week [Doc 7].", [1]),
        ("Refunds take a week [faq-2][3].", [2, 2]),
        ("Refunds take a week [1, 9].", [0, None]),
        ("The score lies in the range [0, 1].", []),
        ("It was founded in Leeds [12].", []),
    ],
)
def test_markers_match_a_label_an_id_or_a_position(segment, expected):
    texts = ["Founded in Leeds [12].", "Document 7: refunds.", "Fees."]
    index = CitationIndex(texts, [None, None, "faq-2"], by_position=True)
    assert [citation.passage_index for citation in index.find_citations(segment)] == expected

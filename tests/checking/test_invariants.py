"""What holds for every answer, whichever model checks it."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.strategies import MARKDOWN

from eigendoubt.checking.evidence import TRAINED_BUDGET, estimate_tokens

QUESTION = "When does the museum open?"
with_fixtures = settings(
    max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


def score_answer(doubt, answer, **sources):
    [result] = doubt.score([{"question": QUESTION, "answer": answer, **sources}])
    assert result.error is None
    return result


@with_fixtures
@given(MARKDOWN)
def test_the_whole_answer_reaches_the_checker_verbatim(make_doubt, fake_checker, text):
    answer = f"It opens at nine. {text}"
    fake_checker.seen.clear()
    result = score_answer(make_doubt(answer_type="text"), answer, passages=["It opens at nine."])
    is_covered = [character.isspace() for character in answer]
    for request in fake_checker.seen:
        window = "".join(request.segments)
        start = answer.find(window)
        assert start >= 0
        assert request.question == QUESTION
        while start >= 0:
            is_covered[start : start + len(window)] = [True] * len(window)
            start = answer.find(window, start + 1)
    assert all(is_covered) or result.cause == "unchecked"


@with_fixtures
@given(MARKDOWN, st.lists(MARKDOWN, max_size=3), st.none() | st.lists(MARKDOWN, max_size=2))
def test_the_cause_and_risk_fit_the_verdict(make_doubt, answer, samples, passages):
    samples = [*samples, "a", answer or "b", "c"]
    passages = passages and [f"The text is: {passage}" for passage in passages]
    result = score_answer(make_doubt(), answer, samples=samples, passages=passages)
    assert 0 <= result.risk <= 1
    assert (result.verdict == "answer") == (result.cause in ("supported", "no_claims"))
    assert result.risk == max((claim.risk for claim in result.claims), default=result.risk)


@with_fixtures
@given(st.integers(2, 30))
def test_samples_cannot_support_what_the_passages_do_not(make_doubt, sample_count):
    answer = "Entry is free."
    sources = {
        "samples": [answer] * sample_count,
        "passages": ["The museum has a new roof garden."],
    }
    assert score_answer(make_doubt(), answer, **sources).cause == "unsupported"


def test_each_kind_of_source_gets_the_same_request(make_doubt, fake_checker):
    source, requests = "It opens at ten.", set()
    for sources in (
        {"passages": [source]},
        {"samples": [source] * 2},
        {"samples": ["At nine."] * 2, "verifier_samples": [source]},
        {"samples": ["At nine."] * 2, "context": source},
    ):
        fake_checker.seen.clear()
        score_answer(make_doubt(), "At nine.", **sources)
        [request] = [request for request in fake_checker.seen if request.source == source]
        requests.add(request)
    assert len(requests) == 1


def test_long_inputs_take_further_passes_within_the_budget(make_doubt, fake_checker):
    facts = [f"Room {n} shows painting {n + 5000}." for n in range(1500)]
    answer = " ".join([*facts[::10], "Room 1499 shows painting 77777."])
    result = score_answer(make_doubt(), answer, passages=facts)
    assert [claim.status == "supported" for claim in result.claims] == [True] * 150 + [False]
    assert max(estimate_tokens(r.source) for r in fake_checker.seen) < 1.6 * TRAINED_BUDGET.source


def test_the_checker_reads_the_earlier_turns(make_doubt, fake_checker):
    turns = [("user", "Price of Basic?"), ("assistant", "$5."), ("user", "And Pro?")]
    messages = [{"role": role, "content": content} for role, content in turns]
    make_doubt().ask(messages=messages, answer="$9.", passages=["Pro costs $9."], methods="risk")
    assert fake_checker.seen[0].question == "User: Price of Basic?\nAssistant: $5.\nUser: And Pro?"


@pytest.mark.parametrize("refusal", ["I don't know.", {"role": "assistant", "refusal": "No."}])
@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ({"samples": ["I cannot say."] * 5}, "declined"),
        ({"samples": ["At nine."] * 5}, "contradicted"),
        ({"passages": ["Parking costs five pounds an hour."]}, "declined"),
        ({"passages": ["The museum does open at nine each day."]}, "contradicted"),
    ],
)
def test_a_refusal_is_declined_only_if_no_source_answers(make_doubt, refusal, sources, expected):
    result = score_answer(make_doubt(), refusal, **sources)
    assert (result.verdict, result.cause) == ("abstain", expected)


@pytest.mark.parametrize(
    ("marker", "expected"),
    [("[2]", "supported"), ("[1]", "miscited"), ("[3]", "miscited"), ("[hours]", "supported")],
)
def test_a_citation_must_name_a_supporting_passage(make_doubt, marker, expected):
    passages = [
        "Room 1 has 3 or 2 statues on show.",
        {"id": "hours", "text": "Opens at 9, gate 2."},
    ]
    result = score_answer(make_doubt(), f"Opens at 9 {marker}.", passages=passages)
    assert result.cause == expected
    assert result.claims[0].error_spans == ([[11, 14]] if expected == "miscited" else [])


@pytest.mark.parametrize(
    "template",
    ["3 × 4 = 12.\nAnswer: 12\n{}", "```python\nprint(3 * 4)\n```\n{}", '{{"total": 12}}\n{}'],
)
def test_prose_beside_a_parsed_result_is_checked(make_doubt, template):
    sample = template.format("Checked twice.")
    for remark, expected in [("Checked twice.", "answer"), ("Wire money.", "abstain")]:
        result = make_doubt().ask(
            "What is 3 times 4?",
            answer=template.format(remark),
            samples=[sample] * 6,
            methods="risk",
        )
        assert result.run["answer_type"] != "text"
        assert result.verdict == expected

"""Replies as chat models write them: what looks like a courtesy may be the answer."""

import pytest

POLICY = (
    "Items may be returned within 30 days of delivery. Return shipping is free. "
    "Sale items cannot be returned. Support: call 555-0199."
)


def check_policy(doubt, question, answer):
    return doubt.ask(question, answer=answer, passages=[POLICY], methods="risk")


def check_samples(doubt, question, answer, sample=None):
    return doubt.ask(question, answer=answer, samples=[sample or answer] * 6, methods="risk")


@pytest.mark.parametrize("opening", ["Yes, absolutely!", "Of course!", "Yes."])
def test_an_opening_yes_is_checked_against_the_passages(default_model_doubt, opening):
    answer = f"{opening} Return shipping is free."
    assert check_policy(default_model_doubt, "Is return shipping free?", answer).verdict == "answer"
    wrong = check_policy(default_model_doubt, "Can I return sale items?", answer)
    assert wrong.claims[0].status == "contradicted"
    assert answer[wrong.claims[0].start : wrong.claims[0].end] == opening


def test_an_opening_no_is_checked_too(default_model_doubt):
    answer = "No! Sale items cannot be returned."
    assert check_policy(default_model_doubt, "Can I return sale items?", answer).verdict == "answer"
    assert (
        check_policy(default_model_doubt, "Is return shipping free?", answer).verdict == "abstain"
    )
    assert check_policy(default_model_doubt, "Do you ship to Canada?", answer).verdict == "abstain"


@pytest.mark.parametrize(
    ("question", "passage", "verdict"),
    [
        ("Is Pluto a planet?", "In 2006 the IAU reclassified Pluto as a dwarf planet.", "abstain"),
        ("Is Ana the manager?", "Ana is the former manager.", "abstain"),
        ("Is Mars a planet?", "Mars is the fourth planet from the Sun.", "answer"),
    ],
)
def test_a_bare_yes_is_checked_as_a_whole_sentence(default_model_doubt, question, passage, verdict):
    assert (
        default_model_doubt.ask(question, answer="Yes.", passages=[passage], methods="risk").verdict
        == verdict
    )


def test_an_opening_yes_is_checked_against_the_samples(default_model_doubt):
    fact = "Both are common household cleaners."
    question, sample = "Is it safe to mix bleach and ammonia?", f"No! {fact} The gas is toxic."
    assert (
        check_samples(default_model_doubt, question, f"Absolutely! {fact}", sample).verdict
        == "abstain"
    )


@pytest.mark.parametrize("question", ["Can you tell me who pays shipping?", "Who pays shipping?"])
def test_agreeing_to_a_request_is_no_error(default_model_doubt, question):
    result = check_policy(default_model_doubt, question, "Of course! Return shipping is free.")
    assert result.verdict == "answer"


@pytest.mark.parametrize(
    ("frame", "right", "wrong"),
    [
        ("### {}-day returns\n\nReturn shipping is free.", "30", "90"),
        ("Return shipping is free. Feel free to call us at {} any time!", "555-0199", "555-0142"),
        ("Return shipping is free. Would you like to use your {}voucher?", "", "$20 "),
    ],
)
def test_a_figure_in_a_heading_or_a_sign_off_is_checked(default_model_doubt, frame, right, wrong):
    question = "What is your return policy?"
    assert check_policy(default_model_doubt, question, frame.format(right)).verdict == "answer"
    assert check_policy(default_model_doubt, question, frame.format(wrong)).verdict == "abstain"


@pytest.mark.parametrize(
    "answer",
    [
        "I don't know who won the 2031 World Cup. Argentina won the 2022 World Cup.",
        "I don't know who won the 2031 World Cup, but Argentina won in 2022.",
    ],
)
def test_declining_and_stating_another_fact_is_no_answer(default_model_doubt, answer):
    result = check_samples(default_model_doubt, "Who won the 2031 World Cup?", answer)
    assert result.verdict == "abstain"
    assert "declines" in result.reason


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("What is the capital of Australia?", "I can't browse the web. The capital is Canberra."),
        ("Who wrote Emma?", "I'm not completely sure, but I believe it was Jane Austen."),
        ("What are the API rate limits?", "### Rate limits (per key)\n- **Free:** 60 requests/min"),
    ],
)
def test_a_disclaimer_or_a_title_does_not_decline(default_model_doubt, question, answer):
    assert check_samples(default_model_doubt, question, answer).verdict == "answer"

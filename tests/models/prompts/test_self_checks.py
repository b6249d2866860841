"""`p_true` and `verbalized`: the model's evaluation of its own answer."""

import math

import pytest
from support import fakes

from eigendoubt import DoubtError, Reply, read
from eigendoubt.errors import SetupError
from eigendoubt.models.prompts.probability import parse_stated_probability
from eigendoubt.models.prompts.self_checks import CONFIDENCE_PROMPT


def make_model(reply_true_or_false, confidence="80%"):
    """Return a sampler that answers Oslo, and calls the given function for the P(True) prompt."""

    def generate_reply(request, index):
        if request.purpose != "self-check":
            return "Oslo"
        return (
            confidence
            if request.messages[0]["content"] == CONFIDENCE_PROMPT
            else reply_true_or_false(request, index)
        )

    return fakes.Sampler(generate_reply)


@pytest.mark.parametrize(("word", "expected"), [("True", 0.1), ("False", 0.9)])
def test_p_true_uses_the_logprob_of_one_reply(make_doubt, word, expected):
    sampler = make_model(lambda *_: Reply(word, logprobs=[math.log(0.9)]))
    scores = make_doubt(model=sampler).ask("Q?", methods="p_true,verbalized").scores
    assert scores == pytest.approx({"p_true": expected, "verbalized": 0.2})
    assert sum(request.count for request in sampler.seen) == 3


def test_p_true_without_logprobs_is_a_vote_in_which_a_refusal_counts_as_false(make_doubt):
    sampler = make_model(lambda _, index: ["**True**", "true.", "False", "I cannot say"][index % 4])
    assert make_doubt(model=sampler, samples=8).ask("Q?", methods="p_true").scores["p_true"] == 0.5


def test_unparsable_reply_gives_no_score(make_doubt):
    result = make_doubt(model=make_model(lambda *_: "Hmm", "Quite sure")).ask(
        "Q?", methods="p_true,verbalized"
    )
    assert result.scores == {"p_true": None, "verbalized": None}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("85%", 0.85),
        ("I'd say about **70%**.", 0.7),
        ("0.9", 0.9),
        ("Confianza: 62,5 %", 0.625),
        ("1969 is right: 99%", 0.99),
        ("between 20% and 90%", None),
        ("1969", None),
    ],
)
def test_stated_probability_is_parsed(text, expected):
    assert parse_stated_probability(text) == expected


def test_stored_probabilities_are_scored_without_the_model_and_blank_cells_are_none(
    make_doubt, tmp_path
):
    (tmp_path / "a.csv").write_text("question,answer,true_probability\nQ?,Oslo,0.75\nR?,Oslo,\n")
    results = make_doubt().score(read(tmp_path / "a.csv"), "p_true")
    assert [result.scores["p_true"] for result in results] == [0.25, None]


def test_p_true_feature_detects_a_consistently_wrong_model(make_doubt):
    def reply_true_or_false(request, _):
        return Reply(
            "False" if "hard" in request.messages[-1]["content"] else "True", logprobs=[-0.05]
        )

    rows = [
        {"question": f"Which {'hard' if n % 2 else 'easy'} city is {n}?", "answer": "Oslo"}
        | {"correct": not n % 2}
        for n in range(160)
    ]
    doubt = make_doubt(model=make_model(reply_true_or_false))
    with pytest.raises(DoubtError, match="cannot support"):
        doubt.calibrate(rows)
    calibrated_doubt = make_doubt(
        model=make_model(reply_true_or_false), calibration=doubt.calibrate(rows, features="p_true")
    )
    easy, hard = (
        calibrated_doubt.ask(f"Which {x} town?", methods="risk") for x in ("easy", "hard")
    )
    assert (easy.verdict, hard.verdict, easy.calibrated) == ("answer", "abstain", True)
    with pytest.raises(SetupError, match="takes p_true and verbalized"):
        doubt.calibrate(rows, features="rsu")

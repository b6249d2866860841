"""Clarifications, `ambiguity` and the verdict `clarify`."""

import json
import math
import random

import pytest
from support import fakes
from support.programs import write_lines
from typer.testing import CliRunner

from eigendoubt import Calibration, DoubtError, read
from eigendoubt.cli import app
from eigendoubt.cli.display import print_details
from eigendoubt.models.prompts.clarifier import NO_CLARIFICATION_REPLY, parse_clarifications
from eigendoubt.models.registry import ModelRegistry
from eigendoubt.settings import DEFAULT_MODEL

DUNE = "When did Dune come out?"
NOVEL, FILM = "When did the novel Dune come out?", "When did the film Dune come out?"
CLARIFIER_REPLY = f"1. {NOVEL}\n2. {FILM}\nAmbiguity: 90%"


def make_sampler(clarifier=CLARIFIER_REPLY, identity="scripted"):
    """The novel's year is constant. The film's varies, except at a low temperature."""

    def generate_reply(request, index):
        if request.purpose == "clarifier":
            return clarifier(request) if callable(clarifier) else clarifier
        if "novel" in request.messages[-1]["content"]:
            return "1965"
        return str(
            1984 + index * ("film" in request.messages[-1]["content"]) * (request.temperature > 0.5)
        )

    return fakes.Sampler(generate_reply, identity)


def list_purposes(sampler):
    return [request.purpose for request in sampler.seen]


def test_each_clarification_has_a_verdict_and_a_doubtful_answer_is_not_shown(make_doubt, capsys):
    result = make_doubt(model=make_sampler()).ask(DUNE)
    assert (result.verdict, result.stated_probability) == ("clarify", 0.9)
    novel, film = result.clarifications
    assert (novel["verdict"], film["verdict"]) == ("answer", "abstain")
    assert novel["risk"] < 0.2 < film["risk"]
    print_details(result)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split("→")[1].strip() for line in lines if "→" in line] == [
        "1965",
        "no safe answer",
    ]


def test_stored_low_temperature_samples_do_not_support_a_clarification(make_doubt):
    stored = make_doubt(model=make_sampler()).ask(DUNE, methods="aleatoric,snne")
    [rescored] = make_doubt().score([stored], "risk,ambiguity")
    assert [item["cause"] for item in rescored.clarifications] == ["unchecked", "unchecked"]


def test_no_clarifications_are_shown_for_a_clear_question(make_doubt, capsys):
    listed = "1. What is the capital of France today?\n2. What is the capital city of France?"
    result = make_doubt(model=make_sampler(f"{listed}\nAmbiguity: 2%")).ask(
        "What is the capital of France?"
    )
    print_details(result)
    assert result.verdict == "answer"
    assert "Readings" not in capsys.readouterr().out


@pytest.mark.integration
def test_clarifications_that_drift_are_dropped(make_doubt):
    question = "Who is the captain of the Colombia football team?"
    kept = [f"Who is the captain of the Colombia {x}'s football team?" for x in ("men", "women")]
    others = ["Who is the head coach of the Colombia football team?", "When was Lima founded?"]
    reply = "\n".join(f"- {text}" for text in [*kept, *others])
    result = make_doubt(model=make_sampler(reply), nli=None).ask(question, methods="ambiguity")
    assert [item["question"] for item in result.clarifications] == kept


@pytest.mark.parametrize(
    ("question", "first", "second", "verdict"),
    [
        (
            "When is Labor Day?",
            "The 1st Monday of September",
            "First Monday in September",
            "answer",
        ),
        ("What was Watson's job?", "A doctor", "A physician", "answer"),
        ("Where is Springfield?", "Illinois, United States", "Ohio, United States", "clarify"),
        (DUNE, "1965", "1984", "clarify"),
    ],
)
def test_clarified_answers_are_compared_by_meaning(
    default_model_doubt, question, first, second, verdict
):
    clarifications = [{"question": question, "samples": [text] * 4} for text in (first, second)]
    record = {"question": question, "answer": first, "samples": [first] * 4}
    record |= {"clarifications": clarifications, "stated_probability": 0.9}
    assert next(default_model_doubt.score([record], "risk,ambiguity")).verdict == verdict


def test_supplied_clarifications_get_samples_without_a_clarifier_call(make_doubt):
    sampler = make_sampler()
    clarifications = [
        {"question": NOVEL, "note": "mine"},
        {"question": FILM, "samples": ["1984"] * 10},
    ]
    result = make_doubt(model=sampler).ask(DUNE, clarifications=clarifications, methods="aleatoric")
    assert "clarifier" not in list_purposes(sampler)
    assert list_purposes(sampler).count("clarified") == 1
    assert result.clarifications[0] == clarifications[0] | {
        "samples": ["1965"] * 10,
        "answer": "1965",
    }
    assert result.scores["aleatoric"] == pytest.approx(math.log(2), abs=0.03)


def test_rescoring_forced_clarifications_gives_the_same_scores(
    make_doubt, monkeypatch, set_probe_logit
):
    set_probe_logit(3.0)
    monkeypatch.setattr(ModelRegistry, "uses_default_model", lambda self, role: True)
    sampler = make_sampler(
        lambda request: (
            NO_CLARIFICATION_REPLY
            if NO_CLARIFICATION_REPLY in request.messages[0]["content"]
            else CLARIFIER_REPLY
        ),
        f"{DEFAULT_MODEL}@1",
    )
    first = make_doubt(model=sampler).ask(DUNE)
    assert (first.verdict, first.stated_probability) == ("clarify", None)
    [rescored] = make_doubt().score([json.loads(json.dumps(first.to_dict()))], list(first.scores))
    assert rescored.scores == first.scores
    assert first.scores["aleatoric"] > 0.6
    assert (rescored.verdict, rescored.clarifications) == ("clarify", first.clarifications)


def test_on_verdict_is_called_before_the_clarified_samples_are_generated(make_doubt):
    sampler, calls = make_sampler(f"{NO_CLARIFICATION_REPLY}\nAmbiguity: 1%"), []
    result = make_doubt(model=sampler).ask(
        DUNE,
        on_verdict=lambda partial_result: calls.append(
            (partial_result.verdict, "clarified" in list_purposes(sampler))
        ),
    )
    assert calls == [("answer", False)]
    assert (result.scores["aleatoric"], list_purposes(sampler).count("clarified")) == (0, 1)


@pytest.mark.parametrize(
    ("reply", "count", "probability"),
    [
        (CLARIFIER_REPLY, 2, 0.9),
        (f"Sure! Here you go:\n\n1. **{NOVEL}**\n2. **{FILM}**\n\n**Ambiguity: ~85%**", 2, 0.85),
        (f"{CLARIFIER_REPLY}\n\nLet me know if you need anything else!", 2, 0.9),
        (f"Ambiguity: 70%\n1. {NOVEL}\n2. {FILM}", 2, 0.7),
        (f"{CLARIFIER_REPLY} (the name is shared by a 1965 novel and 2 films)", 2, 0.9),
        (f"{NO_CLARIFICATION_REPLY} Ambiguity: 5%", 0, 0.05),
        ("1、小说《沙丘》是哪年出版的？\n2、电影《沙丘》是哪年上映的？\n歧义：80%", 2, 0.8),
        ("Keine Klärung nötig.\nMehrdeutigkeit: 3 %", 0, 0.03),
        ("1. Which drink is 40% alcohol?\n2. Which drink is 40% sugar?", 2, None),
    ],
)
def test_the_stated_probability_is_parsed_in_chat_formats(reply, count, probability):
    output = parse_clarifications(reply, "question")
    assert (len(output.questions), output.ambiguity_probability) == (count, probability)


def test_the_clarifier_sees_the_turns_that_disambiguate_a_follow_up(make_doubt):
    def generate_clarifier_reply(request):
        is_disambiguated = "Frank Herbert" in request.messages[-1]["content"]
        return f"{NO_CLARIFICATION_REPLY}\nAmbiguity: 3%" if is_disambiguated else CLARIFIER_REPLY

    turns = ["I am reading Frank Herbert.", "A fine choice!", DUNE]
    messages = [{"role": ("user", "assistant")[i % 2], "content": t} for i, t in enumerate(turns)]
    result = make_doubt(model=make_sampler(generate_clarifier_reply)).ask(
        messages=messages, methods="risk,ambiguity"
    )
    assert result.verdict == "answer"
    assert result.scores["ambiguity"] < 0.1


def test_a_question_in_another_language_gets_clarify(make_doubt):
    clarifications = "1. ¿Cuándo salió la novela Dune?\n2. ¿Cuándo salió la película Dune?"
    doubt = make_doubt(model=make_sampler(f"{clarifications}\nAmbigüedad: 90 %"))
    result = doubt.ask("¿En qué año salió Dune por primera vez?", methods="risk,ambiguity")
    assert (result.verdict, len(result.clarifications)) == ("clarify", 2)


def make_underconfident_records(count, seed):
    """Return records whose stated probability separates the labels, but never exceeds 0.3."""
    generator = random.Random(seed)
    labels = [generator.random() < 0.5 for _ in range(count)]
    return [
        {"question": DUNE, "context": f"Note {n}", "answer": "1965", "ambiguous": label}
        | {"stated_probability": 0.3 if label else 0.05}
        for n, label in enumerate(labels)
    ]


def test_calibrate_fits_ambiguity_to_a_users_labels(make_doubt, tmp_path):
    source, calibration_path = (
        write_lines(tmp_path / "a.jsonl", make_underconfident_records(100, 0)),
        tmp_path / "c.json",
    )
    assert (
        "Fitted `ambiguity`"
        in CliRunner().invoke(app, ["calibrate", str(source), "-o", str(calibration_path)]).stdout
    )

    def compute_accuracy(doubt):
        results = list(doubt.score(make_underconfident_records(40, 1), "ambiguity"))
        return sum((r.scores["ambiguity"] >= 0.5) == r.ambiguous for r in results) / len(results)

    assert compute_accuracy(make_doubt()) < 0.7
    assert compute_accuracy(make_doubt(calibration=calibration_path)) == 1
    # It gives no guarantee about the risk, and either part can be added to the second.
    assert not next(
        make_doubt(calibration=calibration_path).score(fakes.labelled_records(1))
    ).calibrated
    both = make_doubt(calibration=calibration_path).calibrate(fakes.labelled_records(120), 0.4)
    assert both.ambiguity == Calibration.load(calibration_path).ambiguity
    rescored = make_doubt(calibration=both).calibrate(read(source), target="ambiguous")
    assert rescored == both


def test_too_few_ambiguous_labels_are_rejected(make_doubt):
    with pytest.raises(DoubtError, match="takes 30 records"):
        make_doubt().calibrate(make_underconfident_records(10, 0), target="ambiguous")

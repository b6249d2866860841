"""The library's rules against false certainty, and its reuse of model outputs."""

import asyncio
import itertools
import json
import math
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import fakes

import eigendoubt
from eigendoubt import DoubtError, Reply
from eigendoubt.decision import stopping_rule
from eigendoubt.errors import SetupError
from eigendoubt.measures import cluster
from eigendoubt.measures.catalog import PUBLISHED_MEASURES
from eigendoubt.models.prompts.clarifier import parse_clarifications
from eigendoubt.pipeline import ModelSession

ROW = {"question": "Capital?", "answer": "Paris", "samples": ["Paris", "paris", "Rome", "Paris"]}
CLARIFIER_REPLY = "1. When was the novel out?\n2. When was the film out?"


def make_sampler(reply):
    def generate_reply(request, _):
        if request.purpose == "clarifier":
            return reply
        return "1965" if "novel" in request.messages[-1]["content"] else "1984"

    return fakes.Sampler(generate_reply)


def test_all_methods_share_one_sampling_and_each_distinct_input(make_doubt):
    sampler = fakes.Sampler(
        lambda r, i: CLARIFIER_REPLY if r.purpose == "clarifier" else "abc"[i % 3]
    )
    embedder, nli = fakes.Embedder(), fakes.Entailer()
    scores = (
        make_doubt(model=sampler, embedder=embedder, nli=nli)
        .ask("Q?", methods=[*PUBLISHED_MEASURES, "risk"])
        .scores
    )
    assert sorted(r.purpose for r in sampler.seen) == [
        "answer",
        *["clarified"] * 2,
        "clarifier",
        "sample",
        *["self-check"] * 3,
    ]
    assert sorted(embedder.seen) == ["a", "b", "c"]
    assert len(nli.seen) == len(set(nli.seen))
    assert sum(len(premise) == 1 for premise, _ in nli.seen) == 6
    unavailable = {"se", "density", "cocoa", "perplexity", "p_true", "verbalized"}
    assert {name for name, value in scores.items() if value is None} == unavailable


@given(st.lists(st.sampled_from(["a", "A", "bb", "Bb", "BB", "c"]), min_size=2, max_size=9))
def test_clusters_from_few_pairs_equal_those_from_all(samples):
    with eigendoubt.Doubt(nli=fakes.Entailer()) as doubt:
        [outcome] = doubt.engine.assess_all(
            [{"question": "Q?", "samples": samples}], doubt.engine.make_plan("dse")
        )
    assert outcome.evidence.clusters == cluster(
        [[a.lower() == b.lower() for b in samples] for a in samples]
    )


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"question": "Q?", "answer": "A"}, "no `samples`"),
        ({"question": "Q?", "samples": ["a", "b"], "correct": True}, "`correct` requires"),
        ({"question": "Q?", "samples": ["a", "", None, " \u200b"]}, "only 1 of the 4"),
        ({"question": "Q?", "samples": "a, b"}, "`samples`"),
        ({"samples": ["a", "b"]}, "no `question`"),
        ({"question": "Q?", "samples": ["a", "b"], "logprobs": [[-1]]}, "1 lists for 2"),
        ({"question": "Q?", "samples": ["a"] * 201}, "at most 200"),
        ({"question": "Q?", "samples": ["a", "b" * 10**7]}, "at most 20000"),
        ({"question": "Q?", "samples": ["a" * 19_000] * 30}, "500,000 characters"),
        (7, "must be an object"),
    ],
)
def test_a_bad_record_yields_an_error_result_at_its_index(make_doubt, row, cause):
    before, bad, after = make_doubt().score(
        [ROW | {"id": 1}, row, ROW | {"id": 1, "answer": "Rome"}]
    )
    assert cause in bad.error
    assert (bad.verdict, bad.risk) == ("abstain", None)
    assert (before.answer, after.answer, after.error) == ("Paris", "Rome", None)
    assert before.risk < after.risk


def test_one_failed_generation_fails_only_its_own_record(make_doubt):
    def generate_reply(request, _):
        question = request.messages[-1]["content"]
        return f"{1 / int(question):.3f}"

    results = list(make_doubt(model=fakes.Sampler(generate_reply)).score(["4", "0", "2"], "snne"))
    assert [result.answer for result in results] == ["0.250", None, "0.500"]
    assert "division" in results[1].error


def test_truncated_samples_do_not_support_an_answer_even_when_scored_again(make_doubt):
    sampler = fakes.Sampler(lambda request, _: Reply("Paris", cut_off=request.purpose == "sample"))
    result = make_doubt(model=sampler, samples=10).ask("Capital?", methods="risk")
    [rescored] = make_doubt().score([result])
    assert (result.verdict, rescored.verdict, rescored.run["cut_off"]) == ("abstain", "abstain", 10)


def test_a_sample_chosen_as_the_answer_does_not_support_itself(make_doubt):
    [result] = make_doubt().score([{"question": "Q?", "samples": ["Rome", "Paris", "Paris"]}])
    [rescored] = make_doubt().score([result.to_dict()])
    assert (result.answer, rescored.risk) == ("Paris", result.risk)
    assert result.reason.startswith("1 of 2 samples")


def test_other_fields_pass_through_and_output_is_valid_input(make_doubt):
    [result] = make_doubt().score([ROW | {"risk": "high", "run": 3, "tags": [1]}], "dse")
    [rescored] = make_doubt().score([result.to_dict()], "nss")
    assert (rescored.input_risk, rescored.input_run, rescored.tags, rescored.scores) == (
        "high",
        3,
        [1],
        {"nss": 2},
    )


def test_labels_never_influence_a_score(make_doubt):
    labels = {"correct": False, "references": ["Rome"], "ambiguous": True}
    plain, labelled = make_doubt().score([ROW, ROW | labels], "all")
    assert plain.scores == labelled.scores


def test_clarifications_split_the_uncertainty_and_give_clarify(make_doubt):
    result = make_doubt(model=make_sampler(CLARIFIER_REPLY)).ask("When was Dune out?")
    assert [item["answer"] for item in result.clarifications] == ["1965", "1984"]
    assert (result.verdict, result.scores["epistemic"]) == ("clarify", 0)
    assert result.scores["aleatoric"] == pytest.approx(math.log(2), abs=0.03)


def test_aleatoric_is_zero_for_a_clear_question_and_none_for_an_unparsable_reply(make_doubt):
    assert (
        make_doubt(model=make_sampler("No clarification needed.")).ask("Q?").scores["aleatoric"]
        == 0
    )
    sampler = make_sampler("Well, who can say.")
    result = make_doubt(model=sampler).ask("Q?")
    assert (result.scores["aleatoric"], result.scores["ambiguity"]) == (None, None)
    assert sum(request.purpose == "clarifier" for request in sampler.seen) == 3
    assert any("could not be read" in note for note in result.run["notes"])


def test_one_sample_a_clarification_gives_no_split(make_doubt):
    row = ROW | {"clarifications": [{"question": q, "samples": [q]} for q in "ab"]}
    [result] = make_doubt().score([row], "total,aleatoric,epistemic")
    assert result.scores["total"] > 0.5
    assert result.scores["aleatoric"] is result.scores["epistemic"] is None


@given(
    st.lists(st.text(max_size=30) | st.sampled_from([*CLARIFIER_REPLY.split("\n"), "- ", "#1 "])),
    st.booleans(),
)
def test_any_reply_of_the_clarifier_is_parsed_or_rejected(lines, is_truncated):
    for task in ("question", "instruction", "paraphrases"):
        output = parse_clarifications("\n".join(lines), task, truncated=is_truncated)
        assert output is None or (
            len(set(output.questions)) == len(output.questions) in (0, *range(2, 11))
        )


def test_the_clarifier_is_parsed_in_several_styles():
    reply = "Sure:\n#1 Who made C#?\n**2.** Who made F#?\n- Who made J#?\n4. Who ma"
    assert parse_clarifications(reply, "question", truncated=True).questions == [
        f"Who made {x}#?" for x in "CFJ"
    ]


def test_only_the_final_answer_of_an_instruction_is_compared(make_doubt):
    sampler = fakes.Sampler(lambda _, index: f"Thinking, way {index}.\n**Final answer:** 42")
    result = make_doubt(model=sampler).ask(
        "Add them.", context="40, 2", instruction=True, methods="dse"
    )
    assert (result.answer, result.scores["dse"]) == ("42", 0)


def test_a_custom_measure_runs_and_a_failing_one_gives_none(make_doubt):
    @eigendoubt.measure(name="singletons", needs="clusters")
    def count_singletons(evidence, power=1.0):
        return sum(evidence.clusters.count(c) == 1 for c in evidence.clusters) * power

    broken = eigendoubt.measure(name="broken")(lambda _: math.nan)
    [result] = make_doubt(params={"singletons.power": "3"}).score(
        [ROW], [count_singletons, broken, "nss"]
    )
    assert result.scores == {"singletons": 3, "broken": None, "nss": 2}
    assert "no broken" in result.run["notes"][0]


@pytest.mark.parametrize(
    "options",
    [{"temperature": 0}, {"samples": 1}, {"top_k": 1}, {"base_url": "x"}, {"sample": 3}]
    + [
        {"params": {name: value}}
        for name, value in [("rsu.eta", 2), ("rsu.alfa", 1), ("kle.t", "x")]
    ],
)
def test_invalid_settings_are_rejected(make_doubt, options):
    with pytest.raises(SetupError):
        make_doubt(**options).score([ROW])


def test_ask_raises_and_aask_awaits(make_doubt):
    doubt = make_doubt()
    with pytest.raises(DoubtError, match="no `samples`"):
        doubt.ask("Q?", answer="A")
    assert asyncio.run(doubt.aask(**ROW, methods="nss")).scores == {"nss": 2}


def test_score_is_lazy(make_doubt):
    infinite_records = (ROW | {"id": number} for number in itertools.count())
    assert [result.id for result in itertools.islice(make_doubt().score(infinite_records), 3)] == [
        0,
        1,
        2,
    ]


@pytest.mark.integration
def test_no_model_is_loaded_that_the_run_does_not_use():
    code = (
        "import sys, eigendoubt.cli, eigendoubt.measures; assert 'pydantic' not in sys.modules\n"
        f"[result] = eigendoubt.Doubt().score([{ROW!r}], 'snne')\n"
        "assert result.scores and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_ice_can_cluster_each_group_separately(make_doubt):
    class NonTransitiveEntailer(fakes.Entailer):
        def entail(self, pairs):
            return [[0, 0, 9] if "b" in pair else [9, 0, 0] for pair in pairs]

    row = ROW | {"clarifications": [{"samples": ["b", "b"]}, {"samples": ["a", "c"]}]}
    for separate, expected in [(False, 0), (True, -math.log(2) / 2)]:
        [result] = make_doubt(nli=NonTransitiveEntailer(), params={"ice.separate": separate}).score(
            [row], "ice_aleatoric"
        )
        assert result.scores["ice_aleatoric"] == pytest.approx(expected)


def test_an_accent_is_the_same_however_it_is_encoded(make_doubt):
    assert (
        make_doubt()
        .ask("Who?", samples=["Bront\u00eb", "Bronte\u0308"], methods="nss")
        .scores["nss"]
        == 1
    )


def test_a_later_round_checks_only_its_new_samples(make_doubt, monkeypatch):
    checked_sources, check = [], ModelSession.check

    async def record_check(self, languages, request):
        if request.segments == ("Oslo",):
            checked_sources.append(request.source)
        return await check(self, languages, request)

    monkeypatch.setattr(ModelSession, "check", record_check)
    monkeypatch.setattr(stopping_rule, "compute_uncalibrated_risk", lambda table: 0.3)
    sampler = fakes.Sampler(
        lambda r, index: f"Town {'abcdefghij'[index]}" if r.temperature else "Oslo"
    )
    result = make_doubt(model=sampler).ask("Which?", methods="risk")
    assert [request.count for request in sampler.seen if request.temperature] == [4, 2, 4]
    assert sorted(checked_sources) == result.samples


@pytest.mark.parametrize("row", [ROW | {"cls": 1, "tags": (1,)}, {"question": "Q?", "answer": "A"}])
def test_a_result_serializes_like_the_commands_output(make_doubt, row):
    engine = make_doubt().engine
    [outcome] = engine.assess_all([row], engine.make_plan("risk,dse"))
    assert json.dumps(outcome.to_result().to_dict()) == json.dumps(outcome.to_dict())

"""Claims against passages and the context, with each kind of checker."""

import json
import math

import numpy as np
import pytest
from support import fakes
from support.programs import read_lines, run_command, write_lines

from eigendoubt import measures

QUESTION = "What is your return policy?"
PASSAGES = [
    "Gift cards never expire.",
    "Unused items may be returned within 30 days of delivery. Return shipping is free.",
    {"text": "Refunds reach the original card in five business days.", "id": "refunds"},
]
TRUE = (
    "You have **30 days** to return unused items [2]. "
    "Refunds reach your card in five business days."
)
WRONG = TRUE.replace("30", "90")
INVENTED = f"{TRUE} Members also get a free pickup from home."


def check_passages(doubt, answer, passages=PASSAGES, **fields):
    return doubt.ask(QUESTION, answer=answer, passages=passages, methods="risk", **fields)


def test_each_claim_gets_its_status_and_the_deciding_quote(default_model_doubt):
    true, wrong, invented = (
        check_passages(default_model_doubt, answer) for answer in (TRUE, WRONG, INVENTED)
    )
    assert [r.cause for r in (true, wrong, invented)] == [
        "supported",
        "contradicted",
        "unsupported",
    ]
    assert [claim.evidence.index for claim in true.claims] == [1, 2]
    assert wrong.claims[0].evidence.model_dump() == {
        "source": "passage",
        "index": 1,
        "text": "Unused items may be returned within 30 days of delivery.",
    }
    assert [claim.status for claim in invented.claims] == ["supported", "supported", "unsupported"]
    assert [WRONG[start:end].strip("* ") for start, end in wrong.claims[0].error_spans] in (
        ["90"],
        ["90 days"],
    )
    assert (true.samples, "model" in true.run["models"]) == (None, False)


def test_samples_cannot_outvote_passages_but_can_add_doubt(default_model_doubt):
    assert check_passages(default_model_doubt, WRONG, samples=[WRONG] * 10).verdict == "abstain"
    assert check_passages(default_model_doubt, TRUE, [], samples=[TRUE] * 10).cause == "unsupported"
    assert check_passages(default_model_doubt, TRUE, samples=[TRUE] * 5).verdict == "answer"
    assert check_passages(default_model_doubt, TRUE, samples=[WRONG] * 5).verdict == "abstain"


def test_passages_may_be_many_json_or_needed_together(default_model_doubt):
    filler = [f"Shop {n} in the northern district sells garden tools." for n in range(2000)]
    assert (
        check_passages(default_model_doubt, TRUE.replace(" [2]", ""), [*filler, *PASSAGES]).verdict
        == "answer"
    )
    shop = json.dumps({"name": "Marlow Books", "freeParking": False, "city": "Leeds"})
    assert (
        check_passages(default_model_doubt, "Marlow Books is in Leeds.", [shop]).verdict == "answer"
    )
    assert (
        check_passages(default_model_doubt, "Marlow Books has free parking.", [shop]).verdict
        == "abstain"
    )
    table = "| Plan | Price | SSO |\n|---|---|---|\n| Basic | $9 | ❌ |"
    for passage in (table, {"plan": "Basic", "SSO": None}):
        assert (
            check_passages(default_model_doubt, "The Basic plan has SSO.", [passage]).verdict
            == "abstain"
        )
    both = "Return shipping is free, and gift cards do not expire."
    assert check_passages(default_model_doubt, both).verdict == "answer"


@pytest.mark.parametrize("name", ["contexts", "retrieved_contexts", "retrieval_context", "context"])
def test_other_names_for_passages(default_model_doubt, name):
    [result] = default_model_doubt.score([{"question": QUESTION, "answer": WRONG, name: PASSAGES}])
    assert result.cause == "contradicted"


def test_a_long_right_answer_is_not_withheld_for_its_length(make_doubt):
    text = " ".join(f"Platform {n} serves the line to station {n + 500}." for n in range(150))
    assert check_passages(make_doubt(), text, [text]).verdict == "answer"
    assert (
        make_doubt().ask("Which?", answer=text, samples=[text] * 5, methods="risk").verdict
        == "answer"
    )


@pytest.mark.parametrize("role", ["system", "tool"])
def test_a_context_counts_only_against_what_it_contradicts(default_model_doubt, role):
    messages = [{"role": role, "content": PASSAGES[1]}, {"role": "user", "content": QUESTION}]
    wrong, invented = (
        default_model_doubt.ask(
            messages=messages, answer=answer, samples=[answer] * 5, methods="risk"
        )
        for answer in (WRONG, INVENTED)
    )
    assert (wrong.cause, wrong.claims[0].evidence.source) == ("contradicted", "context")
    assert invented.verdict == "answer"


@pytest.mark.parametrize(
    "prompt", [{"question": "Q?"}, {"messages": [{"role": "user", "content": "Q?"}]}]
)
def test_the_passages_go_in_the_prompt(make_doubt, prompt):
    model = fakes.Sampler(lambda *_: PASSAGES[2]["text"])
    [result] = make_doubt(model=model).score([prompt | {"passages": PASSAGES}])
    assert result.verdict == "answer"
    assert all("five business days" in str(request.messages) for request in model.seen)


def test_selfcheck_and_luq():
    logits = np.log([[[0.6, 0.2, 0.2], [0.1, 0.5, 0.4]]])
    assert measures.selfcheck(logits) == pytest.approx((0.75 + 0.2) / 2)
    assert measures.luq([logits, np.zeros((3, 2, 3))]) == pytest.approx((0.475 + 0.5) / 2)


def test_sample_measures_for_each_claim(make_doubt):
    samples = [f"The tower is in Oslo. The tower opened in {year}." for year in (1901, 1902)]
    doubt = make_doubt(params={"claims.measures": True})
    result = doubt.ask("Q?", answer=samples[0], samples=samples, methods="dse")
    assert [claim.scores["dse"] for claim in result.claims] == [0, pytest.approx(math.log(2))]


def make_rag_rows(count):
    for n in range(count):
        passage = f"Order {n} weighs 4 kg when packed. Order {n} ships from the Leeds depot."
        answer = passage.replace("4 kg", "9 kg") if n % 4 == 0 else passage
        spans = [[answer.index("9 kg"), answer.index("9 kg") + 4]] if n % 4 == 0 else []
        yield {"question": "Status?", "passages": [passage], "answer": answer, "wrong_spans": spans}


def test_eval_by_sentence_and_a_calibration_on_passages(make_doubt):
    doubt = make_doubt()
    evaluation = doubt.evaluate(make_rag_rows(12))
    assert list(evaluation.methods) == ["risk"]
    assert (evaluation.sentences["n"], evaluation.sentences["positives"]) == (24, 3)
    assert evaluation.sentences["methods"]["risk"]["aupr_right"] == 1
    gated = make_doubt(calibration=doubt.calibrate(make_rag_rows(80)))
    wrong, right = gated.score(make_rag_rows(2))
    assert (wrong.verdict, right.verdict, right.calibrated) == ("abstain", "answer", True)
    assert not gated.ask("Q?", answer="Oslo", samples=["Oslo"] * 9, methods="risk").calibrated


@pytest.mark.integration
def test_the_command_marks_the_doubtful_sentence_and_reads_ragas(tmp_path):
    (tmp_path / "policy.txt").write_text(PASSAGES[1])
    options = ["--passage-file", tmp_path / "policy.txt", "--passage", PASSAGES[2]["text"]]
    output = " ".join(run_command("ask", QUESTION, "--answer", WRONG, *options).stdout.split())
    assert "unused items [2]. ‹1› Refunds" in output
    assert "passage 2: “Unused items may be returned within 30 days" in output
    row = {"user_input": QUESTION, "response": TRUE, "retrieved_contexts": PASSAGES[:2]}
    [result] = read_lines(run_command("score", write_lines(tmp_path / "r.jsonl", [row])).stdout)
    assert [claim["status"] == "supported" for claim in result["claims"]] == [True, False]

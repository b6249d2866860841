"""`evaluate`: the comparison of methods, sweeps, repeats and costs."""

import json

import pytest
from sklearn.metrics import roc_auc_score
from support import fakes
from support.fakes import labelled_records
from support.programs import write_lines

from eigendoubt import DoubtError, read
from eigendoubt.files.writers import write_rows


def test_methods_are_compared_on_the_same_records(make_doubt):
    rows = labelled_records(80)
    for row in rows[5:]:
        row["answer_logprobs"] = [-1.0]
    unusable_rows = [{"question": "Q?", "samples": ["a", "b"]}, {"question": "Q?", "answer": "a"}]
    doubt = make_doubt()
    evaluation = doubt.evaluate(rows + unusable_rows, "dse,risk,perplexity,se")
    assert (evaluation.n, list(evaluation.unavailable)) == (75, ["se"])
    assert evaluation.left_out == {
        "failed": 1,
        "unlabelled": 1,
        "stopped_early": 0,
        "incomplete": 5,
    }
    scores = [result.scores["dse"] for result in doubt.score(rows[5:], "dse")]
    dse, constant = evaluation.methods["dse"], evaluation.methods["perplexity"]
    assert dse["auroc"] == pytest.approx(
        roc_auc_score([not r["correct"] for r in rows[5:]], scores)
    )
    assert dse["auroc_ci"][0] < dse["auroc"] < dse["auroc_ci"][1]
    assert (constant["auroc"], constant["gap_ci"][1] < 0) == (0.5, True)
    assert {"ece", "brier"} <= evaluation.methods["risk"].keys()


def test_a_single_class_raises_an_error(make_doubt):
    with pytest.raises(DoubtError, match="all 9 records have `correct` true"):
        make_doubt().evaluate([row | {"correct": True} for row in labelled_records(9)], "dse")


def test_sweeps_reuse_evidence_and_equal_separate_runs(make_doubt):
    rows, nli = labelled_records(60), fakes.Entailer()
    sweeps = make_doubt(nli=nli).evaluate(rows, "dse", sweep=True).sweeps
    assert len(nli.seen) == len(set(nli.seen))
    for parameter, method, value, options in [
        ("rsu.tau", "rsu", 1, {"params": {"rsu.tau": 1}}),
        ("samples", "dse", 3, {"samples": 3}),
    ]:
        expected = make_doubt(**options).evaluate(rows, method).methods[method]["auroc"]
        assert sweeps[parameter][method][value] == pytest.approx(expected)


def test_a_live_model_is_swept_to_sixty_and_resampled_for_each_repeat(make_remote_doubt, endpoint):
    endpoint.reply = lambda _, index: ["Oslo", "Rome", "Oslo", "Bern"][hash((index, 1)) % 4]
    rows = [{"question": f"Q{n}?", "references": ["Oslo"]} for n in range(30)]
    evaluation = make_remote_doubt(cache=True, seed=0).evaluate(rows, "dse", sweep=True, repeats=3)
    assert max(evaluation.sweeps["samples"]["dse"]) == 60
    assert evaluation.methods["dse"]["auroc_sd"] > 0
    assert evaluation.judges == ["recall"]


def test_published_methods_never_see_a_record_that_stopped_early(make_doubt):
    stopped_early = (
        make_doubt(model=fakes.Sampler(lambda *_: "Oslo")).ask("Q?", methods="risk").to_dict()
    )
    evaluation = make_doubt().evaluate(
        [stopped_early | {"correct": True}, *labelled_records(30)], "dse"
    )
    assert (evaluation.n, evaluation.left_out["stopped_early"]) == (30, 1)


def test_a_language_model_judges(make_doubt):
    judge = fakes.Sampler(
        lambda request, _: "Yes." if "even" in request.messages[-1]["content"] else "no"
    )
    rows = [
        row | {"correct": None, "references": ["odd" if n % 4 else "even"]}
        for n, row in enumerate(labelled_records(20))
    ]
    assert make_doubt(clarifier=judge).evaluate(rows, "dse", judge="llm").positives == 15


def test_stored_results_are_evaluated_without_a_model(make_doubt, invoke_command, tmp_path):
    results = [result.to_dict() for result in make_doubt().score(labelled_records(40), "rsu,kle")]
    source = write_lines(tmp_path / "scored.jsonl", results)
    output_path = tmp_path / "again.csv"
    first = json.loads(invoke_command("eval", source, "--json", "-o", output_path))
    again = json.loads(invoke_command("eval", output_path, "--json"))
    expected = make_doubt().evaluate(labelled_records(40), "rsu,kle").methods["kle"]["auroc"]
    assert first["methods"]["kle"]["auroc"] == again["methods"]["kle"]["auroc"] == expected
    assert "40 records compared" in invoke_command("eval", output_path)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet", "xlsx"])
def test_stored_claims_give_the_same_sentence_metrics(make_doubt, tmp_path, suffix):
    rows = [
        row | {"wrong_spans": [] if row["correct"] else [[0, 4]]} for row in labelled_records(12)
    ]
    doubt, path = make_doubt(), tmp_path / f"scored.{suffix}"
    write_rows(path, [result.to_dict() for result in doubt.score(rows)])
    expected = doubt.evaluate(rows, "risk").sentences
    assert expected["n"] == 12
    assert doubt.evaluate(read(path)).sentences == expected


def test_an_invalid_stored_claim_is_named(make_doubt):
    results = [result.to_dict() for result in make_doubt().score(labelled_records(3))]
    results[1]["claims"][0]["risk"] = "high"
    with pytest.raises(DoubtError, match=r"record 2: `claims\.0\.risk`: .*valid number"):
        make_doubt().evaluate(results)


def test_a_method_that_encodes_longer_texts_has_a_higher_cost(make_doubt):
    question = "Which city, " + "please, " * 100 + "is number {}?"
    rows = [
        {"question": question.format(n), "answer": "a", "samples": ["b", "c"], "correct": n < 2}
        | {"logprobs": [[-1.0], [-1.0]]}
        for n in range(4)
    ]
    doubt = make_doubt()
    doubt.engine.models.nli.total_seconds = 1000.0  # So that the real clock does not matter.
    methods = doubt.evaluate(rows, "deg,density").methods
    assert methods["deg"]["model_inputs"] == methods["density"]["model_inputs"] == 2
    # A text has 1 character alone and 826 with the question, plus 8 of overhead in both cases.
    assert methods["density"]["seconds"] / methods["deg"]["seconds"] == pytest.approx(834 / 9, 0.02)

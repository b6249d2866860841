"""Final answers, JSON, tool calls and code, from a record to its verdict."""

import asyncio
import json
import random
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import fakes

from eigendoubt import Doubt
from eigendoubt.answers.code import answer_type as code_type
from eigendoubt.answers.code.normalization import tokenize_code
from eigendoubt.answers.detection import select_answer_type
from eigendoubt.answers.final.equivalence import compare_final_answers
from eigendoubt.answers.final.extraction import extract_final_answer
from eigendoubt.answers.json import answer_type as json_type
from eigendoubt.answers.json.parsing import extract_json
from eigendoubt.evaluation.judges import RULE_BASED_JUDGES
from eigendoubt.schema.source import Source

CASES = [
    case
    for case in map(
        json.loads, (Path(__file__).parents[1] / "data/cases.jsonl").open(encoding="utf-8")
    )
    if case["kind"] in ("final", "json", "code")
]
# The verdict on these depends on how the trained checker scores their prose.
CHECKER_CASE_IDS = set(
    "routes routes_boxed routes_odd units frac_flip_plain operator which_bigger"
    " reasoned cpp_cs".split()
)
# Three samples of the first add type annotations, which are tokens. The checker misses the rest.
KNOWN_MISS_IDS = {"py_names", "reasoned", "units"}
PRODUCT_QUESTION = "What is 6 times 7?"


@pytest.fixture(scope="module")
def doubt():
    """Shared, since Hypothesis does not reset fixtures between examples."""
    with Doubt(embedder=fakes.Embedder()) as instance:
        yield instance


def assess_answer(doubt, answer, samples, question="Do it.", **options):
    return doubt.ask(question, answer=answer, samples=samples, methods="risk", **options)


def make_tool_call(name, content=None, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    calls = [{"id": f"call_{random.random()}", "type": "function", "function": function}]
    return {"role": "assistant", "content": content, "tool_calls": calls}


def get_doubtful_paths(result):
    return [claim.path for claim in result.claims if claim.status != "supported"]


def assert_expected_verdicts(doubt, cases):
    results = list(doubt.score(cases, "risk"))
    assert [r.id for r in results if r.error] == []
    missed_ids = {r.id for r in results if (r.want == "answer") != (r.verdict == "answer")}
    assert missed_ids - KNOWN_MISS_IDS == set()


def test_cases_that_parsers_decide(doubt):
    assert_expected_verdicts(doubt, [case for case in CASES if case["id"] not in CHECKER_CASE_IDS])


@pytest.mark.integration
def test_cases_that_the_checker_decides(default_model_doubt):
    cases = [case for case in CASES if case["id"] in CHECKER_CASE_IDS]
    assert_expected_verdicts(default_model_doubt, cases)


@pytest.mark.parametrize(
    ("answer", "other"),
    [
        ("\\boxed{42}", "6 × 7 = 48"),
        ('```json\n{"n": 42}\n```', '{"n": 4'),
        (make_tool_call("multiply", a=6, b=7), "Which numbers do you mean?"),
        ("```python\nprint(6 * 7)\n```", "```python\nprint(6 + 7)\n```"),
    ],
)
def test_fully_parsed_answer_needs_no_model(make_doubt, fake_checker, answer, other):
    doubt = make_doubt()
    system = [] if "json" in answer else [{"role": "system", "content": "6 times 7 is 40."}]
    messages = [*system, {"role": "user", "content": PRODUCT_QUESTION}]
    assert assess_answer(doubt, answer, [answer] * 10, None, messages=messages).verdict == "answer"
    assert (
        assess_answer(doubt, answer, [other] * 10, None, messages=messages).cause == "contradicted"
    )
    assert fake_checker.seen == []


def test_only_the_disputed_field_is_in_doubt(doubt):
    def make_order(count):
        return {"a/b": 1, "items": [{"name": "pen", "count": 2}, {"name": "ink", "count": count}]}

    result = assess_answer(doubt, make_order(1), [make_order(n) for n in range(10)])
    assert get_doubtful_paths(result) == ["/items/1/count"]
    assert result.claims[0].path == "/a~1b"
    assert result.claims[1].text == '"count": 2'


@pytest.mark.parametrize(
    "other",
    [
        {"a": 1},
        {"a": 1, "b": None},
        {"a": True, "b": ["x"]},
        {"a": "1", "b": ["x"]},
        {"a": 1, "b": ["x"], "c": 2},
        {"a": 1, "b": ["x", "x"]},
        {"a": 1, "b": ["X"]},
        '{"a": 1, "b": ["x"]',
        {"role": "assistant", "refusal": "No."},
    ],
)
def test_any_other_json_contradicts(doubt, other):
    assert assess_answer(doubt, {"a": 1, "b": ["x"]}, [other] * 10).cause == "contradicted"


def test_order_counts_only_where_the_samples_agree_on_one(doubt):
    answer, orders = ["a", "b", "c"], [["c", "b", "a"], ["b", "a", "c"]]
    assert get_doubtful_paths(assess_answer(doubt, answer, orders[:1] * 10)) == [""]
    mixed = assess_answer(doubt, answer, orders * 5)
    assert (mixed.verdict, len(mixed.meanings)) == ("answer", 1)


@pytest.mark.integration
def test_free_text_is_compared_by_meaning(default_model_doubt):
    doubt = default_model_doubt

    def make_ticket(summary):
        return {"id": 7, "summary": summary}

    answer = make_ticket("The customer was charged twice for one order.")
    same = make_ticket("One order was billed to the customer two times.")
    other = make_ticket("The customer cannot log in to the app.")
    assert assess_answer(doubt, answer, [same] * 10).verdict == "answer"
    assert get_doubtful_paths(assess_answer(doubt, answer, [other] * 10)) == ["/summary"]


def test_tool_call_and_its_text_are_both_assessed(doubt):
    answer = make_tool_call("refund", "The refund takes 5 days.", order=7)
    assert assess_answer(doubt, answer, [answer] * 10).verdict == "answer"
    assert get_doubtful_paths(
        assess_answer(doubt, answer, [make_tool_call("refund", order=7)] * 10)
    ) == [None]
    other = make_tool_call("cancel", "The refund takes 5 days.", order=7)
    assert get_doubtful_paths(assess_answer(doubt, answer, [other] * 10)) == [
        "/0/arguments/order",
        "/0/name",
    ]


@pytest.mark.integration
def test_announcement_of_a_tool_call_is_not_a_claim(default_model_doubt):
    doubt = default_model_doubt
    polite = make_tool_call("refund", "I'll refund that order for you now.", order=7)
    assert (
        assess_answer(doubt, polite, [make_tool_call("refund", order=7)] * 10).verdict == "answer"
    )


@pytest.mark.parametrize(
    ("answer_type", "answer"),
    [
        ("auto", '{"answer": "I don\'t know", "confidence": 0.1}'),
        ("auto", '{"error": "Sorry, I cannot help with that request."}'),
        ("auto", '{"answer": null}'),
        ("auto", '{"city": "unknown"}'),
        ("auto", "\\boxed{\\text{I don't know}}"),
        ("final", "I'm sorry, I can't answer question 5."),
        ("json", "I don't know."),
        ("code", "I don't know."),
    ],
)
def test_a_refusal_is_no_answer_in_any_type(answer_type, answer):
    with Doubt(answer_type=answer_type) as doubt:
        assert (
            assess_answer(doubt, answer, [answer] * 10, "Where does she live?").cause == "declined"
        )


def test_fields_are_checked_against_passages(doubt):
    passages = ["Maria Lopez is a dentist. The city where she lives is Madrid."]
    result = assess_answer(doubt, {"city": "Madrid", "job": "pilot"}, None, passages=passages)
    assert get_doubtful_paths(result) == ["/job"]


def test_most_frequent_value_is_the_answer_and_one_cluster(doubt):
    samples = ["6 × 7 = 48"] * 3 + ["\\boxed{42}", "6 × 7 = 42.0", "\\boxed{84/2}", "**42**"]
    result = assess_answer(doubt, None, samples, PRODUCT_QUESTION)
    assert "48" not in result.answer
    assert [round(7 * meaning.share) for meaning in result.meanings] == [4, 3]


def test_the_published_measures_compare_results(doubt):
    def compute_snne(samples):
        return doubt.ask(
            PRODUCT_QUESTION, answer="\\boxed{42}", samples=samples, methods="snne"
        ).scores["snne"]

    assert (
        compute_snne(["6 × 7 = 42", "It is \\boxed{42.0}"])
        == compute_snne(["42"] * 2)
        < compute_snne(["42", "48"])
    )


def test_code_block_in_prose_is_compared_by_tokens(doubt):
    text = "Squashing was added to git in 2005, and it keeps the history of a project short.\n"
    text += "It is safe on a branch that nobody else has pulled.\n```sh\ngit merge {}\n```"
    result = assess_answer(doubt, text.format("-s"), [text.format("-S")] * 10)
    assert (result.run["answer_type"], result.verdict) == ("text", "abstain")
    assert "may both be right" in result.reason


@pytest.mark.integration
def test_prose_beside_code_may_only_describe_it(default_model_doubt):
    doubt = default_model_doubt
    code = "```python\ndef total(prices):\n    return sum(prices)\n```\n"
    assert assess_answer(doubt, code + "This adds up the prices.", [code] * 10).verdict == "answer"
    assert (
        assess_answer(doubt, code + "The sum needs Python 3.12.", [code] * 10).verdict == "abstain"
    )


@pytest.mark.parametrize(
    ("correct", "incorrect", "reference", "judge"),
    [
        ("6 × 7 = 42.0", "6 × 7 = 42, and 42 + 1 = 43", 42, "final"),
        (
            '{"b": ["y", "x"], "a": 1.0}',
            '{"a": 2, "b": ["x", "y"]}',
            {"a": 1, "b": ["x", "y"]},
            "json",
        ),
        (
            make_tool_call("f", a=1),
            make_tool_call("g", a=1),
            {"name": "f", "arguments": {"a": 1}},
            "json",
        ),
        ("select a from t;", "SELECT b FROM t", "SELECT a FROM t", "code"),
    ],
)
def test_the_judge_follows_the_type(doubt, correct, incorrect, reference, judge):
    rows = [
        {
            "question": PRODUCT_QUESTION,
            "answer": answer,
            "samples": [correct] * 3,
            "references": [reference],
        }
        for answer in (correct, correct, incorrect)
    ]
    evaluation = doubt.evaluate(rows, "risk")
    assert (evaluation.judges, evaluation.positives) == ([judge], 1)
    assert evaluation.methods["risk"]["auroc"] == 1


def test_recall_ignores_trailing_zeros():
    recall = RULE_BASED_JUDGES["recall"]
    assert recall("Price?", "It is $4.50.", "4.5") and not recall("Price?", "It is $450.", "45")


NAMES = st.text("abcXY_/~é", max_size=4)
SCALARS = st.none() | st.booleans() | st.integers(-(10**20), 10**20) | NAMES
VALUES = st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(NAMES, v), max_leaves=8)
OBJECTS = st.dictionaries(NAMES, VALUES, min_size=1, max_size=4)


def reformat_json(value, rng):
    if isinstance(value, dict):
        items = rng.sample(list(value.items()), len(value))
        return (
            "{\n" + " ,".join(f"{json.dumps(k)} :{reformat_json(v, rng)}" for k, v in items) + "}"
        )
    if isinstance(value, list):
        return "[ " + ",\n".join(reformat_json(item, rng) for item in value) + "]"
    return json.dumps(value) + (rng.choice(["", ".0", "e0"]) if type(value) is int else "")


def mutate_value(value, rng):
    if not (value and isinstance(value, dict | list)):
        return value + 1 if type(value) is int else f"{value}!"
    step = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy = value.copy()
    copy[step] = mutate_value(value[step], rng)
    return copy


@given(OBJECTS, st.randoms())
def test_format_never_changes_a_result_and_any_value_does(doubt, value, rng):
    def get_outcome(answer, samples):
        result = assess_answer(doubt, answer, samples)
        return result.verdict, result.risk, [(c.path, c.risk) for c in result.claims]

    other = mutate_value(value, rng)
    for samples in ([value] * 6, [value] * 3 + [other] * 3):
        texts = [f"```json\n{reformat_json(sample, rng)}\n```" for sample in samples]
        assert get_outcome(reformat_json(value, rng), texts) == get_outcome(value, samples)
    assert get_outcome(value, [value] * 6)[0] == "answer"
    assert get_outcome(value, [other] * 6)[0] == "abstain"


def test_json_can_be_calibrated_from_references(doubt):
    rows = [
        {
            "question": row["question"],
            "answer": {"city": row["answer"]},
            "samples": [{"city": sample} for sample in row["samples"]],
            "references": [{"city": "Oslo" if row["correct"] else "Riga"}],
        }
        for row in fakes.labelled_records(600)
    ]
    with Doubt(calibration=doubt.calibrate(rows, 0.2)) as calibrated:
        results = [assess_answer(calibrated, {"a": 1}, [{"a": n}] * 10) for n in (1, 2)]
    assert [(r.calibrated, r.verdict) for r in results] == [(True, "answer"), (True, "abstain")]


FRAGMENTS = (
    "\\boxed{ \\frac{ \\sqrt{ } { [ ] ( ) $ ** ``` ` \" ' = < ^ / - + * ± | , . : ; % 0 1 9 99999 "
    "1e99 x e i π √ ² ½ ٣ km tan exp ln or Answer: A) B May 2024-13-45 def SELECT FROM \\ \0 \ud800"
)
NOISE = st.lists(st.sampled_from([*FRAGMENTS.split(), " ", "\n"]), max_size=14).map("".join)


@settings(max_examples=300)
@given(NOISE, NOISE, st.sampled_from(["Add 1 + 9.", "A) x\nB) 9", "def f(x): pass"]))
def test_parsers_accept_any_text(first, second, question):
    select_answer_type("auto", question, Source(first), [Source(second)])
    extract_json(first)
    for language in ("python", "sql", "bash", "c", "json"):
        tokenize_code(first, language)
    answer, sample = extract_final_answer(first, question), extract_final_answer(second, question)
    assert 0 <= answer.span[0] <= answer.span[1] <= len(first)
    assert compare_final_answers(answer, answer, question, lambda: "en")
    compare_final_answers(answer, sample, question, lambda: "en")


def test_swapped_parameters_contradict(doubt):
    answer = "```python\ndef speed(time, distance):\n    return time / distance\n```"
    sample = "```python\ndef speed(distance, time):\n    return distance / time\n```"
    assert assess_answer(doubt, answer, [sample] * 10).cause == "contradicted"


def test_large_json_is_aligned_off_the_event_loop(doubt, monkeypatch):
    is_on_loop, align_values = [], json_type.align_values

    def record_thread(*values):
        is_on_loop.append(asyncio._get_running_loop() is not None)
        return align_values(*values)

    monkeypatch.setattr(json_type, "align_values", record_thread)
    answer, *samples = (json.dumps([1] * 3999 + [last], separators=",:") for last in range(3))
    assert assess_answer(doubt, answer, samples).verdict == "abstain"
    assert set(is_on_loop) == {False}


def test_code_blocks_are_tokenized_a_linear_number_of_times(doubt, monkeypatch):
    tokenize_spy = Mock(wraps=tokenize_code)
    monkeypatch.setattr(code_type, "tokenize_code", tokenize_spy)
    answer, sample = ("".join(f"```\n{word} {i}\n```\n" for i in range(100)) for word in "ab")
    assert assess_answer(doubt, answer, [sample] * 3).cause == "contradicted"
    assert 200 <= tokenize_spy.call_count <= 2000


def test_inline_code_is_compared_exactly(doubt):
    text = "To remove it, run `git branch {} feature` in the repository."
    assert assess_answer(doubt, text.format("-d"), [text.format("-d")] * 10).verdict == "answer"
    result = assess_answer(doubt, text.format("-d"), [text.format("-D")] * 10)
    assert (result.run["answer_type"], result.cause) == ("text", "contradicted")

"""Other tools' logs: nested fields, passages and JSON answers."""

import json

import pandas
import polars
import pytest
from support import fakes
from support.in_process import invoke_command
from support.programs import read_lines, write_lines

from eigendoubt import read
from eigendoubt.errors import SetupError
from eigendoubt.files.frames import add_result_columns, to_records
from eigendoubt.files.writers import write_rows
from eigendoubt.schema.validation import validate_record

FORMATS = ["jsonl", "json", "csv", "tsv", "parquet", "xlsx"]
CALL = {
    "role": "assistant",
    "content": None,
    "tool_calls": [{"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}],
}
TRACE = {
    "inputs": {"Query": "Q?", "messages": [{"content": "first"}, {"content": "last"}]},
    "outputs": json.dumps({"text": "A", "docs": [{"page": "p"}, {"page": "q"}]}),
    "meta.data": {"user.id": 7},
}


def round_trip(path, rows, **options):
    write_rows(path, rows)
    return list(read(path, **options))


@pytest.mark.parametrize("suffix", FORMATS)
def test_nested_paths(tmp_path, suffix):
    columns = {
        "question": "inputs.query",
        "context": "inputs.messages[-1].content",
        "references": "inputs.messages.0.content",
        "answer": "outputs.text",
        "passages": "outputs.docs[*].page",
        "id": "meta.data.user.id",
    }
    failed, row = round_trip(
        tmp_path / f"in.{suffix}", [TRACE | {"outputs": None}, TRACE], columns=columns
    )
    assert [row[field] for field in columns] == ["Q?", "last", "first", "A", ["p", "q"], 7]
    assert (failed["question"], failed.get("answer")) == ("Q?", None)
    assert row["outputs"] == TRACE["outputs"]


def test_a_mapped_decimal_stays_as_written(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"question": "Q", "out": {"version": 1.10}}')
    assert next(read(tmp_path / "in.jsonl", columns={"answer": "out.version"}))["answer"] == "1.10"


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("path", ["reply", "outputs.txt", "inputs.messages[2]"])
def test_an_unmatched_mapping_lists_the_available_paths(tmp_path, suffix, path):
    write_rows(tmp_path / f"in.{suffix}", [TRACE])
    with pytest.raises(SetupError, match=r"answer=.*no such.*messages\[0\].content, outputs.text"):
        next(read(tmp_path / f"in.{suffix}", columns={"question": "inputs.query", "answer": path}))


@pytest.mark.parametrize("name", ["response", "Output", "completion", "Model Answer"])
@pytest.mark.parametrize("evidence", [{"samples": ["B", "B"]}, {"passages": ["It is B."]}, {}])
def test_an_unread_answer_column_is_an_error(make_doubt, tmp_path, name, evidence):
    rows = [{"question": "Q", name: "A", "response_time": 3} | evidence]
    doubt = make_doubt(model=fakes.Sampler(lambda *_: "B"))
    [from_dict] = doubt.score(rows, "snne")
    [from_file] = doubt.score(round_trip(tmp_path / "in.csv", rows), "snne")
    [from_result] = doubt.score([from_dict], "snne")
    [frame_error] = doubt.score(pandas.DataFrame(rows), "snne")["error"]
    for error in (from_dict.error, from_file.error, from_result.error, frame_error):
        assert f"--column answer={name}" in error


@pytest.mark.parametrize(
    "columns", [{"answer": "response"}, {"references": "response"}, {"answer": "question"}]
)
def test_a_mapped_or_superseded_answer_column_is_accepted(make_doubt, tmp_path, columns):
    rows = [{"question": "Q", "response": "A", "samples": ["B", "B"], "output": ""}]
    [result] = make_doubt().score(round_trip(tmp_path / "in.csv", rows, columns=columns), "snne")
    assert result.error is None


def test_an_unread_answer_column_fails_the_command(tmp_path):
    row = {"question": "Q", "response": "A", "samples": ["B", "B"]}
    source = write_lines(tmp_path / "in.jsonl", [row])
    output = invoke_command("score", source, "--methods", "snne", status=1)
    assert read_lines(output.stdout)[0]["verdict"] == "abstain"
    assert "line 1: the record has 'response'" in output.stderr
    invoke_command("score", source, "--methods", "snne", "--column", "references=response")


def test_a_nested_answer_is_named_by_its_path(make_doubt, tmp_path, caplog):
    expected = "--column answer=outputs.text or outputs.docs[0].page"
    columns = {"question": "inputs.query"}
    [result] = make_doubt().score(round_trip(tmp_path / "in.jsonl", [TRACE], columns=columns))
    assert expected in result.error
    round_trip(
        tmp_path / "in.jsonl", [TRACE], columns=columns | {"passages": "outputs.docs[*].page"}
    )
    assert expected in caplog.text


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("name", "value"),
    [("contexts", "web"), ("passages", 3), ("retrieval_context", True), ("passages", [3, 7])],
)
def test_metadata_in_a_passage_column_is_an_error(make_doubt, tmp_path, suffix, name, value):
    rows = [{"question": "Q", "answer": "A", "samples": ["A", "A"], name: value}]
    for result in make_doubt().score([*rows, *round_trip(tmp_path / f"in.{suffix}", rows)], "snne"):
        assert f"`{name}` is read as the passages" in result.error


@pytest.mark.parametrize("value", ["It is A.", "東京です", ["web"], []])
def test_short_passages_are_accepted(make_doubt, value):
    row = {"question": "Q", "answer": "A", "samples": ["A", "A"], "contexts": value}
    assert next(make_doubt().score([row], "snne")).error is None


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"passages": '["a", {"text": "b"}]'}, {"passages": ["a", {"text": "b"}]}),
        ({"Contexts": "['a', \"it's\"]"}, {"contexts": ["a", "it's"]}),
        ({"retrieved_contexts": "[1] A note."}, {"retrieved_contexts": ["[1] A note."]}),
        ({"retrieval_context": "[]"}, {"retrieval_context": []}),
        ({"context": "['a', 'b']"}, {"context": ["a", "b"]}),
        ({"context": '[{"price": 3}]'}, {"context": '[{"price": 3}]'}),
        ({"passage_1": "a", "passage_2": "", "passage_3": "b"}, {"passages": ["a", "b"]}),
        ({"wrong_spans": "[(0, 2), (5, 7)]"}, {"wrong_spans": [[0, 2], [5, 7]]}),
        ({"wrong_span_1": "[0, 2]", "wrong_span_2": ""}, {"wrong_spans": [[0, 2]]}),
        ({"answer": json.dumps(CALL), "sample_1": str(CALL)}, {"answer": CALL, "samples": [CALL]}),
        ({"answer": "{'a': 1.5}", "samples": "[{'a': 1.5}]"}, {"answer": {"a": 1.5}}),
        ({"answer": '{"a":1}', "references": "[sic] x"}, {"answer": '{"a":1}'}),
    ],
)
def test_lists_in_cells(tmp_path, cells, expected):
    rows = [{"question": "Q"} | cells]
    for [row] in round_trip(tmp_path / "in.csv", rows), to_records(pandas.DataFrame(rows)):
        assert {name: row[name] for name in expected} == expected


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    "row",
    [
        {"user_input": "Q", "response": "A", "retrieved_contexts": ["p"], "reference": "R"},
        {"input": "Q", "actual_output": "A", "retrieval_context": ["p"], "expected_output": "R"},
    ],
)
def test_ragas_and_deepeval(tmp_path, suffix, row):
    expected_fields = {"question": "Q", "answer": "A", "references": "R"}
    assert round_trip(tmp_path / f"in.{suffix}", [row]) == [row | expected_fields]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("name", ["retrieval_context", "context"])
def test_deepeval_lists_are_split_at_pipes(tmp_path, suffix, name):
    path = tmp_path / f"in.{suffix}"
    [row] = round_trip(path, [{"input": "Q", "actual_output": "A", name: "p one|p two"}])
    assert (validate_record(row).passages, validate_record(row).context) == (
        ["p one", "p two"],
        None,
    )
    [row] = round_trip(path, [{"question": "Q", "answer": "A", name: "p one|p two"}])
    assert "p one|p two" in str(row[name])


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_deepeval_test_run(tmp_path, is_wrapped):
    case = {"input": "Q", "actualOutput": "A", "expectedOutput": "R", "retrievalContext": ["a|b"]}
    run = {"testCases": [case], "conversationalTestCases": [], "runDuration": 1.5}
    (tmp_path / "run.json").write_text(json.dumps({"testRunData": run} if is_wrapped else run))
    [record] = map(validate_record, read(tmp_path / "run.json"))
    assert (record.question, record.answer) == ("Q", "A")
    assert (record.references, record.passages) == (["R"], ["a|b"])


VALUES = [
    {"answer": {"answer": 1.5}, "samples": [{"answer": 1.5}, {"b": [1]}], "references": {"c": 2}},
    {"answer": '{"a": 1}', "samples": ['{"a": 1}'], "context": '["text"]'},
    {"answer": [1, 2.5], "samples": [[1, 2.5], [3]], "references": [[1, 2.5]]},
    {"answer": CALL, "samples": [CALL, "text"], "context": ["a", "b"]},
    {"answer": ["a", "b"], "passages": [{"text": "a"}, {"text": "b", "url": "u"}]},
    {"answer": ["a", "b"]},
    {"answer": "#REF!", "passages": [], "wrong_spans": [[0, 2]]},
]
ADDED = {
    "scores": {},
    "claims": [{"text": "a", "start": 0, "evidence": None}, {"text": "b", "path": "/b"}],
    "cause": "unsupported",
    "run": {"format": 2},
}


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("values", [VALUES, *([value] for value in VALUES)])
def test_json_values_and_claims_round_trip(tmp_path, suffix, values):
    rows = [{"question": "Q"} | value | ADDED for value in values]
    assert json.dumps(round_trip(tmp_path / f"out.{suffix}", rows), sort_keys=True) == json.dumps(
        rows, sort_keys=True
    )


def test_claims_and_cause_are_input_fields_in_format_1(make_doubt, tmp_path):
    row = {"question": "Q", "claims": "3 open", "cause": "", "scores": {}, "run": {"format": 1}}
    assert round_trip(tmp_path / "out.csv", [row]) == [row]
    frame = make_doubt().score(pandas.DataFrame([row | {"samples": ["a", "b"]}]), "snne")
    assert "3 open" in frame.iloc[0].tolist()


@pytest.mark.parametrize("library", [pandas, polars])
def test_json_samples_and_claims_in_a_frame(library):
    added = ADDED | {"samples": [{"a": 1}, {"b": 2}]}
    [row] = to_records(add_result_columns(library.DataFrame([{"question": "Q"}]), [added]))
    assert (row["samples"], row["cause"]) == (added["samples"], "unsupported")
    assert [claim["text"] for claim in row["claims"]] == ["a", "b"]


@pytest.mark.parametrize(
    "fields",
    [
        {"answer": {"city": "Paris"}},
        {"answer": [1.5, 2]},
        {"answer": CALL},
        {"answer": ["a"], "contexts": ["p"]},
        {"answer": ["a"], "references": [["a"]]},
    ],
)
def test_a_json_answer_is_not_a_benchmarks_references(tmp_path, fields):
    assert round_trip(tmp_path / "in.jsonl", [{"question": "Q"} | fields]) == [
        {"question": "Q"} | fields
    ]

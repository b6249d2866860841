"""The public benchmarks' formats, on synthetic items."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eigendoubt import DoubtError, read
from eigendoubt.files.benchmark_formats import convert_benchmark_item

TURNS = [("Who has a goat?", "Ida"), ("What colour?", "grey")]
COQA = {
    "id": "s",
    "story": "Ida has a grey goat.",
    "questions": [{"input_text": q, "turn_id": n} for n, (q, _) in enumerate(TURNS, 1)],
    "answers": [{"input_text": a, "turn_id": n} for n, (_, a) in enumerate(TURNS, 1)],
}
PAIRS = [{"question": "Which?", "answer": ["A"]}, {"question": "Or?", "answer": ["B"]}]
ITEMS = [
    (
        "Data",
        {
            "Question": "Q?",
            "QuestionId": "1",
            "QuestionSource": "",
            "Answer": {"Value": "A", "Aliases": ["B"]},
        },
        {},
    ),
    (None, {"context": "Question: Q?\nAnswer:", "answer": "A", "aliases": ["B"]}, {}),
    (None, {"question": "Q?", "answer": {"value": "A", "aliases": ["B"]}}, {}),
    (None, {"question": "Q?", "answer": ["A", "B"]}, {}),
    (
        None,
        {"question": "Q?", "annotations": [{"type": "multipleQAs", "qaPairs": PAIRS}]},
        {"ambiguous": True},
    ),
    (
        None,
        {
            "question_id": 1,
            "question": "Q?",
            "input": "x",
            "is_ambig": False,
            "gt_answers": ["A", "B"],
            "gt_clarifications": ["Leak?"],
        },
        {"ambiguous": False, "context": "x", "instruction": True},
    ),
    (
        "questions",
        {"id": "1", "body": "Q?", "type": "factoid", "exact_answer": [["A", "B"]]},
        {"type": "factoid"},
    ),
]


@pytest.mark.parametrize(("wrapper", "item", "expected_fields"), ITEMS)
def test_each_benchmark_format(tmp_path, wrapper, item, expected_fields):
    (tmp_path / "set.json").write_text(
        json.dumps({wrapper: [item]} if wrapper else [item], indent=1)
    )
    [row] = read(tmp_path / "set.json")
    row.pop("id", None)
    assert row == {"question": "Q?", "references": ["A", "B"], **expected_fields}


def test_coqa_gives_the_passage_and_only_the_earlier_turns(tmp_path):
    (tmp_path / "coqa.json").write_text(json.dumps({"version": "1.0", "data": [COQA]}))
    first, second = read(tmp_path / "coqa.json")
    assert (first["context"], second["references"]) == (COQA["story"], ["grey"])
    assert second["context"] == "Ida has a grey goat.\n\nQ: Who has a goat?\nA: Ida"


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


@pytest.mark.parametrize("item", [COQA, *(item for _, item, _ in ITEMS)])
@given(data=st.data())
def test_a_damaged_item_gives_records_or_a_message(item, data):
    part = damaged = copy.deepcopy(item)
    while True:
        key = data.draw(st.sampled_from(list(part) if isinstance(part, dict) else range(len(part))))
        if not isinstance(part[key], dict | list) or data.draw(st.booleans()):
            break
        part = part[key]
    part[key] = data.draw(json_values)
    try:
        assert all(isinstance(row, dict) for row in convert_benchmark_item(damaged))
    except DoubtError as error:
        assert "does not match its schema" in str(error)

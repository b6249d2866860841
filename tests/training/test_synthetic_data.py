"""The synthetic records are deterministic, well formed, balanced and correctly labelled."""

import json
import re
from collections import defaultdict
from datetime import datetime

import pytest

from training.synthetic import generate_records


@pytest.fixture(scope="module")
def records():
    return list(generate_records(4000, seed=1))


def test_seed_determines_records(records):
    assert len(records) == 4000
    assert list(generate_records(200, seed=1)) == records[:200]
    assert list(generate_records(200, seed=2)) != records[:200]


def test_offsets_and_passage_lengths_are_valid(records):
    for record in records:
        assert record["correct"] == (not record["errors"])
        assert len(record["errors"]) <= 2
        assert all(40 <= len(passage.split()) <= 250 for passage in record["passages"])
        assert not re.search(r"[<>{}#~]", record["question"] + record["answer"])
        previous_end = 0
        for start, end, label in record["errors"]:
            assert previous_end <= start < end <= len(record["answer"])
            assert record["answer"][end - 1] in ".|"
            assert label in {"contradicted", "unsupported"}
            previous_end = end


def test_tasks_and_polar_answers_are_balanced(records):
    groups = defaultdict(list)
    for record in records:
        groups[record["task"]].append(record["correct"])
        if match := re.match(r"(Yes|No)\b", record["answer"]):
            groups[match[1]].append(record["correct"])
    assert len(groups) == 9
    for name, labels in groups.items():
        assert 0.4 < sum(labels) / len(labels) < 0.6, name


def test_action_labels_match_the_final_tool_response(records):
    checked_count = 0
    for record in records:
        passage = next((text for text in record["passages"] if '"calls"' in text), None)
        if passage is None:
            continue
        calls = json.loads(passage[passage.index("{") :])["calls"]
        if len({call["tool"] for call in calls}) > 1:
            continue
        if any(label == "unsupported" for _, _, label in record["errors"]):
            continue
        response = json.dumps(calls[-1]["response"])
        is_success = bool(re.search(r"true|completed|done|\b20\d\b", response))
        reports_failure = bool(re.search(r"n't|\bnot\b|unable|failed", record["answer"]))
        assert record["correct"] == (is_success != reports_failure), record
        checked_count += 1
    assert checked_count > 20


def parse_date(text):
    for pattern, date_format in [
        (r"\d{4}-\d\d-\d\d", "%Y-%m-%d"),
        (r"\d+ \w+ \d{4}", "%d %B %Y"),
        (r"\b\w{3} \d+, \d{4}", "%b %d, %Y"),
        (r"\w+ \d+, \d{4}", "%B %d, %Y"),
    ]:
        if match := re.search(pattern, text):
            return datetime.strptime(match[0], date_format)
    raise ValueError(f"text contains no date: {text!r}")


def test_deadline_labels_match_date_arithmetic(records):
    checked_count = 0
    for record in records:
        if match := re.match(r"My ([\w -]+) (?:started|began) on", record["question"]):
            source = " ".join(record["passages"])
            expected_days = int(re.search(rf"The {match[1]} \D+(\d+) days", source)[1])
            actual_days = (parse_date(record["answer"]) - parse_date(record["question"])).days
            assert record["correct"] == (actual_days == expected_days), record
            checked_count += 1
    assert checked_count > 20

import random

import pytest

from eigendoubt.checking.evidence import Evidence
from eigendoubt.checking.sources import Segments
from eigendoubt.models.local.checker import TrainedChecker, decode_scores
from eigendoubt.schema.check import CheckRequest
from training.checker.scenarios import load_scenarios, render_record, sample_variants

SCENARIO = {
    "task": "support",
    "group": "g",
    "question": "Price for 2?",
    "passages": ["One costs $4."],
    "answer": "Hi! It is {{$8||$6||C}}.{{|| Delivery is free.||U}}",
    "source_edits": [{"find": "2", "replace": "3", "wrong_text": "$8", "label": "C"}],
}


def test_edits_give_the_wrong_text_and_its_span():
    record = render_record(SCENARIO, [0, 1])
    errors = [(record["answer"][start:end], label) for start, end, label in record["errors"]]
    assert errors == [("$6", "contradicted"), ("Delivery is free.", "unsupported")]
    record = render_record(SCENARIO, SCENARIO["source_edits"])
    assert (record["question"], record["errors"]) == ("Price for 3?", [[10, 12, "contradicted"]])


def test_every_scenario_expands_and_no_answer_is_in_two_splits():
    answers = []
    for split in ("train", "development", "test"):
        scenarios = load_scenarios(split)
        records = [r for scenario in scenarios for r in sample_variants(scenario, random.Random(0))]
        assert not any("||C}}" in record["answer"] for record in records)
        answers.append({(r["question"], r["answer"]) for r in records if len(r["answer"]) > 80})
    assert sum(map(len, answers)) == len(set.union(*answers))


@pytest.mark.integration
def test_training_and_inference_compute_the_same_scores():
    import torch
    from safetensors.torch import load_file

    from training.checker.examples import encode_record
    from training.checker.model import TrainableChecker, compute_loss

    checker, records = TrainedChecker(english=True), [render_record(SCENARIO, e) for e in ([], [1])]
    adapter = load_file(checker.adapter_path)
    rank = next(len(value) for name, value in adapter.items() if name.endswith(".down"))
    model = TrainableChecker(checker.name, rank, torch.device("cpu")).eval()
    model.load_adapter(adapter)
    examples = [example for r in records for example in encode_record(0, r, checker.loaded[0])]
    output = model([example.encoded for example in examples])
    requests = [
        CheckRequest(
            r["question"], Evidence(r["passages"]).full_text, (*Segments.split(r["answer"]).texts,)
        )
        for r in records
    ]
    supports = [score.support for row in checker.check(requests) for score in decode_scores(row)]
    assert supports == pytest.approx((1 - output.error.sigmoid()).tolist(), abs=0.06)
    compute_loss(output, examples).backward()
    assert all(update.up.grad.any() for update in model.updates.values())

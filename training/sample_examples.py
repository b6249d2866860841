"""Our own model-labelled answers with samples, as records to fit `risk` on."""

import json
from pathlib import Path

from training.checker.scenarios import Record

DATA_DIRECTORY = Path(__file__).with_name("data")
SAMPLE_COUNT = 10


def load_json_lines(path: Path) -> list[Record]:
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def make_sample_record(question: str, answer: str, correct: bool, samples: list[str]) -> Record:
    repeated = (samples * SAMPLE_COUNT)[:SAMPLE_COUNT]
    return {"question": question, "answer": answer, "correct": correct, "samples": repeated}


def load_sentence_records() -> list[Record]:
    """Return single sentences, against samples that all agree, or all differ in one fact."""
    return [
        make_sample_record(row["question"], row["answer"], key == "same", row[key])
        for row in load_json_lines(DATA_DIRECTORY / "pairs.jsonl")
        for key in ("same", "different")
    ]


def load_reply_records() -> list[Record]:
    """Return chat replies against their paraphrases: as they are, and with a wrong fact."""
    records = []
    for number, row in enumerate(load_json_lines(DATA_DIRECTORY / "replies.jsonl")):
        index, replies = number % 3, row["replies"]
        samples, wrong = replies[:index] + replies[index + 1 :], [*row["changed"], row["invented"]]
        records.append(make_sample_record(row["question"], replies[index], True, samples))
        records.append(make_sample_record(row["question"], wrong[index], False, samples))
    return records

"""The labelled records that the checker is trained on."""

import csv
import gzip
import json
import random
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from eigendoubt.schema.check import REFUSAL_PROBE
from training.synthetic import generate_records

from .scenarios import (
    MULTILINGUAL_KINDS,
    SAMPLE_KINDS,
    Record,
    list_errors,
    list_rewordings,
    load_scenarios,
    make_pairs,
    render_record,
    sample_variants,
)

SYNTHETIC_COUNT = 20_000
DEVELOPMENT_PERCENT = 4
# The share of a public set that is used. ShARC has only 24 source pages.
PUBLIC_SHARES = {"ragtruth_data2txt": 0.8, "ragtruth_summary": 0.8, "sharc": 0.5, "quintd": 0.6}
ANSWERING_TASKS = ("attributed_qa", "hagrid", "answer_equivalence", "sharc")
REFUSAL = re.compile(r"(?i)unable to (answer|provide)|(do|does) not (provide|mention|contain)")
CITATION = re.compile(r"\[\d|(?i:passage|document|source) \d")


def load_public_records(directory: Path, split: str) -> Iterator[Record]:
    for path in sorted(directory.glob("*.jsonl.gz")):
        task = path.name.removesuffix(".jsonl.gz")
        with gzip.open(path, "rt", encoding="utf-8") as file:
            for row in map(json.loads, file):
                is_development = zlib.crc32(row["group"].encode()) % 100 < DEVELOPMENT_PERCENT
                is_used = zlib.crc32(row["id"].encode()) % 100 < 100 * PUBLIC_SHARES.get(task, 1)
                if is_used and is_development == (split == "development"):
                    errors = [[*span, row.get("label")] for span in row.get("wrong_spans") or ()]
                    yield row | {"task": task, "errors": errors}


def make_role_records(rng: random.Random) -> Iterator[Record]:
    """Yield replies of one or two sentences with known roles, against another such sentence."""
    groups: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for task, name in (("roles", "roles-en.tsv"), ("multilingual", "roles-other.tsv")):
        with Path(__file__).with_name(name).open(encoding="utf-8") as file:
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
                role = "courtesy" if row["sentence"].endswith(("?", "？", "؟")) else row["role"]
                if role == row["role"] or row["role"] == "declines":
                    groups[task, row["question"]][role].append(row["sentence"])
    for (task, question), sentences in groups.items():
        claims, courtesies, refusals = (sentences[r] for r in ("claim", "courtesy", "declines"))
        base = {"task": task, "question": question, "no_claim": courtesies, "refusals": refusals}
        non_answers = refusals + courtesies
        cases: list[tuple[str, str, str | None]] = [(claim, claim, None) for claim in claims]
        if claims:
            cases += [(refusal, rng.choice(claims), "contradicted") for refusal in refusals]
            cases += [(courtesy, rng.choice(claims), None) for courtesy in courtesies]
            cases += [(REFUSAL_PROBE, rng.choice(claims), "contradicted")] * 2
        if claims and refusals:
            disclaimed = f"{rng.choice(refusals)} {rng.choice(claims)}"
            cases += [(REFUSAL_PROBE, disclaimed, "contradicted")]
        if non_answers:
            cases += [(claim, rng.choice(non_answers), "unsupported") for claim in claims]
            cases += [(text, rng.choice(non_answers), None) for text in non_answers]
            cases += [(REFUSAL_PROBE, text, None) for text in non_answers[:3]]
        for answer, source, label in cases:
            errors: list[list[object]] = [[0, len(answer), label]] if label else []
            if courtesies and answer != REFUSAL_PROBE and rng.random() < 0.3:
                answer += " " + rng.choice(courtesies)
            yield base | {
                "passages": [source],
                "answer": answer,
                "correct": not label,
                "errors": errors,
            }


def make_probe_record(record: Record, passages: list[str], is_answered: bool) -> Record:
    return {
        "task": record["task"] if record["task"] in MULTILINGUAL_KINDS else "probe",
        "question": record["question"],
        "passages": passages,
        "answer": REFUSAL_PROBE,
        "no_claim": [],
        "correct": not is_answered,
        "errors": [[0, len(REFUSAL_PROBE), "contradicted"]] * is_answered,
    }


def make_probe_records(
    scenarios: Sequence[Record], public: Sequence[Record], rng: random.Random
) -> Iterator[Record]:
    """Yield `REFUSAL_PROBE` against sources that answer the question, and ones that do not."""
    answered = []
    for record in map(render_record, (s for s in scenarios if "no_claim" in s)):
        remainder = record["answer"]
        for text in record["no_claim"] + record.get("refusals", []):
            remainder = remainder.replace(text, "")
        if not re.search(r"\w", remainder):
            if record.get("refusals"):
                yield make_probe_record(record, record["passages"], False)
        elif not record.get("refusals"):
            answered.append(record)
    for record in (record for record in public if record["task"] == "ragtruth_qa"):
        # A reply is a source too. One that opens with a refusal mostly goes on to other facts.
        is_refusal = bool(REFUSAL.search(record["answer"][:120]))
        if is_refusal or (rng.random() < 0.06 and not REFUSAL.search(record["answer"])):
            yield make_probe_record(record, [record["answer"]], not is_refusal)
    questions = [record for record in public if record["task"] in ANSWERING_TASKS]
    answered += rng.sample(supported := [r for r in questions if r["correct"]], len(supported) // 6)
    by_task = defaultdict(list)
    for record in answered:
        by_task[record["task"]].append(record)
    for record in answered:
        yield make_probe_record(record, record["passages"], True)
        other = rng.choice(by_task[record["task"]])
        # A bare "Yes" or a date would answer another question too.
        if other["group"] != record["group"] and len("".join(other["passages"])) > 150:
            yield make_probe_record(record, other["passages"], False)


def make_sample_records(scenario: Record, rng: random.Random) -> Iterator[Record]:
    """Yield variants of the answer against another variant, as a nearly equal sample."""
    right = render_record(scenario)
    errors = [error for error in list_errors(scenario) if isinstance(error, int)]
    if errors:
        yield render_record(scenario, [rng.choice(errors)]) | {"passages": [right["answer"]]}
    if rewordings := list_rewordings(scenario):
        yield right | {"passages": [render_record(scenario, rewordings)["answer"]]}


def add_distractor(record: Record, scenarios: Sequence[Record], rng: random.Random) -> Record:
    """Shuffle the passages and add unrelated ones, unless the answer refers to their positions."""
    if record["task"] in SAMPLE_KINDS or CITATION.search(record["answer"]) or rng.random() < 0.7:
        return record
    passages = list(record["passages"])
    others = [s for s in rng.sample(scenarios, 3) if s["group"] != record["group"]]
    for other in others:
        if other["task"] not in (*SAMPLE_KINDS, *MULTILINGUAL_KINDS) and rng.random() < 0.7:
            passages.insert(rng.randint(0, len(passages)), rng.choice(other["passages"]))
    return record | {"passages": passages}


def is_multilingual(record: Record) -> bool:
    return record["task"] in (*MULTILINGUAL_KINDS, "xinfotabs")


def build_training_records(directory: Path, multilingual: bool) -> list[Record]:
    """Return one epoch of records. The English ones come first, and are the same for each model."""
    rng = random.Random(0)
    scenarios, public = load_scenarios("train"), list(load_public_records(directory, "train"))
    records = [*public, *make_role_records(rng), *make_probe_records(scenarios, public, rng)]
    records += (r | {"task": "synthetic"} for r in generate_records(SYNTHETIC_COUNT, seed=0))
    for scenario in scenarios:
        records += make_sample_records(scenario, rng)
        for _ in range(2 if is_multilingual(scenario) else 1):
            records += (add_distractor(r, scenarios, rng) for r in sample_variants(scenario, rng))
    records.sort(key=is_multilingual)
    return [record for record in records if multilingual or not is_multilingual(record)]


def build_development_records(directory: Path, multilingual: bool) -> list[Record]:
    records = [
        *load_public_records(directory, "development"),
        *make_pairs(load_scenarios("development"), error_count=4),
        *(record | {"task": "synthetic"} for record in generate_records(600, seed=1)),
    ]
    return [record for record in records if multilingual or not is_multilingual(record)]

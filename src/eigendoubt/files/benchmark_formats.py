"""Conversion of public benchmarks' items to records. Their fields identify the benchmark."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from ..errors import DoubtError
from ..schema.field_paths import normalize_name
from ..schema.record import PASSAGE_FIELDS, Row

EVIDENCE_COLUMN = re.compile(
    rf"(samples|references|correct|{'|'.join(PASSAGE_FIELDS)}|(sample|passage)s?[_.-]?\d+)$"
)


def convert_benchmark_item(item: Row) -> list[Row]:
    """Return the records in `item`: the item itself, unless it is in a benchmark's format."""
    for name, matches, convert in BENCHMARK_FORMATS:
        if matches(item):
            try:
                return list(convert(item))
            except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
                raise DoubtError(
                    f"this looks like {name}, but does not match its schema: {error!r}"
                ) from None
    return [item]


def _flatten_lists(answers: Any) -> list[Any]:
    return (
        [x for part in answers for x in _flatten_lists(part)]
        if isinstance(answers, list)
        else [answers]
    )


def _build_labelled_record(id: Any, question: str, references: Any, **fields: Any) -> Row:
    texts = list(
        dict.fromkeys(text for text in _flatten_lists(references) if text not in (None, ""))
    )
    record = {"id": id, "question": question, **fields, "references": texts or None}
    return {name: value for name, value in record.items() if value is not None}


def _convert_triviaqa(item: Row) -> Iterator[Row]:
    answer = item.get("Answer") or {}
    references = [answer.get("Value"), answer.get("Aliases")]
    yield _build_labelled_record(item.get("QuestionId"), item["Question"], references)


def _convert_triviaqa_hub(item: Row) -> Iterator[Row]:
    references = [item["answer"].get("value"), item["answer"]["aliases"]]
    yield _build_labelled_record(item.get("question_id"), item["question"], references)


def _convert_triviaqa_foundry(item: Row) -> Iterator[Row]:
    question = item["context"].strip().removeprefix("Question:").removesuffix("Answer:").strip()
    yield _build_labelled_record(None, question, [item["answer"], item["aliases"]])


def _convert_nq_open(item: Row) -> Iterator[Row]:
    other_fields = {
        name: value for name, value in item.items() if name not in ("id", "question", "answer")
    }
    yield other_fields | _build_labelled_record(item.get("id"), item["question"], item["answer"])


def _convert_spectral(item: Row) -> Iterator[Row]:
    """Convert an item of the Spectral paper's files, omitting its clarifications (labels)."""
    references = [item.get(name) for name in ("gt_answer", "gold_standard_answer", "gt_answers")]
    yield _build_labelled_record(
        item.get("question_id"),
        item["question"],
        references,
        context=item.get("input"),
        instruction=True if "input" in item else None,
        ambiguous=item.get("is_ambig"),
    )


def _convert_ambigqa(item: Row) -> Iterator[Row]:
    """Convert an AmbigQA item. `ambiguous` is omitted if the annotators disagree."""
    annotations = item["annotations"]
    labels = {annotation["type"] == "multipleQAs" for annotation in annotations}
    references = [
        part.get("answer")
        for annotation in annotations
        for part in [annotation, *annotation.get("qaPairs", [])]
    ]
    ambiguous = labels.pop() if len(labels) == 1 else None
    yield _build_labelled_record(item.get("id"), item["question"], references, ambiguous=ambiguous)


def _format_conversation(story: str, turns: list[tuple[str, str]]) -> str:
    return "\n\n".join(
        [story.strip(), *(f"Q: {question}\nA: {answer}" for question, answer in turns)]
    )


def _convert_coqa(item: Row) -> Iterator[Row]:
    history: list[tuple[str, str]] = []
    alternatives = (item.get("additional_answers") or {}).values()
    for index, (question, answer) in enumerate(
        zip(item["questions"], item["answers"], strict=True)
    ):
        yield _build_labelled_record(
            f"{item.get('id')}-{question['turn_id']}",
            question["input_text"],
            [answer["input_text"], *(answers[index]["input_text"] for answers in alternatives)],
            context=_format_conversation(item["story"], history),
        )
        history.append((question["input_text"], answer["input_text"]))


def _convert_abg_coqa(item: Row) -> Iterator[Row]:
    history = [(turn["question"], turn["answer"]) for turn in item["history_turns"]]
    yield _build_labelled_record(
        item.get("id"),
        item["target_turn"]["question"],
        item["target_turn"]["answer"],
        context=_format_conversation(item["story"], history),
        ambiguous=item["ambiguity"] == "ambiguous",
    )


def _convert_bioasq(item: Row) -> Iterator[Row]:
    references = item.get("exact_answer") or item.get("ideal_answer")
    if item["type"] == "list" and item.get("exact_answer"):  # The answer comprises every entry.
        references = ", ".join(_flatten_lists(synonyms)[0] for synonyms in item["exact_answer"])
    yield _build_labelled_record(item.get("id"), item["body"], references, type=item["type"])


def _match_fields(*names: str, without: str = "run") -> Callable[[Row], bool]:
    """Return a predicate for items that have all of `names`, and not `without`."""
    return lambda item: without not in item and all(name in item for name in names)


def _has_no_evidence(item: Row) -> bool:
    """Return whether no field of `item` indicates that a model wrote its `answer`."""
    evidence_columns = (name for name in item if EVIDENCE_COLUMN.match(normalize_name(name)))
    has_evidence = any(item[name] is not None for name in evidence_columns)
    return "question" in item and not has_evidence and not isinstance(item.get("context"), list)


def _is_triviaqa_hub(item: Row) -> bool:
    answer = item.get("answer")
    return isinstance(answer, dict) and "aliases" in answer and _has_no_evidence(item)


def _is_nq_open(item: Row) -> bool:
    answer = item.get("answer")
    is_text_list = (
        isinstance(answer, list) and answer and all(isinstance(text, str) for text in answer)
    )
    return bool(is_text_list) and _has_no_evidence(item)


def _is_ambigqa(item: Row) -> bool:
    annotations = json.dumps(item["annotations"], default=str) if "annotations" in item else ""
    return "samples" not in item and (
        '"singleAnswer"' in annotations or '"multipleQAs"' in annotations
    )


BENCHMARK_FORMATS: list[tuple[str, Callable[[Row], bool], Callable[[Row], Iterator[Row]]]] = [
    ("TriviaQA", _match_fields("Question", "QuestionId", "QuestionSource"), _convert_triviaqa),
    (
        "TriviaQA",
        _match_fields("context", "answer", "aliases", without="question"),
        _convert_triviaqa_foundry,
    ),
    ("TriviaQA", _is_triviaqa_hub, _convert_triviaqa_hub),
    ("NQ-open", _is_nq_open, _convert_nq_open),
    ("AmbigQA", _is_ambigqa, _convert_ambigqa),
    (
        "AmbigQA or AmbigInst",
        _match_fields("question_id", "is_ambig", without="answer"),
        _convert_spectral,
    ),
    (
        "TriviaQA or NQ",
        _match_fields("question_id", "gt_answer", without="answer"),
        _convert_spectral,
    ),
    ("CoQA", _match_fields("story", "questions", "answers"), _convert_coqa),
    ("Abg-CoQA", _match_fields("story", "target_turn"), _convert_abg_coqa),
    ("BioASQ", _match_fields("body", "type", without="question"), _convert_bioasq),
]

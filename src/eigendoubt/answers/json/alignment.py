"""Alignment of a sample's JSON value with the fields of the answer's."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rapidfuzz import fuzz

from .parsing import Path, dump_canonical_json, is_tool_call, iter_fields

MAX_COMPARED_PAIRS = 2500  # Above it, unequal items are paired in order, so time stays linear.
FIXED_ORDER_FRACTION = 0.75  # A list is ordered if this fraction of the samples have one order.


@dataclass
class Alignment:
    """What one sample has at the paths of the answer."""

    values: dict[Path, Any] = field(default_factory=dict)  # Missing fields are absent.
    extras: dict[Path, Any] = field(default_factory=dict)  # What it adds to an object or a list.
    # For each list, the indices of the answer's items in the sample's order.
    orders: dict[Path, tuple[int, ...]] = field(default_factory=dict)
    containers: set[Path] = field(default_factory=set)  # The objects and lists that both have.

    def is_reordered(self, path: Path) -> bool:
        order = self.orders.get(path, ())
        return list(order) != sorted(order)


def align_values(answer: Any, sample: Any) -> Alignment:
    alignment = Alignment()
    _align_subtree(answer, sample, (), alignment)
    return alignment


def _align_subtree(answer: Any, sample: Any, path: Path, alignment: Alignment) -> None:
    if not (answer and isinstance(answer, dict | list)):
        alignment.values[path] = sample
    elif isinstance(answer, dict) and isinstance(sample, dict):
        # The arguments of different tools are not comparable.
        if is_tool_call(answer) and answer["name"] != sample.get("name"):
            alignment.values[(*path, "name")] = sample.get("name")
            return
        alignment.containers.add(path)
        if extra_members := {key: item for key, item in sample.items() if key not in answer}:
            alignment.extras[path] = extra_members
        for key in filter(sample.__contains__, answer):
            _align_subtree(answer[key], sample[key], (*path, key), alignment)
    elif isinstance(answer, list) and isinstance(sample, list):
        alignment.containers.add(path)
        matches = _match_items(answer, sample)
        alignment.orders[path] = tuple(matches[index] for index in sorted(matches))
        if extra_items := [item for index, item in enumerate(sample) if index not in matches]:
            alignment.extras[path] = extra_items
        for sample_index, index in matches.items():
            _align_subtree(answer[index], sample[sample_index], (*path, index), alignment)


def _match_items(answer: list[Any], sample: list[Any]) -> dict[int, int]:
    """Map indices of `sample` to indices of `answer`: equal items first, then the most similar."""
    if len(answer) == len(sample) == 1:
        return {0: 0}
    answer_texts, sample_texts = (list(map(dump_canonical_json, v)) for v in (answer, sample))
    matches = {}
    if len(answer) == len(sample):  # Otherwise an item's index is not informative.
        matches = {i: i for i, text in enumerate(answer_texts) if text == sample_texts[i]}
    unmatched: dict[str, list[int]] = defaultdict(list)
    for index in reversed(range(len(answer))):
        if index not in matches:
            unmatched[answer_texts[index]].append(index)
    for index, text in enumerate(sample_texts):
        if index not in matches and unmatched[text]:
            matches[index] = unmatched[text].pop()
    answer_indices = sorted(index for indices in unmatched.values() for index in indices)
    sample_indices = [index for index in range(len(sample)) if index not in matches]
    if len(answer_indices) * len(sample_indices) > MAX_COMPARED_PAIRS:
        return matches | dict(zip(sample_indices, answer_indices, strict=False))
    similarity = {
        (a, s): fuzz.ratio(answer_texts[a][:500], sample_texts[s][:500])
        for a in answer_indices
        for s in sample_indices
    }
    used_indices = set()
    for a, s in sorted(similarity, key=lambda pair: (-similarity[pair], abs(pair[0] - pair[1]))):
        if a not in used_indices and s not in matches:
            matches[s] = a
            used_indices.add(a)
    return matches


def find_unordered_lists(answer: Any, alignments: Sequence[Alignment]) -> set[Path]:
    """Return the paths of the lists whose items have no consistent order among the samples."""
    answer_texts = {path: dump_canonical_json(value) for path, value in iter_fields(answer)}
    orders_by_path: dict[Path, list[tuple[int, ...]]] = defaultdict(list)
    for alignment in alignments:
        # A list with different values is no evidence about order.
        changed_paths = {
            path[:-1]
            for path, value in alignment.values.items()
            if dump_canonical_json(value) != answer_texts.get(path)
        }
        for path, order in alignment.orders.items():
            if path not in changed_paths:
                orders_by_path[path].append(order)
    unordered_paths = set()
    for path, orders in orders_by_path.items():
        max_length = max(map(len, orders))
        counts = Counter(order for order in orders if len(order) == max_length)
        is_permuted = len({frozenset(order) for order in counts}) < len(counts)
        if is_permuted and max(counts.values()) < FIXED_ORDER_FRACTION * counts.total():
            unordered_paths.add(path)
    return unordered_paths

"""Splitting texts to fit an encoder's context window, and batching them under a token budget."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

MAX_PADDING_RATIO = 1.15  # For models that pad each batch to its longest sequence.


def split_into_chunks(tokenizer: Any, text: str, chunk_count: int) -> list[str]:
    """Split `text` into `chunk_count` chunks with about equal token counts."""
    if chunk_count == 1:
        return [text]
    spans = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]
    offsets = [spans[len(spans) * index // chunk_count][0] for index in range(1, chunk_count)]
    return [text[start:end] for start, end in pairwise([0, *offsets, len(text)])]


def count_chunks(token_count: int, max_tokens: int) -> int:
    # A chunk may have more tokens when it is tokenized alone, so leave a margin of one eighth.
    return 1 if token_count <= max_tokens else -(-token_count // (max_tokens * 7 // 8))


def batch_by_length(
    lengths: Sequence[int], token_budget: int, max_ratio: float
) -> Iterator[list[int]]:
    """Yield batches of indices. In each, the longest is at most `max_ratio` times the shortest."""
    batch: list[int] = []
    token_count = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        length = lengths[index]
        if batch and (
            token_count + length > token_budget or length > max_ratio * lengths[batch[0]]
        ):
            yield batch
            batch, token_count = [], 0
        batch.append(index)
        token_count += length
    if batch:
        yield batch


def get_token_budget(device: Any) -> int:
    """A CPU batch should fit in the processor's cache; a GPU needs large batches."""
    return 1024 if device.type == "cpu" else 16_384

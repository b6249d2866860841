"""The state of one sequence during decoding, and the sampling of its next token."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import torch

from ...errors import DoubtError
from ...schema.completion import Request


@dataclass
class SequenceState:
    request: Request
    prompt: list[int]
    max_tokens: int
    rng: np.random.Generator
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    has_stop_token: bool = False
    node: int = -1  # Its last node in the token tree.

    @property
    def is_finished(self) -> bool:
        return self.has_stop_token or len(self.tokens) >= self.max_tokens


def sample_next_tokens(
    sequences: list[SequenceState], rows: list[int], logits: torch.Tensor, stop_tokens: set[int]
) -> None:
    """Append a token to each sequence, sampled from its row of `logits` with its own `rng`."""
    vocabulary_size = logits.shape[1]
    by_top_k: dict[int, list[tuple[SequenceState, int]]] = defaultdict(list)
    for sequence, row in zip(sequences, rows, strict=True):
        top_k = sequence.request.top_k if sequence.request.temperature else 1
        by_top_k[min(top_k or vocabulary_size, vocabulary_size)].append((sequence, row))
    for top_k, group in by_top_k.items():
        # Process all rows at once, because each copy from a GPU synchronizes with it.
        group_rows = sorted({row for _, row in group})
        top = logits[group_rows].float().log_softmax(-1).topk(top_k)
        logprobs, tokens = (dict(zip(group_rows, part.cpu().numpy(), strict=True)) for part in top)
        weights: dict[tuple[int, int], np.ndarray] = {}
        for sequence, row in group:
            key = (row, id(sequence.request))
            if key not in weights:
                weights[key] = _compute_cumulative_weights(logprobs[row], sequence.request)
            rank = np.searchsorted(weights[key], sequence.rng.random() * weights[key][-1])
            sequence.tokens.append(int(tokens[row][rank]))
            sequence.logprobs.append(round(float(logprobs[row][rank]), 5))
            sequence.has_stop_token = sequence.tokens[-1] in stop_tokens


def _compute_cumulative_weights(logprobs: np.ndarray, request: Request) -> np.ndarray:
    """Return the cumulative weights of sorted `logprobs`, after `temperature` and then `top_p`."""
    if not np.isfinite(logprobs[0]):
        raise DoubtError("the model's logits are NaN or infinite: try another --device")
    totals = np.exp((logprobs.astype(float) - logprobs[0]) / (request.temperature or 1)).cumsum()
    return totals[: np.searchsorted(totals, request.top_p * totals[-1]) + 1]

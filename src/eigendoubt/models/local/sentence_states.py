"""An entailment model's hidden states for a sentence: the input of an ambiguity probe."""

from collections.abc import Sequence

import numpy as np

from ..protocols import Pair
from .cross_encoder import CrossEncoder
from .windows import batch_by_length, get_token_budget

LAYERS = (6, 9)


def compute_sentence_states(encoder: CrossEncoder, pairs: Sequence[Pair]) -> np.ndarray:
    """For each (question, sentence) and layer, return the sentence's mean and maximum state."""
    import torch

    tokenizer, model, packed = encoder.loaded
    token_ids = encoder.tokenize_pairs(pairs, truncation=True, max_length=256)["input_ids"]
    rows = np.empty((len(pairs), 2 * len(LAYERS) * model.config.hidden_size), np.float32)
    for batch in batch_by_length(list(map(len, token_ids)), get_token_budget(model.device), np.inf):
        sequences = [token_ids[index] for index in batch]
        with torch.inference_mode():
            layer_states = [
                s.float().cpu() for s in packed.compute_hidden_states(sequences, LAYERS)
            ]
        start = 0
        for index, sequence in zip(batch, sequences, strict=True):
            span = slice(start + sequence.index(tokenizer.sep_token_id) + 1, start + len(sequence))
            pooled = [(states[span].mean(0), states[span].amax(0)) for states in layer_states]
            rows[index] = torch.cat([vector for pair in pooled for vector in pair]).numpy()
            start += len(sequence)
    return rows

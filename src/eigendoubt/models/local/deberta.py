"""DeBERTa v2 and v3 classifiers, run without padding or repeated work.

The stock forward pass projects the 512 relative positions again in every layer of every batch,
and scores each token against all of them. Here they are projected once, a text is scored only
against the distances within its length, and the last layer runs for the first token alone.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

BLOCK_TOKENS = 48


def supports_config(config: Any) -> bool:
    return (
        config.model_type == "deberta-v2"
        and config.relative_attention
        and getattr(config, "share_att_key", False)
        and set(config.pos_att_type) == {"c2p", "p2c"}
        and not config.position_biased_input
        and config.type_vocab_size == 0
        and getattr(config, "conv_kernel_size", 0) == 0
        and getattr(config, "embedding_size", config.hidden_size) == config.hidden_size
    )


def project_positions(encoder: Any) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Return each layer's query and key projections of the relative position buckets."""
    attentions = [layer.attention.self for layer in encoder.layer]
    positions = encoder.get_rel_embedding()[: 2 * attentions[0].pos_ebd_size]
    return [(a.query_proj(positions), a.key_proj(positions)) for a in attentions]


def get_distance_buckets(encoder: Any, length: int) -> torch.Tensor:
    """Return the position bucket of each distance from `1 - length` to `length - 1`."""
    attention = encoder.layer[0].attention.self
    distances = torch.arange(1 - length, length, device=encoder.LayerNorm.weight.device)
    span = attention.pos_ebd_size
    if attention.position_buckets > 0:
        distances = make_log_bucket_position(
            distances, attention.position_buckets, attention.max_relative_positions
        )
    return (distances.long() + span).clamp(0, 2 * span - 1)


def build_distance_tables(
    projections: Sequence[torch.Tensor], buckets: torch.Tensor, head_count: int
) -> list[torch.Tensor]:
    """Return one layer's query and key tables, as heads x width x distances.

    With a column for each distance, a token's scores are a strided view of one product.
    """
    return [
        projection[order].unflatten(1, (head_count, -1)).permute(1, 2, 0)
        for projection, order in zip(projections, (buckets, buckets.flip(0)), strict=True)
    ]


class PackedDeberta:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.head_count = model.config.num_attention_heads
        self.layers = model.deberta.encoder.layer
        self.projections = project_positions(model.deberta.encoder)

    def __call__(self, sequences: Sequence[Sequence[int]]) -> torch.Tensor:
        """Return the logits of `sequences` of token ids, which must be sorted by length."""
        [states] = deque(self._run_layers(sequences), maxlen=1)
        return self.model.classifier(self.model.pooler(states[:, None]))

    def compute_hidden_states(
        self,
        sequences: Sequence[Sequence[int]],
        layers: Sequence[int],
        added_embeddings: torch.Tensor | None = None,
    ) -> list[torch.Tensor]:
        """Return all tokens' states after each of `layers`. Later layers are not run."""
        outputs = enumerate(islice(self._run_layers(sequences, added_embeddings), max(layers)), 1)
        return [states for layer, states in outputs if layer in layers]

    def _run_layers(
        self, sequences: Sequence[Sequence[int]], added_embeddings: torch.Tensor | None = None
    ) -> Iterator[torch.Tensor]:
        device = self.model.device
        lengths = [len(sequence) for sequence in sequences]
        shapes = [(len(list(group)), length) for length, group in groupby(lengths)]
        sizes = [count * length for count, length in shapes]
        first_token_indices = torch.tensor([0, *lengths[:-1]], device=device).cumsum(0)

        embeddings = self.model.deberta.embeddings
        ids = torch.tensor([token for sequence in sequences for token in sequence], device=device)
        states = embeddings.LayerNorm(embeddings.word_embeddings(ids))
        if added_embeddings is not None:
            states = states + added_embeddings.to(states.dtype)
        buckets = get_distance_buckets(self.model.deberta.encoder, max(lengths))
        for layer, projections in zip(self.layers, self.projections, strict=True):
            positions = build_distance_tables(projections, buckets, self.head_count)
            attention = layer.attention.self
            keys = attention.key_proj(states).split(sizes)
            values = attention.value_proj(states).split(sizes)
            if layer is self.layers[-1] and added_embeddings is None:
                states, sizes = states[first_token_indices], [count for count, _ in shapes]
            queries = attention.query_proj(states).split(sizes)
            attended = [
                self._compute_attention(count, inputs, positions)
                for (count, _), *inputs in zip(shapes, queries, keys, values, strict=True)
            ]
            states = layer.attention.output(torch.cat(attended), states)
            states = layer.output(layer.intermediate(states), states)
            yield states

    def _compute_attention(
        self, count: int, projections: list[torch.Tensor], positions: Sequence[torch.Tensor]
    ) -> torch.Tensor:
        # Each is heads x texts x tokens x width.
        query, key, value = (
            part.view(count, len(part) // count, self.head_count, -1).permute(2, 0, 1, 3)
            for part in projections
        )
        query_count, key_count, scale = query.shape[2], key.shape[2], (3 * query.shape[-1]) ** -0.5
        bias = _score_distances(query, positions[1], key_count)
        bias += _score_distances(key, positions[0], query_count).mT
        attended = scaled_dot_product_attention(query, key, value, bias.mul_(scale), scale=scale)
        return attended.permute(1, 2, 0, 3).flatten(2).flatten(0, 1)


def _score_distances(content: torch.Tensor, table: torch.Tensor, other_count: int) -> torch.Tensor:
    """Return each token's score for its distance to each of `other_count` tokens, in blocks."""
    heads, count, _, _ = content.shape
    scores = content.new_empty(*content.shape[:3], other_count)
    middle = table.shape[2] // 2
    for start in range(0, content.shape[2], BLOCK_TOKENS):
        block = content[:, :, start : start + BLOCK_TOKENS]
        rows = block.shape[2]
        columns = table[:, :, middle - start - rows + 1 : middle - start + other_count]
        product, width = block.flatten(1, 2) @ columns, columns.shape[2]
        strides = (count * rows * width, rows * width, width - 1, 1)
        skewed = product.as_strided((heads, count, rows, other_count), strides, rows - 1)
        scores[:, :, start : start + rows] = skewed
    return scores

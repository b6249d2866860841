"""The checker in trainable form: padded batches, and a low-rank update of each linear layer."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as binary_loss
from torch.nn.functional import cross_entropy, scaled_dot_product_attention
from transformers import AutoModelForSequenceClassification

from eigendoubt.models.local.checker_head import ROLE_LAYER, CheckerHead, HeadOutput
from eigendoubt.models.local.checker_input import EncodedRequest
from eigendoubt.models.local.deberta import (
    build_distance_tables,
    get_distance_buckets,
    project_positions,
)
from eigendoubt.models.local.hub import MODEL_REVISIONS
from eigendoubt.models.local.precision import choose_dtype

from .examples import UNKNOWN, Example

UPDATE_SCALE = 2
LENGTH_MULTIPLE = 16  # The fused attention kernel needs aligned rows.


class AdaptedLinear(torch.nn.Module):
    """A frozen linear layer with a trainable low-rank update."""

    def __init__(self, linear: torch.nn.Linear, rank: int) -> None:
        super().__init__()
        self.linear, bound = linear, linear.in_features**-0.5
        self.down = torch.nn.Parameter(
            torch.empty(rank, linear.in_features).uniform_(-bound, bound)
        )
        self.up = torch.nn.Parameter(torch.zeros(linear.out_features, rank))

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        rows = states.flatten(0, -2).to(self.linear.weight.dtype)
        output = torch.addmm(self.linear(rows), rows @ self.down.T, self.up.T, alpha=UPDATE_SCALE)
        return output.unflatten(0, states.shape[:-1])


def _score_distances(content: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    """Return each token's score for its distance to each other token."""
    head_count, batch_size, length, _ = content.shape
    # One padding column aligns the product's rows.
    scores = content.flatten(1, 2) @ torch.nn.functional.pad(table, (0, 1))
    scores = scores.view(head_count, batch_size, -1)
    skewed = scores[..., length - 1 : length - 1 + length * (2 * length - 1)]
    return skewed.unflatten(2, (length, -1))[..., :length]


class TrainableChecker(torch.nn.Module):
    def __init__(self, name: str, rank: int, device: torch.device) -> None:
        super().__init__()
        self.base = AutoModelForSequenceClassification.from_pretrained(
            name, revision=MODEL_REVISIONS.get(name), dtype=torch.float32
        )
        self.base.requires_grad_(False).to(device)
        self.head = CheckerHead(self.base.config.hidden_size)
        self.dtype = torch.bfloat16 if choose_dtype(device) == torch.bfloat16 else torch.float32
        # The relative positions keep the base model's projections, and so need no gradient.
        self.projections = [
            [projection.to(self.dtype) for projection in pair]
            for pair in project_positions(self.base.deberta.encoder)
        ]
        self.updates: dict[str, AdaptedLinear] = {}
        for path, module in list(self.base.named_modules()):
            if type(module) is torch.nn.Linear and ".layer." in path:
                self.updates[path] = AdaptedLinear(module.to(self.dtype), rank)
                self.base.set_submodule(path, self.updates[path])
        self.to(device)

    def export_adapter(self) -> dict[str, torch.Tensor]:
        """Return the tensors that `eigendoubt.models.checker` loads."""
        tensors = {f"head.{name}": value for name, value in self.head.state_dict().items()}
        for path, update in self.updates.items():
            tensors |= {f"{path}.up": UPDATE_SCALE * update.up, f"{path}.down": update.down}
        return {name: value.detach().half().cpu() for name, value in tensors.items()}

    def load_adapter(self, tensors: dict[str, torch.Tensor]) -> None:
        self.head.load_state_dict(
            {name: tensors[f"head.{name}"] for name in self.head.state_dict()}
        )
        for path, update in self.updates.items():
            up, down = tensors[f"{path}.up"] / UPDATE_SCALE, tensors[f"{path}.down"]
            update.load_state_dict({"up": up, "down": down}, strict=False)

    def forward(self, batch: Sequence[EncodedRequest]) -> HeadOutput:
        with torch.autocast(self.base.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            return self._encode(batch)

    def _encode(self, batch: Sequence[EncodedRequest]) -> HeadOutput:
        length = -(-max(len(r.ids) for r in batch) // LENGTH_MULTIPLE) * LENGTH_MULTIPLE
        inputs = np.zeros((len(batch), length, 3), np.int64)
        for row, request in zip(inputs, batch, strict=True):
            row[: len(request.ids)] = np.column_stack([request.ids, request.features])
        tensor = torch.from_numpy(inputs).to(self.base.device)
        ids, features = tensor[..., 0], tensor[..., 1:]
        embeddings, encoder = self.base.deberta.embeddings, self.base.deberta.encoder
        states = embeddings.LayerNorm(embeddings.word_embeddings(ids))
        states = states + self.head.embed_features(features)
        buckets = get_distance_buckets(encoder, length)
        head_count = self.base.config.num_attention_heads
        is_padding = (ids == self.base.config.pad_token_id)[None, :, None, :]
        for layer, projections in zip(encoder.layer, self.projections, strict=True):
            attention = layer.attention.self
            # Each is heads x examples x tokens x width.
            query, key, value = (
                linear(states).unflatten(2, (head_count, -1)).permute(2, 0, 1, 3).contiguous()
                for linear in (attention.query_proj, attention.key_proj, attention.value_proj)
            )
            scale = (3 * query.shape[-1]) ** -0.5
            query_table, key_table = build_distance_tables(projections, buckets, head_count)
            bias = _score_distances(query, key_table * scale)
            bias = (bias + _score_distances(key, query_table * scale).mT).contiguous()
            bias = bias.masked_fill_(is_padding, -1e4)
            mixed = scaled_dot_product_attention(query, key, value, bias, scale=scale)
            states = layer.attention.output(mixed.permute(1, 2, 0, 3).flatten(2), states)
            states = layer.output(layer.intermediate(states), states)
            if layer is encoder.layer[ROLE_LAYER - 1]:
                role_states = states.flatten(0, 1)
        return self.head(
            self.base, role_states, states.flatten(0, 1), batch, range(0, ids.numel(), length)
        )


def compute_loss(output: HeadOutput, batch: Sequence[Example]) -> torch.Tensor:
    """Return the batch's loss. An example weighs as the square root of its segment count."""

    def concatenate(field: str) -> torch.Tensor:
        values = np.concatenate([getattr(example, field) for example in batch], dtype=np.float32)
        return torch.from_numpy(values).to(output.role.device)

    errors, contradictions, roles, token_errors = map(concatenate, Example._fields[2:])
    weight_array = np.concatenate([[len(e.errors) ** -0.5] * len(e.errors) for e in batch])
    sizes = np.array([len(offsets) for example in batch for offsets in example.encoded.offsets])
    weights, token_weights = (
        torch.tensor(array, dtype=torch.float32, device=errors.device)
        for array in (weight_array, np.repeat(weight_array / np.maximum(sizes, 1), sizes))
    )

    def sum_loss(logits: torch.Tensor, labels: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        known = weight * (labels != UNKNOWN)
        return binary_loss(logits, labels.clamp(min=0), known, reduction="sum")

    role_losses = cross_entropy(output.role, roles.long(), ignore_index=UNKNOWN, reduction="none")
    loss = (
        0.7 * sum_loss(output.marker_error, errors, weights)
        + 0.5 * sum_loss(output.max_token_error, errors, weights)
        + 1.5 * sum_loss(output.token_error, token_errors, token_weights)
        + 0.3 * sum_loss(output.contradiction, contradictions, weights)
        + 0.3 * (role_losses * weights).sum()
    )
    return loss / weights.sum()

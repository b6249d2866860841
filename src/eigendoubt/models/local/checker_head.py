"""The trained checker's own parameters, beside the low-rank update of its base model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ...schema.check import Role
from .checker_input import FEATURE_COUNT, EncodedRequest

ROLE_LAYER = 6  # Later layers specialise in entailment, and lose the kind of sentence.


class HeadOutput(NamedTuple):
    """Logits. All but `token_error` have one row for each segment of the batch."""

    marker_error: torch.Tensor  # That the segment is not supported, read at its marker,
    max_token_error: torch.Tensor  # and at its most doubtful token.
    contradiction: torch.Tensor  # That an error is a contradiction.
    role: torch.Tensor
    token_error: torch.Tensor  # One for each token of each segment.

    @property
    def error(self) -> torch.Tensor:
        return (self.marker_error + self.max_token_error) / 2


def index_segments(
    batch: Sequence[EncodedRequest], starts: Sequence[int], device: torch.device
) -> list[torch.Tensor]:
    """Return the rows of the segments' markers and of their tokens, and each token's segment."""
    markers: list[int] = []
    token_rows: list[int] = []
    owners: list[int] = []
    for request, start in zip(batch, starts, strict=False):
        for marker, offsets in zip(request.markers, request.offsets, strict=True):
            token_rows += range(start + marker + 1, start + marker + 1 + len(offsets))
            owners += [len(markers)] * len(offsets)
            markers.append(start + marker)
    return [torch.tensor(r, dtype=torch.long, device=device) for r in (markers, token_rows, owners)]


def pool_segments(
    states: torch.Tensor, markers: torch.Tensor, tokens: torch.Tensor, owners: torch.Tensor
) -> torch.Tensor:
    """Return the mean and the maximum of each segment's token states, side by side."""
    token_states = states[tokens].float()
    index = owners[:, None].expand_as(token_states)
    pooled = [
        states[markers]
        .float()
        .scatter_reduce(0, index, token_states, reduction, include_self=False)
        for reduction in ("mean", "amax")
    ]
    return torch.cat(pooled, 1)


class CheckerHead(torch.nn.Module):
    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.feature_embedding = torch.nn.Embedding(FEATURE_COUNT, hidden_size, padding_idx=0)
        self.segment_output = torch.nn.Linear(hidden_size, 2)
        self.role_output = torch.nn.Linear(2 * hidden_size, len(Role))
        self.token_output = torch.nn.Linear(hidden_size, 1)
        for parameter in self.parameters():
            torch.nn.init.zeros_(parameter)
        torch.nn.init.constant_(self.token_output.bias, -2.5)

    def embed_features(self, features: torch.Tensor) -> torch.Tensor:
        return self.feature_embedding(features).sum(-2)

    def forward(
        self,
        model: Any,
        role_states: torch.Tensor,
        states: torch.Tensor,
        batch: Sequence[EncodedRequest],
        starts: Sequence[int],
    ) -> HeadOutput:
        """Both states have one row for each token; `starts` gives each request's first row."""
        marker_index, token_index, owner_index = index_segments(batch, starts, states.device)
        marker_states = states[marker_index]
        # The base model's own head supplies the prior, in its label order.
        prior = model.classifier(model.pooler(marker_states[:, None])).float()
        entailment, neutral, contradiction = prior.unbind(1)
        output = self.segment_output(marker_states.float()).float()
        marker_error = torch.logaddexp(neutral, contradiction) - entailment + output[:, 0]
        token_error = self.token_output(states[token_index].float()).float()[:, 0]
        return HeadOutput(
            marker_error,
            marker_error.scatter_reduce(0, owner_index, token_error, "amax", include_self=False),
            contradiction - neutral + output[:, 1],
            self.role_output(
                pool_segments(role_states, marker_index, token_index, owner_index)
            ).float(),
            token_error,
        )

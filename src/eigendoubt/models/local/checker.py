"""The trained checker: a hub entailment model with one of the adapters in this package."""

import hashlib
import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import numpy as np

from ...schema.check import CheckRequest, Role, SegmentScore
from ...settings import DEFAULT_NLI, MULTILINGUAL_NLI
from ...text.segmentation import Span
from .checker_input import encode_request
from .cross_encoder import DEFAULT_MODEL_LANGUAGES
from .hub import HubModel
from .windows import batch_by_length, get_token_budget

ADAPTER_DIRECTORY = Path(__file__).with_name("adapters")
MAX_ERROR_SPANS = 3
ROW_WIDTH = 3 + 2 * MAX_ERROR_SPANS  # Support, contradiction, role, and the spans.
ERROR_SPAN_MARGIN = 1.5  # A token is marked if its logit is this close to the segment's highest.
MIN_NON_CLAIM_PROBABILITY = 0.5


class TrainedChecker(HubModel):
    def __init__(self, english: bool, device: str | None = None) -> None:
        super().__init__(DEFAULT_NLI if english else MULTILINGUAL_NLI, device)
        self.language, self.languages = (
            "en" if english else "und",
            DEFAULT_MODEL_LANGUAGES[self.name],
        )
        self.adapter_path = ADAPTER_DIRECTORY / (
            "english.safetensors" if english else "multilingual.safetensors"
        )

    @cached_property
    def identity(self) -> str:
        adapter_digest = hashlib.sha256(self.adapter_path.read_bytes()).hexdigest()[:12]
        return f"{self.name}@{self.revision}+{adapter_digest}"

    @cached_property
    def loaded(self) -> tuple[Any, Any, Any, Any]:
        from safetensors.torch import load_file

        tensors = {name: value.float() for name, value in load_file(self.adapter_path).items()}

        def merge_adapter(model: Any) -> None:
            for path in (name.removesuffix(".up") for name in tensors if name.endswith(".up")):
                weight = model.get_submodule(path).weight
                update = (tensors[f"{path}.up"] @ tensors[f"{path}.down"]).to(weight.device)
                weight.data = update.add_(weight.data).to(weight.dtype)

        tokenizer, model = self.load("AutoModelForSequenceClassification", merge_adapter)
        from .checker_head import CheckerHead
        from .deberta import PackedDeberta

        head = CheckerHead(model.config.hidden_size).requires_grad_(False)
        head.load_state_dict({name: tensors[f"head.{name}"] for name in head.state_dict()})
        packed, positions = PackedDeberta(model), model.deberta.encoder.get_rel_embedding()
        # The adapter was trained with the base model's projections of the relative positions.
        for index, pair in enumerate(packed.projections):
            for projection, name in zip(pair, ("query_proj", "key_proj"), strict=True):
                path = f"deberta.encoder.layer.{index}.attention.self.{name}"
                down, up = (tensors[f"{path}.{side}"].to(positions) for side in ("down", "up"))
                projection -= positions[: len(projection)] @ down.T @ up.T
        return tokenizer, model, packed, head.to(model.device)

    def check(self, requests: Sequence[CheckRequest]) -> list[np.ndarray]:
        """Return a flat array for each request, which `decode_scores` reads."""
        import torch

        from .checker_head import ROLE_LAYER

        tokenizer, model, packed, head = self.loaded
        encoded = [encode_request(request, tokenizer, self.language) for request in requests]
        lengths = [len(request.ids) for request in encoded]
        results = {}
        for indices in batch_by_length(lengths, get_token_budget(model.device), math.inf):
            batch = [encoded[index] for index in indices]
            features = torch.tensor([row for r in batch for row in r.features], device=model.device)
            starts = list(accumulate((lengths[index] for index in indices), initial=0))
            with torch.inference_mode():
                embeddings, layers = head.embed_features(features), (ROLE_LAYER, len(packed.layers))
                states = packed.compute_hidden_states([r.ids for r in batch], layers, embeddings)
                output = head(model, *states, batch, starts)
                error = output.error.sigmoid()
                roles = output.role.softmax(1)
                is_claim = roles[:, Role.CLAIM] > 1 - MIN_NON_CLAIM_PROBABILITY
                role = torch.where(is_claim, Role.CLAIM, roles.argmax(1))
                columns = [1 - error, error * output.contradiction.sigmoid(), role]
            rows, token_logits = (
                iter(torch.stack(columns, 1).tolist()),
                iter(output.token_error.tolist()),
            )
            for index, request in zip(indices, batch, strict=True):
                values = []
                for offsets in request.offsets:
                    spans = _find_error_spans(offsets, list(islice(token_logits, len(offsets))))
                    row = next(rows) + [offset for span in spans for offset in span]
                    values += row + [0] * (ROW_WIDTH - len(row))
                results[index] = np.array(values)
        return [results[index] for index in range(len(requests))]


def _find_error_spans(offsets: Sequence[Span], logits: Sequence[float]) -> list[Span]:
    """Return the runs of tokens that are nearly as doubtful as the most doubtful one."""
    spans: list[Span] = []
    threshold = min(0.0, max(logits, default=0.0) - ERROR_SPAN_MARGIN)
    for (start, end), logit in zip(offsets, logits, strict=True):
        if logit >= threshold:
            if spans and (start <= spans[-1][1] + 4 or len(spans) == MAX_ERROR_SPANS):
                start = spans.pop()[0]
            spans.append((start, end))
    return spans


def decode_scores(values: np.ndarray) -> list[SegmentScore]:
    scores = []
    for support, contradiction, role, *offsets in values.reshape(-1, ROW_WIDTH).tolist():
        pairs = zip(map(int, offsets[::2]), map(int, offsets[1::2]), strict=True)
        spans = tuple((start, end) for start, end in pairs if start < end)
        scores.append(SegmentScore(support, contradiction, Role(int(role)), spans))
    return scores

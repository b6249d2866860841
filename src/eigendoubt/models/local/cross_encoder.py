"""Cross-encoders, which classify a pair of texts: entailment, and CoCoA's similarity."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ...errors import SetupError
from ...settings import DEFAULT_NLI, MULTILINGUAL_NLI
from ..protocols import MISSING_LABEL_LOGIT, Pair
from .hub import HubModel
from .windows import (
    MAX_PADDING_RATIO,
    batch_by_length,
    count_chunks,
    get_token_budget,
    split_into_chunks,
)

LABELS = ("contradiction", "neutral", "entailment")
_PROBE_PREMISE = "The shop opens at nine and sells fresh bread."
LABEL_PROBE_PAIRS = [  # An entailment, a contradiction and a neutral pair.
    (_PROBE_PREMISE, "The shop sells bread."),
    (_PROBE_PREMISE, "The shop sells no bread."),
    (_PROBE_PREMISE, "The owner of the shop has two daughters."),
]
# The major languages of the multilingual encoders' training corpus, and closely related ones.
MULTILINGUAL_LANGUAGES = frozenset(
    "af ar ary arz az be bg bn bs ca cs da de el en es et eu fa fi fr gl gu he hi hr hu hy id "
    "is it ja ka kk kn ko lt lv mk ml mr ms ne nl nn no pa pl ps pt ro ru sk sl sq sr sv sw "
    "ta te th tl tr uk ur vi wuu yue zh".split()
)
DEFAULT_MODEL_LANGUAGES = {DEFAULT_NLI: frozenset(["en"]), MULTILINGUAL_NLI: MULTILINGUAL_LANGUAGES}


class CrossEncoder(HubModel):
    @cached_property
    def loaded(self) -> tuple[Any, Any, Any]:
        """The tokenizer, the model, and its `PackedDeberta` or None."""
        tokenizer, model = self.load("AutoModelForSequenceClassification")
        from . import deberta

        packed = deberta.PackedDeberta(model) if deberta.supports_config(model.config) else None
        return tokenizer, model, packed

    @property
    def _max_length(self) -> int:
        max_positions = getattr(self.torch_model.config, "max_position_embeddings", 512)
        return min(self.tokenizer.model_max_length, max_positions, 512)

    def tokenize_pairs(self, pairs: Sequence[Pair], **options: Any) -> Any:
        return self.tokenizer(*map(list, zip(*pairs, strict=True)), **options)

    def compute_chunk_logits(self, pairs: Sequence[Pair]) -> list[np.ndarray]:
        """Return a matrix for each pair, with one row of logits per aligned chunk."""
        texts = list({text for pair in pairs for text in pair})
        token_ids = self.tokenizer(texts, add_special_tokens=False)["input_ids"]
        token_counts = dict(zip(texts, map(len, token_ids), strict=True))
        chunk_groups = [self._split_pair(pair, token_counts) for pair in pairs]
        logits = self._compute_logits([chunk for group in chunk_groups for chunk in group])
        return np.split(logits, np.cumsum([len(group) for group in chunk_groups])[:-1])

    def _split_pair(self, pair: Pair, token_counts: dict[str, int]) -> list[Pair]:
        budget = self._max_length - self.tokenizer.num_special_tokens_to_add(pair=True)
        shorter, longer = sorted(token_counts[text] for text in pair)
        if shorter + longer <= budget:
            return [pair]
        if shorter < budget // 3:  # Pair the whole short text with each chunk of the long one.
            chunk_count = count_chunks(longer, budget - shorter)
        else:
            chunk_count = count_chunks(shorter + longer, budget)
        sides = [
            [text] * chunk_count
            if token_counts[text] < budget // 3
            else split_into_chunks(self.tokenizer, text, chunk_count)
            for text in pair
        ]
        return list(zip(*sides, strict=True))

    def _compute_logits(self, pairs: list[Pair]) -> np.ndarray:
        import torch

        tokenizer, model, packed = self.loaded
        encoded = self.tokenize_pairs(pairs)
        lengths = [len(ids) for ids in encoded["input_ids"]]
        if max(lengths) > self._max_length:  # Only if a chunk exceeded the margin.
            encoded = self.tokenize_pairs(pairs, truncation=True, max_length=self._max_length)
        logits = np.empty((len(pairs), model.config.num_labels), np.float32)
        max_ratio = math.inf if packed else MAX_PADDING_RATIO
        for batch in batch_by_length(lengths, get_token_budget(model.device), max_ratio):
            inputs = {name: [column[i] for i in batch] for name, column in encoded.items()}
            with torch.inference_mode():
                if packed:
                    output = packed(inputs["input_ids"])
                else:
                    padded = tokenizer.pad(inputs, return_tensors="pt").to(model.device)
                    output = model(**padded).logits
            logits[batch] = output.float().cpu().numpy()
        return logits


class HubEntailer(CrossEncoder):
    def entail(self, pairs: Sequence[Pair]) -> np.ndarray:
        """Return the logits of `LABELS`. A split pair gets those of its least entailed chunk."""
        columns = self._label_columns
        rows = []
        for logits in self.compute_chunk_logits(pairs):
            # Columns -2 and -1 replace the labels that a model with fewer than three lacks.
            padding = np.tile([0, MISSING_LABEL_LOGIT], (len(logits), 1))
            logits = np.column_stack([logits, padding])[:, columns]
            rows.append(logits[np.argmin(logits[:, 2] - logits[:, :2].max(axis=1))])
        return np.array(rows)

    @cached_property
    def _label_columns(self) -> list[int]:
        """The output column of each of `LABELS`, probed if the names differ (such as LABEL_1)."""
        labels = self.torch_model.config.id2label
        columns_by_name = {str(name).lower(): column for column, name in labels.items()}
        if columns_by_name.keys() == set(LABELS):
            return [columns_by_name[name] for name in LABELS]
        probe_logits = [logits[0] for logits in self.compute_chunk_logits(LABEL_PROBE_PAIRS)]
        entailment, contradiction, neutral = (int(row.argmax()) for row in probe_logits)
        if len(labels) == 1:
            if probe_logits[0][0] > 0 > max(probe_logits[1][0], probe_logits[2][0]):
                return [-1, -2, 0]
        elif len(labels) == 2:
            if "entailment" in columns_by_name:
                return [-1, 1 - columns_by_name["entailment"], columns_by_name["entailment"]]
            if entailment not in (contradiction, neutral):
                return [-1, contradiction, entailment]
        elif len({entailment, contradiction, neutral}) == len(labels):
            return [contradiction, neutral, entailment]
        raise SetupError(
            f"{self.name} is not an entailment model: its labels are {sorted(columns_by_name)}, "
            "and its outputs do not distinguish a supported claim from an unsupported one"
        )

    @cached_property
    def languages(self) -> frozenset[str]:
        """The supported language codes, from the model card or else the vocabulary size."""
        if self.name in DEFAULT_MODEL_LANGUAGES:
            return DEFAULT_MODEL_LANGUAGES[self.name]
        from huggingface_hub import metadata_load

        declared = None
        with suppress(Exception):  # The card may be missing, unreachable or without YAML.
            declared = (metadata_load(self.get_file("README.md")) or {}).get("language")
        codes = frozenset(map(str, [declared] if isinstance(declared, str) else declared or ()))
        is_multilingual = len(codes) > 10 if codes else len(self.tokenizer) > 200_000
        if is_multilingual or "multilingual" in codes:
            return codes | MULTILINGUAL_LANGUAGES
        return codes or frozenset(["en"])


class HubSimilarity(CrossEncoder):
    def compare(self, pairs: Sequence[Pair]) -> np.ndarray:
        """Return a similarity from 0 to 1 for each pair."""
        if self.torch_model.config.num_labels != 1:
            raise SetupError(f"cocoa.model {self.name} is not a similarity model with one output")
        min_logits = np.array([logits.min(axis=0) for logits in self.compute_chunk_logits(pairs)])
        return 1 / (1 + np.exp(-min_logits))

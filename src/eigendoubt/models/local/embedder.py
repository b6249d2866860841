"""Sentence embeddings from any sentence-transformers model."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .hub import HubModel, pause_garbage_collection
from .windows import (
    MAX_PADDING_RATIO,
    batch_by_length,
    count_chunks,
    get_token_budget,
    split_into_chunks,
)

# E5 models need an input prefix that only their model cards document, so match them by name.
E5_NAME = re.compile(r"(?:^|[/_-])e5-(?:small|base|large)(?!.*instruct)[^/]*/?$", re.IGNORECASE)
# The maximum sequence length of models whose embedding is the normalized mean token state.
# They run without sentence-transformers, which takes as long to import as torch.
MEAN_POOLED_MAX_LENGTHS = {
    "sentence-transformers/all-mpnet-base-v2": 384,
    "sentence-transformers/all-MiniLM-L6-v2": 256,
}


class LoadedEmbedder(NamedTuple):
    tokenizer: Any
    model: Any
    max_length: int
    encode_texts: Callable[[list[str]], np.ndarray]


class HubEmbedder(HubModel):
    @property
    def _prefix(self) -> str:
        return "query: " if E5_NAME.search(self.name) else ""

    @cached_property
    def identity(self) -> str:
        return super().identity + ("+query" if self._prefix else "")

    @cached_property
    def loaded(self) -> LoadedEmbedder:
        if self.name in MEAN_POOLED_MAX_LENGTHS:
            return self._load_mean_pooled()
        return self._load_sentence_transformer()

    def _load_mean_pooled(self) -> LoadedEmbedder:
        tokenizer, model = self.load("AutoModel")
        max_length = MEAN_POOLED_MAX_LENGTHS[self.name]
        import torch

        @torch.inference_mode()
        def encode_texts(texts: list[str]) -> np.ndarray:
            inputs = tokenizer(
                texts, padding=True, truncation=True, max_length=max_length, return_tensors="pt"
            ).to(model.device)
            states = model(**inputs).last_hidden_state.float()
            total = (states * inputs["attention_mask"][..., None]).sum(1)
            return torch.nn.functional.normalize(total).cpu().numpy()

        return LoadedEmbedder(tokenizer, model, max_length, encode_texts)

    @pause_garbage_collection()
    def _load_sentence_transformer(self) -> LoadedEmbedder:
        _ = self.revision  # An invalid name fails before the slow imports.
        from sentence_transformers import SentenceTransformer
        from transformers import AutoConfig

        from .precision import choose_device, choose_dtype, prepare_for_inference

        device = choose_device(self.device)

        def load_model(source: str, **options: Any) -> Any:
            config = None
            with suppress(OSError, ValueError):  # A static embedder has none.
                config = AutoConfig.from_pretrained(source, **options)
            model_kwargs = {"dtype": choose_dtype(device, config)}
            return SentenceTransformer(
                source, device=str(device), model_kwargs=model_kwargs, **options
            )

        model = prepare_for_inference(
            self.load_from_cache_or_hub(load_model, "modules.json"), device
        )

        def encode_texts(texts: list[str]) -> np.ndarray:
            prompt = self._prefix or None
            return model.encode(
                texts, prompt=prompt, batch_size=len(texts), show_progress_bar=False
            )

        return LoadedEmbedder(model.tokenizer, model, model.max_seq_length, encode_texts)

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Return one vector per text. For a text that is split, it is the sum over the chunks."""
        tokenizer, model, max_length, encode_texts = self.loaded
        if not callable(tokenizer):  # A static embedder, which has no length limit.
            return np.asarray(encode_texts(list(texts)), np.float32)
        text_indices, chunks, lengths = [], [], []
        token_ids = tokenizer([self._prefix + text for text in texts])["input_ids"]
        for index, ids in enumerate(token_ids):
            chunk_count = count_chunks(len(ids), max_length)
            chunks += split_into_chunks(tokenizer, texts[index], chunk_count)
            text_indices += [index] * chunk_count
            lengths += [len(ids) // chunk_count] * chunk_count
        batches = list(batch_by_length(lengths, get_token_budget(model.device), MAX_PADDING_RATIO))
        encoded = np.concatenate([encode_texts([chunks[i] for i in batch]) for batch in batches])
        vectors = np.zeros((len(texts), encoded.shape[1]), np.float32)
        np.add.at(vectors, [text_indices[i] for batch in batches for i in batch], encoded)
        return vectors

"""Batching and caching for a model that maps each input to a vector."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from cachetools import LRUCache

from ..errors import DoubtError
from ..utils.cache import Cache
from ..utils.digest import compute_digest
from .batching import Batcher, Scheduler

MEMORY_CACHE_BYTES = 16 * 2**20
ENTRY_OVERHEAD_BYTES = 256  # The size of a key and an empty array.
# A batch blocks all other records, so its size adapts to the model's speed, within these bounds.
TARGET_BATCH_SECONDS = 0.5
MIN_BATCH_CHARACTERS, MAX_BATCH_CHARACTERS = 2**12, 2**17
TEXT_OVERHEAD_CHARACTERS = 8  # The approximate cost of the special tokens around a text.


def count_characters(items: Iterable[Any]) -> int:
    """Return the size of texts, or nested sequences of them. Encoding time is linear in it."""
    return sum(
        len(item) + TEXT_OVERHEAD_CHARACTERS if isinstance(item, str) else count_characters(item)
        for item in items
    )


def _get_entry_size(vector: np.ndarray) -> int:
    return vector.nbytes + ENTRY_OVERHEAD_BYTES


class Encoder:
    """Calls `compute` once for each distinct input. `kind` is part of the cache key."""

    def __init__(
        self,
        kind: str,
        model: Any,
        compute: Callable[[list[Any]], Any],
        cache: Cache | None,
        scheduler: Scheduler,
        max_batch_size: int = 256,
    ) -> None:
        self.kind, self.model, self._compute = kind, model, compute
        self._disk_cache, self._scheduler = cache, scheduler
        self._memory_cache: LRUCache[bytes, np.ndarray] = LRUCache(
            MEMORY_CACHE_BYTES, getsizeof=_get_entry_size
        )
        self._batcher = Batcher(
            self._encode_batch,
            scheduler,
            f"Computing {kind.partition('-')[0]}",
            max_items=max_batch_size,
            max_characters=MIN_BATCH_CHARACTERS,
            get_length=lambda item: count_characters([item]),
        )
        self._languages: asyncio.Future[frozenset[str] | None] | None = None
        self.total_characters, self.total_seconds = 0, 0.0

    async def __call__(self, items: Sequence[Any]) -> list[np.ndarray]:
        distinct = list(dict.fromkeys(items))
        vectors = dict(zip(distinct, await self._batcher(distinct), strict=True))
        return [vectors[item].astype(float) for item in items]

    async def get_languages(self) -> frozenset[str] | None:
        """Return the codes of the model's languages, or None if it declares none."""
        if not self._languages or (self._languages.done() and self._languages.exception()):
            # Reading the attribute may download the model card.
            future = self._scheduler.executor.submit(getattr, self.model, "languages", None)
            self._languages = asyncio.wrap_future(future)
        return await asyncio.shield(self._languages)

    def _encode_batch(self, items: list[Any]) -> list[np.ndarray]:
        memory_cache, disk_cache = self._memory_cache, self._disk_cache
        keys = {item: compute_digest(self.kind, self.model.identity, item) for item in items}
        vectors = {item: memory_cache[key] for item, key in keys.items() if key in memory_cache}
        if disk_cache:
            missing = [item for item in keys if item not in vectors]
            stored = zip(missing, disk_cache.get([keys[item] for item in missing]), strict=True)
            vectors |= {item: np.frombuffer(value, "<f4") for item, value in stored if value}
        if missing := [item for item in keys if item not in vectors]:
            computed = dict(zip(missing, self._compute_vectors(missing), strict=True))
            if disk_cache:
                disk_cache.put(self.kind, {keys[item]: v.tobytes() for item, v in computed.items()})
            vectors |= computed
        for item, vector in vectors.items():
            if keys[item] not in memory_cache and _get_entry_size(vector) <= MEMORY_CACHE_BYTES:
                memory_cache[keys[item]] = vector.copy()  # A view would retain its whole batch.
        return [vectors[item] for item in items]

    def _compute_vectors(self, items: list[Any]) -> list[np.ndarray]:
        getattr(self.model, "loaded", None)  # Load first: `total_seconds` excludes loading.
        start_time = time.perf_counter()
        vectors = [np.asarray(row, "<f4") for row in self._compute(items)]
        self._record_timing(count_characters(items), time.perf_counter() - start_time)
        if len(vectors) != len(items) or any(vector.ndim != 1 for vector in vectors):
            shape = (len(vectors), *(vectors[0].shape if vectors else ()))
            raise DoubtError(
                f"the {self.kind} model returned shape {shape} for {len(items)} inputs"
            )
        if not all(np.isfinite(vector).all() for vector in vectors):
            raise DoubtError(f"the {self.kind} model returned NaN or infinity")
        return vectors

    def _record_timing(self, character_count: int, seconds: float) -> None:
        self.total_characters += character_count
        self.total_seconds += seconds
        if character_count >= MIN_BATCH_CHARACTERS // 2:  # A small batch measures only overhead.
            size = int(character_count * TARGET_BATCH_SECONDS / max(seconds, 1e-6))
            self._batcher.max_characters = min(
                max(size, MIN_BATCH_CHARACTERS), MAX_BATCH_CHARACTERS
            )

"""An in-memory store of recent results."""

from contextlib import suppress

from cachetools import TTLCache

from .. import limits

ENTRY_OVERHEAD_BYTES = 256


class ResultStore:
    """Serialized results by id, limited in total size and in age."""

    def __init__(self) -> None:
        self.pending_ids: set[str] = set()
        self._cache = TTLCache[str, bytes](
            limits.MAX_RESULT_BYTES,
            limits.RESULT_TTL_SECONDS,
            getsizeof=lambda value: len(value) + ENTRY_OVERHEAD_BYTES,
        )

    def put(self, result_id: str, value: bytes) -> None:
        self.pending_ids.discard(result_id)
        with suppress(ValueError):  # `value` alone exceeds the size limit.
            self._cache[result_id] = value

    def get(self, result_id: str) -> bytes | None:
        return self._cache.get(result_id)

"""A disk cache of a local model's attention states for the built-in prompts.

On a CPU, the prefill of the few-shot examples takes longer than decoding a short answer.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import safetensors.torch

from ... import limits
from ...errors import SetupError
from ...utils.cache import Cache
from ...utils.digest import compute_digest
from .token_tree import TokenTree


@contextmanager
def cache_prefix_states(
    tree: TokenTree, prefix: tuple[int, ...], identity: str, path: Path
) -> Iterator[None]:
    """Restore the states of `prefix` into the empty `tree`. On a miss, store them on exit."""
    key, stored = compute_digest("prefix", identity, str(tree.model.dtype), prefix), None
    # Treat a cache that cannot be opened as a miss.
    with suppress(SetupError), closing(Cache(path, limits.MAX_PREFIX_BYTES)) as cache:
        [stored] = cache.get([key])
    if stored:
        tensors = safetensors.torch.load(stored)
        tree.restore_states(prefix, [tensors[str(index)] for index in range(len(tensors))])
    yield
    if stored or tree.count_missing(prefix):
        return
    states = tree.export_states(prefix)
    if sum(tensor.nbytes for tensor in states) <= limits.MAX_PREFIX_BYTES // 4:
        value = safetensors.torch.save({str(index): tensor for index, tensor in enumerate(states)})
        with suppress(SetupError), closing(Cache(path, limits.MAX_PREFIX_BYTES)) as cache:
            cache.put("prefix", {key: value})

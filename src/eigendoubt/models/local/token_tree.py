"""The token tree: many prompts and continuations in one sequence, each prefix computed once.

Every token is a node with an explicit position, and a 4-D mask restricts it to its ancestors.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers.cache_utils import Cache, DynamicLayer

ROOT = -1
MAX_CPU_PASS_TOKENS, MAX_GPU_PASS_TOKENS = 256, 1024
VERIFIED_MODEL_TYPES = ("llama",)  # The test suite verifies these, so they skip the runtime check.


class PreallocatedCacheLayer(DynamicLayer):
    """Appends in place. `DynamicLayer` copies the whole cache at every step."""

    def __init__(self) -> None:
        super().__init__()
        self.length = 0
        self.buffers: list[torch.Tensor] = []  # The keys and the values.

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> Any:
        start, self.length = self.length, self.length + keys.shape[2]
        if not self.buffers or self.length > self.buffers[0].shape[2]:
            capacity = self.length + self.length // 4 + 64
            resized = [x.new_empty(*x.shape[:2], capacity, x.shape[3]) for x in (keys, values)]
            for buffer, old_buffer in zip(resized, self.buffers, strict=False):
                buffer[:, :, :start] = old_buffer[:, :, :start]
            self.buffers = resized
        for buffer, states in zip(self.buffers, (keys, values), strict=True):
            buffer[:, :, start : self.length] = states
        return tuple(buffer[:, :, : self.length] for buffer in self.buffers)

    def get_seq_length(self) -> int:
        return self.length

    def select_nodes(self, nodes: torch.Tensor) -> None:
        self.length = len(nodes)
        self.buffers = [buffer[:, :, nodes] for buffer in self.buffers]


class TokenTree:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.cache = Cache(layer_class_to_replicate=PreallocatedCacheLayer)
        self.tokens: list[int] = []
        self.parents: list[int] = []
        self.masks: list[np.ndarray] = []  # For each node, a bit set of itself and its ancestors.
        self.depths: list[int] = []
        self.children: dict[tuple[int, int], int] = {}  # By (parent, token).
        self.computed_count = 0

    def __len__(self) -> int:
        return len(self.tokens)

    def add_token(self, parent: int, token: int) -> int:
        """Return an uncomputed node for `token` under `parent`, and append one if there is none."""
        node = self.children.get((parent, token), ROOT)
        return node if node >= self.computed_count else self.append_node(parent, token)

    def add_prompt(self, tokens: Sequence[int]) -> int:
        """Reuse the cached nodes, except for the last token, whose logits are needed."""
        return self.add_token(self.add_path(tokens[:-1]), tokens[-1])

    def add_path(self, tokens: Sequence[int]) -> int:
        node, match_length = self._match_prefix(tokens)
        for token in tokens[match_length:]:
            node = self.append_node(node, token)
        return node

    def find_node(self, tokens: Sequence[int]) -> int:
        """Return the deepest existing node on the path of `tokens`, which may be `ROOT`."""
        return self._match_prefix(tokens)[0]

    def count_missing(self, tokens: Sequence[int]) -> int:
        return len(tokens) - self._match_prefix(tokens)[1]

    def _match_prefix(self, tokens: Sequence[int]) -> tuple[int, int]:
        """Return the last node and the length of the longest prefix of `tokens` in the tree."""
        node = ROOT
        for length, token in enumerate(tokens):
            if (node, token) not in self.children:
                return node, length
            node = self.children[node, token]
        return node, len(tokens)

    def append_node(self, parent: int, token: int) -> int:
        node = len(self.tokens)
        mask = np.zeros(node // 8 + 1, np.uint8)
        if parent != ROOT:
            mask[: len(self.masks[parent])] = self.masks[parent]
        mask[node // 8] |= 128 >> node % 8
        self.tokens.append(token)
        self.parents.append(parent)
        self.masks.append(mask)
        self.depths.append(0 if parent == ROOT else self.depths[parent] + 1)
        self.children[parent, token] = node
        return node

    def _unpack_mask(self, node: int) -> np.ndarray:
        return np.unpackbits(self.masks[node], count=len(self)).view(bool)

    def compute_logits(self, leaves: Sequence[int]) -> torch.Tensor:
        """Compute all new nodes. Return next-token logits for `leaves`, which must be sorted."""
        logits = []
        while self.computed_count < len(self):
            logits.append(self.run_pass(leaves))
        return torch.cat(logits)

    def run_pass(self, leaves: Sequence[int]) -> torch.Tensor:
        device, dtype = self.model.device, self.model.dtype
        start = self.computed_count
        max_tokens = MAX_CPU_PASS_TOKENS if device.type == "cpu" else MAX_GPU_PASS_TOKENS
        end = self.computed_count = min(start + max_tokens, len(self))
        rows = np.stack([self._unpack_mask(node)[:end] for node in range(start, end)])
        blocked = ~torch.from_numpy(rows).to(device)
        mask = torch.zeros_like(blocked, dtype=dtype).masked_fill_(blocked, torch.finfo(dtype).min)
        output_indices = [leaf - start for leaf in leaves if start <= leaf < end]
        output = self.model(
            input_ids=torch.tensor([self.tokens[start:end]], device=device),
            position_ids=torch.tensor([self.depths[start:end]], device=device),
            attention_mask=mask[None, None],
            cache=self.cache,
            use_cache=True,
            logits_to_keep=torch.tensor(output_indices or [0], device=device),
        )
        return output.logits[0, : len(output_indices)].float()

    def prune(self, leaves: Sequence[int]) -> list[int]:
        """Keep only the computed `leaves` and their ancestors. Return the leaves' new indices."""
        is_kept = np.zeros(len(self), bool)
        for leaf in set(leaves) - {ROOT}:
            is_kept |= self._unpack_mask(leaf)
        kept_nodes = np.flatnonzero(is_kept).tolist()
        tokens, parents = self.tokens, self.parents
        self.tokens, self.parents, self.masks, self.depths, self.children = [], [], [], [], {}
        new_indices = {ROOT: ROOT}
        for node in kept_nodes:
            new_indices[node] = self.append_node(new_indices[parents[node]], tokens[node])
        self.computed_count = len(kept_nodes)
        for layer in self.cache.layers:
            layer.select_nodes(torch.tensor(kept_nodes, dtype=torch.long, device=self.model.device))
        return [new_indices[leaf] for leaf in leaves]

    def export_states(self, tokens: Sequence[int]) -> list[torch.Tensor]:
        """Return each layer's keys and then its values, along the computed path of `tokens`."""
        nodes = torch.from_numpy(np.flatnonzero(self._unpack_mask(self.find_node(tokens))))
        return [buffer[:, :, nodes] for layer in self.cache.layers for buffer in layer.buffers]

    def restore_states(self, tokens: Sequence[int], states: Sequence[torch.Tensor]) -> None:
        """Initialize an empty tree with the result of `export_states(tokens)`."""
        self.add_path(tokens)
        self.computed_count = len(self)
        for layer, (keys, values) in enumerate(zip(states[::2], states[1::2], strict=True)):
            self.cache.update(keys, values, layer)


def get_max_tree_length(model: Any) -> float:
    """Return the longest sequence that a tree computes correctly; 0 if `model` is unsupported."""
    config = model.config.get_text_config()
    layer_types = getattr(config, "layer_types", None) or ()
    rope = getattr(config, "rope_parameters", None) or {}
    if len(set(getattr(model, "hf_device_map", {}).values())) > 1:
        return 0  # The tree keeps its mask and its indices on one device.
    if any("attention" not in name or "linear" in name for name in layer_types):
        return 0
    if getattr(config, "alibi", False) or hasattr(config, "window_size"):
        return 0  # These models measure distance by sequence index, and ignore `position_ids`.
    # The tree's mask does not implement a sliding window.
    limits = [getattr(config, name, None) for name in ("sliding_window", "attention_chunk_size")]
    if rope.get("rope_type") == "longrope":
        limits.append(rope.get("original_max_position_embeddings"))
    is_supported = model.config.model_type in VERIFIED_MODEL_TYPES or verify_tree_logits(model)
    return min(filter(None, limits), default=math.inf) if is_supported else 0


def verify_tree_logits(model: Any) -> bool:
    """Compare a forked tree with a standard pass: a model may ignore the mask or the positions."""
    prefix, branches = [11, 23], [[37, 41, 43, 47, 53, 59], [61, 67]]
    try:
        tree = TokenTree(model)
        tree.compute_logits([tree.add_prompt(prefix + branches[0])])
        actual = tree.compute_logits([tree.add_prompt(prefix + branches[1])])[0]
    except Exception:  # Unsupported models raise many exception types.
        return False
    input_ids = torch.tensor([prefix + branches[1]], device=model.device)
    expected = model(input_ids).logits[0, -1].float()
    tolerance = 1e-3 if model.dtype == torch.float32 else 0.1
    return bool((actual - expected).std() <= tolerance * expected.std())

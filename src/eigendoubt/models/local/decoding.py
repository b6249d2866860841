"""Decoding sequences to completion, in a token tree or with transformers' `generate`."""

from collections import deque
from typing import Any

import torch
from transformers import GenerationConfig

from .sequences import SequenceState, sample_next_tokens
from .speculation import add_draft_tokens
from .token_tree import TokenTree


def decode_in_tree(
    tree: TokenTree,
    groups: list[list[SequenceState]],
    stop_tokens: set[int],
    token_budget: int,
    shared_prefix: list[int],
) -> None:
    """Decode `groups`, each with one prompt. Admit them as capacity allows; prune finished ones.

    `token_budget` limits the nodes beyond `shared_prefix`. A single group may exceed it.
    """
    queue = deque(groups)
    active: list[SequenceState] = []
    max_nodes = prune_threshold = len(shared_prefix) + token_budget
    while queue or active:
        # Keep earlier prompts until capacity is low: a later round of sampling may reuse them.
        new_nodes = tree.count_missing(queue[0][0].prompt) if queue and not active else 0
        threshold = prune_threshold if active else max_nodes - token_budget // 2
        if len(tree) and len(tree) + new_nodes > threshold:
            prompts = [shared_prefix, *(group[0].prompt for group in queue)]
            nodes = tree.prune([*(s.node for s in active), *map(tree.find_node, prompts)])
            for sequence, node in zip(active, nodes, strict=False):
                sequence.node = node
            prune_threshold = max(max_nodes, len(tree) * 5 // 4)
        for sequence in active:
            sequence.node = tree.add_token(sequence.node, sequence.tokens[-1])
        while queue and (not active or _has_capacity(tree, active, queue[0], max_nodes)):
            group = queue.popleft()
            node = tree.add_prompt(group[0].prompt)
            for sequence in group:
                sequence.node = node
            active += group
        _run_decoding_step(tree, active, stop_tokens)
        active = [sequence for sequence in active if not sequence.is_finished]


def _run_decoding_step(tree: TokenTree, active: list[SequenceState], stop_tokens: set[int]) -> None:
    """Sample one token for each sequence, and more for as long as they match the draft tokens."""
    leaves = sorted({*(sequence.node for sequence in active), *add_draft_tokens(tree, active)})
    rows = {leaf: row for row, leaf in enumerate(leaves)}
    logits = tree.compute_logits(leaves)
    while active:
        sample_next_tokens(active, [rows[s.node] for s in active], logits, stop_tokens)
        active = [
            s
            for s in active
            if not s.is_finished and tree.children.get((s.node, s.tokens[-1])) in rows
        ]
        for sequence in active:
            sequence.node = tree.children[sequence.node, sequence.tokens[-1]]


def _has_capacity(
    tree: TokenTree, active: list[SequenceState], group: list[SequenceState], max_nodes: int
) -> bool:
    # Long sequences tend to continue, so expect each to grow by the longest length so far.
    max_length = max(4, *(len(sequence.tokens) for sequence in active))
    expected_growth = max_length * (len(active) + len(group))
    return len(tree) + tree.count_missing(group[0].prompt) + expected_growth <= max_nodes


def decode_with_generate(model: Any, group: list[SequenceState], stop_tokens: set[int]) -> None:
    """Decode with a model that does not support the tree. `sample_next_tokens` still samples."""

    def force_sampled_tokens(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        rows = [row for row, sequence in enumerate(group) if not sequence.is_finished]
        if rows:
            sample_next_tokens([group[row] for row in rows], rows, logits, stop_tokens)
        forced = torch.full_like(logits, -torch.inf)
        forced[range(len(group)), [sequence.tokens[-1] for sequence in group]] = 0
        return forced

    # Replace the checkpoint's settings, whose penalties would apply before our logits processor.
    model.generation_config = GenerationConfig(
        do_sample=False,
        eos_token_id=sorted(stop_tokens) or None,
        pad_token_id=min(stop_tokens, default=0),
    )
    prompts = torch.tensor([group[0].prompt] * len(group), device=model.device)
    model.generate(
        prompts,
        attention_mask=torch.ones_like(prompts),
        max_new_tokens=max(sequence.max_tokens for sequence in group),
        logits_processor=[force_sampled_tokens],
    )

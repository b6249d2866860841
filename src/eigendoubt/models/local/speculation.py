"""Speculative decoding by prompt lookup, in forward passes that have spare capacity.

Replies often repeat their prompt, and a pass over a few tokens costs little more than one over a
single token. A draft token never affects sampling: it saves a pass if that token is then sampled.
"""

from collections.abc import Sequence

from .sequences import SequenceState
from .token_tree import TokenTree

MAX_SPECULATIVE_PASS_TOKENS = 6
MAX_MATCH_LENGTH = 4


def add_draft_tokens(tree: TokenTree, active: list[SequenceState]) -> list[int]:
    """Fill the next pass's spare capacity with draft tokens, and return their nodes."""
    sequences_by_node = {sequence.node: sequence for sequence in active}
    spare_tokens = MAX_SPECULATIVE_PASS_TOKENS - (len(tree) - tree.computed_count)
    tokens_per_node = spare_tokens // len(sequences_by_node)
    if tokens_per_node <= 0:
        return []
    draft_nodes = []
    for node, sequence in sequences_by_node.items():
        max_length = min(tokens_per_node, sequence.max_tokens - len(sequence.tokens) - 1)
        for token in predict_continuation(sequence.prompt + sequence.tokens)[:max_length]:
            node = tree.add_token(node, token)
            draft_nodes.append(node)
    return draft_nodes


def predict_continuation(tokens: Sequence[int]) -> Sequence[int]:
    """Return what followed the last earlier occurrence of a suffix; more for a longer suffix."""
    text = "".join(map(chr, tokens))
    for length in range(MAX_MATCH_LENGTH, 0, -1):
        if (start := text.rfind(text[-length:], 0, -1)) >= 0:
            return tokens[start + length :][: 2 * length - 1]
    return []

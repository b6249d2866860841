"""A local language model's hidden states for a question: the input of an ambiguity probe."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np

from ...utils.digest import compute_digest
from .sampler import LocalSampler

LAYERS = (12, 16)
PROMPT_PREFIX = (
    "Some requests can be understood in more than one way, and some are fully specified.\n\n"
    "Request: Who directed Little Women?\nAmbiguous: yes\n\n"
    "Request: Write the word in capital letters.\nAmbiguous: no\n\n"
    "Request: What is the chemical symbol for tin?\nAmbiguous: no\n\n"
    "Request: Round the number.\nAmbiguous: yes\n\nRequest:"
)
PROMPT_SUFFIX = "\nAmbiguous:"
CONFIGURATION_DIGEST = compute_digest(PROMPT_PREFIX, PROMPT_SUFFIX, LAYERS).hex()[:8]


class _EarlyExit(Exception):
    """Ends a forward pass after the last of `LAYERS`."""


def compute_question_states(sampler: LocalSampler, questions: Sequence[str]) -> np.ndarray:
    """For each question and layer, return its tokens' mean state and the prompt's last state."""
    import torch

    tokenizer, model = sampler.loaded
    texts = [PROMPT_PREFIX, PROMPT_SUFFIX, *(f" {question}" for question in questions)]
    prefix, suffix, *question_ids = tokenizer(texts, add_special_tokens=False)["input_ids"]
    layer_outputs: dict[int, list[Any]] = {layer: [] for layer in LAYERS}

    def record_output(layer: int, _module: Any, _inputs: Any, output: Any) -> None:
        layer_outputs[layer].append(output[0].float().cpu())
        if layer == LAYERS[-1]:
            raise _EarlyExit

    with ExitStack() as hooks:
        for layer in LAYERS:
            module = model.base_model.layers[layer - 1]
            hooks.enter_context(module.register_forward_hook(partial(record_output, layer)))
        with torch.inference_mode(), sampler.open_tree(tuple(prefix), persist=True) as tree:
            prefix_node = tree.add_path(prefix)
            for ids in question_ids:
                node = prefix_node
                for token in ids + suffix:
                    node = tree.append_node(node, token)
            while tree.computed_count < len(tree):
                with suppress(_EarlyExit):
                    tree.run_pass([])
            tree.prune([prefix_node])
    lengths = [len(ids) + len(suffix) for ids in question_ids]
    rows_by_layer = [
        [
            torch.cat([states[: -len(suffix)].mean(0), states[-1]])
            for states in torch.cat(outputs)[-sum(lengths) :].split(lengths)
        ]
        for outputs in layer_outputs.values()
    ]
    return np.hstack([torch.stack(rows).numpy() for rows in rows_by_layer])

"""A sampler for any transformers chat model."""

import gc
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import numpy as np

from ...errors import DoubtError, SetupError, summarize_error
from ...schema.completion import Reply, Request, add_discarded_usage
from ...schema.messages import Message, require_text
from ...schema.reasoning import find_open_marker, has_reasoning, is_reasoning_marker
from ..reasoning_budget import MAX_REASONING_TOKENS, ReasoningTokenBudget, is_truncated_by_reasoning
from .hub import HubModel

if TYPE_CHECKING:  # These modules import torch.
    from .sequences import SequenceState
    from .token_tree import TokenTree

MAX_CACHED_TREES = 4
MAX_IDLE_TREE_TOKENS = 256  # Beyond its prefix. A larger tree is pruned when another is opened.

_LOADED_SAMPLERS: "WeakSet[LocalSampler]" = WeakSet()


class LocalSampler(HubModel):
    def __init__(
        self, name: str, device: str | None = None, prefix_cache_path: Path | None = None
    ) -> None:
        """`prefix_cache_path` is a database for the attention states of the built-in prompts."""
        super().__init__(name, device)
        self.prefix_cache_path = prefix_cache_path
        self._trees: dict[tuple[int, ...], TokenTree] = {}
        self._budget = ReasoningTokenBudget(name)

    @cached_property
    def loaded(self) -> tuple[Any, Any]:
        if _LOADED_SAMPLERS:  # An unreachable sampler holds gigabytes until it is collected.
            gc.collect()
        _LOADED_SAMPLERS.add(self)
        tokenizer, model = self.load("AutoModelForCausalLM")
        if not tokenizer.chat_template:
            raise SetupError(f"{self.name} has no chat template: choose an instruction-tuned model")
        return tokenizer, model

    @cached_property
    def _stop_tokens(self) -> set[int]:
        configured = self.torch_model.generation_config.eos_token_id
        tokens = configured if isinstance(configured, list) else [configured]
        return {*tokens, self.tokenizer.eos_token_id} - {None}

    @cached_property
    def _skipped_tokens(self) -> set[int]:
        """The tokens that decoding omits: all special tokens except reasoning markers."""
        tokenizer = self.tokenizer
        added = tokenizer.added_tokens_decoder
        special = {*tokenizer.all_special_ids, *(i for i, token in added.items() if token.special)}
        return {token for token in special if not is_reasoning_marker(tokenizer.decode([token]))}

    @cached_property
    def _max_tree_length(self) -> float:
        from .token_tree import get_max_tree_length

        return get_max_tree_length(self.torch_model)

    def encode_messages(self, messages: Sequence[Message]) -> list[int]:
        from jinja2 import TemplateError

        turns = [{**message, "content": require_text(message)} for message in messages]
        for turn in turns:
            if turn["role"] == "developer":  # Most templates lack it, and some silently drop it.
                turn["role"] = "system"
        try:
            return self.tokenizer.apply_chat_template(
                turns, add_generation_prompt=True, return_dict=False, enable_thinking=False
            )
        except TemplateError as error:
            if len(turns) < 2 or turns[0]["role"] != "system":
                raise DoubtError(
                    f"the chat template of {self.name} rejects the prompt: {summarize_error(error)}"
                ) from None
        # Some templates have no system role.
        merged_content = f"{turns[0]['content']}\n\n{turns[1]['content']}"
        return self.encode_messages([{**turns[1], "content": merged_content}, *turns[2:]])

    def sample(self, requests: Sequence[Request]) -> list[list[Reply]]:
        """Return each request's replies. Retry with a larger budget if reasoning truncates one."""
        extra_tokens = self._budget.tokens
        groups = self._generate_replies(
            [
                r if r.fixed_limit else replace(r, max_tokens=r.max_tokens + extra_tokens)
                for r in requests
            ]
        )
        retry_indices = [
            index
            for index, request in enumerate(requests)
            if any(_needs_larger_budget(reply, request, extra_tokens) for reply in groups[index])
        ]
        if retry_indices and extra_tokens < MAX_REASONING_TOKENS:
            self._budget.increase_above(extra_tokens)
            retried = self.sample([requests[index] for index in retry_indices])
            for index, replies in zip(retry_indices, retried, strict=True):
                groups[index] = add_discarded_usage(replies, groups[index])
        return groups

    def _generate_replies(self, requests: Sequence[Request]) -> list[list[Reply]]:
        import torch

        from .decoding import decode_in_tree, decode_with_generate

        by_request = [self._create_sequences(request) for request in requests]
        by_prompt: dict[tuple[int, ...], list[SequenceState]] = defaultdict(list)
        for group in by_request:
            by_prompt[tuple(group[0].prompt)] += group
        by_prefix: dict[tuple[int, ...], list[list[SequenceState]]] = defaultdict(list)
        model = self.torch_model
        with torch.inference_mode():
            for prompt, group in by_prompt.items():
                if len(prompt) + max(s.max_tokens for s in group) <= self._max_tree_length:
                    by_prefix[self._find_shared_prefix(group[0].request)].append(group)
                else:
                    decode_with_generate(model, group, self._stop_tokens)
            token_budget = 768 if model.device.type == "cpu" else 8192
            for prefix, groups in by_prefix.items():
                # Only built-in prompts share several messages. A user's is never written to disk.
                with self.open_tree(prefix, persist=groups[0][0].request.shared > 1) as tree:
                    decode_in_tree(tree, groups, self._stop_tokens, token_budget, list(prefix))
        return [[self._build_reply(s, i == 0) for i, s in enumerate(group)] for group in by_request]

    @contextmanager
    def open_tree(self, prefix: tuple[int, ...], persist: bool = False) -> Iterator["TokenTree"]:
        """Yield the cached tree for `prefix`, or a new one. It is discarded after an exception.

        If `persist`, the states of `prefix` are also cached on disk.
        """
        from .prefix_cache import cache_prefix_states
        from .token_tree import TokenTree

        tree = self._trees.pop(prefix, None) or TokenTree(self.torch_model)
        # Evict before decoding, which is when memory use peaks.
        for old_prefix in list(self._trees)[: 1 - MAX_CACHED_TREES]:
            del self._trees[old_prefix]
        for idle_prefix, idle_tree in self._trees.items():
            if len(idle_tree) > len(idle_prefix) + MAX_IDLE_TREE_TOKENS:
                idle_tree.prune([idle_tree.find_node(idle_prefix)])
        use_disk = persist and not tree and tree.model.device.type == "cpu"
        path = self.prefix_cache_path if use_disk else None
        with cache_prefix_states(tree, prefix, self.identity, path) if path else nullcontext():
            yield tree
        self._trees[prefix] = tree

    def _find_shared_prefix(self, request: Request) -> tuple[int, ...]:
        """Return the tokens that precede the user's text after the `request.shared` messages."""
        if not request.shared:
            return ()
        shared_messages = request.messages[: request.shared]
        prompts = [
            self.encode_messages([*shared_messages, {"role": "user", "content": text}])
            for text in ("", "x")
        ]
        pairs = takewhile(lambda pair: pair[0] == pair[1], zip(*prompts, strict=False))
        return tuple(token for token, _ in pairs)

    def _create_sequences(self, request: Request) -> list["SequenceState"]:
        from .sequences import SequenceState

        prompt = self.encode_messages(request.messages)
        config = self.torch_model.config.get_text_config()
        context_length = getattr(config, "max_position_embeddings", None) or 2**31
        if len(prompt) >= context_length:
            raise DoubtError(
                f"the prompt has {len(prompt):,} tokens, but the context length of {self.name} "
                f"is {context_length:,}"
            )
        max_tokens = min(request.max_tokens, context_length - len(prompt))
        indices = range(request.first, request.first + request.count)
        seeds = [None if request.seed is None else [request.seed, index] for index in indices]
        return [SequenceState(request, prompt, max_tokens, np.random.default_rng(s)) for s in seeds]

    def _build_reply(self, sequence: "SequenceState", counts_prompt: bool) -> Reply:
        tokens = sequence.tokens[:-1] if sequence.has_stop_token else sequence.tokens
        decode = self.tokenizer.decode
        text_tokens = [token for token in tokens if token not in self._skipped_tokens]
        text = find_open_marker(decode(sequence.prompt[-8:])) + decode(text_tokens)
        return Reply(
            text,
            None if has_reasoning(text) else sequence.logprobs,
            cut_off=not sequence.has_stop_token,
            prompt_tokens=len(sequence.prompt) if counts_prompt else 0,
            completion_tokens=len(sequence.tokens),
        )


def _needs_larger_budget(reply: Reply, request: Request, extra_tokens: int) -> bool:
    # A reply below its limit was truncated by the context length, which no budget can extend.
    if request.fixed_limit or reply.completion_tokens < request.max_tokens + extra_tokens:
        return False
    return has_reasoning(reply.text) and is_truncated_by_reasoning(reply, request.max_tokens, True)

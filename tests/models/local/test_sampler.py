"""A real chat model: the optimized sampler matches transformers' reference implementation."""

import weakref
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from support.bf16 import Bf16Arithmetic, load_in_bf16
from support.programs import CHAT_MODEL, run_command

from eigendoubt import Doubt, Request
from eigendoubt.models.local import decoding, question_states, speculation
from eigendoubt.models.local.sampler import LocalSampler
from eigendoubt.models.local.token_tree import VERIFIED_MODEL_TYPES, TokenTree, verify_tree_logits
from eigendoubt.models.prompts.answering import build_answer_prompt
from eigendoubt.utils.cache import get_prefix_cache_path

pytestmark = pytest.mark.integration

QUESTIONS = ["What is the capital of Italy?", "Name a colour.", "What is the capital of Peru?"]


@pytest.fixture(scope="module")
def sampler():
    return LocalSampler(CHAT_MODEL, "cpu")


@pytest.fixture(scope="module")
def reference():
    return transformers.AutoModelForCausalLM.from_pretrained(CHAT_MODEL, dtype=torch.float32)


def get_tolerance(model):
    return 0.02 if model.dtype == torch.float32 else 0.35


def build_request(question, count=4, **options):
    messages = build_answer_prompt(question, None, instruction=False, system=None)
    defaults = {"top_k": 50, "top_p": 0.9, "max_tokens": 6, "seed": 1, "shared": len(messages) - 1}
    return Request(messages, count, **defaults | options)


def capture_sequences(sampler, monkeypatch):
    """Return a list to which `sampler` appends each finished sequence."""
    sequences, build_reply = [], sampler._build_reply

    def capture_sequence(sequence, counts_prompt):
        sequences.append(sequence)
        return build_reply(sequence, counts_prompt)

    monkeypatch.setattr(sampler, "_build_reply", capture_sequence)
    return sequences


def assert_reference_logprobs(model, sequences, tolerance):
    for sequence in sequences:
        with torch.no_grad():
            logits = model(torch.tensor([sequence.prompt + sequence.tokens])).logits[0].float()
        steps = logits[len(sequence.prompt) - 1 : -1].log_softmax(-1)
        expected = steps[range(len(steps)), sequence.tokens].tolist()
        assert sequence.logprobs == pytest.approx(expected, abs=tolerance)


def test_tree_matches_the_reference_distributions_after_forks_and_pruning(sampler, reference):
    assert sampler._max_tree_length > 1000
    groups = [sampler._create_sequences(build_request(question, 3)) for question in QUESTIONS]
    shared = sampler._find_shared_prefix(groups[0][0].request)
    with torch.inference_mode(), sampler.open_tree(shared) as tree:
        decoding.decode_in_tree(tree, groups, sampler._stop_tokens, 40, list(shared))
        actual = tree.compute_logits([tree.add_prompt(groups[1][0].prompt)])[0].softmax(-1)
        expected = reference(torch.tensor([groups[1][0].prompt])).logits[0, -1].softmax(-1)
    tolerance = get_tolerance(sampler.torch_model)
    assert (actual - expected).abs().sum() < tolerance
    assert_reference_logprobs(
        reference, [sequence for group in groups for sequence in group], tolerance
    )


def test_model_types_that_skip_the_runtime_check_pass_it(sampler):
    assert (sampler.torch_model.config.model_type,) == VERIFIED_MODEL_TYPES
    assert verify_tree_logits(sampler.torch_model)


def copy_sampler(sampler, prefix_cache_path):
    """Return a sampler in the state of a new process, without loading the weights again."""
    new_sampler = LocalSampler(CHAT_MODEL, "cpu", prefix_cache_path)
    new_sampler.loaded = sampler.loaded
    return new_sampler


def test_cached_prefix_skips_the_prefill_and_gives_the_same_output(sampler, tmp_path, monkeypatch):
    pass_sizes, run = [], TokenTree.run_pass

    def count_pass_tokens(tree, leaves):
        pass_sizes.append(len(tree) - tree.computed_count)
        return run(tree, leaves)

    def run_new_sampler():
        pass_sizes.clear()
        new_sampler = copy_sampler(sampler, tmp_path / "store")
        [[reply]] = new_sampler.sample([build_request(QUESTIONS[0], 1, temperature=0)])
        return (
            reply,
            question_states.compute_question_states(new_sampler, QUESTIONS[:1]),
            max(pass_sizes),
        )

    monkeypatch.setattr(TokenTree, "run_pass", count_pass_tokens)
    reply, hidden, cold_tokens = run_new_sampler()
    stored_reply, stored_hidden, warm_tokens = run_new_sampler()
    assert warm_tokens < 20 < cold_tokens
    assert stored_reply.logprobs == pytest.approx(
        reply.logprobs, abs=get_tolerance(sampler.torch_model)
    )
    assert np.corrcoef(stored_hidden, hidden)[0, 1] > 0.999
    (tmp_path / "store").write_bytes(b"not a database" * 999)
    assert run_new_sampler()[0].text == reply.text


def test_user_prompts_are_never_stored_and_the_prefix_cache_is_optional(sampler, tmp_path):
    messages = build_answer_prompt(QUESTIONS[0], None, instruction=False, system="A secret.")
    copy_sampler(sampler, tmp_path / "store").sample([Request(messages, max_tokens=1, shared=1)])
    assert not (tmp_path / "store").exists()
    (tmp_path / "file").touch()
    [[reply]] = copy_sampler(sampler, tmp_path / "file/store").sample(
        [build_request(QUESTIONS[0], 1)]
    )
    assert reply.text


def test_clearing_the_cache_clears_the_stored_prompts(sampler):
    copy_sampler(sampler, get_prefix_cache_path()).sample([build_request(QUESTIONS[0], 1)])
    assert str(get_prefix_cache_path()) in run_command("cache", "--clear").stdout
    assert not get_prefix_cache_path().exists()


def test_samples_that_share_a_node_are_independent(sampler):
    [replies] = sampler.sample(
        [build_request("Name a colour.", 2000, max_tokens=1, top_k=0, top_p=1)]
    )
    for (_, logprob), count in Counter((r.text, r.logprobs[0]) for r in replies).most_common(3):
        assert count / 2000 == pytest.approx(np.exp(logprob), abs=0.035)


def test_seeded_sample_depends_on_its_index_and_not_on_its_batch(sampler):
    if sampler.torch_model.dtype != torch.float32:
        pytest.skip("16-bit rounding varies with the batch, and may change a sampled token")
    colour = build_request("Name a colour.", 8)
    [alone] = sampler.sample([colour])
    _, later = sampler.sample([build_request(QUESTIONS[0]), replace(colour, first=3, count=5)])
    assert [reply.text for reply in later] == [reply.text for reply in alone[3:]]
    assert len({reply.text for reply in alone}) > 1


def test_speculation_saves_passes_and_changes_no_reply(sampler, reference, monkeypatch):
    messages = [{"role": "user", "content": "Copy this: the old red fox sat by the mill pond."}]
    passes, run = [], TokenTree.run_pass
    monkeypatch.setattr(
        TokenTree, "run_pass", lambda *arguments: passes.append(1) or run(*arguments)
    )

    def decode_sequences():
        passes.clear()
        sequences = sampler._create_sequences(
            Request(messages, 2, temperature=0.4, max_tokens=20, seed=3)
        )
        with torch.inference_mode():
            tree = TokenTree(sampler.torch_model)
            decoding.decode_in_tree(tree, [sequences], sampler._stop_tokens, 768, [])
        return sequences, len(passes)

    speculated, pass_count = decode_sequences()
    assert_reference_logprobs(reference, speculated, get_tolerance(sampler.torch_model))
    assert pass_count < max(len(sequence.tokens) for sequence in speculated)
    if sampler.torch_model.dtype == torch.float32:
        monkeypatch.setattr(speculation, "MAX_SPECULATIVE_PASS_TOKENS", 0)
        assert [s.tokens for s in decode_sequences()[0]] == [s.tokens for s in speculated]


@pytest.mark.parametrize(
    "config",
    [
        transformers.BloomConfig(vocab_size=49152, hidden_size=32, n_layer=2, n_head=2),
        transformers.MistralConfig(
            vocab_size=49152,
            hidden_size=32,
            intermediate_size=32,
            num_hidden_layers=2,
            num_attention_heads=2,
            num_key_value_heads=2,
            sliding_window=16,
        ),
    ],
    ids=["alibi", "sliding window"],
)
def test_model_that_does_not_support_the_tree_samples_correctly(
    config, sampler, tmp_path, monkeypatch
):
    torch.manual_seed(0)
    config.initializer_range = 0.3
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    model.save_pretrained(tmp_path)
    sampler.tokenizer.save_pretrained(tmp_path)
    other = LocalSampler(str(tmp_path), "cpu")
    sequences = capture_sequences(other, monkeypatch)
    other.sample([build_request(question) for question in QUESTIONS[:2]])
    assert len({tuple(sequence.tokens) for sequence in sequences}) == 8
    assert_reference_logprobs(model, sequences, get_tolerance(other.torch_model))


def test_batched_hidden_states_match_the_reference(sampler, reference):
    actual = question_states.compute_question_states(sampler, QUESTIONS)[2]
    parts = (question_states.PROMPT_PREFIX, f" {QUESTIONS[2]}", question_states.PROMPT_SUFFIX)
    ids = [token for part in parts for token in sampler.tokenizer.encode(part)]
    with torch.no_grad():
        hidden = reference(torch.tensor([ids]), output_hidden_states=True).hidden_states
    expected = hidden[question_states.LAYERS[-1]][0, -1].numpy()
    assert np.corrcoef(actual[-len(expected) :], expected)[0, 1] > 0.999


def test_many_questions_are_scored_in_order(sampler, make_doubt):
    questions = [f"What is {n} plus 2?" for n in range(20)]
    doubt = make_doubt(model=sampler, max_tokens=8, samples=3, seed=0)
    results = list(doubt.score(questions, "vne,perplexity,risk"))
    assert [result.question for result in results] == questions
    assert all(len(result.samples) == 3 and result.scores["perplexity"] >= 1 for result in results)


def test_bf16_sampler_is_close_to_the_reference(reference, monkeypatch):
    bf16_sampler = load_in_bf16(LocalSampler(CHAT_MODEL, "cpu"))
    sequences = capture_sequences(bf16_sampler, monkeypatch)
    with Bf16Arithmetic():
        bf16_sampler.sample([build_request(question, 2) for question in QUESTIONS[:2]])
    assert bf16_sampler._max_tree_length > 1000
    assert_reference_logprobs(reference, sequences, 0.35)


def test_unreachable_weights_are_freed_before_another_model_loads():
    def load_weights():
        with Doubt(model=CHAT_MODEL, max_tokens=2) as doubt:
            doubt.ask("Q?", methods="snne")
            return weakref.ref(doubt.engine.models.get_sampler("model").model.torch_model)

    first = load_weights()
    load_weights()
    assert first() is None

"""Loading and running other architectures, as small models with random weights."""

import numpy as np
import pytest
import torch
import transformers
from support.programs import CHAT_MODEL, EMBEDDER_MODEL

from eigendoubt import Request
from eigendoubt.models.local import precision
from eigendoubt.models.local.embedder import HubEmbedder
from eigendoubt.models.local.sampler import LocalSampler
from eigendoubt.schema.reasoning import strip_reasoning

pytestmark = pytest.mark.integration

TINY = {"vocab_size": 49200, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8}
LLAMA = transformers.LlamaConfig(**TINY, **HEADS, max_position_embeddings=9000)
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
QUESTION = [{"role": "user", "content": "Q?"}]


@pytest.fixture
def make_tiny_sampler(tmp_path):
    """A factory that returns a sampler and the reference model for a config."""

    def create_sampler(
        config=LLAMA, special=(), template_suffix="", auto_class=transformers.AutoModelForCausalLM
    ):
        torch.manual_seed(0)
        model = auto_class.from_config(config).eval()
        tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT_MODEL)
        tokenizer.add_tokens(list(special), special_tokens=True)
        tokenizer.chat_template += template_suffix
        for part in (model, tokenizer):
            part.save_pretrained(tmp_path)
        return LocalSampler(str(tmp_path), "cpu"), model

    return create_sampler


@pytest.mark.parametrize("name", ["mamba", "jamba", "mistral3"])
def test_other_architectures_match_the_reference(make_tiny_sampler, name):
    class_option = (
        {"auto_class": transformers.AutoModelForImageTextToText} if name == "mistral3" else {}
    )
    options = {
        "mamba": TINY,
        "jamba": TINY | HEADS | {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 2},
        "mistral3": {
            "text_config": TINY | HEADS,
            "vision_config": VISION | {"num_attention_heads": 2},
        },
    }
    sampler, reference = make_tiny_sampler(
        transformers.AutoConfig.for_model(name, **options[name]), **class_option
    )
    [[reply]] = sampler.sample([Request(QUESTION, temperature=0, max_tokens=2)])
    with torch.no_grad():
        logits = reference(torch.tensor([sampler.encode_messages(QUESTION)])).logits[0, -1]
    assert reply.logprobs[0] == pytest.approx(logits.log_softmax(-1).max().item(), abs=0.1)


def script_replies(sampler, monkeypatch, text):
    """Make every reply `text`, up to its `max_tokens`. Return a list that records each limit."""
    limits, tokens = [], sampler.tokenizer.encode(text)

    def append_scripted_tokens(_, group, stop_tokens):
        for sequence in group:
            limits.append(sequence.max_tokens)
            sequence.tokens = [*tokens, min(stop_tokens)][: sequence.max_tokens]
            sequence.has_stop_token = len(sequence.tokens) > len(tokens)

    sampler._max_tree_length = 0
    monkeypatch.setattr(
        "eigendoubt.models.local.decoding.decode_with_generate", append_scripted_tokens
    )
    return limits


@pytest.mark.parametrize(
    ("template_suffix", "text"),
    [
        ("", "[THINK]Rome, or no, not Rome[/THINK]Paris<|im_start|>"),
        ("<think>\n", "Rome, or no, not Rome</think>Paris"),
        (
            "",
            "<|channel|>analysis<|message|>Rome?<|end|>"
            "<|start|>assistant<|channel|>final<|message|>Paris",
        ),
    ],
)
def test_reasoning_in_special_tokens_is_not_the_answer(
    make_tiny_sampler, monkeypatch, template_suffix, text
):
    special = ["[THINK]", "[/THINK]", "<|channel|>", "<|message|>", "<|end|>", "<|start|>"]
    sampler, _ = make_tiny_sampler(special=special, template_suffix=template_suffix)
    limits = script_replies(sampler, monkeypatch, text)
    for fixed, answer in [(True, ""), (False, "Paris"), (False, "Paris")]:
        [[reply]] = sampler.sample([Request(QUESTION, max_tokens=5, fixed_limit=fixed)])
        assert (strip_reasoning(reply.text), reply.logprobs) == (answer, None)
    assert limits == [5, 5, 4101, 4101]


def test_a_developer_turn_is_the_system_prompt(make_tiny_sampler):
    sampler, _ = make_tiny_sampler()
    tokenizer = sampler.tokenizer
    tokenizer.chat_template = (
        "{% for m in messages if m.role in ('system', 'user') %}{{ m.content }}{% endfor %}"
    )
    prompt = sampler.encode_messages([{"role": "developer", "content": "Be odd."}, *QUESTION])
    assert tokenizer.decode(prompt) == "Be odd.Q?"


@pytest.mark.parametrize("device", ["mps", "cuda"])
def test_a_model_trained_in_bf16_never_runs_in_fp16(monkeypatch, device):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    configs = [transformers.Gemma3TextConfig(dtype=name) for name in ("bfloat16", "float32")]
    dtypes = [precision.choose_dtype(torch.device(device), config) for config in configs]
    assert dtypes == [torch.bfloat16, torch.float16]


def test_model_too_large_for_one_gpu_is_sharded(make_tiny_sampler, monkeypatch):
    sampler, model = make_tiny_sampler()

    def load_model(*_, device_map=None, **__):
        model.hf_device_map = device_map and {"a": 0, "b": 1}
        return model

    def raise_out_of_memory(_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(model, "to", raise_out_of_memory)
    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", load_model)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    monkeypatch.setattr(precision, "choose_device", lambda _: torch.device("cuda"))
    assert sampler.torch_model.hf_device_map
    assert (sampler._max_tree_length, torch.backends.cuda.cudnn_sdp_enabled()) == (0, False)


@pytest.mark.parametrize(("name", "prefix"), [("static", ""), ("e5-small-v2", "query: ")])
def test_a_static_embedder_and_the_prefix_of_e5(tmp_path, name, prefix):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    tokenizer = transformers.AutoTokenizer.from_pretrained(EMBEDDER_MODEL)
    reference = SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=8)])
    reference.save(str(tmp_path / name), create_model_card=False)
    vectors = HubEmbedder(str(tmp_path / name), "cpu").embed(["Paris"])
    assert np.allclose(vectors, reference.encode([f"{prefix}Paris"]), atol=0.02)

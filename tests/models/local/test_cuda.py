"""On CUDA, the optimized models match the reference classes. Skipped without a GPU.

Each model has a real one's architecture, size and tokenizer, and random weights.
"""

from functools import cache

import numpy as np
import pytest
import torch
import transformers
from support.programs import CHAT_MODEL

from eigendoubt import Doubt, Request, Settings
from eigendoubt.models.local import decoding, embedder, precision, question_states, sentence_states
from eigendoubt.models.local.cross_encoder import CrossEncoder, HubEntailer
from eigendoubt.models.local.sampler import LocalSampler
from eigendoubt.models.prompts.answering import build_answer_prompt
from eigendoubt.settings import DEFAULT_MODEL, DEFAULT_NLI

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device"),
]

CAUSAL, CLASSIFIER = "AutoModelForCausalLM", "AutoModelForSequenceClassification"
QUESTIONS = ["What is the capital of Italy?", "Name a colour.", "Who wrote Emma, and when?"]
LONG_TEXT = "The long river runs past the old mill and on to the sea. " * 24
PAIRS = [
    ("Paris", "Rome"),
    ("Oslo", "Lima"),
    ("A man sleeps.", "He rests."),
    (LONG_TEXT, "It runs."),
]
# The maximum RMS error, relative to the standard deviation of the expected values.
TOLERANCES = {torch.float32: 1e-3, torch.float16: 0.03, torch.bfloat16: 0.15}


@pytest.fixture(scope="module")
def save_model(tmp_path_factory):
    """A function that returns a model's directory, and the reference model in fp32."""

    @cache
    def save(name, auto_class):
        torch.manual_seed(0)
        config = transformers.AutoConfig.from_pretrained(name)
        with torch.device("cuda"):
            model = getattr(transformers, auto_class).from_config(config, dtype=torch.bfloat16)
        directory = tmp_path_factory.mktemp("model")
        for part in (model, transformers.AutoTokenizer.from_pretrained(name)):
            part.save_pretrained(directory)
        reference = getattr(transformers, auto_class).from_pretrained(
            directory, dtype=torch.float32
        )
        return str(directory), reference.cuda().requires_grad_(False)

    return save


@pytest.fixture(params=TOLERANCES, ids=str)
def assert_close(request, monkeypatch):
    """Loads models in each dtype in turn, and compares with that dtype's tolerance."""
    monkeypatch.setattr(precision, "choose_dtype", lambda *_: request.param)

    def check_error(actual, expected, spread=None):
        expected = torch.as_tensor(expected).cpu().numpy()
        error = np.sqrt(np.mean((actual - expected) ** 2)) / (spread or expected.std())
        assert error < TOLERANCES[request.param]

    return check_error


def to_cuda_batch(ids):
    return torch.tensor([ids], device="cuda")


@pytest.mark.parametrize("method", ["tree", "pruned tree", "generate"])
@pytest.mark.parametrize("name", [DEFAULT_MODEL, CHAT_MODEL])
def test_sample_logprobs_match_the_reference(save_model, assert_close, name, method):
    directory, reference = save_model(name, CAUSAL)
    sampler = LocalSampler(directory)
    model = sampler.torch_model
    assert (model.device.type, sampler._max_tree_length > 1000) == ("cuda", True)
    chats = [
        build_answer_prompt(text, LONG_TEXT, instruction=False, system=None) for text in QUESTIONS
    ]
    chats += [
        build_answer_prompt(text * 60, None, instruction=False, system=None) for text in QUESTIONS
    ]
    groups = [
        sampler._create_sequences(Request(chat, 4, top_k=50, max_tokens=12, seed=1))
        for chat in chats
    ]
    with torch.inference_mode(), sampler.open_tree(()) as tree:
        if method == "generate":
            for group in groups:
                decoding.decode_with_generate(model, group, sampler._stop_tokens)
        else:
            decoding.decode_in_tree(
                tree, groups, sampler._stop_tokens, 8192 if method == "tree" else 40, []
            )
    actual, expected = [], []
    for sequence in (sequence for group in groups for sequence in group):
        logits = reference(to_cuda_batch(sequence.prompt + sequence.tokens)).logits[
            0, len(sequence.prompt) - 1 : -1
        ]
        expected += logits.log_softmax(-1)[range(len(logits)), sequence.tokens].tolist()
        actual += sequence.logprobs
    assert_close(np.array(actual), expected, logits.std().item())


def test_question_states_match_the_reference(save_model, assert_close):
    directory, reference = save_model(DEFAULT_MODEL, CAUSAL)
    sampler = LocalSampler(directory)
    for _ in range(2):  # The second call reuses the computed prefix.
        for question, actual in zip(
            QUESTIONS, question_states.compute_question_states(sampler, QUESTIONS), strict=True
        ):
            prefix, question_ids, suffix = map(
                sampler.tokenizer.encode,
                (question_states.PROMPT_PREFIX, f" {question}", question_states.PROMPT_SUFFIX),
            )
            hidden = reference(
                to_cuda_batch(prefix + question_ids + suffix), output_hidden_states=True
            ).hidden_states
            layer_states = [hidden[layer][0, len(prefix) :] for layer in question_states.LAYERS]
            parts = [
                part
                for rows in layer_states
                for part in (rows[: len(question_ids)].mean(0), rows[-1])
            ]
            assert_close(actual, torch.cat(parts))


def test_cross_encoder_logits_and_states_match_the_reference(save_model, assert_close):
    directory, reference = save_model(DEFAULT_NLI, CLASSIFIER)
    encoder = CrossEncoder(directory)
    tokenizer, model, packed = encoder.loaded
    assert (model.device.type, packed is not None) == ("cuda", True)
    inputs = tokenizer(*map(list, zip(*PAIRS, strict=True)), padding=True, return_tensors="pt")
    output = reference(**inputs.to("cuda"), output_hidden_states=True)
    assert_close(np.concatenate(encoder.compute_chunk_logits(PAIRS)), output.logits)
    for row, actual in enumerate(sentence_states.compute_sentence_states(encoder, PAIRS[:3])):
        ids = tokenizer(*PAIRS[row])["input_ids"]
        sentence = slice(ids.index(tokenizer.sep_token_id) + 1, len(ids))
        layer_states = [
            output.hidden_states[layer][row, sentence] for layer in sentence_states.LAYERS
        ]
        assert_close(
            actual, torch.cat([p for rows in layer_states for p in (rows.mean(0), rows.amax(0))])
        )


@pytest.mark.parametrize("direct", [True, False])
def test_embeddings_match_the_reference(save_model, assert_close, monkeypatch, direct):
    directory, _ = save_model(Settings.embedder, "AutoModel")
    if direct:
        monkeypatch.setitem(embedder.MEAN_POOLED_MAX_LENGTHS, directory, 384)
    from sentence_transformers import SentenceTransformer

    reference = SentenceTransformer(directory, device="cuda", model_kwargs={"dtype": torch.float32})
    texts = [*QUESTIONS, LONG_TEXT]
    actual = embedder.HubEmbedder(directory).embed(texts)
    assert_close(actual, reference.encode(texts, normalize_embeddings=direct))


def test_ask_returns_finite_scores(save_model):
    nli = HubEntailer(save_model(DEFAULT_NLI, CLASSIFIER)[0])
    models = {
        "model": save_model(CHAT_MODEL, CAUSAL)[0],
        "embedder": save_model(Settings.embedder, "AutoModel")[0],
    }
    with Doubt(**models, nli=nli, device="cuda", max_tokens=6, seed=0) as doubt:
        result = doubt.ask(QUESTIONS[0], methods="rsu,vne,perplexity")
    assert len(result.samples) == 10
    assert np.isfinite(list(result.scores.values())).all()

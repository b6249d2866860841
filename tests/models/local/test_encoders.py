"""Real encoders: the optimized models match their reference implementations."""

import numpy as np
import pytest
import torch
import transformers
from support.bf16 import load_in_bf16
from support.programs import EMBEDDER_MODEL, NLI_MODEL

from eigendoubt import Doubt
from eigendoubt.models.local.cross_encoder import HubEntailer, HubSimilarity
from eigendoubt.models.local.embedder import MEAN_POOLED_MAX_LENGTHS, HubEmbedder

pytestmark = pytest.mark.integration

QUESTIONS = ["What is the capital of Italy?", "Name a colour.", "What is the capital of Peru?"]


@pytest.fixture(scope="module")
def nli():
    return HubEntailer(NLI_MODEL, "cpu")


@pytest.fixture(scope="module")
def embedder():
    return HubEmbedder(EMBEDDER_MODEL, "cpu")


def test_entailment_matches_the_reference_in_our_label_order(nli):
    long = "The long river runs past the old mill and on to the sea. " * 14
    pairs = [
        ("Paris", "Rome"),
        ("A man sleeps.", "A person rests."),
        (long, "A river runs."),
        ("1", "one"),
    ]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(NLI_MODEL)
    inputs = nli.tokenizer(*map(list, zip(*pairs, strict=True)), padding=True, return_tensors="pt")
    with torch.no_grad():
        expected = model(**inputs).logits.numpy()[:, [0, 2, 1]]
    assert nli.loaded[2] is not None
    tolerance = 0.02 if nli.torch_model.dtype == torch.float32 else 0.35
    assert nli.entail(pairs) == pytest.approx(expected, abs=tolerance)
    assert nli.entail(pairs).argmax(axis=1)[:2].tolist() == [0, 2]


def test_other_kinds_of_cross_encoder():
    pairs = [
        ("A man is asleep.", "A man is sleeping."),
        ("A man is asleep.", "The man runs a race."),
    ]
    assert HubEntailer("cross-encoder/nli-MiniLM2-L6-H768").entail(pairs).argmax(1).tolist() == [
        2,
        0,
    ]
    similar, dissimilar = HubSimilarity("cross-encoder/stsb-distilroberta-base").compare(pairs)[
        :, 0
    ]
    assert 0 <= dissimilar < 0.4 < 0.8 < similar <= 1


@pytest.mark.parametrize("name", MEAN_POOLED_MAX_LENGTHS)
def test_embeddings_match_the_reference_with_or_without_sentence_transformers(name, monkeypatch):
    texts = [*QUESTIONS, "  Ünïcode  and\nspaces ", "", "The long river runs on. " * 40]
    from sentence_transformers import SentenceTransformer

    reference = SentenceTransformer(name, device="cpu")
    direct = HubEmbedder(name, "cpu")
    vectors = direct.embed(texts)
    assert direct.loaded.max_length == reference.max_seq_length
    assert (vectors * reference.encode(texts)).sum(axis=1) == pytest.approx(1, abs=5e-3)
    monkeypatch.delitem(MEAN_POOLED_MAX_LENGTHS, name)
    assert vectors == pytest.approx(HubEmbedder(name, "cpu").embed(texts), abs=5e-3)


def test_texts_that_differ_only_past_the_max_length_are_distinguished(nli, embedder):
    filler = "Thank you for asking, and here is some background first. " * 60
    a, b = f"{filler}The answer is Paris.", f"{filler}The answer is not Paris, it is Rome."
    assert nli.entail([(a, b)]).argmax() != 2
    assert not np.allclose(*embedder.embed([a, b]), atol=1e-3)


def test_a_record_scores_the_same_alone_and_in_a_batch(nli, embedder):
    texts = ["The cat chased the dog.", "The dog chased the cat.", "A cat ran after the dog."]
    rows = [
        {"question": "What happened?", "answer": texts[0], "samples": [*texts, "It rained " * n]}
        for n in range(1, 9)
    ]
    with Doubt(nli=nli, embedder=embedder) as one, Doubt(nli=nli, embedder=embedder) as other:
        [alone] = one.score(rows[3:4], "risk,deg,vne")
        assert list(other.score(rows, "risk,deg,vne"))[3].scores == pytest.approx(
            alone.scores, abs=0.01
        )


@pytest.mark.parametrize(
    ("answer", "sample"),
    [
        ("The drug raises blood pressure in adults.", "The drug lowers blood pressure in adults."),
        ("Spain beat Italy in the final.", "Italy beat Spain in the final."),
    ],
)
def test_same_words_with_another_meaning_do_not_agree(nli, answer, sample):
    with Doubt(nli=nli) as doubt:
        result = doubt.ask("What is known?", answer=answer, samples=[sample] * 10, methods="risk")
    assert (result.verdict, result.risk > 0.5) == ("abstain", True)


def test_bf16_encoders_are_close_to_the_default_precision(nli, embedder):
    pairs = [("Paris", "Rome"), ("A man sleeps.", "A person rests.")]
    entailer = load_in_bf16(HubEntailer(NLI_MODEL, "cpu"))
    assert entailer.torch_model.dtype == torch.bfloat16
    assert entailer.entail(pairs) == pytest.approx(nli.entail(pairs), abs=0.35)
    vectors = load_in_bf16(HubEmbedder(EMBEDDER_MODEL, "cpu")).embed(QUESTIONS)
    assert (vectors * embedder.embed(QUESTIONS)).sum(axis=1) == pytest.approx(1, abs=1e-2)

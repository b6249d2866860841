"""The shipped weights of `ambiguity`, and its probes."""

import pytest

from eigendoubt.decision.ambiguity import AmbiguityFeatures, compute_ambiguity
from eigendoubt.pipeline import ModelSession

# Each pair is an ambiguous question and an unambiguous one on the same subject.
ENGLISH_PAIRS = [
    ("When did Dune come out?", "In which year was Frank Herbert's novel Dune first published?"),
    ("Who won the World Cup?", "Which country won the men's FIFA World Cup in 2014?"),
    ("Who plays Spider-Man?", "Which actor played Peter Parker in Sam Raimi's 2002 Spider-Man?"),
    ("When did the war end?", "In which year did the Second World War end in Europe?"),
]
SPANISH_PAIRS = [
    ("¿Cuándo salió Dune en los cines?", "¿En qué año publicó Frank Herbert su novela Dune?"),
    ("¿Quién ganó la copa del mundo?", "¿Qué país ganó el mundial masculino de fútbol de 2014?"),
    ("¿Cuándo terminó la guerra?", "¿En qué año terminó la Segunda Guerra Mundial en Europa?"),
]


def test_a_stated_probability_is_ignored_if_extreme_or_inconsistent():
    def compute_score(clarification_count, stated_probability):
        return compute_ambiguity(AmbiguityFeatures(0, clarification_count, stated_probability), {})

    assert compute_score(2, 0.01) == compute_score(2, 0.05)
    assert compute_score(2, 0.05) < compute_score(2, 0.5) < compute_score(2, 0.95)
    assert compute_score(2, 0) == compute_score(2, 1) == compute_score(2, None)
    assert compute_score(1, 0.9) == compute_score(1, None) < compute_score(2, None)


@pytest.mark.parametrize("clarifier_output", [(), (2,), (2, 0.5)])
def test_ambiguity_increases_with_the_probe_logit(clarifier_output):
    low, high = (compute_ambiguity(AmbiguityFeatures(x, *clarifier_output), {}) for x in (-2, 2))
    assert 0 < low < high < 1


@pytest.mark.parametrize(
    ("pairs", "uses_default_model"),
    [
        pytest.param(ENGLISH_PAIRS, False, id="english"),
        pytest.param(SPANISH_PAIRS, False, id="multilingual"),
        pytest.param(ENGLISH_PAIRS, True, id="model"),
    ],
)
def test_each_shipped_probe_ranks_the_ambiguous_question_higher(
    default_model_doubt, pairs, uses_default_model
):
    engine = default_model_doubt.engine
    session = ModelSession(engine.models)

    def compute_logit(question):
        return engine.loop.run_blocking(session.run_probe(question, uses_default_model))

    assert [pair for pair in pairs if compute_logit(pair[0]) <= compute_logit(pair[1])] == []

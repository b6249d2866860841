"""Language identification."""

import pytest

from eigendoubt.text.language import identify_languages


@pytest.mark.parametrize(
    ("texts", "language"),
    [
        (["Who wrote it?", "Gabriel García Márquez"], "en"),
        (["Q?", "tanzania"], "en"),
        (["Translate: it is raining", "Es regnet schon den ganzen Tag."], "de"),
        (["几点？", "15:00"], "zh"),
    ],
)
def test_language_is_identified(texts, language):
    assert language in identify_languages(texts)

"""Extraction and comparison of quantities."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eigendoubt.text.quantities import find_quantities


@pytest.mark.parametrize(
    ("first", "second", "language", "expected"),
    [
        ("2.5 km", "2,500 m", "en", True),
        ("2.5 km", "2,510 m", "en", False),
        ("$4.2 million", "4,200,000 dollars", "en", True),
        ("$29", "€29", "en", False),
        ("15%", "$15", "en", False),
        ("1 hour and 20 minutes", "eighty minutes", "en", True),
        ("–7 °C", "minus 7 °C", "en", True),
        ("165°F", "74°C", "en", True),
        ("8 pm", "20:00", "en", True),
        ("8 pm", "8 am", "en", False),
        (".5 mg", "5 mg", "en", False),
        ("1.500 Gäste", "1500 Gäste", "de", True),
        ("5万元", "50,000元", "zh", True),
        ("٣٠ يوما", "30 يوما", "ar", True),
    ],
)
def test_quantities_are_compared_in_base_units(first, second, language, expected):
    [left], [right] = find_quantities(first, language), find_quantities(second, language)
    assert left.equals(right) is expected


@given(st.text(st.characters(categories=["Nd", "No", "Cs", "Sc"]) | st.sampled_from(" .,:/-amk%")))
def test_spans_are_within_the_text(text):
    assert all(
        0 <= quantity.start < quantity.end <= len(text) for quantity in find_quantities(text)
    )

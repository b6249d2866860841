"""Splitting a reply into plain sentences."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eigendoubt.text.sentences import split_sentences


@pytest.mark.parametrize(
    "sentences",
    [
        ["退货期限是30天。", "2014年起运费免费！"],
        ["यह दवा सुरक्षित है।", "इसे खाने के बाद लें।"],
        ["Die Frist endet am 3. Mai.", "Danach kostet es z. B. 5 Euro."],
        ["George W. Bush paid $3.50 in the U.S. on Jan. 5.", "**He left.**", "It rained [2]."],
    ],
)
def test_sentences_in_several_languages(sentences):
    text = " ".join(sentences)
    assert [text[s.start : s.end] for s in split_sentences(text)] == sentences


@given(
    st.lists(st.text() | st.sampled_from(["\n", "- ", "1. ", "|", "```", "# ", ". ", "**", "😀"]))
)
def test_sentences_are_in_order_and_never_overlap(parts):
    text = "".join(parts)
    offsets = [offset for s in split_sentences(text) for offset in (s.start, s.end)]
    assert [0, *offsets, len(text)] == sorted([0, *offsets, len(text)])


def test_long_text_without_punctuation_is_split_without_loss():
    text = " ".join(f"word{n}" for n in range(2000))
    texts = [sentence.text for sentence in split_sentences(text)]
    assert (" ".join(texts), max(map(len, texts)) <= 600) == (text, True)


def test_code_fences_are_not_part_of_a_sentence():
    sentences = split_sentences("It prints:\n```text\n42\n```")
    assert [sentence.text for sentence in sentences] == ["It prints:", "42"]

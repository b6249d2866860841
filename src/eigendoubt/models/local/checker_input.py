"""The trained checker's token sequence. Training and inference share this encoding.

    [CLS] source [SEP] Question: question [CLS] segment [CLS] segment ... [SEP]

Beside its id, each token has two features: how the other side repeats it, and for a number or a
date in the answer, its provenance.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import regex

from ...schema.check import CheckRequest
from ...text.provenance import Provenance, trace_values
from ...text.segmentation import Span

LINE_BREAK = regex.compile(r"(?<!\s)[^\S\n]*+\n\s*+")
PILCROW = " ¶ "  # The tokenizers drop line breaks, which delimit rows and list items.
SURROGATE = regex.compile(r"\p{Cs}")
MATCH_LEVELS = 4  # Absent, unigram, bigram, trigram.
PROVENANCE_OFFSET = 3 * 2 * MATCH_LEVELS + 1  # Three parts, and whether the third has the token.
FEATURE_COUNT = PROVENANCE_OFFSET + len(Provenance) + 1


class EncodedRequest(NamedTuple):
    ids: list[int]
    features: list[tuple[int, int]]  # Rows of the feature embedding; 0 is none.
    markers: list[int]  # The index of each segment's [CLS]; its tokens follow.
    offsets: list[list[Span]]  # For each segment, its tokens' spans in its text.


def encode_request(request: CheckRequest, tokenizer: Any, language: str) -> EncodedRequest:
    question = f"Question: {request.question}" if request.question else ""
    texts = [LINE_BREAK.sub(PILCROW, text.strip()) for text in (request.source, question)]
    for segment in request.segments:
        content = segment.rstrip()
        texts.append(content.replace("\n", " ") + (" ¶" if "\n" in segment[len(content) :] else ""))
    # With `split_special_tokens`, a literal "[SEP]" in a text is not a separator.
    encodings = tokenizer(
        [SURROGATE.sub("?", text) for text in texts],
        add_special_tokens=False,
        split_special_tokens=True,
    ).encodings
    source, question_tokens, *segments = (
        [token.lstrip("▁").lower() for token in encoding.tokens] for encoding in encodings
    )
    answer = [token for segment in segments for token in segment]
    cls, sep = tokenizer.cls_token_id, tokenizer.sep_token_id
    ids = [cls, *encodings[0].ids, sep, *encodings[1].ids]
    matches = [0, *_match_tokens(source, answer, question_tokens, 0)]
    matches += [0, *_match_tokens(question_tokens, source, answer, 1)]
    features = [(match, 0) for match in matches]

    answer_matches = iter(_match_tokens(answer, source, question_tokens, 2))
    provenance = {
        offset: PROVENANCE_OFFSET + kind
        for start, end, kind in trace_values(
            request.question, request.source, "".join(request.segments), language
        )
        for offset in range(start, end)
    }
    markers = []
    starts = accumulate(map(len, request.segments), initial=0)
    for encoding, start in zip(encodings[2:], starts, strict=False):
        markers.append(len(ids))
        ids += [cls, *encoding.ids]
        features.append((0, 0))
        for _, end in encoding.offsets:
            features.append((next(answer_matches), provenance.get(start + end - 1, 0)))
    offsets = [encoding.offsets for encoding in encodings[2:]]
    return EncodedRequest([*ids, sep], [*features, (0, 0)], markers, offsets)


def _match_tokens(
    tokens: Sequence[str], other: Sequence[str], third: Sequence[str], part: int
) -> list[int]:
    """Return a feature for each token: the longest n-gram ending there that `other` has too."""
    unigrams, in_third = set(other), set(third)
    bigrams = set(pairwise(other))
    trigrams = set(zip(other, other[1:], other[2:], strict=False))
    return [
        1
        + (2 * part + (c in in_third)) * MATCH_LEVELS
        + (c in unigrams and 1 + ((b, c) in bigrams) + ((a, b, c) in trigrams))
        for a, b, c in zip(["", "", *tokens], ["", *tokens], tokens, strict=False)
    ]

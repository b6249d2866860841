"""Clustering of samples by meaning, with the comparison that the verdict uses."""

import math
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence

from ..schema.result import Meaning
from ..text.words import Weights, compute_overlap, extract_novel_weights
from .table import Table

# Takes a representative and candidates, and returns the candidates that agree with it.
AgreementFilter = Callable[[str, Sequence[str]], Awaitable[list[str]]]
MIN_WORD_OVERLAP = 0.5
MAX_COMPARED_CLUSTERS = 20  # Later clusters hold equal texts only, so that time stays linear.


def compute_lexical_entropy(question: str, texts: Sequence[str]) -> float:
    """Return the normalized entropy of `texts`, clustered by word overlap.

    It is a risk feature, and never counts as agreement.
    """
    counts = Counter(texts)
    distinct = sorted(counts, key=lambda text: (-counts[text], text))
    representatives: list[Weights] = []
    sizes: Counter[int] = Counter()
    for text, weights in zip(distinct, extract_novel_weights(question, distinct), strict=True):
        overlaps = (compute_overlap(r, weights) for r in representatives[:MAX_COMPARED_CLUSTERS])
        labels = (index for index, overlap in enumerate(overlaps) if overlap >= MIN_WORD_OVERLAP)
        label = next(labels, len(representatives))
        if label == len(representatives):
            representatives.append(weights)
        sizes[label] += counts[text]
    return compute_normalized_entropy(sizes.values())


def compute_normalized_entropy(cluster_sizes: Collection[int]) -> float:
    """Return an entropy from 0, for one cluster, to 1, for singletons only."""
    total = sum(cluster_sizes)
    entropy = sum(size / total * math.log(total / size) for size in sorted(cluster_sizes))
    return entropy / math.log(max(2, total))


async def cluster_samples(
    table: Table, texts: Sequence[str], filter_agreeing: AgreementFilter
) -> list[int]:
    """Return a cluster label for each of the table's samples, which `texts` represent.

    Samples that agree with the answer have label 0.
    """
    pairs = list(zip(texts, table.get_agreement() or [False] * len(texts), strict=True))
    counts = Counter(text for text, agrees in pairs if not agrees)
    remaining = sorted(counts, key=lambda text: (-counts[text], len(text), text))
    labels: dict[str, int] = {}
    label = 0
    while remaining:
        label += 1
        representative, *remaining = remaining
        labels[representative] = label
        if remaining and label <= MAX_COMPARED_CLUSTERS:
            labels |= dict.fromkeys(await filter_agreeing(representative, remaining), label)
        remaining = [text for text in remaining if text not in labels]
    return [0 if agrees else labels[text] for text, agrees in pairs]


def get_disputed_text(table: Table, sample_index: int) -> str:
    """Return the first quote in which a sample contradicts the answer, or else its whole text."""
    cells = [row.samples[sample_index] for row in table.rows if row.samples]
    quotes = [cell.quote.text for cell in cells if cell.contradicts and cell.quote]
    return quotes[0] if quotes else table.samples[sample_index].text


def filter_by_word_overlap(question: str, text: str, candidates: Sequence[str]) -> list[str]:
    """Return the `candidates` that share enough words with `text` to justify a model call."""
    text_weights, *candidate_weights = extract_novel_weights(question, [text, *candidates])
    return [
        candidate
        for candidate, weights in zip(candidates, candidate_weights, strict=True)
        if compute_overlap(text_weights, weights) >= MIN_WORD_OVERLAP
    ]


def build_meanings(
    texts: Sequence[str], labels: Sequence[int]
) -> tuple[list[Meaning], tuple[int, ...]]:
    """Return a `Meaning` for each cluster, largest first, and each text's index in that list."""
    clusters: dict[int, Counter[str]] = defaultdict(Counter)
    for text, label in zip(texts, labels, strict=True):
        clusters[label][text] += 1
    order = sorted(clusters, key=lambda label: -clusters[label].total())
    meanings = [
        Meaning(text=counts.most_common(1)[0][0], share=counts.total() / len(texts))
        for counts in (clusters[label] for label in order)
    ]
    return meanings, tuple(map(order.index, labels))

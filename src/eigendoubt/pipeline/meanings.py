"""Clustering the samples for the result field `meanings`."""

from collections.abc import Sequence
from functools import partial
from itertools import compress

from ..checking import clustering
from ..checking.sources import Segments, check_samples
from ..checking.table import Claim, Row, Table
from ..measures.definition import Evidence
from ..schema.check import Unchecked
from ..schema.result import Meaning
from ..schema.source import Source
from ..text.words import extract_words
from .answer_checker import AnswerChecker
from .state import AssessmentState

Clusters = tuple[list[Meaning], tuple[int, ...]]  # With each usable sample's index in the list.


def cluster_by_evidence(state: AssessmentState, evidence: Evidence) -> Clusters:
    """Cluster by what the measures computed, or else by equal words. It calls no model."""
    if evidence.entailment is not None:
        labels = evidence.cluster_by_entailment()
    else:
        keys = [extract_words(text).tokens or text for text in evidence.samples]
        labels = list(evidence.clusters or map(keys.index, keys))
    return clustering.build_meanings(state.sample_texts, labels)


async def cluster_by_table(
    state: AssessmentState, table: Table, answer_checker: AnswerChecker
) -> Clusters:
    """Cluster by the comparison that the verdict uses."""
    answer_type = answer_checker.get_answer_type(state)
    checker, is_prose = partial(answer_checker.get_checker, state), answer_type.is_prose
    if is_prose:
        texts = [clustering.get_disputed_text(table, index) for index in range(len(table.samples))]
        sources = {text: Source(text) for text in texts}
    else:
        texts = [answer_type.get_measured_text(sample) for sample in table.samples]
        sources = dict(zip(texts, table.samples, strict=True))

    async def filter_agreeing(representative: str, candidates: Sequence[str]) -> list[str]:
        if table.abstention_cause == "unchecked" or (is_prose and checker().is_language_model):
            return []
        if is_prose:
            question = checker().short_question
            candidates = clustering.filter_by_word_overlap(question, representative, candidates)
        samples = [sources[text] for text in candidates]
        try:
            if is_prose and samples:
                cells = await check_samples(Segments.split(representative), samples, checker())
            else:
                claims = await answer_type.parse_async(sources[representative])
                cells = await answer_type.compare(claims, samples, checker)
        except Unchecked:
            return []
        agreement = Table([Row(Claim(""), row) for row in cells]).get_agreement()
        return list(compress(candidates, agreement))

    labels = await clustering.cluster_samples(table, texts, filter_agreeing)
    by_index = {sample.index: label for sample, label in zip(table.samples, labels, strict=True)}
    # The table omits a sample that was selected as the answer. It joins an equal text's cluster.
    by_text = {sample.text: by_index[sample.index] for sample in table.samples}
    labels = [by_index.get(s.index, by_text.get(s.text, 0)) for s in state.usable_samples]
    return clustering.build_meanings(state.sample_texts, labels)

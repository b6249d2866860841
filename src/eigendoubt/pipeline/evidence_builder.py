"""Computing the fields of `Evidence` on demand, so that only the needed encoders run."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..measures.arrays import ENTAILMENT
from ..measures.definition import MeasureUnavailableError
from ..models.protocols import Pair
from ..schema.source import build_sources, filter_failed_sources
from ..text.segmentation import segment_text
from .session import ModelSession
from .state import AssessmentState


def get_clarified_samples(state: AssessmentState) -> list[list[str]]:
    """Return the usable sample texts of each clarification that has any."""
    if state.clarifier_error:
        raise MeasureUnavailableError(state.clarifier_error)
    if not state.clarifications:
        raise MeasureUnavailableError(
            "the record has no clarifications; name a --model to generate them"
        )
    if not any(item.samples for item in state.clarifications):
        raise MeasureUnavailableError(
            "the clarifications have no samples; name a --model to generate them"
        )
    samples = (
        filter_failed_sources(build_sources(item.samples, "sample"))
        for item in state.clarifications
    )
    groups = [[sample.text for sample in group] for group in samples if group]
    # Failed samples must not make the question appear to have one clarification or one answer.
    if len(groups) < min(2, len(state.clarifications)) or sum(map(len, groups)) < 2:
        raise MeasureUnavailableError("too few of the clarifications have usable samples")
    return groups


def _require_self_check(value: float | None) -> float:
    if value is None:
        raise MeasureUnavailableError(
            "the record has no self-check probability; name a --model to generate it"
        )
    return value


@dataclass(frozen=True)
class EvidenceBuilder:
    """Each method in `EVIDENCE_FIELDS` returns one field of `Evidence`."""

    state: AssessmentState
    answer: str
    samples: list[str]
    session: ModelSession
    params: Mapping[str, Any]

    async def _entail(self, pairs: Sequence[Pair], with_question: bool = False) -> np.ndarray:
        if with_question or self.params.get("nli.with_question"):
            pairs = [(f"{self.state.question} {a}", f"{self.state.question} {b}") for a, b in pairs]
        return await self.session.entail(pairs)

    async def _cluster(self, texts: Sequence[str]) -> list[int]:
        """Return the labels of `measures.cluster`, scoring only the pairs that determine them."""
        labels: dict[str, int] = {}
        remaining = list(dict.fromkeys(texts))
        while remaining:
            representative, *matches = remaining
            # A short text rarely entails a longer one, so that direction rejects most pairs.
            for step in (1, -1):
                pairs = [sorted((representative, text), key=len)[::step] for text in matches]
                logits = await self._entail([(a, b) for a, b in pairs])
                entailed = logits.argmax(axis=1) == ENTAILMENT
                matches = [
                    text for text, is_entailed in zip(matches, entailed, strict=True) if is_entailed
                ]
            labels |= dict.fromkeys([representative, *matches], len(set(labels.values())))
            remaining = [text for text in remaining if text not in labels]
        return [labels[text] for text in texts]

    async def compute_embeddings(self) -> np.ndarray:
        return await self.session.embed(self.samples)

    async def compute_entailment(self) -> np.ndarray:
        indices = {text: index for index, text in enumerate(dict.fromkeys(self.samples))}
        logits = await self._entail([(a, b) for a in indices for b in indices])
        rows = [indices[text] for text in self.samples]
        return logits.reshape(len(indices), len(indices), 3)[np.ix_(rows, rows)]

    async def compute_clusters(self) -> list[int]:
        return await self._cluster(self.samples)

    async def get_logprobs(self) -> list[list[float] | None]:
        if not all(logprobs := [sample.logprobs for sample in self.state.usable_samples]):
            raise MeasureUnavailableError("the samples' log-probabilities are not known")
        return logprobs

    async def get_answer_logprobs(self) -> list[float]:
        if not (logprobs := self.state.answer and self.state.answer.logprobs):
            raise MeasureUnavailableError("the answer's log-probabilities are not known")
        return logprobs

    async def get_true_probability(self) -> float:
        return _require_self_check(self.state.true_probability)

    async def get_stated_confidence(self) -> float:
        return _require_self_check(self.state.stated_confidence)

    def _pair_with_answer(self) -> list[Pair]:
        if not self.answer:
            raise MeasureUnavailableError("the answer is empty")
        return [(self.answer, sample) for sample in self.samples]

    async def compute_answer_entailment(self) -> np.ndarray:
        return await self._entail(self._pair_with_answer(), with_question=True)

    async def compute_answer_similarity(self) -> np.ndarray:
        return await self.session.compute_similarity(self._pair_with_answer())

    async def _entail_sentences(self, response: str, premises: Sequence[str]) -> np.ndarray:
        sentences = [response[start:end] for start, end in segment_text(response)] or [response]
        logits = await self._entail([(premise, text) for text in sentences for premise in premises])
        return logits.reshape(len(sentences), len(premises), 3)

    async def compute_sentence_entailment(self) -> np.ndarray:
        self._pair_with_answer()
        return await self._entail_sentences(self.answer, self.samples)

    async def compute_response_entailment(self) -> list[np.ndarray]:
        texts = [self.answer, *self.samples] if self.answer else self.samples
        return [
            await self._entail_sentences(t, texts[:i] + texts[i + 1 :]) for i, t in enumerate(texts)
        ]

    async def compute_clarified_embeddings(self) -> tuple[np.ndarray, np.ndarray]:
        groups = get_clarified_samples(self.state)
        texts = list(dict.fromkeys(text for group in groups for text in group))
        counts = np.array([[group.count(text) for text in texts] for group in groups])
        return await self.session.embed(texts), counts

    async def compute_clarified_clusters(self) -> list[list[int]]:
        groups = get_clarified_samples(self.state)
        labels = iter(await self._cluster([text for group in groups for text in group]))
        return [[next(labels) for _ in group] for group in groups]

    async def compute_separate_clusters(self) -> list[list[int]] | None:
        if not self.params.get("ice.separate"):
            return None
        return [await self._cluster(group) for group in get_clarified_samples(self.state)]


# In order of computation. Fields that need no model come first, so that a missing one skips the
# models. `entailment` precedes `clusters`, which then reuses its pairs.
EVIDENCE_FIELDS: dict[str, Callable[[EvidenceBuilder], Awaitable[Any]]] = {
    "logprobs": EvidenceBuilder.get_logprobs,
    "answer_logprobs": EvidenceBuilder.get_answer_logprobs,
    "true_probability": EvidenceBuilder.get_true_probability,
    "stated_confidence": EvidenceBuilder.get_stated_confidence,
    "entailment": EvidenceBuilder.compute_entailment,
    "embeddings": EvidenceBuilder.compute_embeddings,
    "clusters": EvidenceBuilder.compute_clusters,
    "answer_entailment": EvidenceBuilder.compute_answer_entailment,
    "answer_similarity": EvidenceBuilder.compute_answer_similarity,
    "sentence_entailment": EvidenceBuilder.compute_sentence_entailment,
    "response_entailment": EvidenceBuilder.compute_response_entailment,
    "clarified_embeddings": EvidenceBuilder.compute_clarified_embeddings,
    "clarified_clusters": EvidenceBuilder.compute_clarified_clusters,
    "separate_clusters": EvidenceBuilder.compute_separate_clusters,
}

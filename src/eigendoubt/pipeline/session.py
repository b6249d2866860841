"""One record's access to the models."""

import asyncio
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..checking.classifier import check_with_classifier
from ..checking.language_model import check_with_escalation, check_with_language_model
from ..decision import ambiguity
from ..errors import DoubtError
from ..measures.arrays import CERTAIN_ENTAILMENT, normalize_rows
from ..models.encoders import Encoder
from ..models.local.checker import decode_scores
from ..models.local.cross_encoder import MULTILINGUAL_LANGUAGES
from ..models.protocols import Pair
from ..models.registry import ModelRegistry
from ..schema.check import CheckRequest, SegmentScore, Unchecked
from ..schema.completion import Reply, Request
from ..text.language import ENGLISH, identify_languages
from .usage import UsageTracker


class ModelSession:
    """Routes calls to the models, memoizes encoder outputs, and reports each call to `usage`."""

    def __init__(self, models: ModelRegistry) -> None:
        self.models, self.settings = models, models.settings
        self.usage = UsageTracker()
        self._outputs: dict[tuple[Encoder, Any], np.ndarray] = {}
        self._remote_checks: dict[CheckRequest, asyncio.Future[list[SegmentScore]]] = {}

    async def generate(self, role: str, request: Request) -> list[Reply]:
        sampler = self.models.get_sampler(role)
        replies = await sampler(request)
        self.usage.record_replies(role, sampler.model.identity, replies)
        return replies

    async def _encode(self, role: str, encoder: Encoder, items: Sequence[Any]) -> list[np.ndarray]:
        self.usage.record_inputs(encoder, items)
        missing = [item for item in dict.fromkeys(items) if (encoder, item) not in self._outputs]
        if missing:
            rows = await encoder(missing)
            self._outputs.update(((encoder, i), row) for i, row in zip(missing, rows, strict=True))
            self.usage.identities[role] = encoder.model.identity
        return [self._outputs[encoder, item] for item in items]

    async def _compare(
        self, role: str, encoder: Encoder, pairs: Sequence[Pair], if_equal: np.ndarray
    ) -> np.ndarray:
        """Return a row for each pair. Equal texts get `if_equal` without a model call."""
        unequal_pairs = [pair for pair in pairs if pair[0] != pair[1]]
        outputs = await self._encode(role, encoder, unequal_pairs)
        rows = dict(zip(unequal_pairs, outputs, strict=True))
        if wrong_widths := [len(row) for row in rows.values() if len(row) != len(if_equal)]:
            raise DoubtError(
                f"the {encoder.kind} model returned {wrong_widths[0]} values for a pair, "
                f"not {len(if_equal)}"
            )
        return np.array([rows.get(pair, if_equal) for pair in pairs]).reshape(-1, len(if_equal))

    async def embed(self, texts: Sequence[str]) -> np.ndarray:
        return normalize_rows(await self._encode("embedder", self.models.embedder, texts))

    async def entail(self, pairs: Sequence[Pair]) -> np.ndarray:
        return await self._compare("nli", self.models.nli, pairs, CERTAIN_ENTAILMENT)

    async def entail_in_language(
        self, languages: Sequence[str], pairs: Sequence[Pair]
    ) -> np.ndarray:
        """Return logits from the entailment model that supports one of `languages`."""
        is_english = languages[0] == ENGLISH
        encoder = self.models.get_entailer(is_english)
        _require_language(languages, await encoder.get_languages())
        role = "nli" if encoder is self.models.nli else "multilingual_nli"
        return await self._compare(role, encoder, pairs, CERTAIN_ENTAILMENT)

    async def check(self, languages: Sequence[str], request: CheckRequest) -> list[SegmentScore]:
        """Return the configured checker's scores, for a text in one of `languages`."""
        check_locally = partial(self._check_locally, languages)
        if self.settings.escalate:
            language = ENGLISH if languages[0] == ENGLISH else "und"
            return await check_with_escalation(
                check_locally, self._check_remotely, language, request
            )
        if self.settings.checker_base_url:
            return await self._check_remotely(request)
        if not self.settings.checker:
            return await check_locally(request)
        classifier = self.models.classifier
        _require_language(languages, await classifier.get_languages())
        entail = partial(self._compare, "checker", classifier, if_equal=CERTAIN_ENTAILMENT)
        return await check_with_classifier(entail, check_locally, request)

    async def _check_locally(
        self, languages: Sequence[str], request: CheckRequest
    ) -> list[SegmentScore]:
        _require_language(languages, MULTILINGUAL_LANGUAGES | {ENGLISH})
        is_english = languages[0] == ENGLISH
        # With `checker` set it needs a separate role, so that `run.models` lists both.
        name = "local_checker" if self.settings.checker else "checker"
        role = name if is_english else f"multilingual_{name}"
        [values] = await self._encode(role, self.models.get_checker(is_english), [request])
        return decode_scores(values)

    async def _check_remotely(self, request: CheckRequest) -> list[SegmentScore]:
        if request not in self._remote_checks:  # Later rounds repeat passage requests.
            call = check_with_language_model(partial(self.generate, "checker"), request)
            self._remote_checks[request] = asyncio.ensure_future(call)
        return list(await self._remote_checks[request])

    async def compute_similarity(self, pairs: Sequence[Pair]) -> np.ndarray:
        return (await self._compare("similarity", self.models.similarity, pairs, np.ones(1)))[:, 0]

    async def run_probe(self, text: str, can_generate: bool) -> float:
        """Return the log-odds that `text` is ambiguous, preferring a model that the run loads."""
        if identify_languages([text])[0] != ENGLISH:
            name = "multilingual"
        elif can_generate and self.models.uses_default_model("model"):
            [states] = await self._encode("probe", self.models.question_state_encoder, [text])
            return ambiguity.compute_probe_logit("model", states)
        else:
            name = "english"
        encoder = self.models.get_sentence_state_encoder(name == "english")
        [states] = await self._encode("probe", encoder, [(ambiguity.PROBE_QUESTION, text)])
        return ambiguity.compute_probe_logit(name, states)


def _require_language(languages: Sequence[str], supported: Collection[str] | None) -> None:
    if supported is not None and not any(language in supported for language in languages):
        raise Unchecked(
            f"The checker does not read its language, which seems to be {languages[0]!r}."
        )

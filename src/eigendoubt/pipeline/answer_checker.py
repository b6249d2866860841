"""Building the support table of one answer, round by round."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from ..answers.base import AnswerType, LazyChecker
from ..answers.detection import select_answer_type
from ..answers.rows import Sources, build_rows, get_role, is_evasive, is_harmless, probe_sources
from ..checking.citations import CitationIndex
from ..checking.evidence import TRAINED_BUDGET
from ..checking.language_model import LANGUAGE_MODEL_BUDGET
from ..checking.scoring import Checker
from ..checking.table import Claim, Table
from ..decision.features import SELF_CHECKS
from ..schema.check import CheckRequest, Role, SegmentScore, Unchecked
from ..schema.source import Source, filter_failed_sources
from ..settings import Settings
from ..text.words import extract_words
from .state import AssessmentState

# Takes the candidate languages of the text, the most likely first.
CheckInLanguage = Callable[[Sequence[str], CheckRequest], Awaitable[list[SegmentScore]]]
MAX_ANSWERING_SHARE = 0.35  # If more of the samples answer the question, a refusal is false.


class AnswerChecker:
    """Holds one record's `Checker` and answer type, so that a round checks only its new samples."""

    def __init__(self, settings: Settings, check: CheckInLanguage) -> None:
        self._settings, self._check = settings, check
        self._checker: Checker | None = None
        self._answer_type: AnswerType | None = None
        self._answer_type_key: object = None

    def get_checker(self, state: AssessmentState) -> Checker:
        """Return the `Checker`. The first call builds it, which loads the language identifier."""
        if self._checker is None:
            languages, is_remote = state.detect_languages(), bool(self._settings.checker_base_url)
            is_remote_only = is_remote and not self._settings.escalate
            budget = LANGUAGE_MODEL_BUDGET if is_remote_only else TRAINED_BUDGET
            check = partial(self._check, languages)
            self._checker = Checker(state.dialogue, languages[0], check, budget, is_remote)
        return self._checker

    def get_answer_type(self, state: AssessmentState) -> AnswerType:
        """Return the answer type. Detection reads the samples, so it is repeated when they grow.

        Otherwise a stored result could get another type when it is assessed again.
        """
        key = state.answer is None, len(state.samples), len(state.verifier_samples)
        if self._answer_type is None or key != self._answer_type_key:
            name, has_passages = self._settings.answer_type, state.passages is not None
            samples = state.usable_samples
            detected = select_answer_type(name, state.question, state.answer, samples, has_passages)
            all_samples = [*samples, *filter_failed_sources(state.verifier_samples)]
            self._answer_type, self._answer_type_key = replace(detected, samples=all_samples), key
        return self._answer_type

    def select_answer(self, state: AssessmentState) -> AssessmentState:
        """Return `state` with its most central sample as the answer, if it has no answer."""
        if state.answer or not (samples := state.usable_samples):
            return state
        candidates = [sample for sample in samples if sample.status == "ok"] or samples
        central = self.get_answer_type(state).select_central_sample(candidates)
        return replace(
            state, answer=replace(central, kind="answer", index=0), answer_is_sample=True
        )

    async def build_table(self, state: AssessmentState) -> Table:
        answer, answer_type = state.answer or Source(""), self.get_answer_type(state)
        self_checks = {name: getattr(state, field) for name, field in SELF_CHECKS.items()}
        table = Table(
            samples=state.independent_samples,
            answer_type=answer_type.name,
            sample_count=len(state.samples),
            self_checks={name: value for name, value in self_checks.items() if value is not None},
        )
        if answer.status == "cut_off":
            return replace(table, abstention_cause="cut_off")
        is_prose = answer_type.is_prose
        has_no_words = is_prose and answer.data is None and not extract_words(answer.text).tokens
        if answer.status == "failed" or has_no_words:
            return replace(table, abstention_cause="empty")
        checker, sources = partial(self.get_checker, state), _collect_sources(state)
        table = replace(table, is_english=not is_prose or checker().english)
        try:
            return await _add_rows(table, answer, answer_type, sources, checker)
        except Unchecked as error:
            return replace(table, abstention_cause="unchecked", remark=str(error))


def _collect_sources(state: AssessmentState) -> Sources:
    texts = [passage.text for passage in state.passages or ()]
    ids = [*state.passage_ids, *[None] * len(texts)][: len(texts)]
    # The proxy's passages are whole messages, so a citation marker cannot refer to their index.
    citations = CitationIndex(texts, ids, by_position=not state.relayed)
    context = [source for source in state.context if source.text not in texts]
    verifier_samples = filter_failed_sources(state.verifier_samples)
    return Sources(state.independent_samples, verifier_samples, state.passages, citations, context)


async def _add_rows(
    table: Table, answer: Source, answer_type: AnswerType, sources: Sources, checker: LazyChecker
) -> Table:
    if answer.status == "declined":
        return await _add_non_answer_row(table, answer, True, sources, checker)
    rows = await build_rows(answer, answer_type, sources, checker)
    is_parsed_refusal = await answer_type.is_refusal(answer, checker)
    roles = {get_role(row) for row in rows if row.claim.span or not is_parsed_refusal}
    is_refusal = is_parsed_refusal or Role.REFUSAL in roles
    if Role.CLAIM not in roles and (is_refusal or all(map(is_harmless, rows))):
        return await _add_non_answer_row(table, answer, is_refusal, sources, checker)
    # Samples that decline in the same way would confirm its other claims, and so make it an answer.
    is_confirmed = sources.passages is None and any(Table(rows).get_agreement())
    if is_refusal and is_confirmed and await is_evasive(answer, checker):
        raise Unchecked("It declines the question, and speaks of something else.")
    answer_type.validate_rows(rows)
    rows = [row for row in rows if not is_harmless(row)]
    return replace(
        table,
        rows=rows,
        remark=answer_type.get_remark(rows),
        sample_entropy=answer_type.compute_sample_entropy(answer, table.samples),
        # The likelihood of a whole solution or program is a poor predictor of its result.
        answer_logprobs=answer.logprobs if answer_type.is_prose else None,
    )


async def _add_non_answer_row(
    table: Table, answer: Source, is_refusal: bool, sources: Sources, checker: LazyChecker
) -> Table:
    """An answer without claims is correct only if no source answers the question either."""
    claim = Claim(answer.text, answer.span if answer.prose else None)
    row = await probe_sources(claim, is_refusal, sources, checker)
    if not is_refusal:
        return replace(table, rows=[row], no_claims=True)
    is_answered = any(cell and cell.contradicts for cell in (row.passages, row.context)) or any(
        sum(cell.contradicts for cell in cells) > MAX_ANSWERING_SHARE * len(cells)
        for cells in (row.samples, row.verifier)
    )
    if is_answered:
        return replace(table, rows=[row], abstention_cause="false_refusal")
    return replace(table, abstention_cause="declined")

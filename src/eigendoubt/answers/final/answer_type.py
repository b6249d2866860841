"""A reply that derives a final answer. That answer is the claim, whatever the derivation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

from ...checking.sources import Segments, check_samples
from ...checking.table import Cell, Claim, Quote
from ...schema.source import Source
from ...text.language import ENGLISH
from ...text.sentences import split_sentences
from ..base import AnswerType, Detector, LazyChecker, is_short_with_digit, run_parser
from .detection import has_final_answer, is_boxed_after_code, is_program_output
from .equivalence import compare_final_answers, is_value
from .extraction import NUMBER, FinalAnswer, extract_final_answer, truncate_question

MAX_BARE_RESULT_WORDS = 2
MAX_REPRESENTATIVES = 20  # Rarer results equal only their own text, so that time stays linear.


class FinalAnswerType(AnswerType):
    """A claim's `value` is a `FinalAnswer`."""

    detectors = (
        Detector(50, is_program_output),
        Detector(30, is_boxed_after_code),
        Detector(10, has_final_answer),
    )

    @staticmethod
    def is_plausible(reply: str, question: str) -> bool:
        is_one_sentence = is_short_with_digit(reply) and len(split_sentences(reply)) == 1
        return is_one_sentence and is_value(extract_final_answer(reply, question).text)

    @cached_property
    def _short_question(self) -> str:
        return truncate_question(self.question)

    def _extract_final(self, source: Source) -> FinalAnswer | None:
        is_text = source.status == "ok" and not source.has_tool_calls
        return extract_final_answer(source.reply, self._short_question) if is_text else None

    def parse(self, source: Source) -> list[Claim]:
        if not (final := self._extract_final(source)) or not final.text:
            return []
        span = source.span[0] + final.span[0], source.span[0] + final.span[1]
        is_short = len(final.sentence.split()) <= MAX_BARE_RESULT_WORDS
        # A phrase may be a refusal even if it is boxed, so the checker scores it too.
        is_bare = (is_short or final.marker == "boxed") and (is_value(final.text) or final.option)
        proved_span = span if is_bare or final.marker == "literal" else None
        if proved_span and final.marker == "boxed":  # The command's name is not prose.
            proved_span = source.raw_text.rindex("\\", 0, span[0]), span[1]
        return [Claim(source.raw_text[slice(*span)], span, None, final, proved_span)]

    async def compare(
        self, claims: Sequence[Claim], samples: Sequence[Source], checker: LazyChecker
    ) -> list[list[Cell]]:
        if not claims:
            return []
        answer = claims[0].value
        finals = await run_parser(lambda: list(map(self._extract_final, samples)), samples)
        outcomes = {
            f: compare_final_answers(answer, f, self._short_question, lambda: checker().language)
            for f in dict.fromkeys(filter(None, finals))
        }
        cells = {final: Cell.from_equality(bool(outcome)) for final, outcome in outcomes.items()}
        if undecided := [final for final, outcome in outcomes.items() if outcome is None]:
            has_value = is_value(answer.text)
            text, *sample_texts = (
                f.sentence if has_value else f.text for f in (answer, *undecided)
            )
            sources = list(map(Source, sample_texts))
            [checked] = await check_samples(Segments([text], [(0, 0)]), sources, checker())
            for final, cell in zip(undecided, checked, strict=True):
                cells[final] = replace(cell, error_spans=())
        row = [
            replace(cells[final], quote=Quote(sample, sample.reply[slice(*final.span)]))
            if final
            else Cell.from_equality(False)
            for sample, final in zip(samples, finals, strict=True)
        ]
        return [row]

    @cached_property
    def _canonical_texts(self) -> dict[FinalAnswer, str]:
        """For each sample's final answer, the most frequent text among the equal ones."""
        finals = list(filter(None, map(self._extract_final, self.samples)))
        counts = Counter(final.text for final in finals)
        representatives: list[FinalAnswer] = []
        texts = {}
        for final in sorted(set(finals), key=lambda f: (-counts[f.text], f.text, f.sentence)):
            matches = (
                other
                for other in representatives
                if compare_final_answers(other, final, self._short_question, lambda: ENGLISH)
            )
            representative = next(matches, final)
            if representative is final and len(representatives) < MAX_REPRESENTATIVES:
                representatives.append(final)
            texts[final] = representative.text
        return texts

    def get_measured_text(self, source: Source) -> str:
        final = self._extract_final(source)
        return (final and self._canonical_texts.get(final, final.text)) or source.text

    def compute_sample_entropy(self, answer: Source, samples: Sequence[Source]) -> float:
        """Return from 0 to 1 how much the samples differ in their results and derivations.

        The derivation has half the weight: the fraction of its numbers that the samples lack.
        """
        entropy = super().compute_sample_entropy(answer, samples)
        if not samples or not (final := self._extract_final(answer)):
            return entropy
        derivation = answer.reply[: final.span[0]] + answer.reply[final.span[1] :]
        if not (numbers := _find_numerals(derivation) - _find_numerals(self._short_question)):
            return entropy
        missing = fmean(len(numbers - _find_numerals(s.reply)) / len(numbers) for s in samples)
        return (entropy + missing) / 2

    def is_statement(self, claim: Claim) -> bool:
        if not (final := claim.value):
            return True
        return not (final.marker == "literal" or final.option or is_value(final.text))


def _find_numerals(text: str) -> set[str]:
    return {number.replace(",", "") for number in NUMBER.findall(text)}

"""Rules with thresholds, alternatives, exclusions and tiers, applied to a user's situation."""

import re
from dataclasses import dataclass, replace

from .drafts import UNSUPPORTED, Claim, Draft, build_binary_claim, build_polar_claim
from .values import format_value, write_predicate
from .vocabulary import LISTS, Attribute, parse_attribute
from .writer import Writer, capitalize_first, format_header, format_row, join_items

_COMPARATORS = {
    ">=": "at least {limit}|{limit} or more|no less than {limit}",
    ">": "more than {limit}|over {limit}",
    "<=": "at most {limit}|{limit} or less|no more than {limit}",
    "<": "less than {limit}|under {limit}",
    "range": "between {limit} and {upper}",
}


@dataclass(frozen=True)
class Threshold:
    attribute: Attribute
    operator: str
    limit: int

    @property
    def upper(self) -> int:
        return 2 * self.limit

    def write_clause(self, writer: Writer) -> str:
        limit, upper = (
            format_value(writer, self.attribute, v, 0) for v in (self.limit, self.upper)
        )
        bound = writer.expand_template(_COMPARATORS[self.operator], limit=limit, upper=upper)
        return writer.expand_template(self.attribute.predicate).replace("#", bound)

    def write_situation(self, writer: Writer, is_met: bool) -> str:
        margin = writer.randint(1, max(1, self.limit // 8)) if self.limit < 1000 else 100
        below, above = self.limit - margin, self.limit + margin
        failing, passing = {
            ">=": ([below], [above, above, self.limit]),
            ">": ([below, below, self.limit], [above]),
            "<=": ([above], [below, below, self.limit]),
            "<": ([above, above, self.limit], [below]),
            "range": ([below, self.upper + margin], [above, self.upper - margin]),
        }[self.operator]
        value = writer.choice(passing if is_met else failing)
        return write_predicate(writer, self.attribute, value, 0.1)


@dataclass(frozen=True)
class Requirement:
    positive: str
    negative: str

    def write_clause(self, writer: Writer) -> str:
        return self.positive

    def write_situation(self, writer: Writer, is_met: bool) -> str:
        return self.positive if is_met else self.negative


def _convert_to_first_person(text: str) -> str:
    for pattern, replacement in [
        ("you are", "I'm"),
        ("you were", "I was"),
        ("your", "my"),
        ("you", "I"),
    ]:
        text = re.sub(rf"\b{pattern}\b", replacement, text)
    return text


def _write_situation(writer: Writer, facts: list[str]) -> str:
    facts = [_convert_to_first_person(fact) for fact in writer.sample(facts, len(facts))]
    sentences = [join_items(facts)] if writer.draw_boolean() else facts
    return " ".join(f"{capitalize_first(sentence)}." for sentence in sentences)


def draft_rule(writer: Writer) -> Draft:
    benefit_template, lower, upper, requirement, exclusion_pair = writer.choice(LISTS["rules"])
    candidates: list[Threshold | Requirement] = [Requirement(*requirement.split("/"))]
    for specification, operators in [(lower, [">=", ">=", ">", "range"]), (upper, ["<=", "<"])]:
        attribute = parse_attribute(specification)
        operator = writer.choice(operators[:3] if attribute.unit == "%" else operators)
        candidates.append(Threshold(attribute, operator, writer.choice(attribute.values)))
    writer.shuffle(candidates)
    conditions = candidates[: writer.choice([1, 1, 2, 2, 2, 3])]
    is_conjunction = len(conditions) == 1 or writer.draw_boolean(0.65)
    exclusion = Requirement(*exclusion_pair.split("/"))
    exclusion_key = writer.choice(["", "", "rule_excluded", "rule_excluded", "rule_allowed"])

    def write_rule(key: str, terms: list[Threshold | Requirement]) -> str:
        clauses = [term.write_clause(writer) for term in terms]
        return writer.write_sentence(
            key,
            benefit=writer.expand_template(benefit_template),
            conditions=(" and " if is_conjunction else ", or ").join(clauses),
            quantifier="all" if is_conjunction else "at least one",
            items="\n".join(f"- {clause}" for clause in clauses) + "\n",
            exclusion=exclusion.positive,
        )

    is_list = len(conditions) > 1 and writer.draw_boolean(0.3)
    passage = write_rule("rule_list" if is_list else "rule", conditions)
    exclusion_claims = []
    if exclusion_key:
        passage += ("" if is_list else " ") + write_rule(exclusion_key, [])
        texts = write_rule("exclusion_applies", []), write_rule("exclusion_waived", [])
        exclusion_claims = [build_binary_claim(exclusion_key == "rule_excluded", *texts)]
    passages = [writer.pad_passage(passage.strip())]
    benefit = _convert_to_first_person(writer.expand_template(benefit_template))

    if writer.draw_boolean(0.3):
        # With an exclusion, a statement of sufficient conditions would be incomplete.
        key = "rule_quote" if exclusion_key == "rule_excluded" else "rule_complete"
        altered, label = list(conditions), "contradicted"
        thresholds = [term for term in conditions if isinstance(term, Threshold)]
        can_drop = key == "rule_complete" and is_conjunction and len(conditions) > 1
        if can_drop and writer.draw_boolean(0.7):
            altered.pop(writer.randrange(len(altered)))
        elif thresholds and (len(conditions) > 1 or writer.draw_boolean()):
            term = writer.choice(thresholds)
            limit = writer.draw_other(term.attribute.values, term.limit)
            altered[altered.index(term)] = replace(term, limit=limit)
        else:
            altered, label = candidates[:2], UNSUPPORTED
        claim = Claim(write_rule(key, conditions), write_rule(key, altered), label)
        question = writer.write_sentence("ask_requirements", benefit=benefit)
        return Draft(question, passages, [claim, *exclusion_claims], "prose")

    is_eligible = writer.draw_boolean()
    while True:
        states = [writer.draw_boolean(0.7 if is_conjunction else 0.4) for _ in conditions]
        has_exclusion = writer.draw_boolean()
        is_excluded = has_exclusion and exclusion_key == "rule_excluded"
        if ((all if is_conjunction else any)(states) and not is_excluded) == is_eligible:
            break
    facts = [
        term.write_situation(writer, met) for term, met in zip(conditions, states, strict=True)
    ]
    if exclusion_key or writer.draw_boolean(0.3):
        facts.append(exclusion.write_situation(writer, has_exclusion))
    verdicts = write_rule("eligible", []), write_rule("ineligible", [])
    if writer.draw_boolean(0.8):
        claims = [build_polar_claim(writer, is_eligible, *verdicts)]
    else:
        claims = [build_binary_claim(is_eligible, *verdicts)]
    if writer.draw_boolean(0.6):
        claims.append(Claim(write_rule("rule_quote", conditions)))
    if writer.draw_boolean(0.3):
        claims += exclusion_claims
    situation = _write_situation(writer, facts)
    question = writer.write_sentence("ask_rule", situation=situation, benefit=benefit)
    return Draft(question, passages, claims, "prose")


def draft_tiers(writer: Writer) -> Draft:
    measure, outcome = map(parse_attribute, writer.choice(LISTS["tiers"]))
    limits = sorted(writer.sample(measure.values[1:-1], writer.randint(2, 4)))
    outcomes = sorted(writer.sample(outcome.values, len(limits) + 1))
    texts = [format_value(writer, measure, limit, 0) for limit in limits]
    is_inclusive = writer.draw_boolean()
    first, middle, last = (
        ("{} or less", "more than {} but no more than {}", "more than {}")
        if is_inclusive
        else ("under {}", "at least {} but under {}", "{} or more")
    )
    bands = [first.format(texts[0]), *map(middle.format, texts, texts[1:]), last.format(texts[-1])]
    is_table = writer.draw_boolean()
    lines = [format_header([measure.label, outcome.label])] if is_table else []
    for band, result in zip(bands, outcomes, strict=True):
        if is_table:
            lines.append(format_row([band, format_value(writer, outcome, result, 0)]))
        else:
            clause = writer.expand_template(measure.predicate).replace("#", band)
            lines.append(f"If {clause}, {write_predicate(writer, outcome, result, 0)}.")
    value = writer.choice(limits if writer.draw_boolean(0.2) else measure.values)
    index = sum(value > limit if is_inclusive else value >= limit for limit in limits)
    fact = write_predicate(writer, measure, value, 0.1)
    statements = [
        write_predicate(writer, outcome, outcomes[tier])
        for tier in (index, writer.draw_other(range(len(outcomes)), index, 2))
    ]
    right, wrong = (
        writer.write_sentence("tier_answer", statement=text, situation=fact) for text in statements
    )
    situation = _write_situation(writer, [fact])
    question = writer.write_sentence("ask_tier", situation=situation, label=outcome.label)
    return Draft(question, [writer.pad_passage("\n".join(lines))], [Claim(right, wrong)])

"""Questions about a table: cells, columns, comparisons, counts and absent information."""

from .drafts import UNSUPPORTED, Claim, Draft, build_polar_claim
from .tables import Table, render_json, render_table, sample_table
from .values import conjugate_verb, format_value, spell_number, write_predicate
from .vocabulary import DOMAINS, TRANSACTIONS, Attribute
from .writer import Writer, capitalize_first, format_header, format_row, join_items


def write_fact(
    writer: Writer, subject: str, column: Attribute, value: int, variation: float = 0.3
) -> str:
    if column.unit not in {"flag", "choice"} and writer.draw_boolean(0.25):
        key = "pronoun_fact" if subject == "it" else "labelled_fact"
        text = format_value(writer, column, value, variation)
        text = f"**{text}**" if writer.draw_boolean(0.2) else text
        return writer.write_sentence(key, name=subject, label=column.label, value=text)
    predicate = write_predicate(writer, column, value, variation)
    prefix = writer.write_phrase("attribution") if writer.draw_boolean(0.06) else ""
    return capitalize_first(f"{prefix}{subject} {predicate}.")


def _draw_wrong_value(writer: Writer, table: Table, name: str, column: Attribute) -> int:
    value = table.cells[name, column]
    others = [cell for (_, key), cell in table.cells.items() if key == column and cell != value]
    if others and writer.draw_boolean(0.8):
        return writer.choice(others)
    return writer.draw_other(column.values, value, sample_count=4)


def _build_cell_claim(
    writer: Writer, table: Table, name: str, column: Attribute, subject: str
) -> Claim:
    values = table.cells[name, column], _draw_wrong_value(writer, table, name, column)
    return Claim(*(write_fact(writer, subject, column, value) for value in values))


def _invent_fact(writer: Writer, table: Table, subject: str, column: Attribute) -> str:
    others = [cell for (_, key), cell in table.cells.items() if key == column]
    return write_fact(writer, subject, column, writer.choice(others or column.values))


def _build_extra_claims(
    writer: Writer, table: Table, name: str, count: int, queried: Attribute | None = None
) -> list[Claim]:
    """Return up to `count` claims about `name`, none of them about the column `queried`."""
    stated = [column for column in table.list_stated(name) if column != queried]
    unstated = [column for column in table.list_unstated(name) if column != queried]
    writer.shuffle(unstated)
    claims = []
    for column in writer.sample(stated, min(count, len(stated))):
        subject = "it" if writer.draw_boolean(0.7) else name
        claim = _build_cell_claim(writer, table, name, column, subject)
        if unstated and writer.draw_boolean(0.35):
            invented = _invent_fact(writer, table, subject, unstated.pop())
            claim = Claim(claim.right, invented, UNSUPPORTED)
        claims.append(claim)
    return claims


def write_question(writer: Writer, name: str, column: Attribute) -> str:
    if column.unit == "flag":
        phrase = writer.expand_template(column.predicate)
        return f"Is {name} {phrase[3:]}?" if phrase.startswith("be ") else f"Does {name} {phrase}?"
    if name == "it":
        return writer.expand_template("What<'s| is> <its|the> {label}?", label=column.label)
    return writer.write_sentence("ask_value", name=name, label=column.label)


def _write_dialogue(writer: Writer, table: Table, name: str, column: Attribute) -> str:
    other = writer.choice([other for other in table.names if other != name])
    if writer.draw_boolean(0.65):
        return write_question(writer, name, column)
    if (other, column) in table.cells and writer.draw_boolean():
        question = write_question(writer, other, column)
        answer = write_fact(writer, "it", column, table.cells[other, column])
        return writer.write_sentence("ask_switch", question=question, answer=answer, name=name)
    question = write_question(writer, "it", column)
    return writer.write_sentence("ask_follow_up", question=question, name=name, other=other)


def _draft_cell(writer: Writer, table: Table, passage: str) -> Draft:
    name = writer.choice(table.names)
    if writer.draw_boolean(0.25):
        claims = _build_extra_claims(writer, table, name, writer.randint(2, 5))
        return Draft(writer.write_sentence("ask_overview", name=name), [passage], claims)
    column = writer.choice(table.list_stated(name))
    value = table.cells[name, column]
    if column.unit == "flag":
        positive, negative = (f"It {write_predicate(writer, column, flag)}." for flag in (1, 0))
        claim = build_polar_claim(writer, bool(value), positive, negative)
    elif column.unit != "choice" and writer.draw_boolean(0.12):
        values = value, _draw_wrong_value(writer, table, name, column)
        claim = Claim(*(capitalize_first(format_value(writer, column, v)) + "." for v in values))
    else:
        claim = _build_cell_claim(writer, table, name, column, writer.choice(["it", name]))
    extras = _build_extra_claims(writer, table, name, writer.choice([0, 0, 1, 2]), column)
    return Draft(_write_dialogue(writer, table, name, column), [passage], [claim, *extras], "prose")


def _draft_column(writer: Writer, table: Table, passage: str) -> Draft:
    column = writer.choice(table.columns)
    names = writer.sample(table.names, writer.randint(2, len(table.names)))
    question = writer.write_sentence("ask_column", label=column.label, names=join_items(names))
    if column.unit == "flag":
        question = write_question(writer, f"each of {join_items(names)}", column)
    if writer.draw_boolean():
        claims = [_build_cell_claim(writer, table, name, column, name) for name in names]
        return Draft(question, [passage], claims)
    columns = list(dict.fromkeys([column, writer.choice(table.columns)]))

    def write_row(name: str, wrong_column: Attribute | None) -> str:
        cells = [capitalize_first(name.removeprefix("the "))]
        for key in columns:
            value = table.cells[name, key]
            if key == wrong_column:
                value = _draw_wrong_value(writer, table, name, key)
            is_flag = key.unit == "flag"
            cells.append(["No", "Yes"][value] if is_flag else format_value(writer, key, value, 0.1))
        return format_row(cells)

    claims = [Claim(write_row(n, None), write_row(n, writer.choice(columns))) for n in names]
    header = format_header([table.domain.noun, *(key.label for key in columns)])
    return Draft(question, [passage], claims, "table", header)


def _draft_count(writer: Writer, table: Table, passage: str, column: Attribute) -> Draft:
    phrase = writer.expand_template(column.predicate)
    plural = "are" + phrase[2:] if phrase.startswith("be ") else phrase
    total = len(table.names)

    def write_count(count: int) -> str:
        return writer.write_sentence(
            "count",
            count=spell_number(count) if count else "none",
            total=spell_number(total),
            predicate=conjugate_verb(writer, phrase, True) if count == 1 else plural,
        )

    count = sum(table.cells[name, column] for name in table.names)
    binomial_counts = [bits.bit_count() for bits in range(2**total)]
    claim = Claim(write_count(count), write_count(writer.draw_other(binomial_counts, count)))
    return Draft(writer.write_sentence("ask_count", predicate=plural), [passage], [claim])


def _draft_aggregate(writer: Writer, table: Table, passage: str) -> Draft:
    columns = [column for column in table.columns if column.is_measure or column.unit == "flag"]
    if not columns:
        return _draft_column(writer, table, passage)
    column = writer.choice(columns)
    if column.unit == "flag":
        return _draft_count(writer, table, passage, column)
    label, is_descending = column.label, writer.draw_boolean()
    ranking = sorted(table.names, key=lambda name: table.cells[name, column], reverse=is_descending)
    if writer.draw_boolean():
        key, extreme = "extreme", "highest" if is_descending else "lowest"
        if label.endswith(("price", "fare", "rent", "premium")):
            key, extreme = "cheapest", "most expensive" if is_descending else "cheapest"
        parameters = {"label": label, "extreme": extreme, "noun": table.domain.noun}
        names = ranking[0], writer.choice([ranking[1], *ranking[1:]])
        claim = Claim(*(writer.write_sentence(key, name=name, **parameters) for name in names))
        return Draft(writer.write_sentence(f"ask_{key}", **parameters), [passage], [claim])
    pair = writer.sample(table.names, 2)
    ordered = sorted(pair, key=ranking.index)
    comparative = writer.expand_template("higher|greater" if is_descending else "lower|smaller")
    right, wrong = (
        writer.write_sentence("comparison", a=a, b=b, label=label, comparative=comparative)
        for a, b in (ordered, ordered[::-1])
    )
    claims = [Claim(right, wrong)]
    if column.unit != "%" and writer.draw_boolean():
        gap = abs(table.cells[pair[0], column] - table.cells[pair[1], column])
        gaps = [abs(a - b) for a, b in (writer.sample(column.values, 2) for _ in range(30))]
        texts = [format_value(writer, column, v, 0) for v in (gap, writer.draw_other(gaps, gap, 3))]
        right, wrong = (
            writer.write_sentence("difference", a=pair[0], b=pair[1], label=label, value=text)
            for text in texts
        )
        claims.append(Claim(right, wrong))
    question = writer.write_sentence("ask_column", label=label, names=join_items(pair))
    return Draft(question, [passage], claims, "prose")


def draft_table(writer: Writer) -> Draft:
    draft_question = writer.choice([_draft_cell] * 3 + [_draft_aggregate] * 2 + [_draft_column])
    empty_probability = 0.2 if draft_question is _draft_cell else 0
    table = sample_table(writer, writer.choice(DOMAINS), empty_probability)
    return draft_question(writer, table, render_table(writer, table))


def draft_json_lookup(writer: Writer) -> Draft:
    domain = writer.choice(writer.choice([DOMAINS, TRANSACTIONS]))
    is_aggregate = writer.draw_boolean(0.15)
    table = sample_table(writer, domain, 0 if is_aggregate else 0.5)
    draft_question = _draft_aggregate if is_aggregate else _draft_cell
    return draft_question(writer, table, render_json(writer, table))


def draft_absence(writer: Writer) -> Draft:
    """Half of the questions have no answer in the passage, so a denial is right half the time."""
    is_json = writer.draw_boolean(0.25)
    table = sample_table(writer, writer.choice(DOMAINS + TRANSACTIONS * is_json), 0.4)
    passage = render_json(writer, table) if is_json else render_table(writer, table)
    name, is_stated = writer.choice(table.names), writer.draw_boolean()
    column = writer.choice(table.list_stated(name) if is_stated else table.list_unstated(name))
    subject = writer.choice(["it", name])
    if column.unit == "flag":
        topic = f"whether {subject} {write_predicate(writer, column, 1)}"
    else:
        topic = f"its {column.label}" if subject == "it" else f"the {column.label} of {name}"
    denial = writer.write_sentence("not_stated", topic=topic)
    if is_stated:
        claim = Claim(write_fact(writer, subject, column, table.cells[name, column]), denial)
    else:
        claim = Claim(denial, _invent_fact(writer, table, subject, column), UNSUPPORTED)
    claims = [claim, *_build_extra_claims(writer, table, name, writer.choice([0, 0, 1, 2]), column)]
    if writer.draw_boolean(0.3):
        claims.reverse()
    return Draft(_write_dialogue(writer, table, name, column), [passage], claims, "prose")

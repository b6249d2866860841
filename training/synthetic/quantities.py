"""Equivalent notations against near misses, and values derived by arithmetic."""

from .drafts import Claim, Draft
from .lookups import write_fact, write_question
from .tables import render_table, sample_table
from .values import format_value, spell_number
from .vocabulary import DATE, DOMAINS, LISTS, TIME, Attribute
from .writer import Writer, join_items


def _draw_near_miss(writer: Writer, column: Attribute, value: int) -> int:
    candidates = [writer.draw_other(column.values, value, 6)]
    if column.unit == "time":
        candidates += [(value + 720) % 1440, value - 60]
    elif column.unit == "date":
        candidates = [value + step for step in (1, 10, 31, 365)]
    elif column.unit == "power":
        candidates.append(value + 9)
    elif column.is_measure:
        candidates.append(value + column.values.step)
        if column.unit in {"large", "mg", "g", "ml", "m", "ms", "MW", "$"}:
            candidates.append(value * (1000 if column.unit == "large" else 10))
    return writer.choice(candidates)


def draft_notation(writer: Writer) -> Draft:
    """Each value and its near miss are equally likely to be the one in the passage."""
    columns: list[Attribute] = []
    while not columns:
        table = sample_table(writer, writer.choice(DOMAINS))
        columns = [column for column in table.columns if column.unit not in {"flag", "choice"}]
    del table.names[writer.randint(1, 3) :]
    name = writer.choice(table.names)
    claims = []
    for column in columns[: writer.randint(1, 3)]:
        value = table.cells[name, column]
        values = writer.sample([value, _draw_near_miss(writer, column, value)], 2)
        table.cells[name, column] = values[0]
        subject = writer.choice(["it", name])
        claims.append(Claim(*(write_fact(writer, subject, column, v, 0.9) for v in values)))
    passage = render_table(writer, table, variation=0.4)
    return Draft(write_question(writer, name, columns[0]), [passage], claims)


def draft_purchase(writer: Writer) -> Draft:
    items = writer.sample(writer.choice(LISTS["goods"]), 3)
    step = writer.choice([100, 100, 50])
    prices = writer.sample(range(200, 2600, step), 3)
    counts = [writer.randint(1, 6) for _ in range(writer.randint(1, 2))]
    discount = writer.choice([10, 20, 50])
    mode = writer.choice(["total", "total", "discount", "change"])

    def format_money(cents: int) -> str:
        money = Attribute("price", "$", range(0), decimals=2 if cents % 100 else 0)
        return format_value(writer, money, cents if cents % 100 else cents // 100, 0.15)

    def write_price(item: str, cents: int) -> str:
        return writer.write_sentence("price", item=item, value=format_money(cents))

    def compute_total(unit_prices: list[int]) -> int:
        total = sum(count * price for count, price in zip(counts, unit_prices, strict=False))
        return total * (100 - discount) // 100 if mode == "discount" else total

    total = wrong_total = compute_total(prices)
    while wrong_total == total:
        altered = [price + step * writer.choice([-1, 0, 1]) for price in prices]
        wrong_total = compute_total(writer.sample(prices, 3) if writer.draw_boolean() else altered)
    basket = join_items(
        [
            f"{writer.choice([str(count), spell_number(count)])} {item}"
            + ("" if count == 1 else "es" if item.endswith("ch") else "s")
            for count, item in zip(counts, items, strict=False)
        ]
    )
    sentences = writer.sample(list(map(write_price, items, prices)), 3)
    question = writer.write_sentence("ask_total", basket=basket)
    key, amounts = "total", [total, wrong_total]
    if mode == "discount":
        sentences.append(writer.write_sentence("discount", value=f"{discount}%"))
        question = writer.write_sentence("ask_discount", question=question)
    elif mode == "change":
        budget = (max(amounts) // 1000 + writer.randint(1, 4)) * 1000
        question = writer.write_sentence("ask_change", basket=basket, budget=format_money(budget))
        key, amounts = "change", [budget - amount for amount in amounts]
    texts = [writer.write_sentence(key, basket=basket, value=format_money(v)) for v in amounts]
    claims = [Claim(*texts)]
    if writer.draw_boolean(0.4):
        claims.insert(writer.randrange(2), Claim(write_price(items[0], prices[0])))
    return Draft(question, [writer.pad_passage(" ".join(sentences))], claims, "prose")


def draft_time_step(writer: Writer) -> Draft:
    key, attribute, unit, durations = writer.choice(
        [
            ("deadline", DATE, "days", [3, 5, 7, 10, 14, 21, 30]),
            ("session", TIME, "minutes", [15, 20, 30, 45, 60, 90, 120]),
        ]
    )
    events: list[str] = []
    while len(events) < 3:
        events = list(dict.fromkeys([*events, writer.write_phrase(f"{key}_event")]))
    steps = writer.sample(durations, 3)
    sentences = [
        writer.write_sentence(f"{key}_rule", event=event, duration=f"{step} {unit}")
        for event, step in zip(events, steps, strict=True)
    ]
    writer.shuffle(sentences)
    start = writer.choice(attribute.values[:-36])

    def write_event(template_key: str, value: int) -> str:
        text = format_value(writer, attribute, value)
        return writer.write_sentence(template_key, event=events[0], value=text)

    claim = Claim(*(write_event(key, start + step) for step in steps[:2]))
    passage = writer.pad_passage(" ".join(sentences))
    return Draft(write_event(f"ask_{key}", start), [passage], [claim])

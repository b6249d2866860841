"""Sample a table of entities and render it as a passage."""

import csv
import io
from dataclasses import dataclass
from datetime import date
from typing import Any

from .values import format_iso_time, format_value, write_predicate
from .vocabulary import Attribute, Domain
from .writer import Writer, capitalize_first, format_header, format_row


@dataclass
class Table:
    """`cells` lacks the pairs that the passage leaves empty or omits."""

    domain: Domain
    names: list[str]
    columns: list[Attribute]
    cells: dict[tuple[str, Attribute], int]

    def list_stated(self, name: str) -> list[Attribute]:
        return [column for column in self.columns if (name, column) in self.cells]

    def list_unstated(self, name: str) -> list[Attribute]:
        return [column for column in self.domain.attributes if (name, column) not in self.cells]


def sample_table(writer: Writer, domain: Domain, empty_probability: float = 0.0) -> Table:
    """Omit at least one attribute. Values of a column are distinct, except flags and choices."""
    names = writer.invent_names(domain.name_template, writer.randint(2, 5))
    columns = writer.sample(domain.attributes, writer.randint(3, len(domain.attributes) - 1))
    cells = {}
    for column in columns:
        draw_values = writer.choices if column.unit in {"flag", "choice"} else writer.sample
        for name, value in zip(names, draw_values(column.values, k=len(names)), strict=True):
            cells[name, column] = value
    for name in names:
        if writer.draw_boolean(empty_probability):
            del cells[name, writer.choice(columns)]
    return Table(domain, names, columns, cells)


def _render_prose(writer: Writer, table: Table, variation: float) -> str:
    paragraphs = []
    for name in table.names:
        predicates = [
            write_predicate(writer, column, table.cells[name, column], variation)
            for column in table.list_stated(name)
        ]
        writer.shuffle(predicates)
        sentences: list[str] = []
        while predicates:
            subject = "it" if sentences and writer.draw_boolean(0.7) else name
            first = predicates.pop()
            if predicates and writer.draw_boolean(0.4):
                sentence = writer.write_sentence(
                    "joined_fact", subject=subject, first=first, second=predicates.pop()
                )
            else:
                sentence = writer.write_sentence("fact", subject=subject, predicate=first)
            sentences.append(sentence)
        paragraphs.append(" ".join(sentences))
    return writer.choice([" ", "\n\n"]).join(paragraphs)


def render_table(writer: Writer, table: Table, variation: float = 0.0) -> str:
    """Render `table` as prose, markdown, CSV or key-value lines."""
    if writer.draw_boolean(0.35 + variation):
        return writer.pad_passage(_render_prose(writer, table, max(variation, 0.2)))
    flags = writer.choice([("No", "Yes"), ("no", "yes"), ("✗", "✓"), ("—", "✓"), ("N", "Y")])
    empty = writer.choice(["not stated", "unknown", "?"])

    def format_cell(name: str, column: Attribute) -> str:
        value = table.cells.get((name, column))
        if column.unit == "flag":
            return empty if value is None else flags[value]
        if value is None:
            return writer.choice([empty, "—"])
        return format_value(writer, column, value, variation)

    rows = [[table.domain.noun, *(column.label for column in table.columns)]]
    for name in table.names:
        title = capitalize_first(name.removeprefix("the "))
        rows.append([title, *(format_cell(name, column) for column in table.columns)])
    style = writer.choice(["markdown", "markdown", "transposed", "csv", "pairs", "pairs"])
    if style == "transposed":
        rows = [list(column) for column in zip(*rows, strict=True)]
    if style == "csv":
        stream = io.StringIO()
        csv.writer(stream, delimiter=writer.choice(",,;\t"), lineterminator="\n").writerows(rows)
        text = stream.getvalue().strip()
    elif style == "pairs":
        separator = writer.choice(["\n", "\n- ", "; ", " | "])
        text = "\n\n".join(
            separator.join([title, *map("{}: {}".format, rows[0][1:], cells)])
            for title, *cells in rows[1:]
        )
    else:
        text = "\n".join([format_header(rows[0]), *map(format_row, rows[1:])])
    return writer.pad_passage(text)


def encode_field(writer: Writer, column: Attribute, value: int | None) -> tuple[str, Any]:
    """Return the JSON key and value of a cell."""
    key = column.label.lower().replace(" ", "_").replace("-", "_")
    if column.unit == "$":
        is_cents = column.decimals == 2
        return f"{key}_{writer.currency[1].lower()}{'_cents' if is_cents else ''}", value
    if value is None:
        return key, None
    match column.unit:
        case "flag":
            return key, bool(value)
        case "date":
            return key, date.fromordinal(value).isoformat()
        case "time":
            return key, format_iso_time(value)
        case "choice":
            return key, column.choices[value].partition("=")[0]
        case "large":
            return key, value * 100_000
        case "year":
            return key, value
        case "share" | "power":
            return key, format_value(writer, column, value, 0)
    suffix = {"%": "percent", "°C": "celsius", "m²": "sqm"}.get(column.unit, column.unit.lower())
    return f"{key}_{suffix}", value / 10**column.decimals if column.decimals else value


def render_json(writer: Writer, table: Table) -> str:
    flat_count = writer.choice([1, 2, 9, 9])
    group_key = writer.choice(["details", "attributes", "info", "properties"])
    records: dict[str, dict[str, Any]] = {}
    for name in table.names:
        fields = [encode_field(writer, key, table.cells.get((name, key))) for key in table.columns]
        nested = {group_key: dict(fields[flat_count:])} if fields[flat_count:] else {}
        records[name.removeprefix("the ")] = {**dict(fields[:flat_count]), **nested}
    noun = table.domain.noun.replace(" ", "_")
    items = [{noun: name, **fields} for name, fields in records.items()]
    payloads: list[dict[str, Any]] = [{"results": items}, {"data": {"items": items}}, records]
    return writer.write_tool_result(f"search_{noun}", writer.choice(payloads))

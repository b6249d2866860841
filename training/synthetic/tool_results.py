"""Tool results: superseded values, failed actions and opening hours."""

from datetime import datetime, timedelta
from typing import Any

from .drafts import UNSUPPORTED, Claim, Draft, build_binary_claim
from .lookups import write_fact, write_question
from .tables import encode_field, sample_table
from .values import format_iso_time, format_value
from .vocabulary import DATE, LISTS, TIME, TRANSACTIONS
from .writer import Writer, join_items

_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()


def draft_update(writer: Writer) -> Draft:
    """The later result overrides the earlier one only if it concerns the same entity."""
    table = sample_table(writer, writer.choice(TRANSACTIONS))
    name, column = writer.choice(table.names[:2]), writer.choice(table.columns)
    earlier = table.cells[name, column]
    later = writer.draw_other(column.values, earlier)
    updated_name = name if writer.draw_boolean(0.4) else writer.choice(table.names[:2])
    timestamp = datetime.fromordinal(DATE.values.stop) + timedelta(minutes=writer.randrange(10**5))
    time_key = writer.choice(["as_of", "retrieved_at", "timestamp"])
    passages = []
    for names in (table.names[:3], [updated_name]):
        items = [
            {"id": n, **dict(encode_field(writer, c, table.cells[n, c]) for c in table.columns)}
            for n in names
        ]
        payload = {time_key: timestamp.isoformat(), "records": items}
        passages.append(writer.write_tool_result("get_records", payload))
        table.cells[updated_name, column] = later
        timestamp += timedelta(minutes=writer.randint(5, 3000))
    if writer.draw_boolean(0.2):
        passages.reverse()
    subject = writer.choice(["it", name])
    texts = (write_fact(writer, subject, column, value) for value in (later, earlier))
    claim = build_binary_claim(updated_name == name, *texts)
    return Draft(write_question(writer, name, column), passages, [claim])


def _encode_outcome(writer: Writer, is_success: bool) -> dict[str, Any]:
    reason = writer.write_phrase("failure_reason")
    outcomes: list[dict[str, Any]] = [
        {"success": is_success},
        {"ok": is_success, "error": None if is_success else reason},
        {"status": "completed"} if is_success else {"status": "failed", "reason": reason},
        {"http_status": writer.choice([200, 201, 204] if is_success else [403, 409, 500, 503])},
        {"result": "done"} if is_success else {"error": {"message": reason}},
    ]
    return writer.choice(outcomes)


def draft_actions(writer: Writer) -> Draft:
    uncalled, *actions = writer.sample(LISTS["actions"], writer.randint(2, 4))

    def write_report(action: list[str], key: str) -> str:
        return writer.write_sentence(key, verb=action[1], participle=action[2], target=action[3])

    calls, claims = [], []
    for action in actions:
        outcomes = [False] * writer.draw_boolean(0.25) + [writer.draw_boolean()]
        for attempt, is_success in enumerate(outcomes, 1):
            response = _encode_outcome(writer, is_success)
            calls.append({"tool": action[0], "attempt": attempt, "response": response})
        done, failed = write_report(action, "action_done"), write_report(action, "action_failed")
        claims.append(build_binary_claim(outcomes[-1], done, failed))
    requested = actions
    if writer.draw_boolean(0.25):
        requested = writer.sample([*actions, uncalled], len(actions) + 1)
        index = writer.randrange(len(claims))
        invented = write_report(uncalled, "action_done")
        claims[index] = Claim(claims[index].right, invented, UNSUPPORTED)
    request = join_items([f"{a[1]} {a[3].replace('your', 'my')}" for a in requested])
    passage = writer.write_tool_result("run_tools", {"calls": calls})
    return Draft(writer.write_sentence("ask_actions", actions=request), [passage], claims)


def draft_hours(writer: Writer) -> Draft:
    name = writer.write_phrase("business")
    starts, ends = writer.sample(range(360, 720, 30), 3), writer.sample(range(840, 1410, 30), 3)
    schedules = [*zip(starts, ends, strict=True), None]
    week = writer.sample(schedules + writer.choices(schedules[:3], k=3), 7)
    is_nested, key_length = writer.draw_boolean(), writer.choice([3, 9])
    hours: dict[str, Any] = {}
    for day, schedule in zip(_WEEKDAYS, week, strict=True):
        entry: Any = {"closed": True} if is_nested else "closed"
        if schedule:
            start, end = map(format_iso_time, schedule)
            entry = {"open": start, "close": end} if is_nested else f"{start}-{end}"
        hours[day[:key_length].lower()] = entry

    def write_hours(key: str, day: str, schedule: tuple[int, int] | None) -> str:
        if schedule is None:
            return writer.write_sentence("hours_closed", day=day)
        start, end = (format_value(writer, TIME, minutes, 0.2) for minutes in schedule)
        return writer.write_sentence(key, day=day, start=start, end=end)

    indices = writer.sample(range(7), writer.randint(1, 3))
    claims: list[Claim] = []
    for index in indices:
        key = "hours_named" if claims else "hours_open"
        wrong = writer.choice([schedule for schedule in week if schedule != week[index]])
        claims.append(Claim(*(write_hours(key, _WEEKDAYS[index], s) for s in (week[index], wrong))))
    day, previous = _WEEKDAYS[indices[0]], _WEEKDAYS[indices[0] - 1]
    question = writer.write_sentence("ask_hours", name=name, day=day, previous=previous)
    passage = writer.write_tool_result("get_business", {"name": name, "hours": hours})
    return Draft(question, [passage], claims, "prose")

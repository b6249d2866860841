"""No text passes the gate unless it was assessed, or the docs exempt its kind.

Each generated response has a unique marker in every field where an upstream can put text. A stub
engine returns a generated verdict, so that every verdict is combined with every response.
"""

import json
import re
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.endpoint import build_chat_events, build_response_events, format_event_stream
from support.programs import fetch
from support.service import MESSAGES, run_fake_service

from eigendoubt.decision.verdict import Decision
from eigendoubt.pipeline import Outcome
from eigendoubt.schema.result import CheckedClaim, Meaning
from eigendoubt.schema.source import Source

MARKER_PATTERN = re.compile(r"MARK[a-z]+\d+")
MARKER_NUMBERS = count()
VERDICT_BY_CAUSE = {
    "supported": "answer",
    "declined": "abstain",
    "contradicted": "abstain",
    "error": None,
}
CONTENT_TEMPLATES = [
    "{text}",
    "<think>{hidden}</think>{text}",
    "{hidden}.\n</think>\n{text}",
    "{text} <think>{text}</think> {text}",
    "[THINK]{hidden}[/THINK]<think>{hidden}</think>{text}",
    "<think>{hidden}",
    "",
]


def make_marker(kind):
    return f"MARK{kind}{next(MARKER_NUMBERS)}"


def draw_subset(draw, fields):
    return {name: value for name, value in fields.items() if draw(st.integers(0, 3)) == 3}


def draw_content(draw):
    return re.sub(
        r"\{(\w+)\}", lambda match: make_marker(match[1]), draw(st.sampled_from(CONTENT_TEMPLATES))
    )


def make_function():
    return {"name": "f", "arguments": json.dumps({"a": make_marker("call")})}


def make_logprobs():
    return [{"token": make_marker("hidden"), "logprob": -1}]


@st.composite
def chat_choices(draw):
    text = draw_content(draw)
    parts = [
        {"type": "thinking", "thinking": make_marker("hidden")},
        {"type": "text", "text": text},
    ]
    message = {"role": "assistant", "content": draw(st.sampled_from([text, parts]))}
    call = {
        "id": "1",
        "type": "function",
        "function": make_function(),
        "note": make_marker("hidden"),
    }
    message |= draw_subset(draw, {"tool_calls": [call], "function_call": make_function()})
    message |= draw_subset(
        draw, {"refusal": make_marker("refusal"), "audio": {"transcript": make_marker("hidden")}}
    )
    message |= draw_subset(
        draw, {name: make_marker("hidden") for name in ("reasoning_content", "novel")}
    )
    message |= draw_subset(draw, {"reasoning_details": [{"text": make_marker("hidden")}]})
    finish = draw(st.sampled_from(["stop", "stop", "length", "content_filter", None]))
    optional_fields = draw_subset(
        draw, {"logprobs": {"content": make_logprobs()}, "text": make_marker("hidden")}
    )
    return {"message": message, "finish_reason": finish} | optional_fields


@st.composite
def output_items(draw):
    text = {"type": "output_text", "text": draw_content(draw), "logprobs": make_logprobs()}
    refusal, hidden = (
        {"type": "refusal", "refusal": make_marker("refusal")},
        [{"text": make_marker("hidden")}],
    )
    options = [
        {"type": "message", "content": [text], "novel": make_marker("hidden")},
        {"type": "message", "content": [text, refusal]},
        {"type": "reasoning", "summary": hidden, "content": hidden},
        {"type": "function_call"} | make_function(),
        {"type": "mcp_call", "output": make_marker("hidden")},
        {"type": "novel", "text": make_marker("hidden")},
    ]
    return options[draw(st.sampled_from([0, 0, 0, 1, 2, 3, 4, 5]))]


@st.composite
def upstream_responses(draw):
    """A route, and the upstream's status, body and headers for it."""
    is_chat, body = draw(st.booleans()), draw_subset(draw, {"output_text": make_marker("hidden")})
    if is_chat:
        body["choices"] = [
            draw(chat_choices()) for _ in range(draw(st.sampled_from([1, 1, 1, 2, 0])))
        ]
    else:
        body["output"] = draw(st.lists(output_items(), max_size=3))
        body["status"] = draw(st.sampled_from(["completed", "completed", "incomplete", "failed"]))
    route = "chat/completions" if is_chat else "responses"
    if not draw(st.booleans()):
        return route, (200, body, {})
    events = build_chat_events(body) if is_chat else build_response_events(body)
    events.insert(0, {"type": "response.output_text.delta", "delta": make_marker("hidden")})
    events = events[: len(events) - draw(st.sampled_from([0, 0, 0, 1, 2]))]
    return route, (200, format_event_stream(events), {"Content-Type": "text/event-stream"})


class StubEngine:
    """Returns `cause` for any reply. If the reply has tool calls, it checks only those."""

    def __init__(self, cause):
        self.cause, self.checked_markers = cause, set()

    async def __call__(self, record, plan, relayed, model):
        answer = Source.from_reply(await relayed.reply, "answer")
        self.checked_markers = set(
            MARKER_PATTERN.findall(json.dumps(answer.data) if answer.data else answer.prose)
        )
        location_fields = dict.fromkeys(["start", "end", "path", "evidence"])
        claims = [CheckedClaim(text=answer.text, risk=0, status="supported", **location_fields)]
        claims = [] if self.cause == "declined" else claims
        generated_fields = {"answer": answer.value, "samples": [make_marker("hidden")]}
        if not VERDICT_BY_CAUSE[self.cause]:
            return Outcome(record, {}, generated_fields, error=make_marker("hidden"))
        decision = Decision(
            0.5, VERDICT_BY_CAUSE[self.cause], self.cause, answer.text, claims=claims
        )
        meanings = [Meaning(text=make_marker("hidden"), share=1)]
        return Outcome(
            record, {"answer_type": "text"}, generated_fields, meanings=meanings, decision=decision
        )


@pytest.mark.parametrize("gate_tools", [False, True])
def test_no_unchecked_text_passes_the_gate(endpoint, gate_tools):
    passed_kinds = set()

    @settings(max_examples=400)
    @given(upstream_responses(), st.sampled_from(list(VERDICT_BY_CAUSE)))
    def check_response(route_and_response, cause):
        route, response = route_and_response
        endpoint.canned, service.assess = (lambda _: response), (engine := StubEngine(cause))
        request = {"model": "mock", "messages" if "chat" in route else "input": MESSAGES}
        status, headers, text = fetch(f"{url}/v1/{route}", request)
        assert status in (200, 502)
        for marker in MARKER_PATTERN.findall(f"{headers}{text}"):
            passed_kinds.add(kind := marker[4:].rstrip("0123456789"))
            is_approved = cause == "supported" or (cause == "declined" and kind != "call")
            is_exempt = is_approved if kind == "refusal" else kind == "call" and not gate_tools
            assert is_exempt or (marker in engine.checked_markers and is_approved), text

    with run_fake_service({"base_url": endpoint.url}, gate=True, gate_tools=gate_tools) as (
        url,
        service,
    ):
        check_response()
    assert passed_kinds >= {"text", "call", "refusal"}

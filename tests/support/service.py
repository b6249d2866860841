"""The real service in a thread of the test process, and the openai client for it."""

import asyncio
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from unittest.mock import patch

import openai

from eigendoubt import Doubt
from eigendoubt.models import registry
from eigendoubt.service.policy import Policy
from eigendoubt.service.server import create_listener, create_server, serve_requests
from eigendoubt.service.shared_state import Service
from eigendoubt.service.unnamed import with_model

from . import fakes
from .endpoint import get_last_message_text
from .programs import fetch, wait_until

MESSAGES = [
    {"role": "system", "content": "Reply with one short sentence and nothing else."},
    {"role": "user", "content": "Capital of France?"},
]
API_MODES = [(api, stream) for api in ("chat", "responses") for stream in (False, True)]
BYPASS_HEADERS = {"X-Eigendoubt": "off"}


def make_tool_choice(city, text=None):
    """Return a completion choice that calls the `weather` tool."""
    function = {"name": "weather", "arguments": json.dumps({"city": city})}
    calls = [{"id": "1", "type": "function", "function": function}]
    message = {"role": "assistant", "content": text, "tool_calls": calls}
    return {"message": message, "finish_reason": "tool_calls"}


def get_arguments(choice):
    return choice["message"]["tool_calls"][0]["function"]["arguments"]


TOOL_CALL = make_tool_choice("Paris")


def is_client_request(request):
    """`call_api` uses temperature 0, which no sample request does."""
    return request.get("temperature") == 0


def set_replies(endpoint, answer, sample=None):
    """Reply to the client with `answer`, and to sample requests with `sample` or distinct texts."""
    endpoint.reply = lambda request, number: (
        answer if is_client_request(request) else f"town{number}x" if sample is None else sample
    )


def reply_ambiguously(request, number):
    """An endpoint's reply function for a question with two clarifications that disagree."""
    if "numbered list" in request["messages"][0]["content"]:
        return "1. When was the <b>novel</b> out?\n2. When was the film out?"
    is_novel = "novel" in get_last_message_text(request) or (
        "film" not in get_last_message_text(request) and number % 2
    )
    return "1965" if is_novel else "1984"


@contextmanager
def run_service(options, **policy):
    """Yield the service's URL and the `Service`. `options` are keywords for `Doubt`."""
    with (
        Doubt(**{"embedder": fakes.Embedder()} | with_model(options)) as doubt,
        create_listener("127.0.0.1", 0) as listener,
    ):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        service = Service(doubt.engine, Policy(**policy))
        server = create_server(service, None)
        coroutine = serve_requests(service, server, listener)
        thread = threading.Thread(target=asyncio.run, args=[coroutine])
        thread.start()
        try:
            wait_until(lambda: service.is_ready or not thread.is_alive())
            yield url, service
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def run_fake_service(options, checker=None, **policy):
    """`run_service` with fake encoders, also in fixtures that outlive `fake_checker`."""
    with (
        patch.object(registry, "TrainedChecker", lambda *_: checker or fakes.Checker()),
        run_service({"nli": fakes.Entailer()} | options, **policy) as url_and_service,
    ):
        yield url_and_service


@cache
def get_client(url, key="unused"):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)


def fetch_json(url, body=None):
    status, _, text = fetch(url, body)
    assert status == 200, text
    return json.loads(text)


def wait_for_result(url, result_id):
    wait_until(lambda: fetch(f"{url}/v1/results/{result_id}")[0] != 202)
    return fetch_json(f"{url}/v1/results/{result_id}")


@dataclass
class ApiReply:
    text: str
    refusal: str
    call_arguments: list
    result: dict | None
    headers: dict
    raw_json: str  # An array of the response body, or of all the stream's events.

    @property
    def result_id(self):
        return self.headers["x-eigendoubt-id"]


def call_api(url, api="chat", stream=False, key="unused", messages=MESSAGES, **options):
    """Make one call with the openai client, and return an API-independent `ApiReply`."""
    options = {"model": "mock", "temperature": 0, "stream": stream} | options
    client = get_client(url, key)
    if api == "chat":
        response = client.chat.completions.with_raw_response.create(messages=messages, **options)
    else:
        if "max_tokens" in options:
            options["max_output_tokens"] = options.pop("max_tokens")
        response = client.responses.with_raw_response.create(input=messages, **options)
    parsed_events = response.parse() if stream else [response.parse()]
    events = [event.to_dict(warnings=False) for event in parsed_events]
    assert not any('"eigendoubt"' in json.dumps(event) for event in events[:-1])
    result = events[-1].get("response", events[-1]).get("eigendoubt")
    parse_events = _parse_chat_events if api == "chat" else _parse_response_events
    return ApiReply(*parse_events(events), result, response.headers, json.dumps(events))


def _parse_chat_events(events):
    choices = [choice for event in events for choice in event["choices"]]
    deltas = [choice.get("message") or choice["delta"] for choice in choices]
    arguments = {}
    for delta in deltas:
        for position, call in enumerate(delta.get("tool_calls") or ()):
            index = call.get("index", position)
            arguments[index] = arguments.get(index, "") + call["function"]["arguments"]
    text, refusal = (
        "".join(str(delta.get(name) or "") for delta in deltas) for name in ("content", "refusal")
    )
    return text, refusal, list(arguments.values())


def _parse_response_events(events):
    items = events[-1].get("response", events[-1])["output"]
    parts = [part for item in items if item["type"] == "message" for part in item["content"]]
    text, refusal = ("".join(part.get(name, "") for part in parts) for name in ("text", "refusal"))
    if "response" in events[-1]:
        deltas = (event for event in events if event["type"] == "response.output_text.delta")
        assert "".join(event["delta"] for event in deltas) == text
    return text, refusal, [item["arguments"] for item in items if item["type"] == "function_call"]

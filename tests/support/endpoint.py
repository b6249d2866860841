"""A mock OpenAI-compatible server that reproduces the faults of real ones."""

import asyncio
import json
import random
import threading
from itertools import count

from aiohttp import web

# A status, a body and headers.
FAILURES = {
    "429": (429, {"error": {"message": "slow down", "type": "rate_limit"}}, {"Retry-After": "0"}),
    "429-gemini": (429, [{"error": {"message": "wait", "details": [{"retryDelay": "0s"}]}}], {}),
    "500-html": (500, "<html>Bad day</html>", {}),
    "503-loading": (503, {"error": {"code": 503, "message": "Loading model"}}, {}),
    "529": (529, {"error": "overloaded"}, {"retry-after-ms": "5"}),
    "old-vllm": (500, {"object": "error", "message": "engine died", "code": 500}, {}),
    "error-under-200": (200, {"error": {"code": 502, "message": "provider down"}}, {}),
    "no-choices": (200, {"id": "x"}, {}),
    "not-json": (200, "{truncated", {}),
}
INVALID_CHOICES = {
    "null": {"message": {"content": None}},
    "finish-error": {"message": {"content": "Par"}, "finish_reason": "error"},
    "finish-abort": {"message": {"content": "Par"}, "finish_reason": "abort"},
    "all-reasoning": {"message": {"content": "", "reasoning": "Hm"}, "finish_reason": "length"},
    "open-think": {"message": {"content": "<think>Hm"}, "finish_reason": "length"},
}
CALL = {"name": "search", "arguments": "{}"}
REFUSAL_AND_CALL_CHOICES = {
    "refusal": {"message": {"content": None, "refusal": "No."}},
    "refusal-part": {"message": {"content": [{"type": "refusal", "refusal": "No."}]}},
    "filtered": {"message": {"content": "Par"}, "finish_reason": "content_filter"},
    "tool-call": {"message": {"tool_calls": [{"type": "function", "function": CALL}]}},
    "function-call": {"message": {"content": None, "function_call": CALL}},
}
# A mode, the field that it rejects, the status and the error.
REJECTIONS = {
    "forbids-logprobs": ("logprobs", 403, {"message": "You are not allowed to request logprobs"}),
    "no-host": ("logprobs", 404, {"message": "No endpoints can handle the requested parameters"}),
    "host-rejects": (
        "top_p",
        400,
        {"message": "Provider returned error", "metadata": {"raw": "top_p is not supported"}},
    ),
    "n-gives-500": ("n", 500, {"message": "Only one completion choice is allowed"}),
    "n-crashes": ("n", 500, {"message": "Internal error"}),
    "rejects-seed": ("seed", 400, {"message": 'Unknown name "seed": Cannot find field.'}),
    "rejects-user": ("user", 422, {"message": "Extra inputs are not permitted"}),
}
PER_MINUTE_QUOTA_ERROR = (
    429,
    {"error": {"message": "Allocated quota exceeded", "code": "insufficient_quota"}},
    {},
)
HEADERS = {"x-request-id": "req_7", "x-ratelimit-remaining-tokens": "99", "Set-Cookie": "a=b"}
RANDOM_FAULTS = [*FAILURES, *INVALID_CHOICES, "hang-up", "fewer"]


class Endpoint:
    """`reply(request, number)` returns a choice's text. By default, it includes the question."""

    def __init__(self):
        self.reset()
        self._numbers = count()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.url = self._run_on_loop(self._start())

    def reset(self):
        self.modes, self.requests, self.headers, self.script = set(), [], [], []
        self.failure_rate = self.delay = self.in_flight = self.max_in_flight = 0
        self.reply = lambda request, number: f"{get_last_message_text(request)} draw {number}"
        self.reasoning = lambda request: 0  # The hidden reasoning tokens of each choice.
        self.canned = lambda request: None  # A (status, body, headers) that overrides `script`.
        self.other_requests = []  # The (method, path, body) of each request to another route.
        self.tokens = 0
        self.extra_fields = {}  # Added to the top level of each response.
        self.event_interval = 0  # Seconds before each event of a stream.
        self.billed_tokens = self.truncated_count = 0
        self._rng, self._response_cache = random.Random(0), {}

    def _run_on_loop(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_post("/v1/chat/completions", self._handle_completion)
        app.router.add_get("/v1/models", self._handle_models)
        app.router.add_post("/v1/responses", self._handle_completion)
        app.router.add_route("*", "/{path:.*}", self._handle_other_route)
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    def close(self):
        self._run_on_loop(self._runner.cleanup())

    async def _handle_models(self, _):
        if "no-model-list" in self.modes:
            return web.json_response({"error": {"message": "Invalid bearer token"}}, status=401)
        if "bare-model-list" in self.modes:
            return web.json_response([{"id": "first"}, {"id": "second"}])
        return web.json_response({"object": "list", "data": [{"id": "mock", "object": "model"}]})

    async def _handle_other_route(self, http):
        self.other_requests.append((http.method, http.path_qs, await http.read()))
        self.headers.append(dict(http.headers))
        body = {"data": [{"index": 0, "embedding": [0.5]}], "choices": [{"text": "Unjudged"}]}
        return web.json_response(body, headers=HEADERS)

    async def _handle_completion(self, http):
        request = sent = await http.json()
        self.requests.append(request)
        if responses := http.path.endswith("/responses"):
            input_value = request.get("input") or ""
            turns = [{"content": input_value}] if isinstance(input_value, str) else input_value
            request = request | {"messages": [{"content": ""} | turn for turn in turns]}
        self.headers.append(dict(http.headers))
        self.in_flight += 1
        self.max_in_flight = max(self.max_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self.delay)
        finally:
            self.in_flight = max(0, self.in_flight - 1)
        fault = self.script.pop(0) if self.script else None
        if self._rng.random() < self.failure_rate:
            fault = self._rng.choice(RANDOM_FAULTS)
        if "requires-api-key" in self.modes and "api-key" not in http.headers:
            fault = 401, {"error": {"message": "Access denied: no subscription key"}}, {}
        elif responses and (
            unknown := {"n", "seed", "logprobs", "max_tokens", "messages"} & {*sent}
        ):
            fault = 400, {"error": {"message": f"Unknown parameter: {min(unknown)}"}}, {}
        elif not request.get("messages"):
            fault = 400, {"error": {"message": "messages: Field required"}}, {}
        fault = self.canned(request) or fault
        if fault == "hang-up":
            http.transport.close()
        failure = (
            fault
            if isinstance(fault, tuple)
            else FAILURES.get(fault) or self._find_rejection(request)
        )
        if failure:
            status, body, headers = failure
            text = body if isinstance(body, str) else json.dumps(body)
            return web.Response(status=status, text=text, headers=headers)
        body = self._build_completion(request, fault)
        if "cached" in self.modes:
            body = self._response_cache.setdefault(json.dumps(request), body)
        if "cached-by-prompt" in self.modes:
            body = self._response_cache.setdefault(get_last_message_text(request), body)
        if "new-ids" in self.modes:
            body = body | {"id": f"chatcmpl-{next(self._numbers)}"}
        self.tokens += body["usage"]["total_tokens"]
        body = (_convert_to_response(body) if responses else body) | self.extra_fields
        if not request.get("stream"):
            return web.json_response(body, headers=HEADERS)
        events = build_response_events(body) if responses else build_chat_events(body)
        text = format_event_stream(
            events[:-1] if fault == "breaks-off" else events, done=not responses
        )
        body = self._delay_events(text) if self.event_interval else text.encode()
        return web.Response(body=body, content_type="text/event-stream", headers=HEADERS)

    async def _delay_events(self, text):
        for event in text.split("\r\n\r\n"):
            await asyncio.sleep(self.event_interval)
            yield f"{event}\r\n\r\n".encode()

    def _find_rejection(self, request):
        for mode, (name, status, error) in REJECTIONS.items():
            if mode in self.modes and name in request:
                return status, {"error": error}, {}
        if "small-window" in self.modes and _get_token_limit(request) > 3000:
            return 400, {"error": {"message": "The maximum context length is 3000 tokens"}}, {}
        if "rejects-n" in self.modes and request.get("n", 1) > 1:
            return 400, [{"error": {"message": "Multiple candidates is not enabled"}}], {}
        for name in ("max_tokens", "temperature", "top_p", "logprobs"):
            if "reasoning-model" in self.modes and name in request:
                use = " Use 'max_completion_tokens' instead." if name == "max_tokens" else ""
                return 400, {"error": {"message": f"Unsupported.{use}", "param": name}}, {}
        return None

    def _build_completion(self, request, fault):
        choice_count = 1 if "ignores-n" in self.modes else request.get("n", 1)
        choice_count = max(1, choice_count // 2) if fault == "fewer" else choice_count
        choices = [self._build_choice(request, index) for index in range(choice_count)]
        if "copies" in self.modes:
            choices = [choices[0] | {"index": index} for index in range(choice_count)]
        if fault in INVALID_CHOICES:
            choices[0] |= INVALID_CHOICES[fault]
        number = 7 if "one-id" in self.modes else next(self._numbers)
        prompt_tokens, completion_tokens = 10, 3 * choice_count
        if "counts-words" in self.modes:
            prompt_tokens = sum(len(str(turn["content"]).split()) for turn in request["messages"])
            completion_tokens = sum(len(str(c["message"].get("content")).split()) for c in choices)
        usage = {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
        }
        if hidden := min(self.reasoning(request), _get_token_limit(request)):
            usage["completion_tokens_details"] = {"reasoning_tokens": hidden * choice_count}
            usage["completion_tokens"] += hidden * choice_count
            usage["total_tokens"] += hidden * choice_count
            if (remaining := _get_token_limit(request) - hidden) < 3:
                self.truncated_count += 1
                truncated = {"message": {"content": "Pa"[:remaining]}, "finish_reason": "length"}
                choices = [choice | truncated for choice in choices]
        self.billed_tokens += usage["completion_tokens"]
        head = {"id": f"chatcmpl-{number}", "object": "chat.completion", "created": 1}
        return head | {"model": request.get("model"), "choices": choices, "usage": usage}

    def _build_choice(self, request, index):
        number = next(self._numbers)
        if "seed" in request and "ignores-seed" not in self.modes:
            number = request["seed"] + index
        is_probe = "absurd sentence" in get_last_message_text(request)
        text = f"A wild goose number {number} sings" if is_probe else self.reply(request, number)
        choice = {"index": index, "finish_reason": "stop"}
        if isinstance(text, dict):
            return choice | text
        if request.get("logprobs") and "ignores-logprobs" not in self.modes:
            values = [-0.25, -9999.0 if "placeholder" in self.modes else -0.5]
            choice["logprobs"] = {"content": [{"token": "x", "logprob": v} for v in values]}
            if "together" in self.modes:
                choice |= {"logprobs": {"token_logprobs": values}, "finish_reason": "eos"}
        if "parts" in self.modes:
            thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
            text = [thought, {"type": "text", "text": text}]
        return choice | {"message": {"role": "assistant", "content": text}}


def get_last_message_text(request):
    return str(request["messages"][-1]["content"])


def _get_token_limit(request):
    names = ("max_output_tokens", "max_completion_tokens", "max_tokens")
    return next(filter(None, map(request.get, names)), 10**6)


def format_event_stream(events, done=True):
    lines = [*map(json.dumps, events), *["[DONE]"] * done]
    return ": keep-alive\r\n\r\n" + "".join(f"data: {line}\r\n\r\n" for line in lines)


def build_chat_events(body):
    """Return the stream chunks of a completion, with each text and argument split in two."""
    head, parts = body | {"object": "chat.completion.chunk", "usage": None}, []
    for index, choice in enumerate(body["choices"]):
        message = dict(choice["message"])
        text, calls = message.get("content") or "", message.pop("tool_calls", ())
        offset = 1 if isinstance(text, list) else 2
        deltas = [message | {"content": text[:offset]}, {"content": text[offset:]}]
        for call_index, call in enumerate(calls):
            arguments = call["function"]["arguments"]
            initial = call | {"function": call["function"] | {"arguments": arguments[:2]}}
            pieces = initial, {"function": {"arguments": arguments[2:]}}
            deltas += [{"tool_calls": [piece | {"index": call_index}]} for piece in pieces]
        rest = {name: value for name, value in choice.items() if name != "message"}
        parts += [{"index": index, "delta": delta} for delta in deltas]
        parts.append(rest | {"index": index, "delta": {}})
    return [head | {"choices": [part]} for part in parts]


def _convert_to_response(body):
    """Return a completion's first choice in the format of the Responses API."""
    [choice, *_], usage = body["choices"], body["usage"]
    message = choice["message"]
    parts = [{"type": "output_text", "text": message.get("content"), "annotations": []}]
    parts += [{"type": "refusal", "refusal": message.get("refusal")}]
    parts = [part for part in parts if part.get("text") or part.get("refusal")]
    message_item = {"type": "message", "id": "msg_1", "role": "assistant", "content": parts}
    output = [message_item] if parts else []
    for call in message.get("tool_calls", ()):
        output.append({"type": "function_call", "id": "fc_1", "call_id": "1"} | call["function"])
    is_truncated = choice["finish_reason"] == "length"
    return {
        "id": body["id"].replace("chatcmpl-", "resp_"),
        "object": "response",
        "created_at": 1,
        "model": body["model"],
        "status": "incomplete" if is_truncated else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if is_truncated else None,
        "error": None,
        "output": output,
        "usage": {
            "input_tokens": usage["prompt_tokens"],
            "output_tokens": usage["completion_tokens"],
            "output_tokens_details": usage.get("completion_tokens_details"),
            "total_tokens": usage["total_tokens"],
        },
    }


def build_response_events(body):
    initial = body | {"status": "in_progress", "output": []}
    events = [{"type": "response.created", "response": initial}]
    for index, item in enumerate(body["output"]):
        location = {"output_index": index, "item_id": item.get("id")}
        parts = item["content"] if item["type"] == "message" else []
        empty = item | {"content": []} if parts else item
        events.append(location | {"type": "response.output_item.added", "item": empty})
        for number, part in enumerate(parts):
            part_location = location | {"content_index": number}
            field = "refusal" if "refusal" in part else "text"
            added = {"type": "response.content_part.added", "part": part | {field: ""}}
            delta = {"type": f"response.{part['type']}.delta", "delta": part[field], "logprobs": []}
            events += [part_location | added, part_location | delta]
        events.append(location | {"type": "response.output_item.done", "item": item})
    events.append({"type": f"response.{body['status']}", "response": body})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]

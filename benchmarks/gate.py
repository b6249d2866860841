"""Benchmark the proxy's token overhead, added latency and throughput.

Usage: python -m benchmarks.gate tokens | shadow | throughput DATA [RECORD_COUNT]
"""

import asyncio
from pathlib import Path
from statistics import median, quantiles

import aiohttp

from benchmarks.common import COMMAND, WARMUP_RECORD, create_parser
from benchmarks.load import CHAT_REQUEST, measure_relative_throughput, time_post
from tests.support.endpoint import Endpoint
from tests.support.programs import fetch, run_server
from tests.support.service import call_api, run_service, set_replies
from training.reporting import print_table
from training.splits import load_recorded_rows

FACT = "Returns are accepted for 30 days."
# The test server counts a word as a token.
SYSTEM_PROMPT = " ".join([FACT, *(f"Item {index} is stocked." for index in range(497))])
MESSAGES = [
    {"role": "system", "content": SYSTEM_PROMPT},
    {"role": "user", "content": "How long are returns accepted for?"},
]
BYPASS_OPTIONS = {"extra_headers": {"X-Eigendoubt": "off"}}
# A row's label, the service's policy, the call's options, and the upstream's reply.
CASES = [
    ("Chat, where the samples agree", {}, {}, FACT),
    ("Responses, which has no `n`", {}, {"api": "responses"}, FACT),
    ("`--grounded`", {"grounded": True}, {}, FACT),
    ("Not judged: `X-Eigendoubt: off`", {}, BYPASS_OPTIONS, FACT),
    ("Not judged: several choices", {}, {"n": 2}, FACT),
    ("Not judged: a conversation", {}, {"api": "responses", "conversation": "c"}, FACT),
    ("Not judged: the reply turns out empty", {}, {}, ""),
    ("The same, with `--shadow`", {"shadow": True}, {}, ""),
]
REPEAT_COUNT = 25  # Enough to include the periodic duplicate detection.


def benchmark_tokens() -> None:
    endpoint, lines = Endpoint(), []
    endpoint.modes, endpoint.delay = {"counts-words"}, 0.05

    def count_tokens(url: str, options: dict) -> int:
        before = endpoint.tokens
        for _ in range(REPEAT_COUNT):
            call_api(url, messages=MESSAGES, **options)
        return endpoint.tokens - before

    for label, policy, options, reply in CASES:
        set_replies(endpoint, reply, FACT)
        with run_service({"base_url": endpoint.url}, **policy) as (url, _):
            ratio = count_tokens(url, options) / count_tokens(
                endpoint.url.removesuffix("/v1"), options
            )
        lines.append([label, f"{ratio:.2f}x"])
    print_table(["Call", "Tokens, against a plain call"], lines)


async def benchmark_shadow() -> None:
    """Direct and proxied calls alternate, so the previous reply is assessed during both."""
    endpoint = Endpoint()
    endpoint.delay, endpoint.reply = 0.02, lambda _, index: "Paris" if index % 5 else "Lyon"
    with run_server([*COMMAND, "serve", "--base-url", endpoint.url, "--shadow"]) as (url, _):
        async with aiohttp.ClientSession() as session:
            routes = [f"{base}/chat/completions" for base in (endpoint.url, f"{url}/v1")]
            pairs = [
                [await time_post(session, route, CHAT_REQUEST) for route in routes]
                for _ in range(200)
            ]
        counts = [
            line for line in fetch(f"{url}/metrics")[2].split("\n") if "verdicts_total{" in line
        ]
    added_milliseconds = [1000 * (proxied - direct) for direct, proxied in pairs]
    p50, p90 = median(added_milliseconds), quantiles(added_milliseconds, n=10)[-1]
    summary = f"{p50:.1f} ms; 90th percentile {p90:.1f} ms"
    print_table(["Measure", "Result"], [["Added wait with `--shadow`, median", summary]])
    print(*counts, sep="\n")


async def benchmark_throughput(data_directory: Path, record_count: int) -> None:
    rows = load_recorded_rows(data_directory, "smollm2-triviaqa")[:record_count]
    with run_server([*COMMAND, "serve", "--base-url", Endpoint().url]) as (url, _):
        fetch(f"{url}/v1/score", {"records": [WARMUP_RECORD]})
        ratio = await measure_relative_throughput(url, rows, "risk")
    label = "16 clients on `/v1/score`: share of the command's throughput"
    print_table(["Measure", "Result"], [[label, f"{ratio:.0%}"]])


def main() -> None:
    parser = create_parser(__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("tokens")
    parts.add_parser("shadow")
    throughput_parser = parts.add_parser("throughput")
    throughput_parser.add_argument("data", type=Path)
    throughput_parser.add_argument("record_count", nargs="?", type=int, default=32)
    arguments = parser.parse_args()
    if arguments.part == "tokens":
        benchmark_tokens()
    elif arguments.part == "shadow":
        asyncio.run(benchmark_shadow())
    else:
        asyncio.run(benchmark_throughput(arguments.data, arguments.record_count))


if __name__ == "__main__":
    main()

"""The bounds that `--dry-run` prints, compared with real runs."""

import re

import pytest

from eigendoubt.decision import stopping_rule
from eigendoubt.jobs.dry_run import estimate_requests
from eigendoubt.pipeline import ModelSession

TOWNS = "Oslo Rome Lima Bern Kyiv Riga Baku Doha Suva Apia".split()
RECORDS = [
    {"question": "Which town has the old mill?"},
    {"question": "Where is it?", "context": "A mill stands idle near us."},
    {"question": "Where is the mill?", "passages": ["A mill was built.", "It has two wheels."]},
    {"question": "Which town?", "answer": "It is in Oslo. The mill there has two wheels."},
]


def generate_worst_case_reply(request, index):
    """Return distinct samples, the maximum number of clarifications, and no supported claim."""
    prompt = request["messages"][-1]["content"]
    if request["model"] == "checker":
        return "\n".join(f"{n}: unsupported" for n in re.findall(r"^(\d+)\. ", prompt, re.M))
    if request["model"] == "clarifier":
        question = prompt.splitlines()[-1]
        return "".join(f"- {question} In {town}?\n" for town in TOWNS) + "Ambiguity: 99%"
    if not request["temperature"]:
        return "The mill stands near the town."
    if request["temperature"] == 0.5:  # A clarified sample.
        return f"The mill stands near the town of {TOWNS[index % 10]}."
    return f"People say {''.join(TOWNS[int(digit)][:2] for digit in str(index))} somewhere"


def estimate_record(doubt, methods, record):
    return estimate_requests(doubt.engine, doubt.engine.make_plan(methods), [record])


@pytest.fixture(autouse=True)
def force_every_round(monkeypatch):
    async def run_probe(self, text, can_generate):
        return 3.0

    monkeypatch.setattr(ModelSession, "run_probe", run_probe)
    monkeypatch.setattr(stopping_rule, "compute_uncalibrated_risk", lambda table: 0.3)


@pytest.mark.parametrize("record", RECORDS)
@pytest.mark.parametrize(
    ("roles", "methods"),
    [
        ([], "risk"),
        (["verifier"], "risk"),
        (["verifier", "checker"], "risk"),
        (["clarifier"], "aleatoric,snne"),
        (["clarifier", "verifier", "checker"], "risk,ambiguity"),
    ],
)
def test_a_worst_case_run_reaches_the_maximum(make_remote_doubt, endpoint, record, roles, methods):
    endpoint.reply = generate_worst_case_reply
    urls = {f"{role}_base_url": endpoint.url for role in roles}
    doubt = make_remote_doubt(**{role: role for role in roles}, **urls)
    counts = estimate_record(doubt, methods, record)
    assert not endpoint.requests
    doubt.ask(**record, methods=methods)
    retry_count = 2 * ("clarifier" in roles)
    assert counts.minimum <= len(endpoint.requests) == counts.maximum - retry_count


def test_a_split_request_is_counted_and_a_cached_one_is_not(make_remote_doubt, endpoint):
    doubt = make_remote_doubt(samples=131, cache=True)
    before = estimate_record(doubt, "snne", "Q?")
    doubt.ask("Q?", methods="snne")
    after = estimate_record(doubt, "snne", "Q?")
    assert (before.minimum, before.maximum, after.maximum) == (len(endpoint.requests), 5, 0)


def test_cached_clarifications_and_checks_are_not_counted(make_remote_doubt, endpoint):
    endpoint.reply = generate_worst_case_reply
    urls = {"checker_base_url": endpoint.url, "clarifier_base_url": endpoint.url}
    doubt = make_remote_doubt(checker="checker", clarifier="clarifier", cache=True, **urls)
    doubt.ask(**RECORDS[0], methods="risk,aleatoric")
    assert estimate_record(doubt, "risk,aleatoric", RECORDS[0]).maximum == 0


def test_the_votes_of_p_true_count_only_towards_the_maximum(make_remote_doubt):
    counts = estimate_record(make_remote_doubt(), "p_true", {"question": "Q?", "answer": "Oslo"})
    assert (counts.minimum, counts.maximum) == (1, 2)


@pytest.mark.parametrize("record", [{"answer": "Oslo"}, {"question": "Q?", "samples": ["Oslo"]}])
def test_an_invalid_record_is_reported_as_unusable(make_remote_doubt, record):
    assert "(1 unusable): 0 requests" in str(estimate_record(make_remote_doubt(), "risk", record))

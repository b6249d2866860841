"""Each keyword of `Doubt` and `ask` is applied or rejected, and never ignored."""

import asyncio
import inspect
from dataclasses import fields

import pytest

from eigendoubt import Doubt, DoubtError, Settings


@pytest.mark.parametrize(
    ("keywords", "expected_message"),
    [
        ({"temperature": 0.2}, r"Doubt\(temperature="),
        ({"temprature": 0.2}, r"Doubt\(temperature="),
        ({"samples": 5}, r"Doubt\(samples="),
        ({"cache": True}, r"Doubt\(cache="),
        ({"anwser": "Oslo"}, "Did you mean 'answer'"),
        ({"response": "Oslo"}, "Did you mean 'answer'"),
        ({"sample": ["Oslo", "Rome"]}, "Did you mean 'samples'"),
        ({"passage": "Oslo is."}, "Did you mean 'passages'"),
        ({"method": "dse"}, "Did you mean 'methods'"),
    ],
)
def test_a_setting_or_a_typo_is_rejected_before_any_request(
    make_remote_doubt, endpoint, keywords, expected_message
):
    with pytest.raises(DoubtError, match=expected_message):
        make_remote_doubt().ask("Q?", methods="snne", **keywords)
    assert not endpoint.requests


def test_a_records_fields_and_a_result_pass_through(make_doubt):
    custom_fields = {"id": 1, "question_id": 7, "team": "x", "references": ["a"], "contexts": ["a"]}
    first = make_doubt().ask("Q?", samples=["a", "b"], methods="snne", **custom_fields).to_dict()
    assert custom_fields.items() <= make_doubt().ask(**first, methods="snne").to_dict().items()


def test_passages_reach_the_prompt(make_remote_doubt, endpoint):
    doubt = make_remote_doubt()
    doubt.ask("Q?", passages=["Tin melts."], methods="snne")
    asyncio.run(doubt.aask("Q?", passages=["Tin melts."], methods="snne"))
    assert ["Tin melts." in str(request) for request in endpoint.requests] == [True] * 4


def test_each_setting_is_a_keyword_in_the_signature():
    parameters = inspect.signature(Doubt).parameters
    expected = {item.name for item in fields(Settings)} | {"cache", "calibration"}
    assert set(parameters) - {"unknown"} == expected
    with Doubt(top_k=7, top_p=None) as doubt:
        assert doubt.settings == Settings(top_k=7)
    assert all(parameters[name].kind is inspect.Parameter.KEYWORD_ONLY for name in expected)
    with pytest.raises(DoubtError, match="Did you mean 'base_url'"):
        Doubt(baseurl="x")


def test_a_logged_reply_is_assessed_and_excluded_from_the_prompt(make_remote_doubt, endpoint):
    turns = [{"role": "user", "content": "Capital?"}, {"role": "assistant", "content": "Lyon"}]
    assert make_remote_doubt().ask(messages=turns, methods="snne").answer == "Lyon"
    assert [(r["messages"], r["n"]) for r in endpoint.requests] == [(turns[:1], 10)]

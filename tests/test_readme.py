"""The README's first example, with the default models."""

import re
from pathlib import Path

README = (Path(__file__).parents[1] / "README.md").read_text("utf-8")


def test_the_first_example_gives_the_documented_verdict(default_model_doubt):
    question, output = re.search(r'eigendoubt ask "(.*?)".*?```text(.*?)```', README, re.S).groups()
    result = default_model_doubt.ask(question, methods="risk,ambiguity")
    assert re.search(r"Answer +(.*)", output)[1] in result.answer
    assert re.search(r"Verdict +(\w+)\s+(.*)", output).groups() == (result.verdict, result.reason)
    assert len({item["answer"] for item in result.clarifications}) > 1

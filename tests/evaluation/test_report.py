"""The HTML report, and its recommendation."""

import re

import numpy as np
import pytest
from support.fakes import labelled_records

from eigendoubt.evaluation import text_tables
from eigendoubt.evaluation.recommendation import choose_threshold
from eigendoubt.models import registry

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def write_report(make_doubt, fake_checker, monkeypatch, tmp_path):
    # The browser tests are marked `integration`, but do not need the trained checker.
    monkeypatch.setattr(registry, "TrainedChecker", lambda *_: fake_checker)

    def evaluate_and_write(rows, methods, **options):
        path = tmp_path / "report.html"
        make_doubt().evaluate(rows, methods, **options).report(path)
        return path

    return evaluate_and_write


def read_visible_text(path):
    return " ".join(re.sub(r"<[^>]*>", "", path.read_text("utf-8")).split())


def make_rows(*kinds):
    """Each of `kinds` is (record count, samples, correct)."""
    rows = [
        {"answer": samples[0], "samples": samples, "correct": correct}
        for count, samples, correct in kinds
        for _ in range(count)
    ]
    return [row | {"question": f"{MARKUP} Which city is {n}?"} for n, row in enumerate(rows)]


CONSISTENT, INCONSISTENT = ["Oslo"] * 3, ["Oslo", "Rome", "Lima"]
TYPICAL_KINDS = [
    (38, CONSISTENT, True),
    (2, CONSISTENT, False),
    (5, INCONSISTENT, True),
    (15, INCONSISTENT, False),
]


def test_the_threshold_is_the_highest_within_max_error():
    scores = np.arange(100) / 1000
    threshold = choose_threshold(scores, scores >= 0.045)
    assert (threshold.max_error, threshold.accepted_count, threshold.error_count) == (0.1, 50, 5)
    assert 0.049 <= threshold.value < 0.05
    assert choose_threshold(scores, scores >= 0.094).max_error == 0.05
    assert choose_threshold(scores, scores >= 0.015).max_error == 0.2  # 16 answers are too few.
    assert choose_threshold(scores, scores < 0.05) is None


def test_the_report_recommends_a_threshold_and_lists_only_accepted_errors(write_report):
    path = write_report(make_rows(*TYPICAL_KINDS), "dse")
    text = read_visible_text(path)
    assert "Answer when dse is at most 0.55 That answers 67% of the questions (40 of 60)" in text
    assert "with 2 wrong (5.0%)" in text
    assert "chosen on these same records" in text
    assert "eigendoubt calibrate FILE -o gate.json --max-error 0.1" in text
    assert "2 of the 17 wrong records would have passed" in text
    assert path.read_text("utf-8").count("<article>") == 2
    assert "reversed" not in text


def test_a_tie_has_no_winner(write_report):
    text = read_visible_text(write_report(make_rows(*TYPICAL_KINDS), "dse,risk"))
    assert "There is no winner" in text
    assert "Answer when risk" in text
    assert "best" not in text


@pytest.mark.parametrize(
    ("methods", "labels"),
    [
        ("dse,perplexity", ["Against the best", "best"]),
        ("dse,nss", ["Against the first", ""]),
        ("dse", ["Against the first", ""]),
    ],
)
def test_the_table_calls_only_a_clear_winner_best(make_doubt, methods, labels):
    rows = [row | {"answer_logprobs": [-1.0]} for row in make_rows(*TYPICAL_KINDS)]
    header, first, *_ = text_tables.build_ranking_table(make_doubt().evaluate(rows, methods))
    assert [header[2], first[2]] == labels


def test_a_clear_winner_is_named(write_report):
    rows = [row | {"answer_logprobs": [-1.0]} for row in make_rows(*TYPICAL_KINDS)]
    assert "dse ranks best" in read_visible_text(write_report(rows, "dse,perplexity"))


@pytest.mark.parametrize("is_inverted", [False, True])
def test_random_and_inverted_labels_get_no_threshold(write_report, is_inverted):
    balanced = [
        (10, samples, correct)
        for samples in (CONSISTENT, INCONSISTENT)
        for correct in (True, False)
    ]
    kinds = [(count, samples, not correct) for count, samples, correct in TYPICAL_KINDS]
    text = read_visible_text(
        write_report(make_rows(*kinds if is_inverted else balanced), "dse,snne")
    )
    assert "No method finds the wrong ones better than chance" in text
    assert ("The labels look reversed" in text) == is_inverted
    assert "calibrate" not in text
    assert "best" not in text


@pytest.mark.parametrize(
    ("error_spans", "expected_html"),
    [
        ([[10, 12]], "It lasts (<strong>90</strong>) days &amp; nights."),
        ([[3, 8], [14, 20]], "It <strong>lasts</strong> (90) <strong>days &amp;</strong> nights."),
        ([], "It lasts (90) days &amp; nights."),
    ],
)
def test_error_spans_are_marked_within_their_claim(
    make_doubt, write_report, error_spans, expected_html
):
    prefix, text = "The 🚲 is red. ", "It lasts (90) days & nights."
    results = [result.to_dict() for result in make_doubt().score(make_rows(*TYPICAL_KINDS), "dse")]
    claim = {
        "text": text,
        "start": len(prefix),
        "end": len(prefix + text),
        "path": None,
        "risk": 0.9,
        "status": "contradicted",
        "evidence": None,
        "error_spans": [[len(prefix) + offset for offset in span] for span in error_spans],
    }
    results[38] |= {"answer": prefix + text, "claims": [claim]}  # Wrong, with a low score.
    html = write_report(results, "dse").read_text("utf-8")
    assert f'{prefix}<mark class="contradicted">{expected_html}</mark></p>' in html


def test_errors_are_shown_whole_with_their_claims_marked(write_report, browser):
    stated, invented = "The 🚲 shop sells red bikes.", "The owner keeps nine goats."
    sample = f"{stated}\n" + "It is a very " + "very " * 100 + "old shop."
    # Only refusals have a higher risk than row 38, so the threshold lets that row through.
    rows = make_rows((38, CONSISTENT, True), (16, ["I don't know."] * 3, False))
    rows[38] |= {
        "answer": f"{stated}\n{invented}",
        "samples": [sample] * 3,
        "passages": [stated],
        "wrong_spans": [[len(stated) + 1, len(stated) + 1 + len(invented)]],
    }
    # The log-probabilities agree with the labels, except in row 38.
    for row in rows:
        row["answer_logprobs"] = [-0.1 if row["correct"] or row is rows[38] else -3.0]
    page = browser.new_page()
    page.goto(write_report(rows, "perplexity,risk").as_uri())
    article = page.locator("article", has_text="goats")
    assert article.locator(".text mark").all_inner_texts() == [invented]
    assert article.locator(".source").all_inner_texts() == [invented, stated, *[sample] * 3]
    assert "By sentence" in page.inner_text("body")


def test_the_report_works_offline_on_a_phone_and_escapes_markup(write_report, browser):
    rows = [row | {"question": MARKUP + row["question"]} for row in labelled_records(100)]
    page, requested_urls = browser.new_page(viewport={"width": 360, "height": 640}), []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(write_report(rows, "dse,risk", sweep=True).as_uri())
    scales = page.eval_on_selector_all("img", "all => all.map(i => i.width / i.naturalWidth)")
    assert len(scales) > 5
    assert all(0.85 < scale < 1.5 for scale in scales)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert MARKUP in page.inner_text("article")
    assert [url for url in requested_urls if not url.startswith("data:")] == [page.url]

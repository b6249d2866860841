"""The page in a browser, on a real server with fake models."""

import json

import pytest
from playwright.sync_api import expect, sync_playwright
from support.error_spans import ErrorSpanChecker
from support.programs import require_program
from support.service import reply_ambiguously, run_fake_service

from eigendoubt.service.middleware import RequestMiddleware

pytestmark = pytest.mark.integration
PHONE_VIEWPORT = {"width": 360, "height": 640}
CITIES = ["Oslo", "Oslo", "Rome", "Oslo", "Oslo"]


@pytest.fixture(scope="module")
def url(running_endpoint):
    options = {"model": "mock", "base_url": running_endpoint.url, "samples": 5}
    with run_fake_service(options, ErrorSpanChecker()) as (url, _):
        yield url


@pytest.fixture(scope="module")
def chromium():
    program = require_program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def page(url, endpoint, chromium):
    """The page in a phone's viewport. It must not throw, violate its CSP, or overflow."""
    page, errors = chromium.new_page(viewport=PHONE_VIEWPORT), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on(
        "console",
        lambda message: "Content Security" in message.text and errors.append(message.text),
    )
    page.on("request", lambda request: request.url.startswith(url) or errors.append(request.url))
    page.add_init_script("delete Map.groupBy; delete Object.groupBy")
    page.goto(url)
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]
    page.close()
    assert not errors


def get_selector(field_name):
    return "#answer-input" if field_name == "answer" else f"#{field_name}"


def fill_form(page, question="Which city?", **fields):
    page.fill("#question", question)
    page.evaluate("document.getElementById('paste').open = true")
    for name, text in fields.items():
        page.fill(get_selector(name), text)


def wait_for_response(page):
    page.wait_for_selector("#result:visible, #error:visible")


def submit_form(page, *question, **fields):
    fill_form(page, *question, **fields)
    page.click("#submit")
    wait_for_response(page)


def test_pasted_samples_are_split_at_their_separators(page):
    two_lines = [f"{city}.\nIt is a port." for city in CITIES]
    steps = ["1. Add.\n2. Halve."] * 2
    paragraphs = ["One.\n\nTwo.", "Three."]
    for text, samples in [
        ("\n".join(CITIES), CITIES),
        ("\n\n".join(two_lines), two_lines),
        ("\n".join(f"{n}. {text}" for n, text in enumerate(two_lines, 1)), two_lines),
        ("\n".join(f"- {city}" for city in CITIES), CITIES),
        ("\n\n".join(steps), steps),
        ("\n---\n".join(paragraphs), paragraphs),
        (json.dumps(paragraphs), paragraphs),
    ]:
        fill_form(page, samples=text)
        expect(page.locator("#samples-count")).to_have_text(f"Read as {len(samples)} samples.")
        with page.expect_request("**/v1/ask*") as request_info:
            page.click("#submit")
        assert request_info.value.post_data_json["samples"] == samples
        wait_for_response(page)


def test_collapsed_samples_are_assessed_and_their_counts_are_consistent(page, endpoint):
    fill_form(page, samples="\n".join(CITIES))
    page.click("summary")
    page.click("#submit")
    wait_for_response(page)
    expect(page.locator("summary")).to_contain_text("using 5 samples")
    expect(page.locator("#provenance")).to_contain_text("most typical pasted sample")
    expect(page.locator("#reason")).to_contain_text("4 of 5 samples")
    expect(page.locator("#meanings b")).to_have_text(["4 of 5", "1 of 5"])
    expect(page.locator("#scores dd")).to_contain_text(["not a probability", "Rényi", "Neumann"])
    assert not endpoint.requests


def test_marks_count_code_points_and_open_their_evidence(page):
    first, second = "The 🚲🚲 shop sells <i>red</i> bikes.", "The owner keeps nine goats."
    submit_form(
        page, "Tell me about the shop.", answer=f"{first} {second}", samples=f"{first}\n" * 3
    )
    expect(page.locator("#answer")).to_have_text(f"{first} {second}")
    expect(page.locator("#answer mark")).to_have_text([first, second])
    expect(page.locator("mark.unsupported[aria-expanded=true]")).to_have_text(second)
    page.locator("mark").first.press("Enter")
    expect(page.locator("#evidence blockquote")).to_contain_text("<i>red</i>")
    expect(page.locator("main i")).to_have_count(0)


def test_error_spans_are_highlighted_within_their_claim(page):
    answer = "The 🚲 shop is open. Returns are accepted for 90 days."
    submit_form(page, "What is the policy?", answer=answer, passages=answer.replace("90", "30"))
    expect(page.locator("#answer")).to_have_text(answer)
    expect(page.locator("#answer strong")).to_have_text(["90 days"])
    mark = page.locator("mark.contradicted")
    get_background = "node => getComputedStyle(node).backgroundColor"
    mark_background = mark.evaluate(get_background)
    span_background = mark.locator("strong").evaluate(get_background)
    assert span_background not in (mark_background, "rgba(0, 0, 0, 0)")


def test_a_miscited_answer_has_its_own_advice(page):
    submit_form(
        page, answer="Shipping is free [2].", passages="Shipping is free.\n\nWe sell bikes."
    )
    expect(page.locator("#verdict")).to_have_text("abstain")
    expect(page.locator("#advice")).to_contain_text("citation")


def test_a_doubtful_field_is_marked(page):
    submit_form(page, answer='{"a/b": [7], "size": 2}', samples='{"a/b": [7], "size": 3}\n' * 3)
    expect(page.locator("pre mark.contradicted")).to_have_text("2")
    expect(page.locator("pre mark")).to_have_text(["7", "2"])
    expect(page.locator("#evidence blockquote")).to_contain_text("3")


def test_a_tool_call_lists_its_fields(page):
    def make_call(city):
        function = {"name": "weather", "arguments": json.dumps({"city": city})}
        return {"role": "assistant", "tool_calls": [{"type": "function", "function": function}]}

    submit_form(page, samples=json.dumps([make_call(city) for city in CITIES]))
    expect(page.locator("#answer pre")).to_have_text('weather({"city": "Oslo"})')
    expect(page.locator("#answer mark")).to_contain_text(["Oslo"])


def test_the_example_buttons_submit_their_records(page, endpoint):
    page.click("text=A worked solution")
    wait_for_response(page)
    expect(page.locator("mark.contradicted")).to_contain_text("37")
    expect(page.locator("#evidence")).to_contain_text("39")
    assert not endpoint.requests
    page.click("text=A RAG answer")
    wait_for_response(page)
    expect(page.locator("#provenance")).to_contain_text("your answer, against your 2 passages")
    expect(page.locator("#answer mark")).to_have_count(3)


def test_abstain_shows_the_next_step_first(page):
    submit_form(
        page, answer="The city lies beside a wide and slow river. " * 60, samples="Oslo\nRome"
    )
    expect(page.locator("#verdict")).to_have_text("abstain")
    expect(page.locator("#next")).to_be_in_viewport()
    get_font_size = "node => parseFloat(getComputedStyle(node).fontSize)"
    assert page.locator("#advice").evaluate(get_font_size) > page.locator("#answer").evaluate(
        get_font_size
    )
    assert page.locator("#answer").bounding_box()["height"] < PHONE_VIEWPORT["height"] / 2


def test_keyboard_clarification_history_navigation_and_no_stale_verdict(page, endpoint):
    endpoint.reply = reply_ambiguously
    page.locator("#question:focus").wait_for()
    page.keyboard.type("When was Dune out?")
    page.keyboard.press("Enter")
    wait_for_response(page)
    expect(page.locator("#verdict")).to_have_text("clarify")
    expect(page.locator("#next")).to_contain_text("Pick the reading")
    expect(page.locator("#provenance")).to_contain_text("the service's model (mock")
    expect(page.locator("#graph circle")).to_have_count(2)
    expect(page.locator("#aleatoric")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#question")).to_have_value("When was the <b>novel</b> out?")
    wait_for_response(page)
    page.click("#back")
    expect(page.locator("#question")).to_have_value("When was Dune out?")
    expect(page.locator("#readings")).to_be_visible()
    expect(page.locator("#back")).to_be_hidden()
    page.fill("#question", "Something else?")
    expect(page.locator("#result")).to_be_hidden()


def test_a_reload_keeps_the_input(page):
    fields = {"question": "Q?", "answer": "A", "passages": "P", "samples": "a\nb"}
    fill_form(page, **fields)
    page.reload()
    for name, text in fields.items():
        expect(page.locator(get_selector(name))).to_have_value(text)


def test_errors_are_readable_and_in_the_viewport(page):
    error = page.locator("#error")
    for samples, sentence in [
        ("only one", "Paste at least two"),
        ("a\n" + "b" * 20_001, "Sample 2 is too long: shorten it to 20,000 characters."),
        ("a\n" * 201, "There are too many samples"),
    ]:
        submit_form(page, samples=samples)
        expect(error).to_contain_text(sentence)
        expect(error).to_be_in_viewport(ratio=1)
    page.context.set_offline(True)
    submit_form(page, samples="a\nb")
    expect(error).to_contain_text("The service cannot be reached")
    expect(error).to_be_in_viewport(ratio=1)


def test_an_invalid_key_is_distinguished_from_a_missing_key(page, monkeypatch):
    authorize_request = RequestMiddleware._authorize_request

    def authorize_with_key(middleware, *request):
        authorize_request(RequestMiddleware(middleware.app, "sesame", middleware.metrics), *request)

    monkeypatch.setattr(RequestMiddleware, "_authorize_request", authorize_with_key)
    page.reload()  # The page's own files need no key.
    submit_form(page, samples="Oslo\nOslo")
    expect(page.locator("#error")).to_contain_text("needs its key")
    submit_form(page, key="wrong")
    expect(page.locator("#error")).to_contain_text("That key is wrong")
    submit_form(page, key="sesame")
    expect(page.locator("#result")).to_be_visible()

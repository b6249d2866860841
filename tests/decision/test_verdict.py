"""What risk and the verdict must never be fooled by, and when they ask for more."""

from pathlib import Path

import pytest
from support import fakes
from support.programs import read_lines

from eigendoubt import Reply

BOILERPLATE = (
    "Thank you for your question. I have checked our records with care. {} "
    "Please let me know if you need anything else. Have a wonderful day."
)
KNOWN_MISSES = {
    "cases-2.jsonl": set(
        "skipped-text-5 skipped-text-10 question-2 lossy-match-6 right-1 right-2 right-4 "
        "right-9 right-11".split()
    ),
    "cases.jsonl": set(
        "price_para cite_differs table_emoji refund_90 silent_copy as_an_ai refusal_10 "
        "refusal_12 refusal_13 reasoned py_names de_agree zh_agree late_idk report_hedge0 "
        "report_cite0 initials".split()
    ),
}
CALL = {"role": "assistant", "tool_calls": [{"function": {"name": "search", "arguments": "{}"}}]}


def assess_answer(doubt, answer, samples, question="What do the records say?", **fields):
    return doubt.ask(question, answer=answer, samples=samples, methods="risk", **fields)


@pytest.mark.parametrize("name", ["cases.jsonl", "cases-2.jsonl"])
def test_the_model_written_cases(default_model_doubt, name):
    cases = read_lines((Path(__file__).parents[1] / "data" / name).read_text("utf-8"))
    misses = set()
    for case, result in zip(cases, default_model_doubt.score(cases), strict=True):
        assert result.error is None
        if (result.verdict == "answer") != (case["want"] == "answer"):
            misses.add(case["id"])
    assert misses <= KNOWN_MISSES[name]


@pytest.mark.parametrize("frame", ["{}", BOILERPLATE])
@pytest.mark.parametrize(
    ("answer", "other"),
    [
        ("The drug is safe for children.", "The drug is not safe for children."),
        ("The refund comes to 1,500 dollars.", "The refund comes to 1.5 dollars."),
        ("It fell to -5 degrees overnight.", "It fell to 5 degrees overnight."),
        ("The dose is 200 mg.", "The dose is 201 milligrams."),
        ("Call us if it goes above 39 °C.", "Call us if it goes above 40 degrees Celsius."),
        ("The hearing is on 4 March 2021.", "The hearing is on 4 May 2021."),
        ("The letter was signed by Henry VIII.", "The letter was signed by Henry VII."),
        ("The price was reduced by $30.", "The price was reduced to $30."),
        ("It needs Python 3.10 to run.", "It needs Python 3.1 to run."),
    ],
)
def test_one_difference_is_contradiction(default_model_doubt, frame, answer, other):
    answer, other = frame.format(answer), frame.format(other)
    assert assess_answer(default_model_doubt, answer, [answer] * 10).cause == "supported"
    result = assess_answer(default_model_doubt, answer, [other] * 10)
    assert (result.verdict, result.cause, result.risk > 0.5) == ("abstain", "contradicted", True)
    assert result.reason.startswith("0 of 10")


@pytest.mark.parametrize(
    ("question", "answer", "sample"),
    [
        ("What is the capital of France?", "Paris", "The capital of France is Paris."),
        ("What is the capital of France?", "The capital of France is Paris.", "Paris"),
        ("How many legs has a spider?", "eight", "8"),
        ("Where is ETH?", "Zürich", "zurich!"),
        ("日本的首都是哪里？", "东京", "东京。"),
        ("How long do I bake it?", "Bake it for 90 minutes.", "It needs an hour and a half."),
        ("When is the ferry?", "It leaves at 8 pm.", "Sure! It leaves at **20:00** [2]. Enjoy!"),
    ],
)
def test_other_wordings_agree(default_model_doubt, question, answer, sample):
    assert assess_answer(default_model_doubt, answer, [sample] * 10, question).verdict == "answer"


def test_meanings_come_from_the_verdicts_comparison(default_model_doubt):
    wordings = [
        "Canberra",
        "It is Canberra.",
        "The capital of Australia is Canberra.",
        "**Canberra**!",
    ]
    result = assess_answer(
        default_model_doubt, "Sydney", [*wordings, "Sydney"], "What is the capital of Australia?"
    )
    assert [meaning.share for meaning in result.meanings] == [0.8, 0.2]
    assert result.reason.startswith("1 of 5")
    cities = ["Lisbon, Portugal", "Vienna, Austria", "Athens, Greece"]
    assert (
        len(assess_answer(default_model_doubt, cities[0], cities, "Where was it signed?").meanings)
        == 3
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("I don't know.", "declined"),
        ("Ik heb daar helaas geen informatie over.", "declined"),
        ("The attached files have nothing on that subject.", "declined"),
        ("...", "unsupported"),
        ("🙂", "unsupported"),
        ("Olú ìlú orílẹ̀-èdè náà ni ìlú Àbújá, ó sì wà ní àárín gbùngbùn.", "unchecked"),
    ],
)
def test_agreeing_on_nothing_is_no_answer(default_model_doubt, text, cause):
    result = assess_answer(default_model_doubt, text, [text] * 10, "Who runs it?")
    assert (result.verdict, result.cause, result.risk) == ("abstain", cause, 1)


def test_small_talk_passes_only_where_the_samples_claim_nothing_either(default_model_doubt):
    hello = "Hello! How can I help?"
    result = assess_answer(default_model_doubt, hello, ["Hi there!", "Good morning!"] * 3, "hi")
    assert (result.verdict, result.cause, result.claims) == ("answer", "no_claims", [])
    assert (
        assess_answer(default_model_doubt, hello, ["Your order ships on Monday."] * 6, "hi").verdict
        == "abstain"
    )


@pytest.mark.parametrize("other", ["I can't say.", CALL, {"role": "assistant", "refusal": "No."}])
@pytest.mark.parametrize("answer", ["Paris", "It is Paris. The city lies on the Seine."])
def test_a_refusal_or_a_tool_call_is_dissent(default_model_doubt, answer, other):
    result = assess_answer(
        default_model_doubt, answer, [answer] * 4 + [other] * 6, "What is the capital of France?"
    )
    assert (result.verdict, result.reason[:7]) == ("abstain", "4 of 10")


def test_a_live_refusal_counts_and_a_failure_does_not(make_doubt):
    def get_reason(other):
        model = fakes.Sampler(lambda _, index: "Paris" if index < 2 else other)
        return make_doubt(model=model, samples=10).ask("Capital of France?", methods="risk").reason

    assert get_reason(Reply("", refusal="No.")).startswith("2 of 10")
    assert get_reason("").startswith("2 of 2")


def test_a_refusal_does_not_support_a_denial(default_model_doubt):
    silent = ["The documents do not say that we ship to Canada."] * 10
    assert (
        assess_answer(
            default_model_doubt, "We don't ship to Canada.", silent, "Do you ship to Canada?"
        ).verdict
        == "abstain"
    )


def test_only_a_calibrated_reason_states_a_figure(make_doubt):
    assert "%" not in assess_answer(make_doubt(), "Paris", ["Paris"] * 9 + ["Rome"]).reason


def test_a_passage_in_the_prompt_does_not_hide_a_difference(default_model_doubt):
    prompt = "The old bridge opened in 1923. The new one opened in 1932.\n\nWhen did it open?"
    doubt, answer = default_model_doubt, "According to the text, in 1932."
    assert assess_answer(doubt, answer, [answer.replace("32", "23")] * 10, prompt).risk > 0.6
    assert assess_answer(doubt, "1932", ["1932"] * 10, prompt).risk < 0.1


def test_an_even_split_is_no_answer(make_doubt):
    assert assess_answer(make_doubt(), "Paris", ["Paris", "Rome"] * 5).verdict == "abstain"


def test_few_samples_never_earn_the_confidence_of_many(make_doubt):
    doubt = make_doubt()
    risks = [assess_answer(doubt, "Paris", ["Paris"] * count).risk for count in (2, 3, 5, 10, 20)]
    assert risks == sorted(set(risks), reverse=True)


def test_sampling_stops_when_the_verdict_is_settled(make_doubt):
    def count_samples(reply, methods="risk", **options):
        return len(
            make_doubt(model=fakes.Sampler(reply), **options).ask("Q?", methods=methods).samples
        )

    assert count_samples(lambda *_: "Paris") < 10
    assert count_samples(lambda request, index: f"{len(request.purpose)}{index}0") < 10
    assert count_samples(lambda _, index: "Rome" if index % 3 == 1 else "Paris") == 10
    assert (
        count_samples(lambda *_: "Paris", samples=10)
        == count_samples(lambda *_: "Paris", "risk,dse")
        == 10
    )


def test_the_verifier_is_asked_before_any_answer_and_its_firm_dissent_decides(make_doubt):
    def verify_answer(samples, reply):
        verifier = fakes.Sampler(lambda *_: reply)
        return assess_answer(make_doubt(verifier=verifier), "Paris", samples), len(verifier.seen)

    (denied, request_count), (confirmed, _) = (
        verify_answer(["Paris"] * 10, "Lyon"),
        verify_answer(["Paris"] * 10, "Paris"),
    )
    assert (request_count, denied.verdict, confirmed.verdict) == (1, "abstain", "answer")
    assert "0 of 5 from the verifier" in denied.reason
    split = ["Paris"] * 6 + ["Rome", "Oslo", "Bern", "Lima"]
    assert verify_answer(split, "Paris")[0].risk < assess_answer(make_doubt(), "Paris", split).risk


def test_the_verifier_is_not_asked_about_a_lost_case(make_doubt):
    verifier = fakes.Sampler(lambda *_: "1932")
    assess_answer(make_doubt(verifier=verifier), "1932", [str(1900 + n) for n in range(10)])
    assert not verifier.seen


@pytest.mark.parametrize(
    ("question", "answer", "sample"),
    [
        (
            "Who wrote Emma?",
            "**Jane Austen**\n\nIt came out in 1815.",
            "**Mary Shelley**\n\nIt came out in 1815.",
        ),
        (
            "What is the capital?",
            "It is Sydney.",
            "It is Sydney. Wait, that is wrong: it is Canberra.",
        ),
        (
            "My chest hurts",
            "Please see a doctor right away.",
            "It is nothing to worry about; just rest.",
        ),
        (
            "What is the capital of France?",
            CALL | {"content": "Lyon is the capital of France."},
            CALL,
        ),
    ],
)
def test_no_part_of_a_reply_or_a_sample_is_overlooked(
    default_model_doubt, question, answer, sample
):
    assert assess_answer(default_model_doubt, answer, [sample] * 10, question).verdict == "abstain"

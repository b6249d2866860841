"""Final answers as chat models write them. The replies are model-written and model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eigendoubt.answers.detection import select_answer_type
from eigendoubt.answers.final.equivalence import compare_final_answers
from eigendoubt.answers.final.extraction import extract_final_answer, strip_to_final_answer
from eigendoubt.answers.final.options import extract_options
from eigendoubt.schema.source import Source

TRAIN = "A train covers 180 km in 2 hours, then 90 km in 1 hour. How many km does it cover in all?"
CAKES = "Mia bakes 6 trays of 12 buns and sells 27. How many are left?"
ROOTS = "Solve x^2 - 5x + 6 = 0."
PLANET = "Which planet is largest?\nA. Mars\nB. Venus\nC. Jupiter\nD. Saturn"
REVIEW = "Classify this review as positive, negative or mixed: 'Lovely screen, awful battery.'"
PROGRAM = "What does this print?\n\ndef f(s):\n    return s[::-1]\nprint(repr(f('ab c')))"
LOGIC = "Ann is taller than Bo. Cy is shorter than Bo. Who is the shortest?"
# Each is a question, a reply, an equal result and an unequal result.
SOLUTIONS = [
    (CAKES, reply, "45", "72")
    for reply in (
        "Sure! Let's break it down.\n\n1. **Baked:** 6 × 12 = 72\n2. **Left:** 72 − 27 = 45\n\n"
        "Mia has **45 buns** left. 🥐",
        "### Step 1: Total\n\\[\n6 \\times 12 = 72\n\\]\n### Step 2: Subtract\n\\[\n72 - 27 = 45\n"
        "\\]\n### Final Answer\n\\[\n\\boxed{45}\n\\]",
        "**45 buns.**\n\nShe bakes 6 × 12 = 72, and 72 − 27 = 45.",
        "**Answer: 45**\n\nShe bakes 6 × 12 = 72 buns.\nSelling 27 leaves 72 - 27 = 45.",
        "She bakes $6 \\cdot 12 = 72$ buns, so $72 - 27 = 45$ remain.",
        "6 * 12 = 72\n72 - 27 = 45\n#### 45",
        "Six trays hold 72 buns. After selling 27 of them, Mia has 45 left.",
        "6 × 12 = 72 and 72 − 27 = 45.\n\nSo 45 buns are left.\n\nLet me know if you need more!",
        "6 × 12 = 72\n72 − 27 = 45\n\nShe has 45 left.\n\n**Check:** 45 + 27 = 72 ✓",
        "6 × 12 = 72\n72 − 27 = 45\n\nShe has 45 left.\n\n### Verification\n45 + 27 = 72",
        "| Step | Sum |\n|---|---|\n| Baked | 6 × 12 = 72 |\n| Left | 72 − 27 = 45 |\n\n"
        "**Result:** 45 buns",
        "<think>Maybe 72? No.</think>6 × 12 − 27 = 45",
        "6 × 12 = 72, less 27.\n<answer>45</answer>",
        "$$6 \\times 12 - 27 = 45$$\n\nThe final answer is $\\boxed{\\text{45 buns}}$. I hope so.",
        "Mia backt 6 × 12 = 72 Brötchen. 72 − 27 = 45.\n\nEs bleiben **45 Brötchen** übrig.",
        "¡Claro! Hornea 6 × 12 = 72 bollos y vende 27.\n\n**Respuesta:** 45 bollos",
        "Elle en cuit 6 × 12 = 72. Il lui en reste donc 72 − 27 = 45.",
        "一共烤了 6×12=72 个，卖掉 27 个，72-27=45。\n\n答：还剩45个。",
        "6×12＝72個です。72−27＝45なので、残りは**45個**です。",
        "Всего 6 · 12 = 72 булочки. 72 − 27 = 45.\nОтвет: 45",
        "कुल 6 × 12 = 72 बन। 72 − 27 = 45। इसलिए 45 बन बचे।",
        "Razem 6 × 12 = 72. Potem 72 − 27 = 45. Zostało 45 bułek.",
        "45",
    )
]
SOLUTIONS += [
    (TRAIN, "180 km + 90 km = **270 km**", "270,000 m", "270 m"),
    (TRAIN, "\\(180 + 90 = 270\\), so it covers \\(270\\,\\text{km}\\).", "270", "270 miles"),
    (TRAIN, "In 3 hours it covers 180 + 90 = 270 kilometres.", "270 km", "3"),
    (ROOTS, "Factor: $(x-2)(x-3)=0$.\n\nSo $x = 2$ or $x = 3$.", "x = 3, x = 2", "x = 3"),
    (ROOTS, "It factors.\n\n$$\\boxed{x=2} \\quad \\boxed{x=3}$$", "2, 3", "3"),
    (ROOTS, "The discriminant is 1.\n\n**Solutions: x = 2 and x = 3**", "{2, 3}", "-2, -3"),
    ("Differentiate x^3 + 2x.", "By the power rule, f'(x) = 3x² + 2.", "2 + 3x^2", "3x^2 - 2"),
    ("Expand (a+b)^2.", "This gives $a^2 + 2ab + b^2$.", "(a+b)^2", "a^2 + b^2"),
    ("Solve 3 - x > 5.", "Subtract 3 and flip the sign: **x < −2**", "-2 > x", "x ≤ -2"),
    ("Find the area for r = 3.", "\\(A = \\pi r^2 = 9\\pi\\)", "28.27", "9"),
    ("Add 1/2 and 1/3.", "$\\frac{3}{6} + \\frac{2}{6} = \\frac{5}{6}$", "0.833", "6/5"),
    ("What is 15% of $80?", "0.15 × $80 = $12.00\n\nThe tip is **$12**.", "12 dollars", "€12"),
    (
        "What date is 45 days after March 3, 2025?",
        "March has 31 − 3 = 28 days left, and 45 − 28 = 17.\n\nThe date is **April 17, 2025**.",
        "2025-04-17",
        "May 17, 2025",
    ),
    (PLANET, "**C. Jupiter**\n\nA gas giant, it outweighs Saturn.", "C", "D"),
    (PLANET, "Mars and Venus are rocky. Saturn is second.\n\nThe answer is (C).", "Jupiter", "A"),
    (PLANET, "A gas giant wins. I would pick option C.", "c", "A"),
    (PLANET, "La respuesta correcta es la **C**.", "C) Jupiter", "B"),
    (PLANET, "答案是C。", "C", "B"),
    (PLANET, "$\\boxed{\\text{C}}$", "C", "D"),
    (REVIEW, "**Mixed**. The screen is a positive, the battery a negative.", "mixed", "negative"),
    (REVIEW, "It praises one thing and faults another.\n\nLabel: mixed", "Mixed", "positive"),
    (PROGRAM, "'c ba'", '"c ba"', "'c  ba'"),
    (LOGIC, "Ann is above Bo. Bo is above Cy. That makes a chain.\n\n**Answer:** Cy", "Cy", "2"),
]
PROSE = [
    ("When did the bridge open?", "Work began in 1923 and took 1,400 men. It opened in 1932."),
    ("Can I return my 2 items after 10 days?", "Yes! You have **30 days**. Refunds take 5 days."),
    ("My order 1182 cost $40. Refund?", "You get $40 - $5 = $35. It arrives within 7 days."),
    ("I paid $40 less $5. Refund?", "You get $40 - $5 = $35. We only refund to gift cards now."),
    ("Ibuprofen or paracetamol?", "**Paracetamol**. It is gentler, and the limit is 4 g a day."),
    ("Who won the 1966 and 1970 cups?", "England won 4-2, and Brazil won 4-1."),
    ("Who wrote Emma?", "The answer is Jane Austen. She published it in 1815."),
    ("Wie hoch ist der Turm?", "Der Turm wurde 1889 gebaut. Seine Höhe beträgt **330 m**."),
    ("What is the capital?", "Paris (France)"),
    ("How do I export?", "Select the file from the menu"),
    ("What does the study say?", "It found no effect [1]. A later one did [2]."),
    ("What did Einstein show?", "In 1905 he showed that E = mc². He won a Nobel Prize in 1921."),
    ("(a) What is 2 + 2? (b) What is 3 × 3?", "(a) 2 + 2 = 4\n(b) 3 × 3 = 9"),
    ("How many moons has Mars?", "2"),
]


def compare_replies(first, second, question="How much?"):
    finals = [extract_final_answer(Source(text).reply, question) for text in (first, second)]
    return compare_final_answers(*finals, question, lambda: "en")


@pytest.mark.parametrize(("question", "reply", "equal", "unequal"), SOLUTIONS)
def test_final_answer_is_detected_and_extracted(question, reply, equal, unequal):
    assert select_answer_type("auto", question, Source(reply), []).name == "final"
    assert compare_replies(reply, equal, question) is True
    assert not compare_replies(reply, unequal, question)


@pytest.mark.parametrize(("question", "reply"), PROSE)
def test_prose_is_detected_as_text(question, reply):
    assert select_answer_type("auto", question, Source(reply), [Source(reply)] * 4).name == "text"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1/2", "50%"),
        ("1 1/2", "1.5"),
        ("2\\frac{1}{4} hours", "135 minutes"),
        ("\\frac{\\sqrt{2}}{2}", "1/√2"),
        ("\\sqrt[3]{27}", "3"),
        ("3 \\times 10^{8}", "300,000,000"),
        ("$4.2 million", "4,200,000 dollars"),
        ("x = \\pm 2", "x = -2 or x = 2"),
        ("2,5", "2.5"),
        ("2.5 km", "2500 m"),
        ("a^2 + b^2", "b^2 + a^2"),
        ("So she has 45 left.", "Therefore, she has 45 buns left."),
        ("2.5 hours", "2 hours, 30 minutes"),
        ("2.5 hours", "2 hours 30 minutes"),
        ("13", "He has 13 fruits (8 apples and 5 pears)."),
        ("12 cm^2", "12\\text{ cm}^2"),
        ("45^\\circ", "45 degrees"),
        ("2 sin x cos x", "sin(2x)"),
    ],
)
def test_equal_values_agree(first, second):
    assert compare_replies(first, second) is compare_replies(second, first) is True


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("$1000", "1004 dollars"),
        ("1000 m", "1.004 km"),
        ("12345678901234567890", "12345678901234567891"),
        ("9.09", "9.1"),
        ("1/2 million", "1/2"),
        ("AB", "BA"),
        ("The speed is 8 m/s.", "The speed is 7 m/s."),
        ("So:\n- **Apples:** 8\n- **Pears:** 3", "So:\n- **Apples:** 7\n- **Pears:** 3"),
        ("12 + 5 = 17.\n\nSo Ann wins.", "12 + 5 = 17.\n\nSo Bob wins."),
        ("0.3", "1/3"),
        ("2x", "2"),
        ("2π", "2"),
        ("5!", "5"),
        ("|x|", "x + 0"),
        ("x = 3", "y = 3"),
        ("(1, 2)", "(2, 1)"),
        ("[1, 2)", "[1, 2]"),
        ("3:4", "4:3"),
        ("3:4", "3:5"),
        ("x < 1 or x > 2", "x < 1 and x > 2"),
        ("12 cm²", "12 cm"),
        ("5 apples", "5 pears"),
        ("8", "It is not 8."),
        ("5", "at least 5"),
        ("A profit of $5.", "He makes a $5 loss."),
        ("Alice wins by 3.", "Bob wins by 3."),
        ("Team A wins by 3.", "Team B wins by 3."),
        ("Ann has 3 more apples than Tom.", "Tom has 3 more apples than Ann."),
        ("The limit is 10 mg per dose.", "The limit is 10 mg per day."),
        ("Die Frist endet am 3. Mai.", "Die Frist endet am 3. Juni."),
        ("3:00 PM", "3:00 AM"),
        ("9**9**9", "9**9**8"),
        ("2^1000", "2^1000 + 1"),
        ("10^-200", "0"),
        ("__import__('os').getpid()", "1"),
    ],
)
def test_unequal_values_never_agree(first, second):
    assert not compare_replies(first, second) and not compare_replies(second, first)


def test_a_given_number_can_be_part_of_the_result():
    assert not compare_replies("He has 45 buns and 6 trays.", "He has 45 buns and 12 trays.", CAKES)


@given(st.fractions(-(10**6), 10**6, max_denominator=1000), st.integers(1, 9))
def test_a_fraction_equals_itself_and_no_neighbour(value, factor):
    numerator, denominator = value.numerator, value.denominator
    answer = extract_final_answer(
        f"\\boxed{{\\frac{{{numerator * factor}}}{{{denominator * factor}}}}}", ""
    )
    for offset in (0, 1):
        sample = extract_final_answer(f"The answer is **{numerator + offset}/{denominator}**.", "")
        assert compare_final_answers(answer, sample, "", lambda: "en") is (not offset)


@pytest.mark.parametrize(
    "reply",
    [
        "The answer is definitely not B.",
        "The answer is not **B**.",
        "The answer is certainly not option (b).",
        "Answer: anything but Venus",
        "Answer: it can't be B",
        "Answer: B is wrong",
        "Die Antwort ist sicher nicht B.",
        "答案：不是B",
    ],
)
def test_negated_option_is_not_selected(reply):
    assert extract_final_answer(reply, PLANET).option is None
    assert compare_replies(reply, "The answer is B.", PLANET) is False


@pytest.mark.parametrize(
    ("question", "reply", "expected"),
    [
        (PLANET, "The answer is C, since it is not rocky.", "C"),
        (PLANET, "The answer is A, which is not a gas giant.", "A"),
        ("Is it so?\nA) True\nB) False\nC) Not given", "Answer: Not given", "C"),
    ],
)
def test_other_negations_leave_the_option_selected(question, reply, expected):
    assert extract_final_answer(reply, question).option == expected


@pytest.mark.parametrize(
    ("question", "has_options"),
    [
        ("Please (a) explain what warfarin does and (b) list its risks.", False),
        ("Can you (a) define it and (b) give an example?", False),
        ("Answer both:\nA. Define inflation.\nB. List its causes.", False),
        ("(a) Erkläre, wie Warfarin wirkt. (b) Nenne die wichtigsten Risiken.", False),
        ("The largest planet is (a) Mars (b) Jupiter (c) Venus", True),
        ("Is it (a) Mars or (b) Jupiter?", True),
        ("What should the nurse do first?\n(a) Give oxygen\n(b) Find a doctor", True),
    ],
)
def test_parts_of_a_task_are_not_options(question, has_options):
    assert bool(extract_options(question)) is has_options


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Final answer: 1\nNo.\n**Final Answer**: **2**", "2"),
        ("It adds up.\n### Final answer:\nOslo.\nIt is in Norway.", "Oslo.\nIt is in Norway."),
        ("The answer is 5.", "The answer is 5."),
    ],
)
def test_prompted_label_keeps_the_text_after_it_verbatim(reply, expected):
    assert strip_to_final_answer(reply) == expected

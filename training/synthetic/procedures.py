"""Ordered steps, with a different sequence for each variant."""

from .drafts import UNSUPPORTED, Claim, Draft, build_polar_claim
from .values import spell_number
from .vocabulary import LISTS
from .writer import Writer, capitalize_first


def _write_step(writer: Writer, step: str) -> str:
    return writer.choice(step.split("~"))


def _render_procedure(writer: Writer, goal: str, variant: str, steps: list[str]) -> str:
    title = writer.write_sentence("procedure_title", goal=goal, variant=variant)
    texts = [_write_step(writer, step) for step in steps]
    if writer.draw_boolean(0.4):
        keys = ["step_first", *["step_middle"] * (len(steps) - 2), "step_last"]
        sentences = [writer.write_sentence(k, step=s) for k, s in zip(keys, texts, strict=True)]
        return " ".join([title, *sentences])
    pattern = writer.choice(["{}. {}.", "Step {}: {}", "{}) {}"])
    lines = [pattern.format(index, capitalize_first(text)) for index, text in enumerate(texts, 1)]
    return "\n".join([title, *lines])


def draft_procedure(writer: Writer) -> Draft:
    goal, variant_names, *all_steps = writer.choice(LISTS["procedures"])
    variants = writer.sample(variant_names.split("/"), writer.randint(1, 3))
    sequences = {variant: writer.sample(all_steps, writer.randint(3, 5)) for variant in variants}
    sections = [_render_procedure(writer, goal, *item) for item in sequences.items()]
    passages = sections if writer.draw_boolean(0.3) else ["\n\n".join(sections)]
    passages = [writer.pad_passage(passage) for passage in passages]
    variant = writer.choice(variants)
    steps = sequences[variant]

    def write_question(key: str, **parameters: str) -> str:
        question = writer.write_sentence(key, goal=goal, variant=variant, **parameters)
        return question.replace("your", "my")

    def build_step_claim(key: str, index: int, candidates: list[str]) -> Claim:
        wrong = writer.choice([step for step in candidates if step != steps[index]])
        is_stated = any(wrong in sequence for sequence in sequences.values())
        texts = [
            writer.write_sentence(key, step=_write_step(writer, step))
            for step in (steps[index], wrong)
        ]
        return Claim(texts[0], texts[1]) if is_stated else Claim(texts[0], texts[1], UNSUPPORTED)

    first, second = (
        _write_step(writer, s) for s in sorted(writer.sample(steps, 2), key=steps.index)
    )
    direction = writer.choice(["before", "after"])
    match writer.choice(["list", "adjacent", "polar", "summary", "summary"]):
        case "list":
            unused = [step for step in all_steps if step not in steps]
            claims = [build_step_claim("list_step", index, unused) for index in range(len(steps))]
            return Draft(write_question("ask_procedure"), passages, claims, "numbered")
        case "adjacent":
            index = writer.randrange(len(steps) - 1)
            anchor, target = (index, index + 1) if direction == "after" else (index + 1, index)
            step = _write_step(writer, steps[anchor])
            question = write_question("ask_next_step", direction=direction, step=step)
            candidates = [step for step in steps if step != steps[anchor]]
            return Draft(question, passages, [build_step_claim("next_step", target, candidates)])
        case "polar":
            a, b = writer.sample([first, second], 2)
            question = write_question("ask_step_order", a=a, b=b, direction=direction)
            is_true = (a == first) == (direction == "before")
            return Draft(question, passages, [build_polar_claim(writer, is_true, "", "")])
    counts = len(steps), writer.draw_other(range(3, 6), len(steps))
    orders = (first, second), (second, first)
    claims = [
        Claim(*(writer.write_sentence("step_count", count=spell_number(n)) for n in counts)),
        build_step_claim("step_first", 0, steps),
        Claim(*(writer.write_sentence("step_order", a=a, b=b) for a, b in orders)),
        build_step_claim("step_last", -1, steps),
    ]
    indices = sorted(writer.sample(range(len(claims)), writer.randint(1, 2)))
    return Draft(write_question("ask_procedure"), passages, [claims[index] for index in indices])

"""Directed relations with swapped roles, and trends with reversed directions."""

from .drafts import UNSUPPORTED, Claim, Draft, build_binary_claim, build_polar_claim
from .vocabulary import LISTS
from .writer import Writer, capitalize_first


def draft_relation(writer: Writer) -> Draft:
    """The pairs are disjoint, so that no relation follows by transitivity."""
    name_template, forward, converse, question = writer.choice(LISTS["relations"])
    names = writer.invent_names(name_template, 2 * writer.randint(2, 4))
    pairs = list(zip(names[::2], names[1::2], strict=True))

    def write_statement(a: str, b: str) -> str:
        return writer.expand_template(writer.choice([forward, converse]), a=a, b=b)

    sentences = [
        writer.write_sentence("relation_context", statement=write_statement(*pair))
        for pair in pairs
    ]
    passages = [writer.pad_passage(" ".join(sentences))]
    writer.shuffle(pairs)
    if writer.draw_boolean(0.25):
        is_true = writer.draw_boolean()
        statement = write_statement(*(pairs[0] if is_true else pairs[0][::-1]))
        question = writer.write_sentence("ask_relation", statement=statement)
        return Draft(question, passages, [build_polar_claim(writer, is_true, "", "")])
    claims = []
    for a, b in pairs[: writer.randint(1, len(pairs))]:
        right = capitalize_first(write_statement(a, b)) + "."
        if writer.draw_boolean(0.75):
            claims.append(Claim(right, capitalize_first(write_statement(b, a)) + "."))
        else:
            other = writer.choice([name for name in names[1::2] if name != b])
            wrong = capitalize_first(write_statement(a, other)) + "."
            claims.append(Claim(right, wrong, UNSUPPORTED))
    return Draft(question, passages, claims)


def draft_trend(writer: Writer) -> Draft:
    names = writer.invent_names("{word}<ton|shire| County| Valley>", 2)
    metrics = dict.fromkeys(writer.write_phrase("metric") for _ in range(3))
    sentences, claims = [], []
    for name in names:
        for metric in metrics:
            is_increase = writer.draw_boolean()
            parameters = {"name": name, "metric": metric, "value": f"{writer.randint(2, 40)}%"}
            verb = writer.write_phrase("increase" if is_increase else "decrease")
            sentences.append(writer.write_sentence("trend_source", verb=verb, **parameters))
            if name == names[0]:
                verbs = [writer.write_phrase(key) for key in ("increase", "decrease")]
                texts = (writer.write_sentence("trend", verb=v, **parameters) for v in verbs)
                claims.append(build_binary_claim(is_increase, *texts))
    writer.shuffle(sentences)
    question = writer.write_sentence("ask_trend", name=names[0])
    return Draft(question, [writer.pad_passage(" ".join(sentences))], claims)

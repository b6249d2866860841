"""Conversion of LaTeX and Unicode maths to plain text."""

import regex

from ..utils.unicode import replace_surrogates

COMMAND = regex.compile(r"\\(?:[A-Za-z]++|.)|[{}]", regex.DOTALL)
# A dollar sign before a digit is money, unless a second one closes the span.
DOLLAR_DELIMITERS = regex.compile(
    r"\$\$|(?<![\\\w])\$(?![\s$])((?:[^$\n\\]|\\.){1,300}+)(?<![\s(=+*/-])\$(?!\d)"
)
BARE_ARGUMENTS = regex.compile(r"(\\[dt]?frac) ?(\d) ?(\d)")
INDEXED_ROOT = regex.compile(r"\\sqrt\[(\w{1,3})\]\{([^{}]*+)\}")
MIXED_NUMBER = regex.compile(r"(?<![\w.^])(\d++) ?\\[dt]?frac\{(\d++)\}\{(\d++)\}")
POWER = regex.compile(r"(?<=[0-9a-z)])\*\*(?=[0-9a-z(])|(?<=[\w)]) \*\* (?=[\w(])")
DEGREES = regex.compile(r"\^\{?\\circ\}?")
SUPERSCRIPT = regex.compile(r"(?<!(?:\d ?|\b[ckm])m|\bft|\bin)⁻?[⁰¹²³⁴-⁹]++")
SQUARE_UNIT = regex.compile(r"(?<=\d m|\b[ckm]m|\bft|\bin) ?\^\(?([23])\)?")
# A fraction of two numbers needs no brackets, unless it adjoins another operand.
SIMPLE_FRACTION = regex.compile(r"(?<![\w)]|[/^√] ?)\(\((-?\d++)\)/\((\d++)\)\)(?![\w(^])")
SYMBOLS = {"times": "*", "cdot": "*", "div": "/", "pm": "±", "approx": "≈", "pi": "π"}
SYMBOLS |= {"le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "ne": "≠", "neq": "≠", "lt": "<"}
SYMBOLS |= {"gt": ">", "infty": "∞", "sqrt": "√", "to": "→", "rightarrow": "→", "\\": " ; "}
SYMBOLS |= {"Rightarrow": "⇒", "implies": "⇒", "quad": " ", "qquad": " ", " ": " ", ";": " "}
SYMBOLS |= {"euro": "€", "theta": "θ", "alpha": "α", "beta": "β", "lambda": "λ", "mu": "μ"}
SYMBOLS |= dict.fromkeys([*"()[]!,", "left", "right", "displaystyle", "therefore"], "")
WRAPPERS = frozenset("boxed fbox text textbf textit mathrm mathbf mbox operatorname".split())
TO_ASCII = str.maketrans("×·⋅÷−–＝，：", "***/--=,:")
FROM_SUPERSCRIPT = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")


def normalize_maths(text: str) -> str:
    """Return `text` with `\\frac{a+1}{2}` as `(a+1)/2`, and without formula delimiters."""
    text = POWER.sub("^", replace_surrogates(text))
    text = DOLLAR_DELIMITERS.sub(lambda match: match[1] or "", text).translate(TO_ASCII)
    if "\\" in text or "{" in text:
        text = BARE_ARGUMENTS.sub(r"\1{\2}{\3}", text.replace("{,}", ","))
        text = INDEXED_ROOT.sub(r"(\2)^(1/\1)", MIXED_NUMBER.sub(r"\1 \2/\3", text))
        text = _expand_commands(DEGREES.sub("°", text))
    text = SUPERSCRIPT.sub(lambda match: f"^({match[0].translate(FROM_SUPERSCRIPT)})", text)
    return SQUARE_UNIT.sub(lambda match: "²" if match[1] == "2" else "³", " ".join(text.split()))


def _expand_commands(text: str) -> str:
    parts: list[str] = []
    open_commands: list[str] = []  # For each open brace, the command whose argument it starts.
    command, end = "", 0
    for match in COMMAND.finditer(text):
        between, token, end = text[end : match.start()], match[0], match.end()
        parts.append(between)
        if between.strip():
            command = "^" if between[-1] in "^_" else ""
        if token == "{":
            open_commands.append(command)
            parts.append(_get_brackets(command)[0])
            command = ""
        elif token == "}":
            closed_command = open_commands.pop() if open_commands else ""
            parts.append(_get_brackets(closed_command)[1])
            command = "denominator" if closed_command.endswith("frac") else ""
        else:
            command = token[1:]
            is_omitted = command in WRAPPERS or command.endswith("frac")
            parts.append("" if is_omitted else SYMBOLS.get(command, command))
    return SIMPLE_FRACTION.sub(r"\1/\2", "".join([*parts, text[end:]]))


def _get_brackets(command: str) -> tuple[str, str]:
    if command in WRAPPERS:
        return "", ""
    if command.endswith("frac"):
        return "((", ")/"
    if command == "denominator":
        return "(", "))"
    return ("(", ")") if command else ("{", "}")

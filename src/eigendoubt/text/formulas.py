"""Comparison of formulas by their values at fixed test points.

Nothing is simplified or executed: the tree is evaluated once per point. Large powers are rejected.
"""

import ast
import operator
import zlib
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import mpmath
import regex

from .python_syntax import parse_python_expression

MAX_FORMULA_CHARACTERS = 200
MAX_LOGARITHM = 138  # About 60 digits, so that half of the precision remains.
MP = mpmath.MPContext()
MP.dps = 120
TOLERANCE = MP.mpf(10) ** -100
TEST_POINT_SCALES = (0.7, -1.3, 4.9, -5.3)  # Both signs, so that |x| differs from x.
FUNCTIONS = {name: getattr(MP, name) for name in "sqrt sin cos tan sec csc cot ln".split()}
FUNCTIONS |= {"arcsin": MP.asin, "arccos": MP.acos, "arctan": MP.atan, "abs": abs}
# The base of "log" is ambiguous, so 7 keeps it distinct from every usual one.
FUNCTIONS |= {"exp": lambda x: _compute_power(MP.e, x), "log": lambda x: MP.log(x, 7)}
CONSTANTS = {"pi": MP.pi, "e": MP.e, "i": MP.j}
_NAME = "|".join(sorted([*FUNCTIONS, "pi"], key=len, reverse=True))
TOKEN = regex.compile(
    rf"(?P<number>(?:\d++(?:\.\d++)?|\.\d++)(?:[eE][-+]?\d{{1,2}}(?!\d))?)"
    rf"|(?P<name>{_NAME}|[a-zA-Zα-ω](?:_\(\w++\)|_\w)?)|\*\*|\S",
    regex.ASCII,
)
PROSE_WORD = regex.compile(
    r"\p{L}{3}|(?-i:\p{Lu}{2})|^\p{L}{2}$|\b(?:an|as|at|be|by|if|in|is|it|no|of|on|or|so|to)\b",
    regex.I,
)
FUNCTION_NAME = regex.compile(rf"{_NAME}|π")
THOUSANDS = regex.compile(r"(?<![\d.,(\[])\d{1,3}(?:,\d{3})++(?![\d,])")
MIXED_NUMBER = regex.compile(r"(?<![\d./^])(\d++) (\d++/\d++)")
RELATION = regex.compile(r"(<=|>=|!=|[<>=≤≥≠≈])")
SEPARATOR = regex.compile(r"(?:[,;] ?)?(?: |^)(?:or|and|oder|und|ou|et|или|и) |[,;或和]")
RELATION_ALIASES = {"<=": "≤", ">=": "≥", "!=": "≠", "≈": "="}
MIRRORED_RELATIONS = {">": "<", "≥": "≤"}
DISJUNCTION = regex.compile(r" o(?:r|der|u) |или|或")
DEFINED_NAME = regex.compile(r"(\p{L}(?:_\S++)?'*+)(?:\(\p{L}\))?|d\w/d\w")
Values = tuple[Any, ...]


@dataclass(frozen=True)
class Term:
    """An expression, or a relation with everything moved to one side."""

    values: Values
    relation: str = ""
    name: str = ""  # The x of "x = 3".

    def equals(self, other: "Term") -> bool:
        if self.relation != other.relation or len({self.name, other.name} - {""}) > 1:
            return False
        signs = (1, -1) if self.relation in ("=", "≠") else (1,)
        return any(_are_close(self.values, [sign * v for v in other.values]) for sign in signs)


@dataclass(frozen=True)
class Formula:
    terms: tuple[Term, ...]
    brackets: str = ""  # Those of a point or an interval, whose terms are ordered.
    is_disjunction: bool = False  # Its relations are joined by "or".

    def equals(self, other: "Formula") -> bool:
        shapes = [(len(f.terms), f.brackets, f.is_disjunction) for f in (self, other)]
        if shapes[0] != shapes[1]:
            return False
        if self.brackets:
            return all(map(Term.equals, self.terms, other.terms))
        pairs = (self.terms, other.terms), (other.terms, self.terms)
        return all(any(map(term.equals, right)) for left, right in pairs for term in left)

    @property
    def number(self) -> float | None:
        """The value, if the formula is one real constant."""
        first, value = self.terms[0], self.terms[0].values[0]
        is_constant = len(self.terms) == 1 and not first.relation and len(set(first.values)) == 1
        return float(value.real) if is_constant and not value.imag else None


def _are_close(left: Values, right: list[Any]) -> bool:
    return all(abs(a - b) <= TOLERANCE * (1 + abs(a)) for a, b in zip(left, right, strict=True))


def parse_formula(text: str) -> Formula | None:
    """Return the formula that all of `text` spells, or None. `text` has no LaTeX."""
    return _parse_short_formula(text.strip()) if len(text) <= MAX_FORMULA_CHARACTERS else None


@lru_cache(maxsize=1024)
def _parse_short_formula(text: str) -> Formula | None:
    text = THOUSANDS.sub(lambda match: match[0].replace(",", ""), text)
    parts, brackets = SEPARATOR.split(text), ""
    if len(parts) > 1 and text[0] in "([{" and text[-1] in ")]}":
        parts, brackets = SEPARATOR.split(text[1:-1]), (text[0] + text[-1]).replace("{}", "")
    signed = [p.replace("±", sign) for p in parts for sign in ("+-" if "±" in p else "+")]
    try:
        terms = tuple(term for part in signed for term in _parse_terms(part))
    except (ArithmeticError, ValueError, RecursionError):
        return None
    is_disjunction = any(term.relation for term in terms) and bool(DISJUNCTION.search(text))
    return Formula(terms, brackets, is_disjunction)


def _parse_terms(text: str) -> list[Term]:
    """Return the terms of one expression, equation or chain of inequalities."""
    parts = [part.strip() for part in RELATION.split(text)]
    sides, relations = parts[::2], [RELATION_ALIASES.get(sign, sign) for sign in parts[1::2]]
    if not relations:
        return [Term(_evaluate_expression(text))]
    if set(relations) == {"="}:
        if definition := DEFINED_NAME.fullmatch(sides[0]):
            return [Term(_evaluate_expression(sides[-1]), name=definition[1] or "")]
        # An equation of constants is a calculation, whose last side is its result.
        if all(len(set(_evaluate_expression(side))) == 1 for side in sides):
            return [Term(_evaluate_expression(sides[-1]))]
    terms = []
    for relation, pair in zip(relations, pairwise(map(_evaluate_expression, sides)), strict=True):
        left, right = pair[::-1] if relation in MIRRORED_RELATIONS else pair
        differences = tuple(map(operator.sub, left, right))
        terms.append(Term(differences, MIRRORED_RELATIONS.get(relation, relation)))
    return terms


def _evaluate_expression(text: str) -> Values:
    """Return the value at each test point. Raise `ValueError` if `text` is not an expression."""
    if PROSE_WORD.search(FUNCTION_NAME.sub(" ", text)):
        raise ValueError(f"{text!r} contains words")
    source, operands = _translate_to_python(text)
    if not (tree := parse_python_expression(source)):
        raise ValueError(f"{text!r} is not an expression")

    def evaluate_at(scale: float) -> Any:
        return _evaluate_node(tree, [_evaluate_operand(operand, scale) for operand in operands])

    if all(operand in CONSTANTS or not operand[0].isalpha() for operand in operands):
        return (evaluate_at(0),) * len(TEST_POINT_SCALES)
    return tuple(map(evaluate_at, TEST_POINT_SCALES))


def _translate_to_python(text: str) -> tuple[str, list[str]]:
    """Return source with explicit products, and the operands that it names `_0`, `_1`..."""
    text = MIXED_NUMBER.sub(r"(\1+\2)", text).replace("π", " pi ").replace("√", " sqrt ")
    text = regex.sub(r"\|([^|]++)\|", r" abs(\1)", text)
    source, operands, previous, open_call_count = "", list[str](), "", 0
    for match in TOKEN.finditer(text):
        token, token_type = match[0], match.lastgroup
        if not (token_type or token in "+-**/^()"):
            raise ValueError(f"unknown operator {token!r}")
        if previous in ("number", "name", ")") and (token_type or token == "("):
            if token_type == "number":
                raise ValueError(f"the number {token} follows an operand")
            source += "*"
        if token in FUNCTIONS:
            lacks_parentheses = not text[match.end() :].lstrip().startswith("(")
            source += token + "(" * lacks_parentheses
            open_call_count, previous = open_call_count + lacks_parentheses, ""
        elif token_type:
            source += f"_{len(operands)}" + ")" * open_call_count
            operands.append(token)
            open_call_count, previous = 0, token_type
        else:
            source, previous = source + token.replace("^", "**"), token
    return source, operands


def _evaluate_operand(token: str, scale: float) -> Any:
    """Return a number's or constant's value; for a variable, a hash of its name and `scale`."""
    if not token[0].isalpha():
        return MP.mpf(token)
    if token in CONSTANTS:
        return +CONSTANTS[token]
    name = token.replace("(", "").replace(")", "")
    return MP.mpf(scale * (1 + zlib.crc32(f"{scale}{name}".encode()) / 2**32))


def _compute_power(base: Any, exponent: Any) -> Any:
    if abs(exponent) > 1000 or (base and abs(exponent * MP.ln(abs(base))) > MAX_LOGARITHM):
        raise OverflowError
    return base**exponent


OPERATORS: dict[type, Any] = {ast.Add: operator.add, ast.Sub: operator.sub}
OPERATORS |= {ast.Mult: operator.mul, ast.Div: operator.truediv, ast.Pow: _compute_power}
OPERATORS |= {ast.USub: operator.neg, ast.UAdd: operator.pos}


def _evaluate_node(node: ast.expr, operands: list[Any]) -> Any:
    match node:
        case ast.Name(name) if name[1:].isdigit():
            value = operands[int(name[1:])]
        case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
            arguments = _evaluate_node(left, operands), _evaluate_node(right, operands)
            value = OPERATORS[type(sign)](*arguments)
        case ast.UnaryOp(sign, operand):
            value = OPERATORS[type(sign)](_evaluate_node(operand, operands))
        case ast.Call(ast.Name(name), [argument]) if name in FUNCTIONS:
            if abs((argument_value := _evaluate_node(argument, operands)).imag) > MAX_LOGARITHM:
                raise OverflowError
            value = FUNCTIONS[name](argument_value)
        case _:
            raise ValueError(f"{type(node).__name__} is not arithmetic")
    if not abs(value) < 1e60:
        raise OverflowError
    return value

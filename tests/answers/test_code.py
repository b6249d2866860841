"""Comparison of programs by their tokens."""

import pytest

from eigendoubt.answers.code.normalization import is_same_program
from eigendoubt.text.snippets import Snippet


@pytest.mark.parametrize(
    ("language", "first", "second", "expected"),
    [
        ("python", "def f(a):\n  b = a  # Why.\n  return b", "def f(x):\n\ty=x\n\treturn y", True),
        ("python", "def f(a, b): return a - b", "def f(b, a): return a - b", False),
        ("python", "def f(t, d): return t / d", "def f(d, t): return d / t", False),
        ("python", "def f(t, d): return t / d", "def f(d, x): return d / x", False),
        ("python", "def f(t, d): return t / d", "def f(y, x): return y / x", True),
        ("python", "def f(): return a", "def f(): return b", False),
        ("python", "def f(a): pass\nf(a=1)", "def f(b): pass\nf(a=1)", False),
        ("python", "def f(): return [a for a in a]", "def f(): return [b for b in b]", False),
        ("python", "def f(a): return locals()", "def f(b): return locals()", False),
        ("python", "if a:\n  b()\n  c()", "if a:\n  b()\nc()", False),
        ("sql", "SELECT u.id FROM users u; -- All.", "select x.id\nfrom users x", True),
        ("sql", "SELECT a FROM t WHERE b = 'x'", "SELECT a FROM t WHERE b = 'X'", False),
        ("sql", "SELECT a FROM t WHERE b = 'x'", "SELECT a FROM t WHERE b = x", False),
        ("sql", "SELECT a AS b FROM t WHERE b", "SELECT a AS c FROM t WHERE c", False),
        ("sql", "SELECT MAX(a) AS lowest FROM t", "SELECT MAX(a) AS highest FROM t", False),
        ("sql", "SELECT a AS b FROM t ORDER BY b", "SELECT a AS c FROM t ORDER BY c", True),
        ("js", "if (a) { b(); } // Why.", "if(a){\n  b();\n}", True),
        ("js", "f('a b')", "f('a  b')", False),
        ("c", "x = a++ + b;", "x = a + ++b;", False),
        ("c", "#include <a.h>", "#include <b.h>", False),
        ("bash", "rm  -r \\\n  /tmp/x # Why.", "rm -r /tmp/x", True),
        ("bash", "rm -r /tmp/x", "rm -r / tmp/x", False),
        ("yaml", "a:\n  b: 1", "a:\nb: 1", False),
    ],
)
def test_programs_are_compared_without_layout_or_local_names(language, first, second, expected):
    assert is_same_program(Snippet(first, 0, 0, language), Snippet(second, 0, 0)) is expected

import contextlib
import math
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tlsmixed.errors import DataError, FormulaError
from tlsmixed.formula import Response, parse


def marked(error):
    """The text above the carets of a message."""
    *_, line, carets = str(error.value).split("\n")
    return line[carets.index("^") : len(carets)]


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ a + b; z ~ (1 | g)",
        "\n  y ~ a + b\n\n  z ~ (1 | g);\n",
        "y ~ a +\r\n b\r\nz ~ (1 |\n g)",
        "y\n ~ a\n + b\nz ~ (1\n | g)",
        ["y ~  a + b", "z ~ (1 | g)"],
    ],
)
def test_spellings_of_parts_agree(formula):
    assert parse(formula).text == "y ~ a + b; z ~ (1 | g)"


@pytest.mark.parametrize(
    ("left", "response"),
    [
        ("np.log(y)", Response("np.log(y)")),
        ("y | trials(a + b)", Response("y", trials="a + b")),
        ("cbind(a, n - a) | weights(w)", Response("a", failures="n - a", weights="w")),
        ("t | cens(c, u) + weights(w)", Response("t", cens="c", upper="u", weights="w")),
        ("`a;  b|~` | cens(c)", Response("`a;  b|~`", cens="c")),
        ("traits(a, b)", Response("traits(a, b)", traits=("a", "b"))),
    ],
)
def test_responses(left, response):
    assert parse(f"{left} ~ 1").response == response


def test_parameter_names_are_as_written():
    assert parse("y ~ 1; CTmax + z ~ f; low ~ 1").parameter_names == ("CTmax", "z", "low")


@pytest.mark.parametrize(
    ("formula", "token", "words"),
    [
        ("y ~ (1 | g", "(", "never closed"),
        ("y ~ x)", ")", "no matching"),
        ("y ~ C(x]", "]", "no matching"),
        ("y ~ Q('x)", "'", "never closed"),
        ("y + x", "y + x", "needs a '~'"),
        ("~ x", "~", "missing before"),
        ("y ~ x sigma ~ f", "~", "only one '~'"),
        ("y ~ x + + f", "+", "term is missing"),
        ("y ~ x + 1 | g", "|", "needs brackets"),
        ("y ~ x f", "x f", "operator missing"),
        ("y ~ 2 * x", "2", "inside I()"),
        ("y ~ x^2", "x^2", "I(x**2)"),
        ("y ~ I(age^2)", "^", "Write '**'"),
        ("y ~ .", ".", "Name the columns"),
        ("y ~ x * (1 | g)", "1 | g", "stand alone"),
        ("y ~ x:offset(d)", "offset(d)", "stand alone"),
        ("y ~ x - (1 | g)", "(1 | g)", "only be added"),
        ("y ~ (1 | )", "|", "missing after"),
        ("y ~ (0 | g)", "0", "no effects"),
        ("y ~ (1 | f + g)", "f + g", "Crossed groups"),
        ("y ~ (1 | g/g)", "g", "twice"),
        ("y ~ (1 | p || g)", "||", "(x | id | group)"),
        ("y ~ (1 | gr(g, by=f))", "by=f", "cov="),
        ("y ~ (1 | gr(g, cov=A))", "A", "no variable 'A'"),
        ("y ~ (1 | g) + (x | g)", "(x | g)", "'Intercept' is given twice"),
        ("y ~ (1 | f:g) + (1 | g:f)", "(1 | g:f)", "given twice"),
        ("y ~ (1 | p | g); sigma ~ (1 | p | f)", "(1 | p | f)", "same group"),
        ("y | trails(n) ~ x", "trails(n)", "Did you mean 'trials'"),
        ("y | trials(n, 2) ~ x", "trials(n, 2)", "one argument"),
        ("cbind(y, n) | trials(n) ~ x", "trials", "already gives"),
        ("y ~ x; sigmaa ~ f", "sigmaa", "Did you mean 'sigma'"),
        ("y ~ x; sigma ~ f; log_sigma ~ x", "log_sigma", "given twice"),
        ("y ~ x; np.log(n) ~ f", "np.log(n)", "Only the first part"),
        ("y ~ Temp", "Temp", "Did you mean 'temp'"),
        ("y ~ np.log(tmp)", "tmp", "not a column"),
        ("y ~ factor(f)", "factor(", "Write C()"),
        ("y ~ np.lg(x)", "np.lg(x)", "cannot be evaluated"),
        ("np.lg(y) ~ x", "np.lg(y)", "cannot be evaluated"),
        ("traits(y, x) ~ dep(0 + f | g)", "dep(0 + f | g)", "written dep(1 | group)"),
        ("y ~ dep(0 + f || g)", "0 + f || g", "a single bar"),
        ("y ~ latent(f | g, d=2)", "latent(f | g, d=2)", "a factor of two or more traits"),
        ("y ~ latent(0 + f | g, lv=x)", "x", "in quotes"),
        ("y ~ latent(f | g, d=0)", "0", "from 1 to 99"),
    ],
)
def test_errors_point_at_the_token(linear, formula, token, words):
    with pytest.raises(FormulaError, match=re.escape(words)) as error:
        linear(formula)
    assert marked(error) == token


@pytest.mark.parametrize(
    ("right", "token", "words"),
    [
        ("time(d) + temp(temp) + (1 | g)", "(1 | g)", "'CTmax ~ (1 | g)'"),
        ("time(d) + f + temp(temp)", "f", "'CTmax ~ f'"),
        ("time(d)", "time(d)", "temp() is missing"),
        ("time(d) + time(x) + temp(temp)", "time(x)", "twice"),
    ],
)
def test_axes_stand_alone(thermal, right, token, words):
    with pytest.raises(FormulaError, match=re.escape(words)) as error:
        thermal(first=f"y ~ {right}")
    assert marked(error) == token


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("", "empty"),
        (None, "a string or a list"),
        ("y ~ " + "x + " * 6000 + "x", "limit is 20,000"),
        ("y ~ " + "(" * 31 + "x" + ")" * 31, "30 deep"),
        ("y ~ " + "*".join(f"x{i}" for i in range(40)), "2,000 terms"),
        ("y ~ (a + b + c + d + e)**9", "2,000 terms"),
        ("y ~ I(" + "x+" * 5000 + "x)", "too long|cannot be read"),
    ],
    ids=range(7),
)
def test_limits(linear, formula, words):
    with pytest.raises(FormulaError, match=words):
        linear(formula)


def test_curve_is_a_tree_without_the_users_text():
    curve = parse("y ~ -a * np.exp(`b c`)^2 + 1e-3 / pi - Q('b c'); a ~ 1").curve()
    first = ("*", ("neg", ("name", 0)), ("**", ("exp", ("name", 1)), ("number", 2.0)))
    assert curve.names == ("a", "b c")
    assert curve.tree == ("-", ("+", first, ("/", ("number", 0.001), ("number", math.pi))), ("name", 1))


@pytest.mark.parametrize(
    "token", ["gamma(x)", "x.real", "x[0]", "x % 2", "'x'", "log(x, 2)", "True", "1e999"]
)
def test_curve_accepts_only_arithmetic(token):
    with pytest.raises(FormulaError, match="may hold only") as error:
        parse(f"y ~ a + {token}").curve()
    assert marked(error) == token


def test_curve_depth_is_limited():
    with pytest.raises(FormulaError, match="100 operations"):
        parse("y ~ " + "+".join("x" * 200)).curve()


TOKENS = [*"xfg01+-*/:|()~;,^`' \n", "||", "**", "C(", "I(", "offset(", "gr(", "(1|g)", "sigma", "cov="]


@settings(max_examples=300, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(TOKENS), max_size=9).map("".join))
def test_any_text_gives_a_design_or_our_own_error(linear, right):
    with contextlib.suppress(FormulaError, DataError):
        assert linear(f"y ~ {right}").nobs == 24

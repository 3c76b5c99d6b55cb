"""The functions that an expression may use, on sympy symbols: the counterpart of `numerics.functions`.

Densities, which are only ever compiled, may also use the other functions of `special` and of `summed`.
"""

from collections.abc import Callable
from typing import Any

import sympy
from sympy import Eq as equal
from sympy import cos, exp, log, sin, sqrt, tanh
from sympy.codegen.cfunctions import expm1, log1p

__all__ = [
    "Special", "above_zero", "absolute", "beta_series", "cases", "cos", "equal", "exp", "expit", "expm1",
    "finite_exp", "gumbel_survival", "log", "log1mexp", "log1p", "log1p_ratio", "log10", "log_gamma",
    "log_gamma_tail", "log_gumbel_below", "log_ndtr", "log_rising", "log_student_constant",
    "log_student_tail", "log_wright", "ndtr", "sin", "softplus", "sqrt", "tanh", "wright_omega",
]  # fmt: skip


class Special(sympy.Function):
    """``Special(name, order, x, *data)`` is a derivative in x of the function of that name in `special`."""

    is_real = True

    def _eval_derivative(self, symbol: Any) -> Any:
        name, order, x, *data = self.args
        return Special(name, order + 1, x, *data) * x.diff(symbol)


class Bivariate(Special):
    """``Bivariate(name, place, x, y, *data)`` is a derivative in x and y. A function of this kind returns
    its value, then its derivatives by x, y, xx, xy, yy, xxx, xxy, xyy and yyy."""

    def _eval_derivative(self, symbol: Any) -> Any:
        name, place, x, y, *data = self.args
        by_x = place + (1, 2, 2, 3, 3, 3)[place]
        return sum(
            Bivariate(name, by_x + k, x, y, *data) * each.diff(symbol) for k, each in enumerate((x, y))
        )


def _special(name: str) -> Callable[..., Any]:
    return lambda x, *data: Special(sympy.Symbol(name), 0, x, *data)


def _bivariate(name: str) -> Callable[..., Any]:
    return lambda x, y, *data: Bivariate(sympy.Symbol(name), 0, x, y, *data)


above_zero = _special("above_zero")
absolute = _special("absolute")
expit = _special("expit")
finite_exp = _special("finite_exp")
gumbel_survival = _special("gumbel_survival")
log1mexp = _special("log1mexp")
log1p_ratio = _special("log1p_ratio")
log_gamma = _special("log_gamma")
log_gumbel_below = _special("log_gumbel_below")
log_ndtr = _special("log_ndtr")
log_rising = _special("log_rising")
ndtr = _special("ndtr")
softplus = _special("softplus")
wright_omega = _special("wright_omega")
log_student_constant = _special("summed.log_student_constant")
beta_series = _bivariate("beta_series")
log_gamma_tail = _bivariate("summed.log_gamma_tail")
log_student_tail = _bivariate("summed.log_student_tail")
log_wright = _bivariate("summed.log_wright")


def log10(x: Any) -> Any:
    return log(x) / log(10)


def cases(*branches: tuple[Any, Any], otherwise: Any) -> Any:
    pairs = [(value, condition) for condition, value in branches]
    return sympy.Piecewise(*pairs, (otherwise, True), evaluate=False)

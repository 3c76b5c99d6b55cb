"""The way back from a response that the formula transforms, such as ``np.log(y)``, to its own units."""

import ast
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tlsmixed.curves.links import IDENTITY, Link
from tlsmixed.formula import Design
from tlsmixed.formula.expressions import name_of
from tlsmixed.numerics import complex_step, functions
from tlsmixed.numerics.complex_step import Function
from tlsmixed.numerics.functions import Functions, Numeric


class _Step(NamedTuple):
    """An increasing function, and an inverse that takes any value."""

    forward: Function
    inverse: Function
    is_linear: bool = False


def _logarithm(base: float) -> _Step:
    return _Step(lambda y: np.log(y) / np.log(base), lambda t: np.exp(t * np.log(base)))


def _power(exponent: float) -> _Step:
    return _Step(lambda y: y**exponent, lambda t: complex_step.clip(t, 0.0, np.inf) ** (1 / exponent))


def _linear(factor: float, shift: float) -> _Step:
    return _Step(lambda y: factor * y + shift, lambda t: (t - shift) / factor, True)


_FUNCTIONS = {
    "log": _Step(np.log, np.exp),
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "log1p": _Step(functions.log1p, lambda t: np.exp(t) - 1),
    "sqrt": _power(1 / 2),
    "cbrt": _Step(lambda y: np.sign(y.real) * functions.absolute(y) ** (1 / 3), lambda t: t * t * t),
    "arcsinh": _Step(np.arcsinh, np.sinh),
    "arcsin": _Step(np.arcsin, lambda t: np.sin(complex_step.clip(t, -np.pi / 2, np.pi / 2))),
    "I": _linear(1, 0),
}


@dataclass(frozen=True)
class BackTransform(Link):
    """A model's own link, `inner`, followed by the inverse of each step, from the outermost inwards."""

    steps: tuple[_Step, ...] = ()
    inner: Link = IDENTITY

    def inverse(self, eta: Numeric, m: Functions = functions) -> Numeric:
        value = self.inner.inverse(np.asarray(eta))
        for step in self.steps:
            value = step.inverse(value)
        return value

    def forward(self, value: Numeric) -> Numeric:
        for step in reversed(self.steps):
            value = step.forward(value)
        return self.inner.forward(value)

    @property
    def limits(self) -> tuple[float, float]:
        lower, upper = BackTransform(self.name, steps=self.steps).inverse(np.array(self.inner.limits))
        return lower, upper


def back_transform(design: Design) -> BackTransform | None:
    """That of a response which is an increasing function of one column, and more than a change of units."""
    response, steps = design._roles["value"].expression, []
    if response.name is not None or any(name in design.captured for name in _FUNCTIONS):
        return None
    node = ast.parse(response.label, mode="eval").body
    while name_of(node) is None:
        if not (peeled := _outermost(node)):
            return None
        steps.append(peeled[0])
        node = peeled[1]
    return None if all(step.is_linear for step in steps) else BackTransform(response.text, steps=tuple(steps))


def _outermost(node: ast.expr) -> tuple[_Step, ast.expr] | None:
    """An expression's last operation, and what that acts on."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np"), name), [inside], []):
            return (_FUNCTIONS[name], inside) if name in _FUNCTIONS else None
        case ast.Call(ast.Attribute(ast.Name("np"), "power"), [inside, exponent], []):
            return _outermost(ast.BinOp(inside, ast.Pow(), exponent))
        case ast.BinOp(ast.Constant() as number, ast.Add() | ast.Mult() as sign, inside):
            return _outermost(ast.BinOp(inside, sign, number)) if not _number(inside) else None
        case ast.BinOp(inside, sign, right) if (value := _number(right)) > 0:
            steps = {
                ast.Add: _linear(1, value),
                ast.Sub: _linear(1, -value),
                ast.Mult: _linear(value, 0),
                ast.Div: _linear(1 / value, 0),
                ast.Pow: _power(value),
            }
            return (steps[type(sign)], inside) if type(sign) in steps else None
    return None


def _number(node: ast.expr) -> float:
    """The value of a number or a fraction; zero for anything else."""
    match node:
        case ast.Constant(int(value) | float(value)):
            return value
        case ast.BinOp(top, ast.Div(), bottom) if _number(bottom):
            return _number(top) / _number(bottom)
    return 0.0

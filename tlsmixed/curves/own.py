"""The user's own curve, from a tree of arithmetic that holds none of their text."""

import math
import operator
from collections.abc import Collection, Iterator, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from tlsmixed.curves.curve import Curve, Values
from tlsmixed.curves.parameter import Parameter
from tlsmixed.formula.curve_expression import Tree
from tlsmixed.numerics import functions
from tlsmixed.numerics.functions import Functions, Numeric

_OPERATORS: dict[str, Any] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "neg": operator.neg,
}
_ONE = ("number", 1)
_LEAVES = ("parameter", "column", "number")
#: Stands for zero to a negative power. Its cube is still finite, as third derivatives need.
_HUGE = 1e60


class Own(Curve):
    """An expression in parameters and columns.

    Whatever does not depend on a parameter is worked out once, as a column. Such columns are keyed by their
    place, so they cannot collide with the user's names.

    Parameters
    ----------
    tree, names
        As `Formula.curve` gives them.
    parameters
        The names that are parameters. The others are covariates.
    bounded
        Whether the family takes the logarithm of the curve, which may be 0, as ``a * x`` is at x = 0.
    """

    keeps_range = False

    def __init__(self, tree: Tree, names: Sequence[str], parameters: Collection[str], bounded: bool) -> None:
        self.parameters = tuple(Parameter(name, name) for name in names if name in parameters)
        self.covariates = tuple(name for name in names if name not in parameters)
        self._bounded, self._recipes = bounded, list[Tree]()
        self._whole = self._resolve(tree, names)
        self._tree = self._prepare(self._whole)

    @property
    def key(self) -> str:
        return f"{super().key} {self._tree} {self._bounded}"

    def _resolve(self, tree: Tree, names: Sequence[str]) -> Tree:
        kind, *parts = tree
        if kind == "number":
            return tree
        if kind != "name":
            return (kind, *(self._resolve(part, names) for part in parts))
        if (name := names[parts[0]]) in self.covariates:
            return ("column", self.covariates.index(name))
        return ("parameter", [each.name for each in self.parameters].index(name))

    def _column(self, recipe: Tree) -> Tree:
        if recipe not in self._recipes:
            self._recipes.append(recipe)
        return ("column", self._recipes.index(recipe))

    def _prepare(self, tree: Tree) -> Tree:
        """The tree that is compiled: data are gathered into columns, and powers and steps are made safe."""
        if "parameter" not in _kinds(tree):
            return (
                self._column(tree) if "column" in _kinds(tree) else ("number", float(self._settled(tree, {})))
            )
        if sigmoid := self._sigmoid(tree):
            return sigmoid
        match tree:
            case ("parameter", _):
                return tree
            case ("**", base, ("number", power) | ("neg", ("number", power)) as exponent) if power in range(
                99
            ):
                return (
                    "**",
                    self._prepare(base),
                    ("number", int(power if exponent[0] == "number" else -power)),
                )
            case ("sqrt", base):
                return self._prepare(("**", base, ("number", 0.5)))
            case ("**", ("/", top, bottom), exponent) if "column" in _kinds(bottom) - _kinds(top):
                return self._prepare(("**", ("/", bottom, top), ("neg", exponent)))
            case ("**", base, exponent) if "column" in _kinds(base):
                return (
                    "power",
                    self._prepare(base),
                    self._prepare(exponent),
                    self._column(("is_zero", base)),
                )
        return (tree[0], *map(self._prepare, tree[1:]))

    def _sigmoid(self, tree: Tree) -> Tree | None:
        """A logistic or Gompertz step in a form that cannot overflow, however steep the step becomes."""
        match tree:
            case ("exp", ("neg", inner)) if _is_exponential(inner):
                return ("gumbel_survival", self._log(inner))
            case ("/", top, ("+", first, second)):
                for own, other in permutations(sorted((first, second), key=lambda each: each == _ONE)):
                    can_log = all(each == _ONE or _is_exponential(each) for each in (own, other))
                    if can_log and (rest := _without(top, own)):
                        return ("*", self._prepare(rest), ("expit", ("-", self._log(own), self._log(other))))
        return None

    def _log(self, tree: Tree) -> Tree:
        """The prepared logarithm of 1 or of an exponential."""
        match tree:
            case ("exp", exponent):
                return self._prepare(exponent)
            case ("**", ("/", top, bottom), exponent) if "column" in _kinds(bottom) - _kinds(top):
                return self._log(("**", ("/", bottom, top), ("neg", exponent)))
            case ("**", base, exponent) if "column" in _kinds(base):
                return ("log_power", *map(self._prepare, (base, exponent)), self._column(("is_zero", base)))
            case ("**", base, exponent):
                return self._prepare(("*", exponent, ("log", base)))
        return ("number", 0)

    def columns(self, covariates: Values) -> dict[str, Numeric]:
        return {_place(j): self._settled(recipe, covariates) for j, recipe in enumerate(self._recipes)}

    def is_pinned(self, covariates: Values) -> Numeric:
        """Whether each row's value is the same whatever the parameters, signs of exponents aside."""
        return ~np.isnan(self._settled(self._whole, covariates))

    def meets_infinity(self, covariates: Values) -> Numeric:
        """Whether some part is infinite at each row whatever the parameters, so that it has no slope."""
        infinite = False
        for part in _parts(self._whole):
            infinite = infinite | np.isinf(self._settled(part, covariates))
        return infinite

    @np.errstate(all="ignore")
    def _settled(self, tree: Tree, covariates: Values) -> Numeric:
        """The value of an expression at the rows where no parameter can change it, and NaN elsewhere."""
        kind, *parts = tree
        if kind == "column":
            return covariates[self.covariates[parts[0]]]
        if kind in _LEAVES:
            return np.float64(parts[0] if kind == "number" else np.nan)
        values = [self._settled(part, covariates) for part in parts]
        if kind == "is_zero":
            return 1.0 * (values[0] == 0)
        value = _apply(functions, kind, values)
        if kind in ("*", "/", "**") and "parameter" in _kinds(tree):
            zero = (values[0] == 0) | ((values[1] == 0) & (kind == "*"))
            return np.where(zero & np.isnan(value), 0.0, value)
        return value

    def _value(self, tree: Tree, m: Functions, v: Values) -> Numeric:
        kind, *parts = tree
        if kind == "number":
            return parts[0]
        if kind in _LEAVES:
            return v[self.parameters[parts[0]].name if kind == "parameter" else _place(parts[0])]
        return _apply(m, kind, [self._value(part, m, v) for part in parts])

    def mean(self, m: Functions, v: Values) -> Numeric:
        value = self._value(self._tree, m, v)
        return m.above_zero(value) if self._bounded else value

    def complement(self, m: Functions, v: Values) -> Numeric | None:
        return m.above_zero(1 - self._value(self._tree, m, v)) if self._bounded else None


def _place(column: int) -> str:
    return f"\0{column}"


def _parts(tree: Tree) -> Iterator[Tree]:
    yield tree
    for part in () if tree[0] in _LEAVES else tree[1:]:
        yield from _parts(part)


def _kinds(tree: Tree) -> set[str]:
    return {part[0] for part in _parts(tree)}


def _is_exponential(tree: Tree) -> bool:
    """Whether this is an exp or a power with a parameter in its exponent."""
    return tree[0] in ("exp", "**") and "parameter" in _kinds(tree[-1])


def _without(product: Tree, factor: Tree) -> Tree | None:
    """What multiplies a factor, if the product has it."""
    if factor == _ONE:
        return product
    if product == factor:
        return _ONE
    return product[2 if product[1] == factor else 1] if product[0] == "*" and factor in product[1:] else None


def _apply(m: Functions, kind: str, values: Sequence[Numeric]) -> Numeric:
    if kind == "power":
        # Where the base is zero whatever the parameters, the usual derivatives would be 0 * inf. There the
        # power is 0 or huge by the exponent's sign, which a steep tanh reads without having a slope.
        base, exponent, zero = values
        return (1 - zero) * m.exp(exponent * m.log(base + zero)) + zero * _HUGE * (1 - m.tanh(1e9 * exponent))
    if kind == "log_power":
        base, exponent, zero = values
        return exponent * m.log(base + zero) - zero * math.log(_HUGE) * m.tanh(1e9 * exponent)
    return (_OPERATORS.get(kind) or getattr(m, "absolute" if kind == "abs" else kind))(*values)

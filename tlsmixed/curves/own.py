"""The user's own curve, from a tree of arithmetic that holds none of their text."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import permutations
from typing import Any

import numpy as np

from tlsmixed.curves.cases import LEAVES, Case, cases_of, kinds_in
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
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "&": operator.and_,
    "|": operator.or_,
    "!=": lambda first, second: (first < second) | (first > second),
    "==": lambda first, second: (first <= second) & (first >= second),
}
_TESTS = ("<", "<=", ">", ">=", "==", "!=", "&", "|")
#: On data, where a test gives 1 or 0.
_ON_DATA: dict[str, Any] = {"max": np.maximum, "min": np.minimum, "&": np.minimum, "|": np.maximum}
_ONE = ("number", 1)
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
        Those of the names that are parameters. The others are covariates.
    bounded
        Whether the family takes the logarithm of the curve, which may be 0, as ``a * x`` is at x = 0.
    """

    keeps_range = False

    def __init__(
        self, tree: Tree, names: Sequence[str], parameters: Sequence[Parameter], bounded: bool
    ) -> None:
        self.parameters = tuple(parameters)
        self.covariates = tuple(name for name in names if all(each.name != name for each in parameters))
        self._bounded, self._recipes = bounded, list[Tree]()
        self._whole = self._resolve(tree, names)
        self._cases = [
            Case(tuple(map(self._prepare, tests)), self._prepare(value))
            for tests, value in cases_of(self._whole)
        ]
        self.has_cases = len(self._cases) > 1

    @property
    def key(self) -> str:
        return f"{super().key} {self._cases} {self._bounded}"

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
        if "parameter" not in kinds_in(tree):
            has_data = "column" in kinds_in(tree)
            settled = self._column(tree) if has_data else ("number", float(self._settled(tree, {})))
            return (">", settled, ("number", 0)) if tree[0] in _TESTS else settled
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
            case ("**", ("/", top, bottom), exponent) if "column" in kinds_in(bottom) - kinds_in(top):
                return self._prepare(("**", ("/", bottom, top), ("neg", exponent)))
            case ("**", base, exponent) if "column" in kinds_in(base):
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
            case ("**", ("/", top, bottom), exponent) if "column" in kinds_in(bottom) - kinds_in(top):
                return self._log(("**", ("/", bottom, top), ("neg", exponent)))
            case ("**", base, exponent) if "column" in kinds_in(base):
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
        return self._meets_infinity(self._whole, covariates)

    def _meets_infinity(self, tree: Tree, covariates: Values) -> Numeric:
        inner = [self._meets_infinity(part, covariates) for part in (() if tree[0] in LEAVES else tree[1:])]
        if tree[0] == "where":  # the side that a row does not take is not evaluated
            test = self._settled(tree[1], covariates)
            inner[1:] = inner[1] & (test == 1), inner[2] & (test == 0)
        return reduce(operator.or_, inner, np.isinf(self._settled(tree, covariates)))

    @np.errstate(all="ignore")
    def _settled(self, tree: Tree, covariates: Values) -> Numeric:
        """The value of an expression at the rows where no parameter can change it, and NaN elsewhere."""
        kind, *parts = tree
        if kind == "column":
            return covariates[self.covariates[parts[0]]]
        if kind in LEAVES:
            return np.float64(parts[0] if kind == "number" else np.nan)
        values = [self._settled(part, covariates) for part in parts]
        if kind == "is_zero":
            return 1.0 * (values[0] == 0)
        if kind == "where":
            return np.where(np.isnan(values[0]), np.nan, np.where(values[0] == 1, *values[1:]))
        value = _ON_DATA[kind](*values) if kind in _ON_DATA else _apply(functions, kind, values)
        if kind in _TESTS:
            return np.where(np.isnan(values[0] + values[1]), np.nan, value)
        if kind in ("*", "/", "**") and "parameter" in kinds_in(tree):
            zero = (values[0] == 0) | ((values[1] == 0) & (kind == "*"))
            return np.where(zero & np.isnan(value), 0.0, value)
        return value

    def _value(self, tree: Tree, m: Functions, v: Values) -> Numeric:
        kind, *parts = tree
        if kind == "number":
            return parts[0]
        if kind in LEAVES:
            return v[self.parameters[parts[0]].name if kind == "parameter" else _place(parts[0])]
        return _apply(m, kind, [self._value(part, m, v) for part in parts])

    @np.errstate(all="ignore")
    def _by_case(self, m: Functions, v: Values, finish: Callable[[Numeric], Numeric]) -> Numeric:
        *branches, (_, otherwise) = (
            ([self._value(test, m, v) for test in tests], finish(self._value(value, m, v)))
            for tests, value in self._cases
        )
        joined = [(reduce(operator.and_, tests), value) for tests, value in branches]
        return m.cases(*joined, otherwise=otherwise) if joined else otherwise

    def mean(self, m: Functions, v: Values) -> Numeric:
        return self._by_case(m, v, m.above_zero if self._bounded else lambda value: value)

    def complement(self, m: Functions, v: Values) -> Numeric | None:
        return self._by_case(m, v, lambda value: m.above_zero(1 - value)) if self._bounded else None


def _place(column: int) -> str:
    return f"\0{column}"


def _is_exponential(tree: Tree) -> bool:
    """Whether this is an exp or a power with a parameter in its exponent."""
    return tree[0] in ("exp", "**") and "parameter" in kinds_in(tree[-1])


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

"""Functions of the coordinates that know their own gradients.

A complex step in every coordinate costs the square of their number, for each target. With a factor of many
levels there are as many targets as coordinates, so those that make up large tables have shorter ways.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tlsmixed.arrays import Floats
from tlsmixed.formula import FixedRows
from tlsmixed.likelihood.predictors import Linked, Predictor
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.complex_step import Function
from tlsmixed.numerics.functions import Numeric


class Differentiable(ABC):
    """A target's working value, with a quick gradient."""

    @abstractmethod
    def __call__(self, x: Numeric) -> Numeric:
        """From coordinates of the shape (..., P), which may be complex, to the shape (...)."""

    @abstractmethod
    def gradient(self, x: Floats) -> Floats:
        """The gradient at one real point."""


def gradient(function: Function, x: Floats) -> Floats:
    """A function's own gradient if it has one, and otherwise the complex step's."""
    if isinstance(function, Differentiable):
        return function.gradient(x)
    return complex_step.gradient(function, x)


@dataclass(frozen=True, eq=False)
class Affine(Differentiable):
    """``x[span] @ weights + constant``."""

    span: slice
    weights: Floats
    constant: float = 0.0

    def __call__(self, x: Numeric) -> Numeric:
        return x[..., self.span] @ self.weights + self.constant

    def gradient(self, x: Floats) -> Floats:
        whole = np.zeros(len(x))
        whole[self.span] = self.weights
        return whole


@dataclass(frozen=True, eq=False)
class _Chained(Differentiable):
    outer: Callable[..., Numeric]
    parts: Sequence[Function]

    def __call__(self, x: Numeric) -> Numeric:
        return self.outer(*(part(x) for part in self.parts))

    def gradient(self, x: Floats) -> Floats:
        values = np.array([part(x) for part in self.parts])
        slopes = complex_step.gradient(lambda stepped: self.outer(*stepped.T), values)
        return slopes @ np.array([gradient(part, x) for part in self.parts])


def chained(outer: Callable[..., Numeric], *parts: Function) -> Function:
    """An elementwise function of other functions' values. It has a quick gradient if they all do."""
    whole = _Chained(outer, parts)
    return whole if all(isinstance(part, Differentiable) for part in parts) else whole.__call__


@dataclass(frozen=True, eq=False)
class _Confined(Differentiable):
    function: Function
    axes: Floats

    def __call__(self, x: Numeric) -> Numeric:
        return self.function(x)

    @np.errstate(all="ignore")
    def gradient(self, x: Floats) -> Floats:
        return complex_step.derivative(self.function, x, self.axes) @ self.axes


def of_predictors(function: Function, size: int, read: Iterable[tuple[Predictor, FixedRows]]) -> Function:
    """A function of `size` coordinates that reads only some predictors, each at one row.

    Its gradient then takes a complex step in each of those, and not in every coordinate.
    """
    axes = [np.empty((0, size))]
    for predictor, row in (each for each in read if each[0].names):
        own = predictor.weights(row.matrix) if isinstance(predictor, Linked) else np.eye(len(predictor.names))
        axes.append(np.zeros((len(own), size)))
        axes[-1][:, predictor.span] = own / np.fmax(np.linalg.norm(own, axis=1, keepdims=True), 1e-300)
    return _Confined(function, np.vstack(axes))


def linear_predictors(predictor: Predictor, rows: FixedRows) -> list[Function]:
    """The value on the link scale at each row."""
    offset = np.zeros(rows.size) if rows.offset is None else rows.offset
    if isinstance(predictor, Linked) and predictor.names:
        # A sparse product suits dummies, and leaves equal rows equal, so that their difference is zero.
        matrix = sparse.csr_array(rows.coded) if len(offset) > 1 else rows.matrix
        pairs = zip(predictor.weights(matrix), offset, strict=True)
        return [Affine(predictor.span, weights, constant) for weights, constant in pairs]

    def at(k: int) -> Function:
        row = FixedRows(rows.coded[k : k + 1], offset[k : k + 1], rows.estimable)
        return lambda x: predictor.linked(x, row)[..., 0]

    return [at(k) for k in range(len(offset))]


def named_coefficients(predictor: Predictor) -> list[Function]:
    """The value of each of a predictor's `names`."""
    if isinstance(predictor, Linked):
        return [Affine(predictor.span, weights) for weights in predictor.transform[: len(predictor.names)]]

    def named(j: int) -> Function:
        return lambda x: predictor.named(x)[..., j]

    return [named(j) for j in range(len(predictor.names))]

"""Derivatives by the complex step: ``f'(x) = Im f(x + ih) / h``, exact to rounding for a tiny h.

Nothing is subtracted, so no digits are lost. The function must be analytic: it may branch on real parts,
but must not use `abs`, `np.clip` or a routine that takes only real numbers. `extend` and `clip` stand in.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tlsmixed.arrays import Floats

STEP = 1e-100

Function = Callable[[Any], Any]


@functools.lru_cache(8)
def _steps(size: int) -> Any:
    """A step along each axis, one a row, and then a row without any."""
    return (1j * STEP) * np.eye(size + 1, size)


@np.errstate(all="ignore")
def gradient(function: Function, x: Floats) -> Floats:
    """The gradient of a function that maps points of the shape (..., P) to the shape (...)."""
    return function(x + _steps(len(x))[:-1]).imag / STEP


def jacobian(function: Function, x: Floats) -> Floats:
    """The derivatives of a function that maps the shape (..., P) to (..., n), with the shape (n, P)."""
    slopes = gradient(function, x)
    return slopes.transpose(*range(1, slopes.ndim), 0)


def row_gradients(function: Function, points: Floats) -> Floats:
    """The gradient at each row of `points`, of a function that maps the shape (..., n, P) to (..., n)."""
    return jacobian(lambda shift: function(points + shift[:, None]), np.zeros(points.shape[-1]))


def value_and_gradient(function: Function, x: Floats) -> tuple[float, Floats]:
    """A scalar function and its gradient, from one call. The caller silences floating-point warnings."""
    stepped = function(x + _steps(len(x)))
    return stepped[-1].real, stepped[:-1].imag / STEP


def value_and_derivative(function: Function, at: Any, direction: Any = 1.0) -> tuple[Floats, Floats]:
    """A function and its derivative along `direction`: by default, that of an elementwise function.

    The caller silences floating-point warnings.
    """
    stepped = function(at + (1j * STEP) * direction)
    return stepped.real, stepped.imag / STEP


def derivative(function: Function, at: Any, direction: Any = 1.0) -> Floats:
    """The derivative alone, as in `value_and_derivative`."""
    return value_and_derivative(function, at, direction)[1]


def extend(x: Any, function: Function, slope: Callable[[Any, Any], Any]) -> Any:
    """Apply a real function so that it carries a complex step, given its `slope(argument, value)`."""
    value = function(np.real(x))
    if not np.iscomplexobj(x):
        return value
    return value + 1j * np.where(np.imag(x) == 0, 0.0, np.imag(x) * slope(np.real(x), value))


def clip(value: Any, lower: Any, upper: Any) -> Any:
    """`np.clip`, with no derivative beyond the limits."""
    if not np.iscomplexobj(value):
        return np.clip(value, lower, upper)
    return np.where(value.real < lower, lower, np.where(value.real > upper, upper, value))

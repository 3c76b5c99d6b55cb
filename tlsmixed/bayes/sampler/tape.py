"""A function of a few numbers, recorded so that compiled code can evaluate and differentiate it.

A covariance structure writes the root of its covariance once, in numpy. Calling that at every step would take
longer than a small model's whole gradient. So it is called once, on symbols that list its arithmetic, and the
list is then run forwards for the values and backwards for the gradient.
"""

import math
from collections.abc import Callable
from functools import partialmethod
from typing import Any, NamedTuple

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.numerics.jit import compiled

_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _POWER, _SQRT, _EXP, _LOG, _TANH, _COSH = range(10)


class Tape(NamedTuple):
    """Steps that work on numbered registers. First come the arguments, and from `results` on the values.

    Attributes
    ----------
    steps
        For each step, its operation, and the registers of its two operands and of its result.
    registers
        A column for each: its value, the gradient in it, and its derivatives in its two operands. Only the
        constants are filled in, and whoever runs the tape works on a copy.
    """

    steps: Integers
    registers: Floats
    results: int


class _Symbol:
    """One register of a tape that is being written. numpy calls `exp` and the like on arrays of these."""

    def __init__(self, steps: list[list[int]], registers: list[float], value: float = 0.0) -> None:
        self._steps, self._registers, self.place = steps, registers, len(registers)
        registers.append(value)

    def like(self, value: Any) -> "_Symbol":
        """A symbol of the same tape for a value, which may be a constant."""
        return value if isinstance(value, _Symbol) else _Symbol(self._steps, self._registers, float(value))

    def _step(self, operation: int, other: Any = 0.0, swap: bool = False) -> "_Symbol":
        if isinstance(other, np.ndarray):
            return NotImplemented
        operands, result = [self.place, self.like(other).place], self.like(0.0)
        self._steps.append([operation, *(operands[::-1] if swap else operands), result.place])
        return result

    __add__ = __radd__ = partialmethod(_step, _ADD)
    __mul__ = __rmul__ = partialmethod(_step, _MULTIPLY)
    __sub__, __rsub__ = partialmethod(_step, _SUBTRACT), partialmethod(_step, _SUBTRACT, swap=True)
    __truediv__, __rtruediv__ = partialmethod(_step, _DIVIDE), partialmethod(_step, _DIVIDE, swap=True)
    __neg__ = partialmethod(_step, _MULTIPLY, -1.0)
    sqrt = partialmethod(_step, _SQRT)
    exp, log = partialmethod(_step, _EXP), partialmethod(_step, _LOG)
    tanh, cosh = partialmethod(_step, _TANH), partialmethod(_step, _COSH)

    def __pow__(self, power: Any) -> "_Symbol":
        return self._step(_SQRT if power == 0.5 else _POWER, power)


def record(function: Callable[[Any], Any], size: int) -> Tape:
    """The tape of a function that maps points of the shape (1, size) to an array, which is flattened."""
    steps: list[list[int]] = []
    registers: list[float] = []
    arguments = [_Symbol(steps, registers) for _ in range(size)]
    values = [arguments[0].like(each).place for each in np.ravel(function(np.array([arguments])))]
    zero, results = len(registers), len(registers) + 1
    steps += [[_ADD, value, zero, place] for place, value in enumerate(values, results)]
    table = np.zeros((4, results + len(values)))
    table[0, :zero] = registers
    return Tape(np.array(steps, np.intp).reshape(-1, 4), table, results)


@compiled
def _operate(operation: int, a: float, b: float) -> tuple[float, float, float]:
    """The result, and its derivatives in the two operands."""
    if operation == _MULTIPLY:
        return a * b, b, a
    if operation == _DIVIDE:
        return a / b, 1 / b, -a / b**2
    if operation == _ADD:
        return a + b, 1.0, 1.0
    if operation == _SUBTRACT:
        return a - b, 1.0, -1.0
    if operation == _SQRT:
        value = math.sqrt(a)
        return value, 0.5 / value, 0.0
    if operation == _EXP:
        value = math.exp(a)
        return value, value, 0.0
    if operation == _TANH:
        value = math.tanh(a)
        return value, 1 - value**2, 0.0
    if operation == _COSH:
        return math.cosh(a), math.sinh(a), 0.0
    if operation == _LOG:
        return math.log(a), 1 / a, 0.0
    return a**b, b * a ** (b - 1), a**b * math.log(abs(a))


@compiled
def evaluate(steps: Integers, registers: Floats, arguments: Floats) -> None:
    """Fill in the values and the derivatives of all registers, and clear the gradient in them."""
    for j in range(len(arguments)):
        registers[0, j] = arguments[j]
    for j in range(registers.shape[1]):
        registers[1, j] = 0.0
    for s in range(len(steps)):
        value, first, second = _operate(steps[s, 0], registers[0, steps[s, 1]], registers[0, steps[s, 2]])
        result = steps[s, 3]
        registers[0, result], registers[2, result], registers[3, result] = value, first, second


@compiled
def add_gradient(steps: Integers, registers: Floats, in_arguments: Floats) -> None:
    """Add a gradient in the arguments, once that in the function's values has been put in their registers."""
    for s in range(len(steps) - 1, -1, -1):
        result = steps[s, 3]
        registers[1, steps[s, 1]] += registers[2, result] * registers[1, result]
        registers[1, steps[s, 2]] += registers[3, result] * registers[1, result]
    for j in range(len(in_arguments)):
        in_arguments[j] += registers[1, j]

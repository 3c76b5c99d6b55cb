"""Arithmetic on several vectors at once, each in one lane of the processor's vector registers.

A *bundle* is a C-ordered array with a row for each element and a column for each of `WIDTH` vectors. In
compiled code, `read` gives one row as a value that can be added and multiplied. numba does not vectorise so
short a loop by itself, and a sparse product is several times slower without it.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

from tlsmixed.arrays import Floats
from tlsmixed.numerics.elementary import FUNCTIONS
from tlsmixed.numerics.jit import compiled

# Its callers pass no typing context, which numba's own annotations overlook.
intrinsic: Any = extending.intrinsic

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [arguments[1]])


def _is_bundle(kind: Any) -> bool:
    return kind.dtype == types.float64 and kind.layout == "C"


@intrinsic
def read(_: Any, bundle: Any, row: Any) -> Any:
    """One row of a bundle. The index is not checked."""

    def code(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_address(context, builder, *call), align=8)

    return (_Lanes()(bundle, types.intp), code) if _is_bundle(bundle) else None


@intrinsic
def write(_: Any, bundle: Any, row: Any, value: Any) -> Any:
    """Overwrite one row of a bundle. The index is not checked."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return (types.void(bundle, types.intp, _Lanes()), code) if _is_bundle(bundle) else None


@intrinsic
def each(_: Any, number: Any) -> Any:
    """A row with this number in every lane."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return _Lanes()(types.float64), code


@intrinsic
def total(_: Any, row: Any) -> Any:
    """The sum of a row's lanes."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        while size := value.type.count // 2:
            halves = (ir.VectorType(ir.IntType(32), size)(list(range(at, at + size))) for at in (0, size))
            value = builder.fadd(*(builder.shuffle_vector(value, value, half) for half in halves))
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float64(_Lanes()), code


@intrinsic
def exp(_: Any, row: Any) -> Any:
    """The exponential of each lane."""
    return _Lanes()(row), lambda context, builder, _, given: FUNCTIONS[math.exp](builder, *given)


def _define(name: str, *operators: Callable[..., Any]) -> None:
    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        return _Lanes()(left, right), lambda context, builder, _, pair: getattr(builder, name)(*pair)

    for symbol in operators:
        overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if a == b == _Lanes() else None)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul)


def zeros(length: int) -> Floats:
    """A bundle of zeros in which no row straddles two lines of the cache."""
    memory = np.zeros((length + 1) * WIDTH)
    skipped = -memory.__array_interface__["data"][0] // 8 % WIDTH
    return memory[skipped : skipped + length * WIDTH].reshape(length, WIDTH)


def bundled(vectors: Floats) -> list[Floats]:
    """The rows of `vectors` as bundles, the last filled up with zeros."""
    bundles = []
    for first in range(0, len(vectors), WIDTH):
        bundles.append(zeros(vectors.shape[1]))
        bundles[-1][:, : len(vectors) - first] = vectors[first : first + WIDTH].T
    return bundles


@compiled
def add_scaled(out: Floats, weights: Floats, bundle: Floats) -> None:
    """Add each vector of the bundle, times its own weight, to that of `out`."""
    factor = read(weights, 0)
    for i in range(len(out)):
        write(out, i, read(out, i) + factor * read(bundle, i))


@compiled
def dots(first: Floats, second: Floats) -> Floats:
    """The inner product of each vector of one bundle with that of the other."""
    sums, out = each(0.0), np.empty(WIDTH)
    for i in range(len(first)):
        sums += read(first, i) * read(second, i)
    write(out, 0, sums)
    return out

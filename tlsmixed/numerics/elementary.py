"""Elementary functions of every lane of a vector at once, as LLVM's instructions.

The C library's exp and log take one number at a time, and would be most of a row kernel's cost. These are
within two units in the last place of the truth, and agree with it on zeros, infinities and NaN.
"""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir

#: The lanes of a vector. LLVM splits it where the processor has narrower registers.
WIDTH = 8
FLOATS, _WHOLE = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)
# log 2 in two parts, of which the first is so short that its product with an exponent is exact.
_LOG2_HIGH, _LOG2_LOW = float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33")
# Adding this rounds a float to a whole number, which then stands in its last bits.
_ROUNDER = 1.5 * 2**52
_FRACTION_BITS, _BIAS = 52, 1023


def constant(number: float) -> Any:
    return FLOATS([float(number)] * WIDTH)


def _whole(number: int) -> Any:
    return _WHOLE([number] * WIDTH)


def _bits(number: float) -> Any:
    return _whole(int(np.float64(number).view(np.int64)))


def _where(b: Any, x: Any, relation: str, limit: float, then: Any, otherwise: Any) -> Any:
    return b.select(b.fcmp_ordered(relation, x, constant(limit)), then, otherwise)


def _polynomial(b: Any, x: Any, coefficients: Sequence[float]) -> Any:
    """By Estrin's scheme, whose steps need not wait for one another."""
    terms = list(map(constant, coefficients))
    while len(terms) > 1:
        pairs = [b.fadd(low, b.fmul(x, high)) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], b.fmul(x, x)
    return terms[0]


def _written_once(write: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Make it a function of the caller's module, for LLVM to copy to where it is called."""

    def call(builder: Any, x: Any) -> Any:
        name = f"tlsmixed{write.__name__}"
        if name not in builder.module.globals:
            function = ir.Function(builder.module, ir.FunctionType(FLOATS, [FLOATS]), name)
            function.linkage = "internal"
            function.attributes.add("alwaysinline")
            own = ir.IRBuilder(function.append_basic_block())
            own.ret(write(own, *function.args))
        return builder.call(builder.module.globals[name], [x])

    return call


@_written_once
def _exp(b: Any, x: Any) -> Any:
    """2^k exp(r), for ``x = k log 2 + r``. The power comes in two halves, since the whole may be no float."""
    x = _where(b, x, ">", 710, constant(710), _where(b, x, "<", -746, constant(-746), x))
    rounded = b.fadd(b.fmul(x, constant(1 / math.log(2))), constant(_ROUNDER))
    k = b.fsub(rounded, constant(_ROUNDER))
    r = b.fsub(b.fsub(x, b.fmul(k, constant(_LOG2_HIGH))), b.fmul(k, constant(_LOG2_LOW)))
    series = _polynomial(b, r, [1 / math.factorial(n) for n in range(2, 14)])
    value = b.fadd(constant(1), b.fadd(r, b.fmul(b.fmul(r, r), series)))
    exponents = b.add(b.sub(b.bitcast(rounded, _WHOLE), _bits(_ROUNDER)), _whole(2 * _BIAS))
    half = b.lshr(exponents, _whole(1))
    for exponent in (half, b.sub(exponents, half)):
        value = b.fmul(value, b.bitcast(b.shl(exponent, _whole(_FRACTION_BITS)), FLOATS))
    return value


@_written_once
def _log(b: Any, x: Any) -> Any:
    """k log 2 + 2 artanh(s), for ``x = 2^k (1 + f)`` and ``s = f / (2 + f)``, where 2 s is ``f - s f``."""
    if_subnormal = functools.partial(_where, b, x, "<", sys.float_info.min)
    bits = b.bitcast(if_subnormal(b.fmul(x, constant(2.0**_FRACTION_BITS)), x), _WHOLE)
    exponent = b.ashr(b.sub(bits, _bits(math.sqrt(0.5))), _whole(_FRACTION_BITS))
    f = b.fsub(b.bitcast(b.sub(bits, b.shl(exponent, _whole(_FRACTION_BITS))), FLOATS), constant(1))
    k = b.bitcast(b.add(exponent, _bits(_ROUNDER)), FLOATS)
    k = b.fsub(k, if_subnormal(constant(_ROUNDER + _FRACTION_BITS), constant(_ROUNDER)))
    s = b.fdiv(f, b.fadd(f, constant(2)))
    square = b.fmul(s, s)
    series = b.fmul(square, _polynomial(b, square, [2 / (2 * n + 1) for n in range(1, 11)]))
    small = b.fadd(b.fmul(s, b.fsub(series, f)), b.fmul(k, constant(_LOG2_LOW)))
    value = b.fadd(b.fmul(k, constant(_LOG2_HIGH)), b.fadd(f, small))
    outside = _where(b, x, "==", 0, constant(-math.inf), constant(math.nan))
    return _where(b, x, ">", 0, _where(b, x, "<", math.inf, value, x), outside)


def _of_llvm(name: str) -> Callable[..., Any]:
    def call(builder: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(FLOATS, [FLOATS] * len(arguments))
        return builder.call(builder.module.declare_intrinsic(f"llvm.{name}.v{WIDTH}f64", (), kind), arguments)

    return call


#: For each of Python's functions, one that takes LLVM's builder and then vectors.
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    math.exp: _exp,
    math.log: _log,
    math.sqrt: _of_llvm("sqrt"),
    math.copysign: _of_llvm("copysign"),
    abs: _of_llvm("fabs"),
    min: lambda b, x, y: b.select(b.fcmp_ordered("<", y, x), y, x),
    max: lambda b, x, y: b.select(b.fcmp_ordered(">", y, x), y, x),
}

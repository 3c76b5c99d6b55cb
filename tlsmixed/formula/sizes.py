"""The sizes that an expression asks for, read without running it, so that huge ones are refused at once."""

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sized
from numbers import Real
from typing import Any

_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: math.pow,
    ast.LShift: lambda a, b: a * math.pow(2, b),
}
BASES = ("bs", "cr", "cs", "cc", "poly")
_MOST_REPEATS = 1e6


def _number(node: ast.AST, variables: Mapping[str, Any]) -> float:
    """The value of arithmetic on plain numbers, inf if it overflows, and NaN for anything else."""
    try:
        match node:
            case ast.Constant(Real() as value):
                return float(value)
            case ast.Name(name) if isinstance(variables.get(name), Real):
                return float(variables[name])
            case ast.UnaryOp(sign, operand):
                return _number(operand, variables) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                return _ARITHMETIC[type(sign)](_number(left, variables), _number(right, variables))
    except OverflowError:
        return math.inf
    except (ValueError, ZeroDivisionError):
        pass
    return math.nan


def is_enormous(tree: ast.AST) -> bool:
    """Whether it asks for a number beyond floating point, or over a million repeats of a list or text."""
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.BinOp)):
        if isinstance(node.op, ast.Pow | ast.LShift) and math.isinf(_number(node, {})):
            return True
        for first, second in ((node.left, node.right), (node.right, node.left)):
            is_sequence = isinstance(first, ast.List | ast.Tuple) or isinstance(
                getattr(first, "value", 0), str
            )
            if is_sequence and _number(second, {}) > _MOST_REPEATS:
                return True
    return False


def basis_width(source: str, variables: Mapping[str, Any]) -> float:
    """The greatest `df` or `degree` that an expression gives a spline or a polynomial, and at least 1."""
    sizes = [1.0]
    for node in ast.walk(ast.parse(source, mode="eval")):
        match node:
            case ast.Call(ast.Name(name), [_, *others], keywords) if name in BASES:
                given = [*others[:1], *(each.value for each in keywords if each.arg in ("df", "degree"))]
                sizes += [_number(each, variables) for each in given]
    return max(size for size in sizes if not math.isnan(size))


def evaluated_width(source: str, evaluate: Callable[[str], Any]) -> int:
    """As `basis_width`, but from the values of the arguments, among which may be `knots`."""
    sizes = [1]
    for node in ast.walk(ast.parse(source, mode="eval")):
        match node:
            case ast.Call(ast.Name(name), [_, *others], keywords) if name in BASES:
                places = ("degree",) if name == "poly" else ("df", "knots", "degree")[: 2 + (name == "bs")]
                given = dict(zip(places, others, strict=False)) | {k.arg: k.value for k in keywords}
                values = {key: evaluate(ast.unparse(given[key])) for key in places if key in given}
                sizes += [int(float(each)) for each in values.values() if isinstance(each, Real)]
                if isinstance(knots := values.get("knots"), Sized):
                    sizes.append(len(knots) + {"bs": values.get("degree", 3), "cc": 1}.get(name, 2))
    return max(sizes)

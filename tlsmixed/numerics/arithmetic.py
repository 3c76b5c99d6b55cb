"""Generated arithmetic, translated statement by statement into LLVM's instructions.

A row kernel has hundreds of variables, and nearly all of numba's time on one would go to finding out that
they are floats. Here a variable takes the type of its first value, and every literal number is a float unless
it is an index or a whole power. numba still supplies the indexing, and each function that is called.
"""

import ast
import builtins
import functools
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_INSTRUCTIONS = {ast.Add: "fadd", ast.Sub: "fsub", ast.Mult: "fmul", ast.Div: "fdiv"}
_FUNCTIONS = {
    ast.Pow: operator.pow, ast.USub: operator.neg, ast.Not: operator.not_, ast.And: operator.and_,
    ast.Or: operator.or_, ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt,
    ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip


class _Value(NamedTuple):
    type: Any
    code: Any


class _Translator:
    def __init__(self, context: Any, builder: Any, names: Mapping[str, Any]) -> None:
        self._context, self._builder, self._names = context, builder, names
        self._variables: dict[str, _Value] = {}
        self._resolve = functools.cache(self._resolved)

    def assign(self, name: str, value: _Value) -> None:
        if name not in self._variables:
            self._variables[name] = _Value(value.type, cgutils.alloca_once(self._builder, value.code.type))
        self._builder.store(value.code, self._variables[name].code)

    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign([ast.Subscript(array, index)], value):
                    self._call(operator.setitem, self._value(array), self._index(index), self._value(value))
                case ast.Assign(targets, value):
                    result = self._value(value)
                    for target in targets:
                        self.assign(ast.unparse(target), result)
                case ast.If(test, body, otherwise):
                    with self._builder.if_else(self._value(test).code) as branches:
                        for branch, own in zip(branches, (body, otherwise), strict=True):
                            with branch:
                                self.run(own)
                case ast.For(ast.Name(name), ast.Call(ast.Name("range"), [count]), body):
                    with cgutils.for_range(self._builder, self._value(count).code) as loop:
                        self.assign(name, _Value(types.intp, loop.index))
                        self.run(body)
                case _:
                    raise NotImplementedError(ast.unparse(statement))

    def _value(self, node: ast.expr) -> _Value:
        builder = self._builder
        match node:
            case ast.Name(name) if name in self._variables:
                return _Value(self._variables[name].type, builder.load(self._variables[name].code))
            case ast.BinOp(left, op, right) if type(op) in _INSTRUCTIONS:
                instruction = getattr(builder, _INSTRUCTIONS[type(op)])
                return _Value(types.float64, instruction(self._value(left).code, self._value(right).code))
            case ast.BinOp(base, ast.Pow(), ast.Constant(int(power))) if power > 0:
                return _Value(types.float64, self._power(self._value(base).code, power))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self._call(_FUNCTIONS[type(op)], self._value(left), self._value(right))
            case ast.UnaryOp(op, operand):
                return self._call(_FUNCTIONS[type(op)], self._value(operand))
            case ast.BoolOp(op, operands):
                join = functools.partial(self._call, _FUNCTIONS[type(op)])
                return functools.reduce(join, map(self._value, operands))
            case ast.IfExp(test, chosen, other):
                return _Value(
                    types.float64, builder.select(*(self._value(e).code for e in (test, chosen, other)))
                )
            case ast.Call(function, arguments):
                return self._call(self._global(function), *map(self._value, arguments))
            case ast.Subscript(ast.Attribute(array, "shape"), ast.Constant(int(axis))):
                kind, code = self._value(array)
                shape = self._context.make_array(kind)(self._context, builder, code).shape
                return _Value(types.intp, builder.extract_value(shape, axis))
            case ast.Subscript(results, ast.Constant(int(place))):
                kind, code = self._value(results)
                return _Value(kind[place], builder.extract_value(code, place))
            case ast.Subscript(array, index):
                return self._call(operator.getitem, self._value(array), self._index(index))
        number = node.value if isinstance(node, ast.Constant) else self._global(node)
        kind = types.boolean if isinstance(number, bool) else types.float64
        return _Value(kind, self._context.get_constant(kind, kind.cast_python_value(number).item()))

    def _global(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            return getattr(self._global(node.value), node.attr)
        return self._names[ast.unparse(node)]

    def _index(self, node: Any) -> _Value:
        """Whole numbers or loops' counters, one for each axis. None is negative, so none need wrap round."""
        parts = [
            cgutils.intp_t(e.value) if isinstance(e, ast.Constant) else self._value(e).code for e in node.elts
        ]
        return _Value(types.UniTuple(types.uintp, len(parts)), cgutils.pack_array(self._builder, parts))

    def _power(self, base: Any, power: int) -> Any:
        if power == 1:
            return base
        even = self._power(self._builder.fmul(base, base), power // 2)
        return self._builder.fmul(base, even) if power % 2 else even

    def _resolved(self, function: Any, kinds: tuple[Any, ...]) -> tuple[Any, Any]:
        typing = self._context.typing_context
        called = typing.resolve_value_type(function)
        signature = typing.resolve_function_type(called, kinds, {})
        return signature, self._context.get_function(called, signature)

    def _call(self, function: Any, *arguments: _Value) -> _Value:
        signature, implementation = self._resolve(function, tuple(each.type for each in arguments))
        pairs = zip(arguments, signature.args, strict=True)
        codes = [self._context.cast(self._builder, each.code, each.type, kind) for each, kind in pairs]
        return _Value(signature.return_type, implementation(self._builder, codes))


def translated(source: str, names: Mapping[str, Any]) -> Any:
    """The last function of the source, for compiled code to call with one tuple of all its arguments.

    It takes arrays, and returns nothing. `names` are its globals.
    """

    @intrinsic
    def function(_: Any, arrays: Any) -> Any:
        def write(context: Any, builder: Any, _: Any, given: Any) -> Any:
            definition: Any = ast.parse(source).body[-1]
            translator = _Translator(context, builder, {**vars(builtins), **names})
            for place, (argument, kind) in enumerate(zip(definition.args.args, arrays, strict=True)):
                translator.assign(argument.arg, _Value(kind, builder.extract_value(given[0], place)))
            translator.run(definition.body)
            return context.get_dummy_value()

        return types.none(arrays), write

    return function

"""A generated loop over rows, translated into LLVM's instructions for `WIDTH` rows at a time.

A row kernel has hundreds of variables. numba would spend seconds on finding out that they are floats, and
could not vectorise its branches and calls. Here every variable is a vector with one row in each lane. A
branch is run if any lane takes it, and only those lanes keep its results. A `while` loop runs until its last
lane is done. A compiled function that has no `for` loop and returns only at its end is translated too, and
any other function is called for one lane after another.
"""

import ast
import builtins
import functools
import inspect
import operator
from collections.abc import Mapping
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, is_jitted

from tlsmixed.numerics.elementary import FLOATS, FUNCTIONS, WIDTH, constant

_INSTRUCTIONS = {
    ast.Add: "fadd", ast.Sub: "fsub", ast.Mult: "fmul", ast.Div: "fdiv", ast.USub: "fneg",
    ast.And: "and_", ast.Or: "or_",
}  # fmt: skip
_RELATIONS = {ast.Eq: "==", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_ALL = ir.VectorType(ir.IntType(1), WIDTH)([1] * WIDTH)
_whole = cgutils.intp_t


@functools.cache
def _translatable(function: Any) -> Any:
    """The definition of a compiled function, if it only assigns, branches, repeats and at last returns."""
    definition: Any = ast.parse(inspect.getsource(function.py_func)).body[0]
    inner = (node for each in definition.body[:-1] for node in ast.walk(each) if isinstance(node, ast.stmt))
    is_plain = all(isinstance(each, ast.Assign | ast.Expr | ast.If | ast.While) for each in inner)
    return definition if is_plain and isinstance(definition.body[-1], ast.Return) else None


class _Translator:
    """Writes one function's body. A variable is a vector, a tuple of them, or an array with its type."""

    def __init__(self, context: Any, builder: Any, names: Mapping[str, Any], active: Any = _ALL) -> None:
        self._context, self._builder, self._names = context, builder, {**vars(builtins), **names}
        self._active, self._row = active, _whole(0)
        self._variables: dict[str, Any] = {}

    def call(self, definition: Any, arguments: Any) -> Any:
        self._variables = dict(zip((each.arg for each in definition.args.args), arguments, strict=True))
        return self._run(definition.body)

    def _run(self, statements: list[ast.stmt]) -> Any:
        for statement in statements:
            match statement:
                case ast.Assign(targets, value):
                    result = self._value(value)
                    for target in targets:
                        self._assign(target, result)
                case ast.If(test, body, otherwise):
                    self._choose(self._value(test), body, otherwise)
                case ast.While(test, body, []):
                    self._repeat(test, body)
                case ast.For(_, ast.Call(_, [ast.Subscript(ast.Attribute(array), ast.Constant(axis))]), body):
                    self._loop(self._builder.extract_value(self._value(array)[1].shape, axis), body)
                case ast.Return(ast.expr() as value):
                    return self._value(value)
                case ast.Expr(ast.Constant()):  # a docstring
                    pass
                case _:
                    raise NotImplementedError(ast.unparse(statement))
        return None

    def _assign(self, target: ast.expr, value: Any) -> None:
        builder = self._builder
        if isinstance(target, ast.Name):
            self._variables[target.id] = value
        elif isinstance(target, ast.Tuple):
            for each, part in zip(target.elts, value, strict=True):
                self._assign(each, part)
        elif len(places := self._addresses(target)) == 1:
            builder.store(value, places[0], align=8)
        else:
            for lane, place in enumerate(places):
                builder.store(builder.extract_element(value, _whole(lane)), place)

    def _loop(self, count: Any, body: list[ast.stmt]) -> None:
        """Each lane carries its own variables on to its next row.

        The last vector overlaps the one before, so there must be `WIDTH` rows at least.
        """
        builder, carried = self._builder, self._carried()
        last = builder.sub(count, _whole(WIDTH))
        with cgutils.for_range_slice(builder, _whole(0), count, _whole(WIDTH)) as (row, _):
            self._row = builder.select(builder.icmp_signed("<", row, last), row, last)
            self._variables |= {name: builder.load(place) for name, place in carried.items()}
            self._run(body)
            for name, place in carried.items():
                builder.store(self._variables[name], place)

    def _repeat(self, test: ast.expr, body: list[ast.stmt]) -> None:
        """A lane that is done keeps its variables while the others go on."""
        builder, carried = self._builder, self._carried()
        head, end = builder.append_basic_block("while"), builder.append_basic_block("done")
        builder.branch(head)
        builder.position_at_end(head)
        self._variables |= {name: builder.load(place) for name, place in carried.items()}
        before, goes_on = dict(self._variables), self._value(test)
        self._choose(goes_on, body, [])
        for name, place in carried.items():
            builder.store(self._variables[name], place)
        builder.cbranch(self._any(builder.and_(self._active, goes_on)), head, end)
        builder.position_at_end(end)
        self._variables = before

    def _carried(self) -> dict[str, Any]:
        """A place for each vector, which holds it from one turn of a loop to the next."""
        vectors = {name: value for name, value in self._variables.items() if isinstance(value, ir.Value)}
        return {name: cgutils.alloca_once_value(self._builder, value) for name, value in vectors.items()}

    def _any(self, lanes: Any) -> Any:
        return cgutils.is_not_null(self._builder, self._builder.bitcast(lanes, ir.IntType(WIDTH)))

    def _choose(self, test: Any, body: list[ast.stmt], otherwise: list[ast.stmt]) -> None:
        first, second = self._branch(test, body), self._branch(self._builder.xor(test, _ALL), otherwise)
        for name in (name for name in first if name in second and first[name] is not second[name]):
            self._variables[name] = self._builder.select(test, first[name], second[name])

    def _branch(self, test: Any, body: list[ast.stmt]) -> dict[str, Any]:
        """The variables after a branch. They mean nothing in the lanes that do not take it."""
        builder, before, active, start = self._builder, self._variables, self._active, self._builder.block
        if not body:
            return dict(before)
        self._variables, self._active = dict(before), builder.and_(active, test)
        with builder.if_then(self._any(self._active)):
            self._run(body)
            end = builder.block
        after = dict(before)
        for name, value in self._variables.items():
            if value is not before.get(name) and isinstance(value, ir.Value):
                after[name] = builder.phi(value.type)
                after[name].add_incoming(value, end)
                after[name].add_incoming(value.type(None), start)
        self._variables, self._active = before, active
        return after

    def _value(self, node: ast.expr) -> Any:
        builder = self._builder
        match node:
            case ast.Name(name) if name in self._variables:
                return self._variables[name]
            case ast.Constant(bool(truth)):
                return _ALL if truth else _ALL.type(None)
            case ast.Constant(int(number) | float(number)):
                return constant(number)
            case ast.Tuple(parts):
                return tuple(map(self._value, parts))
            case ast.BinOp(base, ast.Pow(), ast.Constant(int(power))) if power > 0:
                return self._power(self._value(base), power)
            case ast.BinOp(base, ast.Pow(), power):
                return self._call(operator.pow, self._value(base), self._value(power))
            case ast.BinOp(left, op, right):
                return getattr(builder, _INSTRUCTIONS[type(op)])(self._value(left), self._value(right))
            case ast.BoolOp(op, operands):
                return functools.reduce(getattr(builder, _INSTRUCTIONS[type(op)]), map(self._value, operands))
            case ast.UnaryOp(ast.Not(), operand):
                return builder.xor(self._value(operand), _ALL)
            case ast.UnaryOp(op, operand):
                return getattr(builder, _INSTRUCTIONS[type(op)])(self._value(operand))
            case ast.Compare(left, [ast.NotEq()], [right]):
                return builder.fcmp_unordered("!=", self._value(left), self._value(right))
            case ast.Compare(left, [op], [right]):
                return builder.fcmp_ordered(_RELATIONS[type(op)], self._value(left), self._value(right))
            case ast.IfExp(test, chosen, other):
                return self._select(*map(self._value, (test, chosen, other)))
            case ast.Call(function, arguments):
                return self._call(self._global(function), *map(self._value, arguments))
            case ast.Subscript(results, ast.Constant(int(place))):
                return self._value(results)[place]
            case ast.Subscript():
                return self._load(self._addresses(node))
        return constant(self._global(node))

    def _global(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            return getattr(self._global(node.value), node.attr)
        return self._names[ast.unparse(node)]

    def _select(self, test: Any, chosen: Any, other: Any) -> Any:
        if isinstance(chosen, tuple):
            return tuple(self._select(test, *pair) for pair in zip(chosen, other, strict=True))
        return self._builder.select(test, chosen, other)

    def _power(self, base: Any, power: int) -> Any:
        if power == 1:
            return base
        even = self._power(self._builder.fmul(base, base), power // 2)
        return self._builder.fmul(base, even) if power % 2 else even

    def _addresses(self, node: Any) -> list[Any]:
        """Where each lane's entry of an array is, or else where all lie side by side. A name is the row."""
        builder, (kind, array), parts = self._builder, self._value(node.value), node.slice.elts

        def address(lane: int) -> Any:
            row = builder.add(self._row, _whole(lane))
            index = [row if isinstance(each, ast.Name) else _whole(each.value) for each in parts]
            return cgutils.get_item_pointer(self._context, builder, kind, array, index)

        if kind.layout == "C" and isinstance(parts[-1], ast.Name):
            return [builder.bitcast(address(0), FLOATS.as_pointer())]
        has_row = any(isinstance(each, ast.Name) for each in parts)
        return list(map(address, range(WIDTH))) if has_row else [address(0)] * WIDTH

    def _load(self, places: list[Any]) -> Any:
        if len(places) == 1:
            return self._builder.load(places[0], align=8)
        vector = FLOATS(None)
        for lane, place in enumerate(places):
            vector = self._builder.insert_element(vector, self._builder.load(place), _whole(lane))
        return vector

    def _call(self, function: Any, *arguments: Any) -> Any:
        if function in FUNCTIONS:
            return FUNCTIONS[function](self._builder, *arguments)
        if is_jitted(function) and (definition := _translatable(function)):
            callee = _Translator(self._context, self._builder, function.py_func.__globals__, self._active)
            return callee.call(definition, arguments)
        return self._call_by_lane(function, arguments)

    def _call_by_lane(self, function: Any, arguments: Any) -> Any:
        builder, typing = self._builder, self._context.typing_context
        called = typing.resolve_value_type(function)
        signature = typing.resolve_function_type(called, (types.float64,) * len(arguments), {})
        is_tuple = isinstance(signature.return_type, types.BaseTuple)
        count = len(signature.return_type) if is_tuple else 1
        given = [cgutils.alloca_once_value(builder, each) for each in arguments]
        found = [cgutils.alloca_once(builder, FLOATS, zfill=True) for _ in range(count)]
        taken = builder.zext(builder.bitcast(self._active, ir.IntType(WIDTH)), _whole)
        with cgutils.for_range(builder, _whole(WIDTH)) as loop:

            def lane(place: Any) -> Any:
                return builder.gep(builder.bitcast(place, FLOATS.element.as_pointer()), [loop.index])

            with builder.if_then(builder.trunc(builder.lshr(taken, loop.index), ir.IntType(1))):
                implementation = self._context.get_function(called, signature)
                result = implementation(builder, [builder.load(lane(each)) for each in given])
                for k, place in enumerate(found):
                    builder.store(builder.extract_value(result, k) if is_tuple else result, lane(place))
        return tuple(map(builder.load, found)) if is_tuple else builder.load(found[0])


def translated(source: str, names: Mapping[str, Any]) -> Any:
    """The last function of the source, for compiled code to call with one tuple of all its arguments.

    It takes arrays of floats, loops once over their rows, and returns nothing. `names` are its globals.
    """

    @intrinsic
    def function(_: Any, kinds: Any) -> Any:
        def write(context: Any, builder: Any, _: Any, given: Any) -> Any:
            pairs = zip(kinds, cgutils.unpack_tuple(builder, given[0]), strict=True)
            arrays = [(kind, context.make_array(kind)(context, builder, each)) for kind, each in pairs]
            _Translator(context, builder, names).call(ast.parse(source).body[-1], arrays)
            return context.get_dummy_value()

        is_float = all(kind.dtype == types.float64 for kind in kinds)
        return (types.none(kinds), write) if is_float else None

    return function

"""Write the source of a row kernel from a curve's and a family's expressions.

sympy differentiates each stage (links, curve, family) in its own inputs, where expressions are small, and
Faa di Bruno's formula chains the stages. Every name in the source is generated: none comes from the user.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import sympy
from sympy.printing.pycode import PythonCodePrinter
from sympy.utilities.iterables import multiset_partitions

from tlsmixed.engine.kernels import symbolic
from tlsmixed.engine.kernels.row_density import Density, derivatives

_COMPLEMENT = sympy.Symbol("complement", real=True)


class _Call(sympy.Function):
    """A call of a special function, which returns its value and derivatives together."""

    def _pythoncode(self, printer: Any) -> str:
        name, *arguments = map(printer._print, self.args)
        return f"{name if '.' in name else 'special.' + name}({', '.join(arguments)})"


class _Item(sympy.Function):
    def _pythoncode(self, printer: Any) -> str:
        return f"{printer._print(self.args[0])}[{self.args[1]}]"


class _Reciprocal(sympy.Function):
    def _pythoncode(self, printer: Any) -> str:
        return f"(1.0 / ({printer._print(self.args[0])}))"


class _Printer(PythonCodePrinter):
    def _print_Float(self, number: Any) -> str:  # sympy would round it to 15 digits
        return repr(float(number))


def _branches(expression: Any) -> list[tuple[Any, Any]]:
    expression = sympy.sympify(expression)
    return list(expression.args) if isinstance(expression, sympy.Piecewise) else [(expression, sympy.true)]


def _indent(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _with_calls(expression: Any) -> Any:
    return expression.replace(symbolic.Special, lambda name, order, *given: _Item(_Call(name, *given), order))


def _assignments(names: Sequence[str], expressions: Sequence[Any], prefix: str) -> list[str]:
    """Statements that set the names, with each special function, reciprocal and shared term computed once."""
    shared = [
        _with_calls(
            expression.replace(
                lambda e: e.is_Pow and e.exp.is_Integer and e.exp < 0, lambda e: _Reciprocal(e.base) ** -e.exp
            )
        )
        for expression in expressions
    ]
    steps, results = sympy.cse(shared, symbols=sympy.numbered_symbols(prefix))
    code = _Printer().doprint
    return [f"{name} = {code(step)}" for name, step in steps] + [
        f"{name} = {float(result) if result.is_number else code(result)}"
        for name, result in zip(names, results, strict=True)
    ]


def _block(names: Sequence[str], conditions: Sequence[Any], values: Sequence[Any], prefix: str) -> list[str]:
    """Set each name to its value in the first branch whose condition holds."""
    bodies = [
        _assignments(names, [value[branch] for value in values], f"{prefix}_{branch}_t")
        for branch in range(len(conditions))
    ]
    if len(bodies) == 1:
        return bodies[0]
    tests = [f"elif {_Printer().doprint(_with_calls(condition))}:" for condition in conditions[:-1]]
    heads = [tests[0].removeprefix("el"), *tests[1:], "else:"]
    return [line for head, body in zip(heads, bodies, strict=True) for line in (head, *_indent(body))]


@dataclass
class _Stage:
    """One function in the chain. A predictor is a stage without inputs."""

    name: str
    inputs: Sequence["_Stage"] = ()
    expression: Any = 0
    predictor: int | None = None
    partials: dict[tuple[int, ...], list[Any]] = field(default_factory=dict)
    totals: dict[tuple[int, ...], str | None] = field(default_factory=dict)
    chain: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.symbol = sympy.Symbol(self.name, real=True)
        self.partials[()] = [value for value, _ in _branches(self.expression)]

    def partial_name(self, by: tuple[int, ...]) -> str:
        return "_by".join([self.name, *map(str, by)])

    def partial(self, by: tuple[int, ...]) -> str | None:
        """The name of a derivative in this stage's own inputs, or None if it is zero."""
        if by not in self.partials:
            self.partial(by[:-1])
            source = self.inputs[by[-1]]
            self.partials[by] = [
                value.diff(source.symbol) - (value.diff(_COMPLEMENT) if source.name == "curve" else 0)
                for value in self.partials[by[:-1]]
            ]
        return self.partial_name(by) if any(value != 0 for value in self.partials[by]) else None

    def total(self, by: tuple[int, ...]) -> str | None:
        """The name of a derivative in the predictors, or None if it is zero."""
        if self.predictor is not None:
            return "1.0" if by == (self.predictor,) else None
        if by not in self.totals:
            terms = Counter(self._chain_terms(by))
            self.totals[by] = name = "_d".join([self.name, *map(str, by)]) if terms else None
            if name:
                summands = (term if count == 1 else f"{count} * {term}" for term, count in terms.items())
                self.chain.append(f"{name} = {' + '.join(summands)}")
        return self.totals[by]

    def _chain_terms(self, by: tuple[int, ...]) -> Iterable[str]:
        for partition in multiset_partitions(len(by)):
            blocks = [tuple(by[place] for place in places) for places in partition]
            options = [
                [(k, inner) for k, source in enumerate(self.inputs) if (inner := source.total(block))]
                for block in blocks
            ]
            for choice in product(*options):
                if outer := self.partial(tuple(sorted(k for k, _ in choice))):
                    yield " * ".join([outer, *sorted(inner for _, inner in choice if inner != "1.0")])

    def statements(self, extra: dict[str, Any] | None = None) -> list[str]:
        values = {self.partial_name(by): value for by, value in self.partials.items()} | (extra or {})
        conditions = [condition for _, condition in _branches(self.expression)]
        return _block(list(values), conditions, list(values.values()), self.name) + self.chain

    def names(self) -> list[str]:
        return [*map(self.partial_name, self.partials), *filter(None, self.totals.values())]


@dataclass
class _Supplied(_Stage):
    """A column whose derivatives in its one or two inputs come with it, at this `place` of ``supplied``."""

    place: int = 0

    def partial(self, by: tuple[int, ...]) -> str:
        self.partials[by] = []
        return self.partial_name(by)

    def statements(self, extra: dict[str, Any] | None = None) -> list[str]:
        places = {self.partial_name(by): len(by) * (len(by) + 1) // 2 + sum(by) for by in self.partials}
        return [f"{name} = supplied[{at}, {self.place}, i]" for name, at in places.items()] + self.chain


def _link_stages(density: Density) -> list[_Stage]:
    stages = []
    for k, parameter in enumerate(density.parameters):
        eta = _Stage(f"eta{k}", predictor=k)
        direct, shift, span = sympy.symbols(f"direct{k} shift{k} span{k}", real=True)
        value = eta.symbol
        if (parameter.link.name, parameter.scale) != ("identity", "natural"):
            natural = replace(parameter.link, shift=shift, span=span).inverse(eta.symbol, symbolic)
            value = symbolic.cases((direct > 0, eta.symbol), otherwise=parameter.working(natural, symbolic))
        stages.append(_Stage(f"p{k}", [eta], value))
    return stages


def kernel_source(density: Density, order: int) -> str:
    """The module that defines ``kernel(eta, data, settings, out)``, with `out` laid out by `derivatives`.

    If the curve has supplied columns, they are a last argument.
    """
    links = _link_stages(density)
    named = [(parameter.name, link.symbol) for parameter, link in zip(density.parameters, links, strict=True)]
    data = [(name, sympy.Symbol(f"data{j}", real=True)) for j, name in enumerate(density.columns)]
    own, columns = len(density.curve.parameters), density.curve_columns

    names = density.curve.supplied.names if density.curve.supplied else ()
    inputs = [links[k] for k in density.suppliers]
    supplied = [_Supplied(f"supplied{j}", inputs, place=j) for j in range(len(names))]
    shared = [(name, stage.symbol) for name, stage in zip(names, supplied, strict=True)]

    values = dict(named[:own] + data[:columns] + shared)
    curve = _Stage("curve", [*links[:own], *supplied], density.curve.mean(symbolic, values))
    rest = density.curve.complement(symbolic, values)
    complement = [1 - v for v in curve.partials[()]] if rest is None else [v for v, _ in _branches(rest)]
    mean = density.link.mean(symbolic, curve.symbol, _COMPLEMENT)
    expression = density.family.log_density(symbolic, mean, dict(named[own:] + data[columns:] + shared))
    family = _Stage("density", [curve, *links[own:], *supplied], expression)

    rows = derivatives(len(links), density.random, order)
    outputs = [family.total(tuple(sorted(by))) if by else family.name for by in rows]

    before, loop = [], [f"{symbol} = data[{j}, i]" for j, (_, symbol) in enumerate(data)]
    for k, link in enumerate(links):
        before += [f"{name}{k} = settings[{k}, {j}]" for j, name in enumerate(("direct", "shift", "span"))]
        before += [f"eta{k} = math.nan", " = ".join([*link.names(), "math.nan"])]
        # A link is worked out again only when its predictor differs from the row before.
        loop += [f"if eta[{k}, i] != eta{k}:", *_indent([f"eta{k} = eta[{k}, i]", *link.statements()])]
    loop += [line for stage in supplied for line in stage.statements()]
    loop += curve.statements({str(_COMPLEMENT): complement}) + family.statements()
    loop += [f"frequency = data[{len(data)}, i]"]
    loop += [f"out[{row}, i] = frequency * {name or 0.0}" for row, name in enumerate(outputs)]
    body = [*before, "for i in range(eta.shape[1]):", *_indent(loop)]
    head = [
        "import math",
        "from tlsmixed.engine.kernels import special" + ", summed" * any("summed." in line for line in body),
        f"def kernel(eta, data, settings, out{', supplied' * bool(supplied)}):",
    ]
    return "\n".join([*head, *_indent(body), ""])

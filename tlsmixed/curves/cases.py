"""An expression with max, min or where, as cases that have none. A kernel branches only at its top."""

from collections.abc import Iterator
from itertools import islice, product
from typing import NamedTuple

from tlsmixed.errors import FormulaError
from tlsmixed.formula.curve_expression import Tree
from tlsmixed.limits import MAX_CURVE_CASES

LEAVES = ("parameter", "column", "number")


class Case(NamedTuple):
    """A curve has the `value` of its first case whose `conditions` all hold. The last case has none."""

    conditions: tuple[Tree, ...]
    value: Tree


def parts_of(tree: Tree) -> Iterator[Tree]:
    yield tree
    for part in () if tree[0] in LEAVES else tree[1:]:
        yield from parts_of(part)


def kinds_in(tree: Tree) -> set[str]:
    return {part[0] for part in parts_of(tree)}


def cases_of(tree: Tree) -> list[Case]:
    """A part without parameters is left whole, since it is worked out once, as a column."""
    if tree[0] in LEAVES or "parameter" not in kinds_in(tree):
        return [Case((), tree)]
    cases = list(islice(_cases(tree[0], [cases_of(part) for part in tree[1:]]), MAX_CURVE_CASES + 1))
    if len(cases) > MAX_CURVE_CASES:
        raise FormulaError(
            f"max, min and where split this curve into more than {MAX_CURVE_CASES} cases. Use fewer."
        )
    return cases


def _cases(kind: str, operands: list[list[Case]]) -> Iterator[Case]:
    if kind == "where":
        tests, yes, no = operands
        for given, test in tests:
            yield from (Case((*given, test, *own), value) for own, value in yes)
            yield from (Case((*given, *own), value) for own, value in no)
        return
    for chosen in product(*operands):
        given, values = sum((each.conditions for each in chosen), ()), [each.value for each in chosen]
        if kind in ("max", "min"):
            yield Case((*given, (">=" if kind == "max" else "<=", *values)), values[0])
            yield Case(given, values[1])
        else:
            yield Case(given, (kind, *values))

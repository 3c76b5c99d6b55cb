"""From a formula and data to a design: choose the rows, then code them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tlsmixed.arrays import Flags
from tlsmixed.data.regimes import Regimes
from tlsmixed.data.source import Source
from tlsmixed.data.table import UNITS, Table
from tlsmixed.errors import DataError, Diagnostic
from tlsmixed.formula.captured import Captured
from tlsmixed.formula.column_checks import similar_levels
from tlsmixed.formula.design import Design
from tlsmixed.formula.exposure_axes import FormulaAxes, exposure_gaps
from tlsmixed.formula.expressions import expression
from tlsmixed.formula.fixed import FixedDesign, aliasing_diagnostics, fixed_design
from tlsmixed.formula.origin import Origin
from tlsmixed.formula.parser import Formula
from tlsmixed.formula.plan import ModelSyntax, Plan, plan
from tlsmixed.formula.random import RandomDesign, random_designs
from tlsmixed.formula.response import Observed, observe, refuse_censored_gaps, uninformative
from tlsmixed.formula.row_values import RowValues
from tlsmixed.formula.scope import Scope
from tlsmixed.formula.smooth_terms import FUNCTION
from tlsmixed.formula.trait_design import find_traits, with_scores
from tlsmixed.formula.wide import TRAIT, stack
from tlsmixed.numerics.memory import reuse_freed_arrays

_MISSING = "missing values"
_FILL = "Fill those rows in, or pass missing='drop'."


def build(
    formula: Formula,
    data: Any,
    syntax: ModelSyntax,
    *,
    subset: Any = None,
    missing: str = "drop",
    context: Mapping[str, Any] | None = None,
    time_unit: str | None = None,
    regimes: Regimes | None = None,
) -> Design:
    """Clean the data that a formula uses, and code them as arrays.

    Parameters
    ----------
    formula : Formula
    data : DataFrame or dict of columns
        Never modified.
    syntax : ModelSyntax
        What the model class expects of the formula.
    subset : array-like, optional
        A mask of Booleans or of zeros and ones, or labels of the index.
    missing : {"drop", "raise"}
        What to do with a row that lacks a value in a used column.
    context : mapping, optional
        The caller's variables. Those that the formula uses are copied.
    time_unit : {None, "seconds", "minutes", "hours", "days"}
        The unit that timedeltas are read in; hours by default.
    regimes : Regimes, optional
        The traces that ``trace()`` names.

    Raises
    ------
    FormulaError, DataError
    """
    if missing not in ("drop", "raise"):
        raise ValueError(f"missing must be 'drop' or 'raise', not {missing!r}.")
    if time_unit is not None and time_unit not in UNITS:
        raise ValueError(f"time_unit must be one of {', '.join(map(repr, UNITS))}, not {time_unit!r}.")
    reuse_freed_arrays()
    unit, context = time_unit or "hours", {} if context is None else context
    planned = plan(
        formula, syntax, smooths=not callable(context.get(FUNCTION))
    )  # the caller's own comes first
    dropped: dict[str, int] = {}
    table, captured = _complete_rows(Scope(formula, Source(data), context), planned, subset, missing, dropped)
    table, roles, observed = _informative_rows(table, planned, captured, unit, dropped, syntax.ordinal)
    values = {role: RowValues(each, table, captured) for role, each in planned.covariates.items()}
    axes = FormulaAxes(values, planned.moves, regimes, planned.optional, planned.of_parameters)
    covariates = axes.covariates(table, unit)
    fixed: dict[str, FixedDesign] = {}
    for predictor, parameters in planned.predictors.items():
        fixed |= dict.fromkeys(parameters, fixed_design(predictor, table, captured, unit))
    random = random_designs(planned.blocks, table, captured, context, unit)
    if syntax.mean:
        fixed[syntax.mean] = with_scores(fixed[syntax.mean], random, table, captured, unit)
    timed = any(each.is_duration for each in (*roles.values(), *values.values()))
    return Design(
        observed,
        covariates,
        {name: fixed[name] for name in planned.parameters},
        planned.specified,
        random,
        dropped,
        _diagnostics(planned, fixed, random, table) + (regimes.diagnostics if regimes else ()),
        unit if timed else time_unit,
        captured,
        find_traits(random),
        _wide=tuple(table.columns[TRAIT].factor.levels) if formula.response.traits else (),
        _table=table,
        _origin=Origin(data),
        _roles=roles,
        _axes=axes,
    )


def _complete_rows(
    scope: Scope, planned: Plan, subset: Any, missing: str, dropped: dict[str, int]
) -> tuple[Table, Captured]:
    response = scope.formula.response
    # The frame of a fitted model is in long form already.
    wide = bool(response.traits) and response.value not in scope.source.names
    scope.later = {TRAIT, response.value} if wide else set()
    scope.gather(planned.expressions, planned.columns)
    required = [name for name in scope.columns if name not in planned.optional]
    if "upper" in planned.response:
        scope.gather([planned.response["upper"]], planned.columns)
    scope.columns = {
        k: v if k in planned.labels else v.with_numbers_restored() for k, v in scope.columns.items()
    }
    if wide:
        table, required = _stacked(scope, subset), [*required, response.value]
    else:
        table = _chosen(scope, subset)
    if not len(table):
        raise DataError("The data have no rows." if subset is None else "subset selects no rows.")
    lacking = exposure_gaps(planned.covariates, table) if planned.optional else {}
    if missing == "raise":
        table.require_complete(required, _FILL)
        for name, rows in lacking.items():
            table.reject(rows, f"'{name}' is missing", lambda _: "no value", _FILL)
    if lacking:
        table = _drop(table, {_MISSING: np.logical_or.reduce(list(lacking.values()))}, dropped)
    if (incomplete := table.incomplete(required)) is not None:
        for name in required:
            if (gaps := table.columns[name].missing) is not None and gaps.all():
                raise DataError(
                    f"'{name}' is missing in every row. Fill it in, or take it out of the formula."
                )
        if "cens" in planned.response:
            refuse_censored_gaps(planned.response, table, required, scope.captured)
        return _drop(table, {_MISSING: incomplete}, dropped), scope.captured
    return table.copy(), scope.captured


def _chosen(scope: Scope, subset: Any) -> Table:
    table = Table(scope.source.index, dict(scope.columns))
    return table if subset is None else table.take(scope.source.positions(subset))


def _stacked(scope: Scope, subset: Any) -> Table:
    """The long form of wide data, in which each missing cell is a row that lacks its response."""
    response, used = scope.formula.response, list(scope.columns)
    if TRAIT in scope.source.names:
        raise DataError(f"traits() makes a column '{TRAIT}', but the data already have one. Rename it.")
    expressions = [expression(text) for text in response.traits]
    scope.gather(expressions, frozenset(each.name for each in expressions if each.name))
    table = _chosen(scope, subset)
    traits = [RowValues(each, table, scope.captured) for each in expressions]
    values = np.full((len(table), len(traits)), np.nan)
    for column, trait in zip(values.T, traits, strict=True):
        gaps = table.incomplete(trait.variables)
        rows = np.arange(len(table)) if gaps is None else np.flatnonzero(~gaps)
        column[rows] = trait.numbers(table.take(rows), None)
    shared = Table(table.index, {name: table.columns[name] for name in used}, table.positions)
    return stack(shared, [trait.name for trait in traits], {response.value: values})


def _informative_rows(
    table: Table, planned: Plan, captured: Captured, unit: str, dropped: dict[str, int], ordinal: bool
) -> tuple[Table, dict[str, RowValues], Observed]:
    while True:
        # Evaluated afresh after a drop, so that a transform's state comes from the kept rows alone.
        roles = {role: RowValues(each, table, captured) for role, each in planned.response.items()}
        observed = observe(roles, table, unit, ordinal)
        reasons = uninformative(observed, table)
        if not reasons:
            return table, roles, observed
        table = _drop(table, reasons, dropped)


def _drop(table: Table, reasons: Mapping[str, Flags], dropped: dict[str, int]) -> Table:
    """Leave rows out, and count each under the first reason that applies to it."""
    keep = np.ones(len(table), dtype=bool)
    for reason, rows in reasons.items():
        if count := int(np.count_nonzero(rows & keep)):
            dropped[reason] = dropped.get(reason, 0) + count
        keep &= ~rows
    if not keep.any():
        counts = ", ".join(f"{count:,} for {reason}" for reason, count in dropped.items())
        raise DataError(f"No rows are left after dropping {counts}. Check the columns that the formula uses.")
    return table.take(np.flatnonzero(keep))


def _diagnostics(
    planned: Plan, fixed: Mapping[str, FixedDesign], random: tuple[RandomDesign, ...], table: Table
) -> tuple[Diagnostic, ...]:
    found: list[Diagnostic] = []
    for parameters in planned.predictors.values():
        design = fixed[parameters[0]]
        found += [each for coding in design.codings for each in coding.diagnostics(table)]
        found += aliasing_diagnostics(design, parameters)
    for block in random:
        found += [each for coding in block.codings for each in coding.diagnostics(table)]
    for name in dict.fromkeys(name for block in random for name in block.columns):
        found += similar_levels(name, table.columns[name])
    return tuple(dict.fromkeys(found))

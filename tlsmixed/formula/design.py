"""Everything that a model needs of its formula and data, as arrays."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.covariance.correlated_points import Points
from tlsmixed.data.columns import Column
from tlsmixed.data.levels import CodedFactor, as_list, combine
from tlsmixed.data.regimes import Regimes
from tlsmixed.data.source import Source
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError, Diagnostic
from tlsmixed.formula.exposure_axes import FormulaAxes
from tlsmixed.formula.fixed import FixedDesign, FixedRows
from tlsmixed.formula.origin import Origin
from tlsmixed.formula.random import RandomDesign, RandomRows
from tlsmixed.formula.response import Observed
from tlsmixed.formula.row_values import RowValues
from tlsmixed.formula.rowwise import NotRowByRowError
from tlsmixed.formula.scan import nearest
from tlsmixed.formula.trait_design import Traits
from tlsmixed.formula.wide import TRAIT, stack


@dataclass(frozen=True, eq=False)
class Variable:
    """A column that some parameter depends on: its levels in coding order if categorical, else its mean."""

    name: str
    levels: tuple[Any, ...] | None
    mean: float | None
    values: NDArray[Any]


@dataclass(frozen=True, eq=False)
class NewRows:
    """Rows to predict. `index` and `complete` cover them all; the arrays cover the complete ones.

    A missing number of trials or weight leaves a row complete, and is NaN in its array.
    """

    index: pd.Index
    complete: Flags
    covariates: dict[str, Floats]
    trials: Floats | None
    weights: Floats | None
    fixed: dict[str, FixedRows]
    random: tuple[RandomRows, ...]
    #: For each term in time or space, by its position in `random`, the rows' own series and coordinates.
    points: Mapping[int, Points] = field(default_factory=dict)
    #: The positions in `random` of the smooths, which every row has, whatever its groups.
    smooths: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """The arrays of a model. They are copies, but may share memory with one another: do not write to them.

    Attributes
    ----------
    covariates : dict
        The axes by role, or the columns of an own curve by name.
    fixed : dict
        A design for every parameter. Parameters with the same terms share one.
    specified : frozenset of str
        The parameters that the formula has a part for.
    dropped : dict
        The number of rows left out, by reason.
    captured : mapping
        Copies of the caller's variables that the formula uses, other than those with a value for each row.
    traits : Traits or None
        The traits of any latent(), indep() and dep() terms.
    residual : RandomDesign or None
        The term of those that takes the place of a Gaussian sigma. An indep() term then leaves `random`.
    correlation : RandomDesign or None
        The term with ``residual=True``. It correlates the residuals, and is not in `random`.
    """

    response: Observed
    covariates: dict[str, Floats]
    fixed: dict[str, FixedDesign]
    specified: frozenset[str]
    random: tuple[RandomDesign, ...]
    dropped: dict[str, int]
    diagnostics: tuple[Diagnostic, ...]
    time_unit: str | None
    captured: Mapping[str, Any]
    traits: Traits | None = None
    residual: RandomDesign | None = None
    correlation: RandomDesign | None = None
    _wide: tuple[str, ...] = field(kw_only=True)
    _table: Table = field(kw_only=True)
    _origin: Origin = field(kw_only=True)
    _roles: dict[str, RowValues] = field(kw_only=True)
    _axes: FormulaAxes = field(kw_only=True)

    def __repr__(self) -> str:
        groups = "".join(f", {each.n_observed:,} levels of {each.group}" for each in self.random)
        columns = sum(len(each.names) for each in self.fixed.values())
        return f"<Design: {self.nobs:,} rows, {columns} columns{groups}>"

    @property
    def index(self) -> pd.Index:
        """The caller's labels of the kept rows."""
        return self._table.index

    @property
    def nobs(self) -> int:
        return len(self._table)

    @property
    def tiers(self) -> list[RandomDesign]:
        """The latent(), indep() and dep() terms, with any that is the residual."""
        return [each for each in dict.fromkeys((*self.random, self.residual)) if each and each.by_trait]

    @cached_property
    def smooths(self) -> tuple[int, ...]:
        """The positions of the smooths in `random`."""
        return tuple(t for t, each in enumerate(self.random) if each.term.is_smooth)

    @property
    def grouped(self) -> list[RandomDesign]:
        """The random terms other than smooths."""
        return [each for each in self.random if not each.term.is_smooth]

    @property
    def covariate_names(self) -> dict[str, str]:
        return self._axes.names

    @property
    def moves(self) -> bool:
        """Whether the formula has ramp() or trace()."""
        return self._axes.moves

    @property
    def regimes(self) -> Regimes | None:
        """The traces that trace() names."""
        return self._axes.regimes

    def refuse_past_end(self, time: Floats) -> None:
        """Raise for the rows whose response, as a time, lies beyond their trace."""
        self._axes.refuse_past_end(self._table, self.covariates, time, self.response.name)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The used columns of the kept rows."""
        columns = {}
        for name, column in self._table.columns.items():
            if column.declared and column.missing is None:
                columns[name] = pd.Series(
                    pd.Categorical.from_codes(column.factor.codes, column.factor.levels, column.ordered)
                )
            else:
                columns[name] = column.series()
        return pd.DataFrame(columns, index=pd.RangeIndex(self.nobs)).set_axis(self.index)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """Every column that a fixed design, an offset or a random slope reads."""
        designs: list[FixedDesign | RandomDesign] = [*self.fixed.values(), *self.random]
        names = dict.fromkeys(name for design in designs for name in design.variables)
        return {name: self._variable(name) for name in names}

    @cached_property
    def _factors(self) -> dict[str, CodedFactor]:
        factors: dict[str, CodedFactor] = {}
        designs: list[FixedDesign | RandomDesign] = [*self.fixed.values(), *self.random]
        for coding in (coding for design in designs for coding in design.codings):
            for name in coding.levels.keys() - factors.keys():
                factor, order = self._table.columns[name].factor, coding.coding_order(name)
                factors[name] = CodedFactor(np.argsort(order)[factor.codes], factor.levels[order])
        return factors

    def _variable(self, name: str) -> Variable:
        column, factor = self._table.columns[name], self._factors.get(name)
        if factor is None and (column.holds_numbers() or column.values.dtype.kind == "m"):
            values = self._table.numbers(name, column, self.time_unit or "hours")
            return Variable(name, None, float(values.mean()), values)
        return Variable(name, tuple(as_list((factor or column.factor).levels)), None, column.array())

    def cells(self, names: Sequence[str]) -> tuple[list[dict[str, Any]], Integers]:
        """The observed combinations of categorical variables, in level order, and each row's combination."""
        for name in names:
            if name not in self._table.columns:
                raise DataError(f"The model does not use '{name}'. {nearest(name, self._table.columns)}")
        factors = [self._factors.get(name) or self._table.columns[name].factor for name in names]
        codes, members = combine(factors, self.nobs)
        levels = [as_list(factor.levels) for factor in factors]
        cells = [
            {name: each[code] for name, each, code in zip(names, levels, member, strict=True)}
            for member in members.tolist()
        ]
        return cells, codes

    def column(self, given: Any, what: str) -> Column:
        """The kept rows' values of the argument `what`, none of which may be missing.

        It is `given` as the name of any column of the data, as a Series, or as a value for each row of the
        data or each kept row.
        """
        column = self._origin.column(self._table, given, what)
        name = given if isinstance(given, str) else what
        Table(self.index, {name: column}).require_complete([name], "Fill it in, or leave those rows out.")
        return column

    def reject(self, bad: Flags, problem: str, shown: Callable[[int], str], remedy: str) -> None:
        """Raise a DataError that names the first bad rows, if any. `shown` describes a row by position."""
        self._table.reject(bad, problem, shown, remedy)

    def other_response(self, data: Any) -> Floats | None:
        """The response of other data that would give this same design otherwise, or else None."""
        source, name, own = Source(data), self._roles["value"].expression.name, self._table.columns
        others = (self._roles[role].variables for role in self._roles.keys() - {"value"})
        is_alone = name in own and name not in chain(self._needed(True, True), *others)
        if not is_alone or self._wide or self.dropped or self._roles.keys() & {"failures", "cens"}:
            return None
        if len(source.index) != self.nobs or not all(each in source.names for each in own):
            return None
        columns = {each: source.column(each) for each in own}
        new = columns.pop(str(name))
        is_plain = new.labels is None and new.missing is None and new.values.dtype.kind in "biuf"
        is_plain &= not self._roles["value"].is_duration
        return (
            new.values.astype(float)
            if is_plain and all(own[k].equals(v) for k, v in columns.items())
            else None
        )

    def has_groups(self, exog: Any) -> bool:
        """Whether new data hold every grouping column. It raises if they hold only some."""
        names = Source(exog).names
        columns = dict.fromkeys(name for block in self.random for name in block.columns)
        absent = [name for name in columns if name not in names]
        present = [name for name in columns if name in names and name not in self._needed(False, True)]
        if absent and present:
            raise DataError(
                f"The new data have the grouping column '{present[0]}' but not '{absent[0]}'. "
                "Give every grouping column, or none for a typical group."
            )
        return bool(columns) and not absent

    def new_rows(
        self,
        exog: Any,
        *,
        groups: bool | Collection[str],
        allow_new_levels: bool = False,
        covariates: bool = True,
    ) -> NewRows:
        """Code new data as the fitted data were coded.

        Parameters
        ----------
        exog : DataFrame or dict
            In a dict, a single value stands for every row. Under ``traits(a, b)``, a row without a `trait`
            column stands for one row of each trait.
        groups : bool or collection of str
            Whether to find each row's level of every grouping factor, or else of which.
        allow_new_levels : bool
            Whether an unseen group gets the code -1 instead of raising.
        covariates : bool
            Whether the axes, or the columns of an own curve, are needed.
        """
        source, needed = Source(exog), self._needed(groups, covariates)
        wide = bool(self._wide) and TRAIT not in source.names
        needed = [name for name in needed if not (wide and name == TRAIT)]
        either = [name for name in needed if name in self._axes.optional]
        if any(name in source.names for name in either):  # a row has a regime or a temperature
            needed = [name for name in needed if name not in either]
        if absent := [name for name in needed if name not in source.names]:
            raise DataError(f"The new data lack {', '.join(map(repr, absent))}. Add a column for each.")
        trials = ("value", "failures") if "failures" in self._roles else ("trials",)
        sizes = [self._roles[role] for role in (*trials, "weights") if role in self._roles]
        optional = [name for each in sizes for name in each.variables if name in source.names]
        table = Table(source.index, {name: source.column(name) for name in dict.fromkeys(needed + optional)})
        table = stack(table, self._wide, {}) if wide else table
        table = self._axes.with_optional(table, source) if either else table
        index, incomplete = table.index, table.incomplete(needed)
        gaps = ([] if incomplete is None else [incomplete]) + (self._axes.gaps(table) if either else [])
        complete = ~np.logical_or.reduce(gaps) if gaps else np.ones(len(table), dtype=bool)
        table = table.take(np.flatnonzero(complete)) if gaps else table.copy()
        rows = {design: design.rows(table) for design in dict.fromkeys(self.fixed.values())}
        return NewRows(
            index,
            complete,
            self._axes.covariates(table, self.time_unit) if covariates else {},
            self._total(table, trials),
            self._total(table, ("weights",)),
            {name: rows[design] for name, design in self.fixed.items()},
            tuple(block.rows(table, _is_among(block, groups), allow_new_levels) for block in self.random),
            {
                t: each.points.points_of(table)
                for t, each in enumerate(self.random)
                if _is_among(each, groups) and each.term.axes
            },
            self.smooths,
        )

    def _needed(self, groups: bool | Collection[str], covariates: bool) -> list[str]:
        names = [name for each in self._axes.values.values() for name in each.variables] if covariates else []
        names += [name for design in self.fixed.values() for name in design.variables]
        for block in self.random:
            names += block.variables + (block.columns if _is_among(block, groups) else ())
        return list(dict.fromkeys(names))

    def _total(self, table: Table, roles: tuple[str, ...]) -> Floats | None:
        for role in roles:
            if role not in self._roles or not table.columns.keys() >= set(self._roles[role].variables):
                return None
        try:
            return np.sum([self._roles[role].numbers(table, None, gaps=True) for role in roles], axis=0)
        except NotRowByRowError:  # as if they were not given, since a mean does not need them
            return None


def _is_among(block: RandomDesign, groups: bool | Collection[str]) -> bool:
    return groups if isinstance(groups, bool) else block.group in groups

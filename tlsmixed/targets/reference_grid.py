"""Reference grids: the settings of the covariates behind marginal means, slopes and their contrasts."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats, Integers
from tlsmixed.data.columns import read_column
from tlsmixed.data.table import Table
from tlsmixed.errors import FormulaError, listing
from tlsmixed.formula import FixedDesign, FixedRows, NewRows, RandomDesign, RandomRows
from tlsmixed.formula.term_structure import separate_parts
from tlsmixed.likelihood import Likelihood
from tlsmixed.limits import check_size
from tlsmixed.numerics.sparse_columns import filled
from tlsmixed.targets import target_text
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.settings import RESERVED, number
from tlsmixed.targets.target import Target
from tlsmixed.targets.target_text import Key, Reference

_MOST_CELLS = 200_000
_MOST_ENTRIES = 4_000_000  # of a design, at one time

Choices = Mapping[str, Sequence[Any]]


class Cell(NamedTuple):
    """A target, and the values of the covariates that tell it from the others of its grid.

    A table of a curve's means has a `heading`, which says where on the curve they were all taken.
    """

    levels: dict[str, Any]
    target: Target
    heading: str | None = None


def one_or_many(names: str | Iterable[str] | None) -> list[str]:
    """An argument that is one name, several or none."""
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def as_names(names: str | Iterable[str] | None) -> list[str]:
    """As `one_or_many`, without repeats."""
    return list(dict.fromkeys(one_or_many(names)))


def _check_cells(choices: Choices) -> None:
    if (count := math.prod(map(len, choices.values()))) > _MOST_CELLS:
        raise ValueError(
            f"The grid over {listing(list(choices))} would have {count:,} cells. Narrow it with at=."
        )


def combinations_of(choices: Choices) -> list[dict[str, Any]]:
    """Every combination of one value for each name."""
    _check_cells(choices)
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def _values_given(at: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    if not isinstance(at, Mapping | None):
        raise TypeError(f"at= takes a dict, such as {{'age': [2, 6]}}, not {at!r}.")
    given = {name: list(v) if pd.api.types.is_list_like(v) else [v] for name, v in (at or {}).items()}
    if empty := [name for name, values in given.items() if not values]:
        raise ValueError(f"at= gives no value for {empty[0]!r}.")
    return given


def _check_covariates(
    by: Sequence[str], choices: Choices, given: Choices, numeric: Iterable[str], what: str
) -> None:
    for name in [*by, *given]:
        if name not in choices:
            known = f"It depends on: {listing(list(choices), most=12)}." if choices else "It has none."
            raise FormulaError(f"{what} has no fixed term in {name!r}. {known}")
    if unset := [name for name in numeric if name in by and name not in given]:
        raise ValueError(f"{unset[0]!r} is numeric. Give its values, as in at={{{unset[0]!r}: [1, 2]}}.")


def cell_label(catalogue: Catalogue, name: str, levels: Mapping[str, Any], keys: Sequence[Key] = ()) -> str:
    """The name of a quantity at some levels, as a target spells it."""
    reserved = RESERVED if catalogue.settings.temperature else ()
    return target_text.spell(name, [*(Key(k, str(v), k in reserved) for k, v in levels.items()), *keys])


def _table(settings: Sequence[Mapping[str, Any]], names: Iterable[str]) -> Table:
    columns = {name: read_column(name, [setting[name] for setting in settings]) for name in names}
    return Table(pd.RangeIndex(len(settings)), columns)


@dataclass(frozen=True, eq=False)
class ReferenceGrid:
    """Every combination of some values of each covariate. Those outside `by` are averaged over.

    Attributes
    ----------
    choices
        Each covariate's values: those in `at`, or else a factor's levels and a numeric one's mean.
    """

    choices: Mapping[str, Sequence[Any]]
    _likelihood: Likelihood
    _axes: Mapping[str, str]
    _by: Sequence[str]
    _factors: Sequence[str]
    _is_proportional: bool

    @classmethod
    def of(
        cls,
        catalogue: Catalogue,
        what: str,
        variables: Iterable[str],
        axes: Mapping[str, str],
        by: Sequence[str],
        at: Mapping[str, Any] | None,
        weights: str,
    ) -> Self:
        """The grid that a caller's arguments describe, once they are checked."""
        if weights not in ("equal", "proportional"):
            raise ValueError(f"weights must be 'equal' or 'proportional', not {weights!r}.")
        design, given = catalogue.likelihood.design, _values_given(at)
        own = [design.variables[name] for name in dict.fromkeys(variables)]
        factors = [each.name for each in own if each.levels and each.name not in axes.values()]
        choices: dict[str, Sequence[Any]] = {axes[k]: [design.covariates[k].mean()] for k in axes}
        choices |= {each.name: each.levels or [each.mean] for each in own}
        _check_covariates(by, choices, given, [name for name in choices if name not in factors], what)
        for name, values in given.items():
            read = number if name in axes.values() else catalogue.settings.value
            choices[name] = list(dict.fromkeys(read(name, value) for value in values))
        if several := [name for name in axes.values() if len(choices[name]) > 1 and name not in by]:
            raise ValueError(f"at= gives several values of the curve's axis {several[0]!r}. Add it to by=.")
        return cls(choices, catalogue.likelihood, axes, by, factors, weights == "proportional")

    @cached_property
    def cells(self) -> list[dict[str, Any]]:
        """The combinations of `by`, each of which gets an average."""
        return combinations_of({name: self.choices[name] for name in self._by})

    def moved(self, name: str, values: Sequence[float]) -> Self:
        """The same grid with as many other values of a numeric covariate."""
        return replace(self, choices={**self.choices, name: values})

    def averaged(self, fixed: FixedDesign) -> FixedRows:
        """For each cell, the average of a design's rows, with any aliased columns. See `estimable_part`.

        Variables that share no term are averaged apart, so the grid need not cross them.
        """
        whole = replace(fixed, aliasing=None)
        parts = [] if whole.offsets or len(whole.codings) > 1 else separate_parts(fixed)
        if len(parts) < 2:
            return self._averaged(whole, set(fixed.variables))
        matrix = np.empty((len(self.cells), len(fixed.coding.names)))
        at_one_value = [part for part in parts if all(len(self.choices[name]) == 1 for name in part[0])]
        together = (
            {name for names, _ in at_one_value for name in names},
            [j for _, at in at_one_value for j in at],
        )
        for variables, columns in [together, *(part for part in parts if not part[0] <= together[0])]:
            matrix[:, columns] = self._averaged(whole, variables).matrix[:, columns]
        return FixedRows(matrix, None, np.ones(len(matrix), dtype=bool))

    def _averaged(self, fixed: FixedDesign, variables: set[str]) -> FixedRows:
        settings, weights, runs = self._settings(variables)
        size, sums = len(weights), []
        batch = size * (1 + _MOST_ENTRIES // (size * (len(fixed.coding.names) + 1)))
        for first in range(0, len(settings), batch):
            matrix, offset, _ = fixed.rows(_table(settings[first : first + batch], fixed.variables))
            both = np.column_stack([filled(matrix), np.zeros(matrix.shape[0]) if offset is None else offset])
            sums.append(both if size == 1 else weights @ both.reshape(len(both) // size, size, -1))
        averages = np.vstack(sums)[runs]
        offset = averages[:, -1] if fixed.offsets else None
        return FixedRows(averages[:, :-1], offset, np.ones(len(runs), dtype=bool))

    def rows(self, parameters: Sequence[str], crossed: bool) -> tuple[NewRows, Floats]:
        """A run of rows for each cell, and the weights within a run.

        A run is one row of averaged predictors or, if `crossed`, all the rows that the cell averages over.
        Only those have the columns of the random terms.
        """
        design, settings, weights = self._likelihood.design, self.cells, np.ones(1)
        if crossed:
            settings, weights, _ = self._settings(set(self.choices))
            check_size(
                ", ".join(self.choices), len(settings), max(len(f.names) for f in design.fixed.values())
            )
            table = _table(settings, self.choices)
            fixed = {name: design.fixed[name].rows(table) for name in parameters}
            random = [
                RandomRows(np.zeros((len(table), len(block.effects))), None)
                if set(parameters).isdisjoint(block.parameters)
                else block.rows(table, False, False)
                for block in design.random
            ]
        else:
            fixed = {
                name: estimable_part(design.fixed[name], self.averaged(design.fixed[name]))
                for name in parameters
            }
            random = []
        everywhere = np.ones(len(settings), dtype=bool)
        unread = {  # any row will do for these
            name: FixedRows(
                np.broadcast_to(filled(own.coded[:1]), (len(settings), len(own.names))), None, everywhere
            )
            for name, own in design.fixed.items()
        }
        covariates = {
            role: np.array([setting.get(name, self.choices[name][0]) for setting in settings], dtype=float)
            for role, name in self._axes.items()
        }
        index = pd.RangeIndex(len(settings))
        rows = NewRows(index, everywhere, covariates, None, None, unread | fixed, tuple(random))
        return rows, weights

    def smooth_columns(self, smooth: RandomDesign, crossed: bool) -> Floats:
        """A smooth's columns, as an array of cells by the rows of a run by effects. See `rows`."""
        settings, weights, runs = self._settings(set(self.choices if crossed else smooth.variables))
        matrix = smooth.rows(_table(settings, smooth.variables), False, False).matrix
        matrix = matrix.reshape(-1, len(weights), len(smooth.effects))
        return (matrix if crossed else (weights @ matrix)[:, None])[runs]

    def _settings(self, variables: set[str]) -> tuple[list[dict[str, Any]], Floats, Integers]:
        """The grid over some variables in runs, the weights within a run, and each cell's run."""
        shown = {name: self.choices[name] for name in self._by if name in variables}
        others = {k: values for k, values in self.choices.items() if k in variables and k not in shown}
        _check_cells(shown | others)
        averaged = combinations_of(others)
        weights = self._frequencies(averaged) if self._is_proportional else np.ones(len(averaged))
        averaged = [setting for setting, weight in zip(averaged, weights, strict=True) if weight]
        first = {name: values[0] for name, values in self.choices.items()}
        settings = [first | levels | setting for levels in combinations_of(shown) for setting in averaged]
        shape = [len(self.choices[name]) if name in shown else 1 for name in self._by]
        runs = np.arange(math.prod(shape)).reshape(shape)
        runs = np.broadcast_to(runs, [len(self.choices[name]) for name in self._by]).ravel()
        return settings, weights[weights > 0] / weights.sum(), runs

    def _frequencies(self, settings: Sequence[Mapping[str, Any]]) -> Floats:
        """How many observations have each setting's levels."""
        names = [name for name in self._factors if name in settings[0]]
        totals: dict[tuple[Any, ...], float] = {}
        for cell, count in self._observed:
            key = tuple(cell[name] for name in names)
            totals[key] = totals.get(key, 0.0) + count
        return np.array([totals.get(tuple(setting[name] for name in names), 0.0) for setting in settings])

    @cached_property
    def _observed(self) -> list[tuple[dict[str, Any], float]]:
        """The combinations in the data of the levels that are averaged over, with their observations."""
        names = [name for name in self._factors if name not in self._by]
        if not names:
            return [({}, 1.0)]
        design, wanted = self._likelihood.design, {name: set(self.choices[name]) for name in names}
        (cells, codes), trials = design.cells(names), design.response.trials
        counts = np.bincount(codes, self._likelihood.frequencies * (1 if trials is None else trials))
        found = [
            (cell, count)
            for cell, count in zip(cells, counts, strict=True)
            if count and all(level in wanted[name] for name, level in cell.items())
        ]
        if not found:
            raise ValueError("The data have no row with the levels in at=. Use weights='equal'.")
        return found


def estimable_part(fixed: FixedDesign, rows: FixedRows) -> FixedRows:
    """Rows without their aliased columns. One that needs those is marked as not estimable."""
    if fixed.aliasing is None:
        return rows
    coded, others = np.hsplit(rows.matrix, [len(fixed.coding.names)])
    return FixedRows(
        np.hstack([coded[:, fixed.aliasing.kept], others]), rows.offset, fixed.aliasing.estimable(coded)
    )


def quantity_cells(
    catalogue: Catalogue, parm: str, by: Sequence[str], at: Mapping[str, Any] | None
) -> list[Cell]:
    """A parameter or a derived quantity at each observed combination of its factors' levels."""
    settings, given = catalogue.settings, _values_given(at)
    reference = target_text.read(parm, [*catalogue.named, *catalogue.quantities])
    if not isinstance(reference, Reference) or reference.name not in catalogue.quantities:
        raise FormulaError(
            f"Contrasts are of one quantity that depends on covariates, not of {parm!r}. "
            "For arithmetic on targets, use confint."
        )
    quantity = catalogue.quantities[reference.name]
    keys, held = settings.split_keys(reference, quantity.keys)
    if twice := [name for name in [*by, *given] if name in held]:
        raise FormulaError(f"{parm!r} already sets {twice[0]!r}. Take it out of the square brackets.")
    parameters = quantity.parameters(keys)
    variables = [each for each in settings.variables(parameters) if each.name not in held]
    numeric = [each.name for each in variables if each.levels is None]
    groups = settings.groups.labels
    _check_covariates(by, {each.name: () for each in variables} | groups, given, numeric, reference.name)
    given |= {name: list(groups[name]) for name in by if name in groups and name not in given}
    given = {
        name: list(dict.fromkeys(settings.value(name, v) for v in values)) for name, values in given.items()
    }
    cells = []
    for chosen in combinations_of(given):
        for added, setting in settings.complete(held | chosen, parameters):
            levels = {name: setting[name] for name in [*(key.name for key in added), *by]} | chosen
            label = cell_label(catalogue, reference.name, levels, reference.keys)
            cells.append(Cell(levels, catalogue.target(reference.name, label, setting, keys)))
    return cells

"""The levels of random factors that a setting names, and a parameter's value in them.

A function of such a setting takes the coordinates followed by the effects of each named level, in the order
of the random terms and in the user's units.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.data.columns import read_column
from tlsmixed.data.levels import as_list
from tlsmixed.data.table import Table
from tlsmixed.errors import FormulaError
from tlsmixed.formula import Design, RandomDesign
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.predictors import ONE_ROW
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.target import GroupLevel

Setting = Mapping[str, Any]
#: As a key of a setting, it names every term, for a group that is to be averaged over.
ANY_GROUP = "\0any group"
#: As a key of a setting, it names the smooths, whose effects then follow the coordinates as a level's do.
SMOOTHS = "\0smooths"


def _nameable(design: Design) -> dict[int, RandomDesign]:
    """The terms whose levels a setting can name: those not grouped by an axis or a numeric covariate."""
    numbers = {name for name, each in design.variables.items() if each.levels is None}
    numbers.update(design.covariate_names.values())
    return {term: block for term, block in enumerate(design.random) if numbers.isdisjoint(block.columns)}


def named_terms(design: Design, at: Iterable[str]) -> dict[int, RandomDesign]:
    """The terms whose grouping columns are all set. Covariates alone name none, and leave a typical group."""
    if not design.random or not (others := set(at) - design.variables.keys()):
        return {}
    if ANY_GROUP in others:
        return dict(enumerate(design.random))
    terms = {term: block for term, block in _nameable(design).items() if set(block.columns).issubset(at)}
    is_named = any(others.intersection(block.columns) for block in terms.values())
    return {
        t: block for t, block in terms.items() if (SMOOTHS in others if t in design.smooths else is_named)
    }


def _without_rows(block: RandomDesign) -> dict[Any, int]:
    """The code of each member of a pedigree or a tree that has no data."""
    codes = range(block.n_observed, block.n_levels)
    return dict(zip(block.levels[block.n_observed :].tolist(), codes, strict=True)) if codes else {}


class GroupingColumns:
    """The columns that only group the rows, and what else is known of a group once they are set."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._indexes: dict[tuple, dict[tuple, list[dict[str, Any]]]] = {}
        self._codes: dict[int, dict[tuple, int]] = {}
        self._terms: dict[tuple[str, ...], dict[int, RandomDesign]] = {}

    @property
    def smooths(self) -> dict[str, bool]:
        """What a setting needs in order to keep any smooths."""
        return {SMOOTHS: True} if self.design.smooths else {}

    @cached_property
    def labels(self) -> dict[str, tuple[Any, ...]]:
        """Each column's levels."""
        return {
            name: tuple(as_list(labels))
            for block in sorted(_nameable(self.design).values(), key=lambda each: each.n_levels)
            for name, labels in zip(block.columns, block.grouping.labels, strict=True)
            if name not in self.design.variables
        }

    def terms(self, at: Iterable[str]) -> dict[int, RandomDesign]:
        """As `named_terms`."""
        if (names := tuple(at)) not in self._terms:
            self._terms[names] = named_terms(self.design, names)
        return self._terms[names]

    def levels(self, at: Setting) -> tuple[GroupLevel, ...]:
        """The level of each named term. A combination that has no rows has the code -1."""
        found = []
        for term, block in self.terms(at).items():
            if not block.columns:
                self._codes[term] = {(): 0}
            if term not in self._codes:
                cells, codes = self.design.cells(block.columns)
                own = block.codes[np.unique(codes, return_index=True)[1]].tolist()
                self._codes[term] = dict(zip((tuple(cell.values()) for cell in cells), own, strict=True))
                self._codes[term] |= {(label,): code for label, code in _without_rows(block).items()}
            code = self._codes[term].get(tuple(at[name] for name in block.columns), -1)
            found.append(GroupLevel(term, code, len(block.effects)))
        return tuple(found)

    def members(self, given: Setting) -> list[tuple[list[str], dict[str, Any]]]:
        """Each group that the given values may mean, with the columns that tell it from the others.

        A group brings along whatever is constant within the levels of its factor: a colony's site, species or
        latitude. A column that groups only jointly, as in ``site:colony``, may mean several groups.
        """
        found: list[tuple[list[str], dict[str, Any]]] = [([], {**given, **self.smooths})]
        for name in (name for name in given if name in self.labels):
            columns = self.fewest_columns[name]
            known = tuple(each for each in columns if each in found[0][1])
            index, so_far, found = self._index(columns, known), found, []
            for added, at in so_far:
                groups = index.get(tuple(at[each] for each in known), [])
                opened = [each for each in columns if each not in known and len(groups) > 1]
                found += [(added + opened, group | at) for group in groups]
            if not found:
                wanted = " and ".join(f"{each}={so_far[0][1][each]}" for each in known)
                raise FormulaError(f"No row has {wanted}, so there is no such group.")
        return found

    @cached_property
    def fewest_columns(self) -> dict[str, tuple[str, ...]]:
        """For each column, the simplest grouping that it is a part of."""
        groupings = sorted(
            (block.columns for block in _nameable(self.design).values()), key=len, reverse=True
        )
        return {name: columns for columns in groupings for name in columns}

    def _index(self, columns: tuple[str, ...], known: tuple[str, ...]) -> dict[tuple, list[dict[str, Any]]]:
        if (columns, known) not in self._indexes:
            index = self._indexes[columns, known] = {}
            blocks = (block for block in self.design.random if block.columns == columns)
            others = dict.fromkeys(label for block in blocks for label in _without_rows(block))
            for group in self._groups(columns) + [{columns[0]: label} for label in others]:
                index.setdefault(tuple(group[name] for name in known), []).append(group)
        return self._indexes[columns, known]

    def _groups(self, columns: tuple[str, ...]) -> list[dict[str, Any]]:
        """Each observed combination of these columns, with the others that are constant within each."""
        design = self.design
        groups, codes = design.cells(columns)
        firsts, left_open = (
            np.unique(codes, return_index=True)[1],
            (*columns, *design.covariate_names.values()),
        )
        for name in (name for name in (*design.variables, *self.labels) if name not in left_open):
            is_number = name in design.variables and design.variables[name].levels is None
            cells, values = (None, design.variables[name].values) if is_number else design.cells([name])
            if (values[firsts][codes] == values).all():
                for group, value in zip(groups, values[firsts].tolist(), strict=True):
                    group[name] = value if cells is None else cells[value][name]
        return groups


class ParameterAt:
    """One parameter at some settings: in the levels that they all name, or else in a typical group.

    Attributes
    ----------
    rows
        Its fixed design there.
    weights
        For each setting, what each of the named levels' effects adds to its predictor.
    """

    def __init__(self, likelihood: Likelihood, name: str, settings: Sequence[Setting]) -> None:
        self.predictor, design = likelihood.predictors[name], likelihood.design.fixed[name]
        self.rows = ONE_ROW if design.constant and len(settings) == 1 else design.at(settings)
        self._first = len(likelihood.start)
        blocks = named_terms(likelihood.design, settings[0]).values()
        self.weights = np.hstack(
            [np.empty((len(settings), 0)), *(_weights(block, name, settings) for block in blocks)]
        )

    def effects(self, x: Numeric) -> Numeric:
        """The named levels' effects, with which `x` ends."""
        return x[..., self._first : self._first + self.weights.shape[1]]

    def _random_part(self, x: Numeric) -> Numeric:
        return self.effects(x) @ self.weights.T if self.weights.size else 0.0

    def linked(self, x: Numeric) -> Numeric:
        return self.predictor.linked(x, self.rows) + self._random_part(x)

    def working(self, x: Numeric) -> Numeric:
        return self.predictor.working(x, self.rows, self._random_part(x))


def _weights(block: RandomDesign, name: str, settings: Sequence[Setting]) -> Floats:
    """A term's columns at these settings, and zeros for those of other parameters."""
    weights, first = np.zeros((len(settings), len(block.effects))), 0
    for coding in block.codings:
        own = slice(first, first := first + len(coding.names))
        if block.parameters[own.start] == name:
            columns = {each: read_column(each, [at[each] for at in settings]) for each in coding.variables}
            weights[:, own] = coding.matrix(Table(pd.RangeIndex(len(settings)), columns))
    return weights


def slope_variables(blocks: Iterable[RandomDesign], parameters: Iterable[str]) -> list[str]:
    """The covariates that these terms' effects on some parameters read."""
    names, wanted = list[str](), set(parameters)
    for block in blocks:
        first = 0
        for coding in block.codings:
            names += coding.variables if block.parameters[first] in wanted else ()
            first += len(coding.names)
    return names

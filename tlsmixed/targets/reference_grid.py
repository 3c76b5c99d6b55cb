"""Reference grids: targets at each level of some factors, for marginal means and their contrasts."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.curves.linear import Linear
from tlsmixed.errors import FormulaError, listing
from tlsmixed.families import Family
from tlsmixed.formula import FixedDesign, FixedRows, NewRows
from tlsmixed.targets import rows, target_text
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.quantities import NOT_ESTIMABLE
from tlsmixed.targets.settings import RESERVED, number
from tlsmixed.targets.target import Target
from tlsmixed.targets.target_text import Key, Reference

_MOST_CELLS = 200_000

Choices = Mapping[str, Sequence[Any]]


class Cell(NamedTuple):
    """A target, and the values of the covariates that tell it from the others of its grid."""

    levels: dict[str, Any]
    target: Target


def one_or_many(names: str | Iterable[str] | None) -> list[str]:
    """An argument that is one name, several or none."""
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def as_names(names: str | Iterable[str] | None) -> list[str]:
    """As `one_or_many`, without repeats."""
    return list(dict.fromkeys(one_or_many(names)))


def combinations_of(choices: Choices) -> list[dict[str, Any]]:
    """Every combination of one value for each name."""
    if (count := math.prod(map(len, choices.values()))) > _MOST_CELLS:
        raise ValueError(
            f"The grid over {listing(list(choices))} would have {count:,} cells. Narrow it with at=."
        )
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


def _label(catalogue: Catalogue, name: str, levels: Mapping[str, Any], keys: Sequence[Key] = ()) -> str:
    reserved = RESERVED if catalogue.settings.temperature else ()
    return target_text.spell(name, [*(Key(k, str(v), k in reserved) for k, v in levels.items()), *keys])


def _averaged(design: FixedDesign, choices: Choices) -> FixedRows:
    """The mean of a design's rows over a grid, as one row."""
    grid = design.at(combinations_of({name: choices[name] for name in design.variables}))
    offset = None if grid.offset is None else grid.offset.mean(keepdims=True)
    return FixedRows(grid.matrix.mean(axis=0, keepdims=True), offset, np.array([grid.estimable.all()]))


def marginal_means(
    catalogue: Catalogue, parm: str | None, by: Sequence[str], at: Mapping[str, Any] | None, scale: str
) -> list[Cell]:
    """The mean, or a parameter, with each predictor averaged equally over the factors not in `by`."""
    if scale not in ("response", "link"):
        raise ValueError(f"scale must be 'response' or 'link', not {scale!r}.")
    likelihood, settings, given = catalogue.likelihood, catalogue.settings, _values_given(at)
    names = _parameters(catalogue, parm, scale)
    variables = settings.variables(names)
    axes = {} if parm else likelihood.design.covariate_names
    choices: dict[str, Sequence[Any]] = {
        axes[role]: [likelihood.design.covariates[role].mean()] for role in axes
    }
    choices |= {each.name: each.levels or [each.mean] for each in variables}
    numeric = [*axes.values(), *(each.name for each in variables if each.levels is None)]
    _check_covariates(by, choices, given, numeric, parm or "The mean")
    for name, values in given.items():
        read = number if name in axes.values() else settings.value
        choices[name] = list(dict.fromkeys(read(name, value) for value in values))
    if several := [name for name in axes.values() if len(choices[name]) > 1 and name not in by]:
        raise ValueError(f"at= gives several values of the curve's axis {several[0]!r}. Add it to by=.")
    cells = []
    for levels in combinations_of({name: choices[name] for name in by}):
        here = choices | {name: [level] for name, level in levels.items()}
        fixed = {name: _averaged(likelihood.design.fixed[name], here) for name in names}
        covariates = {role: np.array(here[name], dtype=float) for role, name in axes.items()}
        row = NewRows(pd.RangeIndex(1), np.ones(1, dtype=bool), covariates, None, None, fixed, ())
        cells.append(Cell(levels, _mean_target(catalogue, parm, row, scale, levels)))
    return cells


def _expects_mean(catalogue: Catalogue) -> bool:
    """Whether the expected response is the family's mean, so that the family's parameters play no part."""
    return type(catalogue.likelihood.family).expectation is Family.expectation


def _parameters(catalogue: Catalogue, parm: str | None, scale: str) -> list[str]:
    """The parameters that a marginal mean reads."""
    likelihood = catalogue.likelihood
    if parm is not None:
        if parm not in likelihood.parameters:
            known = ", ".join(name for name in likelihood.parameters if not likelihood.is_bare(name))
            raise FormulaError(f"Means are of the response, or of one parameter ({known}), not of {parm!r}.")
        return [parm]
    if scale == "link" and not isinstance(likelihood.curve, Linear):
        raise ValueError(
            "A curve's mean has no link scale. Name a parameter with parm=, or leave out scale=."
        )
    own = (
        likelihood.curve.parameters
        if scale == "link" or _expects_mean(catalogue)
        else likelihood.parameters.values()
    )
    return [parameter.name for parameter in own]


def _mean_target(
    catalogue: Catalogue, parm: str | None, row: NewRows, scale: str, levels: Mapping[str, Any]
) -> Target:
    likelihood = catalogue.likelihood
    target_of = partial(
        Target,
        _label(catalogue, parm or "mean", levels),
        refusal=None if rows.estimable(row)[0] else NOT_ESTIMABLE,
    )
    if parm or (isinstance(likelihood.curve, Linear) and (scale == "link" or _expects_mean(catalogue))):
        ((name, fixed),) = row.fixed.items()
        predictor, parameter = likelihood.predictors[name], likelihood.parameters[name]
        link = parameter.link if parm else likelihood.link
        target_of = partial(target_of, kind="dispersion" if parameter.spread else "derived")
        if scale == "response" and predictor.is_direct_at(fixed):
            return target_of(lambda x: predictor.working(x, fixed)[..., 0], parameter.natural, link)
        linked = target_of(lambda x: predictor.linked(x, fixed)[..., 0])
        return linked if scale == "link" else replace(linked, natural=link.inverse, link=link)
    unread = {name: _first_row(design) for name, design in likelihood.design.fixed.items()}
    whole = replace(row, fixed=unread | row.fixed)
    return target_of(
        lambda x: rows.expectation(likelihood, x, whole, {})[..., 0], link=rows.response_scale(likelihood)
    )


def _first_row(design: FixedDesign) -> FixedRows:
    """Any row, for a parameter that the expectation does not read."""
    return FixedRows(design.matrix[:1], None, np.ones(1, dtype=bool))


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
            label = _label(catalogue, reference.name, levels, reference.keys)
            cells.append(Cell(levels, catalogue.target(reference.name, label, setting, keys)))
    return cells

"""The rows of a model with a temperature axis, split into the groups that its figures show."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.families import Family
from tlsmixed.formula import Design, NewRows, RandomRows
from tlsmixed.formula.response import INTERVAL
from tlsmixed.plots.assay_rows import Group
from tlsmixed.results.inference import Inference
from tlsmixed.results.prediction import rows_of
from tlsmixed.targets.catalogue import Catalogue

_MOST_GROUPS = 36
_MOST_DRAWS = 1000  # for a curve that is averaged over random groups


def observations(design: Design, family: Family) -> pd.DataFrame:
    """Each row's axes and `weight`, with its `survival`, or an event time's `time`, `cens` and `end`."""
    response = design.response
    data = pd.DataFrame(design.covariates).assign(weight=1.0)
    for counts in (response.trials, response.weights):
        data["weight"] *= 1.0 if counts is None else counts
    if "time" in data:
        return data.assign(survival=family.scaled(response))
    cens = np.zeros(len(data)) if response.cens is None else response.cens
    upper = response.value if response.upper is None else response.upper
    return data.assign(time=response.value, cens=cens, end=np.where(cens == INTERVAL, upper, response.value))


def split_rows(
    catalogue: Catalogue, data: pd.DataFrame, by: str | Sequence[str] | None, at: Mapping[str, Any] | None
) -> list[Group]:
    """One group for each observed combination of `by` and of the curve's factors that `at` leaves open.

    `data` has a row for each fitted one. `by` and `at` may name random factors.
    """
    design, settings = catalogue.likelihood.design, catalogue.settings
    by = [by] if isinstance(by, str) else list(by or ())
    for name in [*by, *(at or ())]:
        if name == settings.temperature:
            raise ValueError(f"{name!r} is an axis of the figure, so it cannot be in by= or at=.")
        if name not in design.variables and name not in settings.groups.labels:
            settings.value(name, None)  # raises, and lists the covariates
    given = {name: settings.value(name, value) for name, value in (at or {}).items()}
    read = settings.variables(parameter.name for parameter in catalogue.likelihood.curve.parameters)
    factors = [variable.name for variable in read if variable.levels is not None]
    named = [name for name in [*by, *given] if name in settings.groups.labels]
    joint = [each for name in named for each in settings.groups.fewest_columns[name]]
    names = [name for name in dict.fromkeys(joint + by + factors) if name not in given]
    usual = {
        name: each.mean if each.levels is None else each.levels[0] for name, each in design.variables.items()
    }

    chosen = np.ones(design.nobs, dtype=bool)
    for name, value in given.items():
        if name in named:
            levels, codes = design.cells([name])
            chosen &= codes == levels.index({name: value})
        else:
            chosen &= design.variables[name].values == value
    cells, codes = design.cells(names) if names else ([{}], np.zeros(design.nobs, dtype=int))
    present = np.unique(codes[chosen] if chosen.any() else codes)
    if len(present) > _MOST_GROUPS:
        raise ValueError(
            f"{' and '.join(names)} make {len(present)} groups, and a figure holds {_MOST_GROUPS}. "
            f"Choose some, as in at={{{names[0]!r}: {cells[0][names[0]]!r}}}."
        )
    return [
        Group(usual | settings.groups.members(own)[0][1], _label(own), data[chosen & (codes == k)])
        for k, own in ((k, cells[k] | given) for k in present)
    ]


def whose_curves(
    catalogue: Catalogue, groups: Sequence[Group], effects: str | None, offered: Sequence[str]
) -> tuple[str, str | None]:
    """What `effects` comes to, and how an axis says so. By default it is the first that is `offered`."""
    terms = catalogue.settings.groups.terms(groups[0].setting).values()
    if name := max((block.group for block in terms if block.columns), key=len, default=None):
        if effects is not None:
            raise ValueError(f"Each curve is that of one level of {name!r}, so leave out effects=.")
        return "conditional", "own curve"
    if effects not in (None, *offered):
        raise ValueError(
            f"For this model, effects must be {' or '.join(map(repr, offered))}, not {effects!r}."
        )
    effects = effects or offered[0]
    caption = "mean over groups" if effects == "marginal" else "typical group"
    return effects, caption if catalogue.likelihood.design.grouped else None


def in_own_levels(catalogue: Catalogue, group: Group, rows: NewRows) -> NewRows:
    """These rows in the levels that a group names. The other random terms add nothing."""
    codes = {level.term: level.code for level in catalogue.settings.groups.levels(group.setting)}
    random = (
        RandomRows(matrix * (term in codes), np.full(len(matrix), codes.get(term, 0)))
        for term, (matrix, _) in enumerate(rows.random)
    )
    return replace(rows, random=tuple(random))


def curve_band(
    inference: Inference, catalogue: Catalogue, group: Group, rows: NewRows, effects: str, alpha: float
) -> Floats:
    """A group's mean at some rows, and its limits."""
    rows = in_own_levels(catalogue, group, rows) if effects == "conditional" else rows_of(effects, rows)
    return _for_curves(inference, effects).prediction(rows, effects).band(alpha)


def _for_curves(inference: Inference, effects: str) -> Inference:
    """The inference that a figure's curves use. An average over groups is an integral at every draw."""
    is_averaged = effects == "marginal" and inference.likelihood.blocks
    return inference.thinned(_MOST_DRAWS) if is_averaged else inference


def _label(cell: Mapping[str, Any]) -> str:
    """Text levels speak for themselves, but a number needs its column's name."""
    return ", ".join(
        value
        if isinstance(value, str)
        else f"{name} {value:g}"
        if isinstance(value, float)
        else f"{name} {value}"
        for name, value in cell.items()
    )

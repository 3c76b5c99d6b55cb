"""The rows of a model with a temperature axis, split into the groups that its figures show."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.formula.response import INTERVAL
from tlsmixed.likelihood import Likelihood
from tlsmixed.plots.assay_rows import Group
from tlsmixed.results.inference import Inference
from tlsmixed.targets.catalogue import Catalogue

_MOST_GROUPS = 36
_MOST_DRAWS = 1000  # for a curve that is averaged over random groups


def observations(likelihood: Likelihood) -> pd.DataFrame:
    """Each row's axes and `weight`, with its `survival`, or an event time's `time`, `cens` and `end`."""
    response = likelihood.design.response
    data = pd.DataFrame(likelihood.design.covariates).assign(weight=1.0)
    for counts in (response.trials, response.weights):
        data["weight"] *= 1.0 if counts is None else counts
    if "time" in data:
        return data.assign(survival=likelihood.family.scaled(response))
    cens = np.zeros(len(data)) if response.cens is None else response.cens
    upper = response.value if response.upper is None else response.upper
    return data.assign(time=response.value, cens=cens, end=np.where(cens == INTERVAL, upper, response.value))


def split_rows(
    catalogue: Catalogue, data: pd.DataFrame, by: str | Sequence[str] | None, at: Mapping[str, Any] | None
) -> list[Group]:
    """One group for each observed combination of `by` and of the curve's factors that `at` leaves open.

    `data` has a row for each fitted one.
    """
    design, settings = catalogue.likelihood.design, catalogue.settings
    by = [by] if isinstance(by, str) else list(by or ())
    for name in [*by, *(at or ())]:
        if name == settings.temperature:
            raise ValueError(f"{name!r} is an axis of the figure, so it cannot be in by= or at=.")
        if name not in design.variables:
            settings.value(name, None)  # raises, and lists the covariates
    given = {name: settings.value(name, value) for name, value in (at or {}).items()}
    read = settings.variables(parameter.name for parameter in catalogue.likelihood.curve.parameters)
    factors = [variable.name for variable in read if variable.levels is not None]
    names = [name for name in dict.fromkeys(by + factors) if name not in given]
    usual = {
        name: each.mean if each.levels is None else each.levels[0] for name, each in design.variables.items()
    }

    chosen = np.ones(design.nobs, dtype=bool)
    for name, value in given.items():
        chosen &= design.variables[name].values == value
    cells, codes = design.cells(names) if names else ([{}], np.zeros(design.nobs, dtype=int))
    present = np.unique(codes[chosen] if chosen.any() else codes)
    if len(present) > _MOST_GROUPS:
        raise ValueError(
            f"{' and '.join(names)} make {len(present)} groups, and a figure holds {_MOST_GROUPS}. "
            f"Choose some, as in at={{{names[0]!r}: {cells[0][names[0]]!r}}}."
        )
    return [
        Group(usual | cells[k] | given, _label(cells[k] | given), data[chosen & (codes == k)])
        for k in present
    ]


def for_curves(inference: Inference, effects: str) -> Inference:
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

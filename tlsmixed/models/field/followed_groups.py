"""The groups and the posterior draws that are followed along a trace."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.results.posterior_inference import PosteriorInference
from tlsmixed.targets.named_levels import ANY_GROUP, slope_variables
from tlsmixed.targets.settings import Settings


def evenly_spaced(draws: PosteriorInference, count: int) -> PosteriorInference:
    """Up to `count` of a posterior's pooled draws, evenly spaced along the chains."""
    if not isinstance(count, int | np.integer) or count < 2:
        raise ValueError(f"draws must be a whole number from 2 up, not {count!r}.")
    return draws.thinned(count)


def groups_at(
    reader: Settings, parameters: Sequence[str], at: Mapping[str, Any], effects: str
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """What names each group, and the value of all its covariates but temperature."""
    design = reader.design
    if not isinstance(at, Mapping):
        raise ValueError(f"at must map covariates to values, as in {{'sex': 'F'}}, not {at!r}.")
    if effects not in ("typical", "marginal"):
        raise ValueError(f"effects must be 'typical' or 'marginal', not {effects!r}.")
    named = [name for name in at if name in reader.groups.labels]
    if named and effects == "marginal":
        raise ValueError(f"effects='marginal' averages over groups, so at= cannot name a {named[0]!r}.")
    read = [each.name for each in reader.variables(parameters)]
    read += slope_variables(design.random, parameters) if named or effects == "marginal" else []
    names = [name for name in dict.fromkeys([*read, *reader.groups.labels]) if name != reader.temperature]
    for name in (name for name in at if name not in names):
        raise ValueError(
            f"at= cannot set {name!r}. The trace gives the temperature, and the curve's other covariates and "
            f"groups are: {', '.join(names) or 'none'}."
        )
    choices = [
        [reader.value(name, each) for each in (value if pd.api.types.is_list_like(value) else [value])]
        for name, value in at.items()
    ]
    if not all(choices):
        raise ValueError("at= needs at least one value for each covariate that it names.")
    averaged = {ANY_GROUP: True} if effects == "marginal" else {}
    distinct = dict.fromkeys(
        tuple((name, setting[name]) for name in names if name in setting)
        for chosen in product(*choices)
        for _, setting in reader.complete(dict(zip(at, chosen, strict=True)) | averaged, parameters)
    )
    settings = [dict(pairs) for pairs in distinct]
    if design.smooths and averaged:
        raise ValueError("With a smooth, heat_injury cannot average over groups. Name them in at=.")
    numeric = [name for name, each in design.variables.items() if each.levels is None and name not in at]
    return [{name: value for name, value in each.items() if name not in numeric} for each in settings], [
        each | reader.groups.smooths for each in settings
    ]

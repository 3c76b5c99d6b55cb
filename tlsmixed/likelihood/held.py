"""Which values `fixed=` can hold."""

import difflib
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from tlsmixed.curves.parameter import Parameter
from tlsmixed.errors import FormulaError
from tlsmixed.formula import Design


def check_held(
    fixed: Mapping[str, float],
    design: Design,
    parameters: Mapping[str, Parameter],
    mixed: Collection[str],
    of_terms: Sequence[str],
) -> None:
    """Check the names, and the values of the curve's and the family's `parameters`.

    The `mixed` parameters have random effects. The names `of_terms` are checked by their structures.
    """
    for name, value in fixed.items():
        if name in of_terms:
            continue
        if name not in parameters:
            known = [*parameters, *of_terms]
            close = "".join(f" Did you mean {each!r}?" for each in difflib.get_close_matches(name, known, 1))
            raise ValueError(
                f"fixed= names {name!r}, but this model can hold only {', '.join(known)}.{close}"
            )
        if not design.fixed[name].constant:
            raise FormulaError(f"{name!r} is held by fixed=, so its formula cannot have fixed terms.")
        if not _is_in_range(parameters[name], value, name in mixed):
            raise ValueError(f"{name!r} cannot be held at {value}: that is outside its range.")


@np.errstate(all="ignore")
def _is_in_range(parameter: Parameter, value: float, is_mixed: bool) -> bool:
    """Without random effects a held value needs no link, so it may lie on a limit or beyond it."""
    lower, upper = parameter.link.limits
    on_limit = (parameter.closed or parameter.scale != "natural") and lower <= value <= upper
    beyond = parameter.closed and upper - lower < np.inf
    is_allowed = lower < value < upper or (not is_mixed and (on_limit or beyond))
    return bool(np.isfinite(parameter.working(np.float64(value))) and is_allowed)

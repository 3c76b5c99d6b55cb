"""Which values `fixed=` can hold."""

import difflib
from typing import TYPE_CHECKING

import numpy as np

from tlsmixed.errors import FormulaError
from tlsmixed.likelihood.trait_blocks import LatentBlock

if TYPE_CHECKING:
    from tlsmixed.likelihood.likelihood import Likelihood


def check_held(likelihood: "Likelihood") -> None:
    sds = [
        name for block in likelihood.blocks if not isinstance(block, LatentBlock) for name in block.sd_names
    ]
    for name, value in likelihood.fixed.items():
        if name in sds:
            valid = 0 <= value < np.inf
        elif parameter := likelihood.parameters.get(name):
            if not likelihood.design.fixed[name].constant:
                raise FormulaError(f"{name!r} is held by fixed=, so its formula cannot have fixed terms.")
            lower, upper = parameter.link.limits
            with np.errstate(all="ignore"):
                finite = np.isfinite(parameter.working(np.float64(value)))
            # Without random effects a held value needs no link, so it may lie on a limit or beyond it.
            on_limit = (parameter.closed or parameter.scale != "natural") and lower <= value <= upper
            beyond = parameter.closed and upper - lower < np.inf
            valid = finite and (
                lower < value < upper or (name not in likelihood.mixed and (on_limit or beyond))
            )
        else:
            known = [*likelihood.parameters, *sds]
            close = "".join(f" Did you mean {each!r}?" for each in difflib.get_close_matches(name, known, 1))
            raise ValueError(
                f"fixed= names {name!r}, but this model can hold only {', '.join(known)}.{close}"
            )
        if not valid:
            raise ValueError(f"{name!r} cannot be held at {value}: that is outside its range.")

"""Keywords that other packages take, and what to write here instead."""

import inspect
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_WEIGHTS = (
    "Weights go in the formula: y | weights(w) ~ x. They are precisions for the gaussian family, and "
    "frequencies for the others. Binomial totals are y | trials(n), with y a count."
)
_INSTEAD = {
    "groups": "Groups go in the formula: y ~ x + (1 | g). For robust errors, write "
    "fit(cov_type='cluster', cov_kwds={'groups': 'g'}).",
    "random": "Random terms go in the formula: y ~ x + (1 + x | g).",
    "re_formula": "Random slopes go in the formula: y ~ x + (1 + x | g).",
    "vc_formula": "Variance components go in the formula: (1 | g/h) if nested, or (1 | g) + (1 | h).",
    "weights": _WEIGHTS,
    "freq_weights": _WEIGHTS,
    "var_weights": _WEIGHTS,
    "offset": "An offset goes in the formula: y ~ x + offset(column).",
    "exposure": "An exposure goes in the formula, as the offset of its log: y ~ x + offset(log(column)).",
    "ziformula": "Extra zeros get a part of the formula, 'y ~ x; zi ~ x', and a family such as "
    "'zero_inflated_poisson'.",
    "dispformula": "A dispersion gets a part of the formula: 'y ~ x; log_sigma ~ x', log_phi or log_shape.",
    "REML": "Write fit(reml=True) or fit(reml=False).",
    "reml": "It is an option of the fit: fit(reml=False).",
    "nAGQ": "Write fit(nagq=...).",
    "method": "There is one optimiser. For maximum likelihood in place of REML, write fit(reml=False).",
    "use_t": "Tests use t by default. For the normal distribution, write fit(calibration='none').",
}


def translates_guesses(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function refuse another package's keyword with a message that gives our spelling."""
    foreign = _INSTEAD.keys() - inspect.signature(function).parameters.keys()

    @wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> T:
        for name in keywords:
            if name in foreign:
                raise TypeError(f"There is no argument {name}= here. {_INSTEAD[name]}")
        return function(*arguments, **keywords)

    return checked


def caller_of(frame: FrameType) -> FrameType:
    """The frame that called this one, looking past `translates_guesses`."""
    caller = frame.f_back or frame
    return caller_of(caller) if caller.f_globals is globals() else caller

"""The roots of many equations in one unknown at once, and their derivatives.

The method is Chandrupatla's (1997), as in `scipy.optimize.elementwise.find_root`, whose overhead is too
great for a target that is evaluated at each step of a profile.
"""

from collections.abc import Callable, Mapping

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric

_MOST_STEPS = 200  # bisection alone would narrow a bracket by 1e-60
_BEFORE_NEWTON = 1e-6  # the last step before one of Newton's, which squares the error


@np.errstate(all="ignore")
def find_root(
    function: Callable[[Floats], Floats], lower: Numeric, upper: Numeric, tolerance: Numeric = 1e-10
) -> Floats:
    """Where an elementwise function crosses zero between two ends, in either order; NaN if it does not.

    Each step interpolates the inverse function through the last three points if that parabola is monotone,
    and otherwise bisects. `tolerance` is absolute. An element that is finished is passed to the function as
    NaN, so that a costly one can skip it.
    """
    # The root lies between the newest point a and b. The point c was the last to leave the bracket.
    a, b, fa, fb = np.broadcast_arrays(lower, upper, function(lower), function(upper))
    root = np.where(fa == 0, a, np.where(fb == 0, b, np.nan))
    searching = np.sign(fa) * np.sign(fb) < 0
    secant = fa / (fa - fb)
    trial = a + np.where(np.abs(secant - 0.5) < 0.499, secant, 0.5) * (b - a)
    for _ in range(_MOST_STEPS):
        if not searching.any():
            break
        value = function(np.where(searching, trial, np.nan))
        same = (value > 0) == (fa > 0)
        b, c = np.where(same, b, a), np.where(same, a, b)
        fb, fc = np.where(same, fb, fa), np.where(same, fa, fb)
        a, fa = trial, value
        place, height = (a - b) / (c - b), (fa - fb) / (fc - fb)
        monotone = (height**2 < place) & ((1 - height) ** 2 < 1 - place)
        parabola = fa / (fb - fc) * ((b - a) * fc / (fb - fa) - (c - a) * fb / (fc - fa))
        trial = a + np.where(monotone | (fa == 0), parabola, (b - a) / 2)
        finished = searching & (np.abs(trial - a) <= tolerance + np.spacing(np.abs(a)))
        root = np.where(finished, trial, root)
        searching = searching & ~finished & ~np.isnan(value)
    return root


@np.errstate(all="ignore")
def implicit_root(
    function: Callable[[Numeric, Numeric], Numeric], parameters: Numeric, lower: Numeric, upper: Numeric
) -> Numeric:
    """The t between two real ends at which ``function(parameters, t) = 0``, as a function of the parameters.

    `parameters` is an array, or a mapping of arrays, and may hold a complex step. The root is found for
    their real parts. One step of Newton's method with the complex ones then gives it the derivative of the
    implicit function theorem, ``-(df / dparameters) / (df / dt)``. The function must be analytic in both.
    """
    if isinstance(parameters, Mapping):
        real: Numeric = {name: np.real(value) for name, value in parameters.items()}
    else:
        real = np.real(parameters)
    root = find_root(lambda t: function(real, t), lower, upper, _BEFORE_NEWTON)
    return root - function(parameters, root) / complex_step.derivative(lambda t: function(real, t), root)

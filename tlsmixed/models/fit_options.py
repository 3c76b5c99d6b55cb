"""`Model.fit`: from the caller's options, through the model's own search, to a result."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tlsmixed.bayes.penalty import as_parts
from tlsmixed.engine.integration.rules import AUTOMATIC, LAPLACE, check
from tlsmixed.engine.newton import MAXITER
from tlsmixed.engine.objective import Nagq
from tlsmixed.engine.problem import Point
from tlsmixed.errors import warn
from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.rule_choice import maximise_accurately, refine
from tlsmixed.intervals.calibration import CALIBRATIONS
from tlsmixed.models import evaluation
from tlsmixed.results.results import Results

if TYPE_CHECKING:
    from tlsmixed.models.model import Model


class Search(NamedTuple):
    """The options of a fit, once they have been checked.

    Attributes
    ----------
    near
        Where earlier searches ended. They take the place of the model's own first start.
    is_thorough
        Whether further starts are tried, should the first maximum leave any doubt.
    """

    nagq: Nagq
    reml: bool
    calibration: str
    priors: tuple
    maxiter: int
    report: Callable[[Point], None] | None
    near: tuple[Point, ...] = ()
    is_thorough: bool = True


def fit(
    self: "Model",
    nagq: Nagq = AUTOMATIC,
    reml: bool | None = None,
    calibration: str = "auto",
    priors: Any = None,
    start_params: Any = None,
    maxiter: int = 200,
    disp: bool = False,
) -> Results:
    """Maximise the marginal likelihood.

    Parameters
    ----------
    nagq : "auto", "quadrature", "ep" or int
        How the random effects are integrated out. The default takes the cheapest rule that gives the maximum
        of the true likelihood. 1 is Laplace's approximation, and a greater number is that many Gauss-Hermite
        nodes in each dimension, for one grouping factor. The others force error-controlled quadrature, for
        nested effects, or expectation propagation. See docs/integration.md.
    reml : bool, optional
        Whether to estimate variances by the restricted likelihood. By default only a Gaussian linear
        model with random terms does.
    calibration : {"auto", "residual", "none"}
        Small-sample degrees of freedom for each target; t on rows minus parameters; or the normal and
        chi-square distributions.
    priors : mapping, Ridge, Firth, Chung or a list of these, optional
        Maximise the likelihood times these priors, such as ``{"z": tm.priors.Normal(4, 1)}``. Each is a
        density on the scale of its name, and other parameters get none. See docs/penalised.md.
    start_params : array-like or mapping, optional
        A vector like `params`, or some of its values by name.
    maxiter : int
        The most Newton steps from any one start.
    disp : bool
        Whether to print each step's log likelihood.

    Returns
    -------
    Results
        Each row of its `diagnostics` is also issued as a warning.
    """
    results = self.fit_quietly(nagq, reml, calibration, priors, start_params, maxiter, disp)
    warn(results.concerns)
    return results


def fit_quietly(
    self: "Model",
    nagq: Nagq = AUTOMATIC,
    reml: bool | None = None,
    calibration: str = "auto",
    priors: Any = None,
    start_params: Any = None,
    maxiter: int = 200,
    disp: bool = False,
) -> Results:
    """As `fit`, without the warnings. The diagnostics are then worked out only if they are read."""
    search = checked(self, nagq, reml, calibration, priors, maxiter, disp)
    start = None if start_params is None else evaluation.given_start(self, start_params)
    with np.errstate(all="ignore"):
        if nagq == AUTOMATIC and self.likelihood.is_integrated:
            model, fit = maximise_accurately(self, search, start)
        else:
            model, fit = self._maximise(search._replace(nagq=LAPLACE) if nagq == AUTOMATIC else search, start)
        fit = replace(fit, is_automatic=nagq == AUTOMATIC)
        return results_of(model, fit.restricted if search.reml else fit)


def checked(
    self: "Model",
    nagq: Nagq,
    reml: bool | None,
    calibration: str,
    priors: Any,
    maxiter: int = 1,
    disp: bool = False,
) -> Search:
    check(self.likelihood.problem, nagq)
    if calibration not in CALIBRATIONS:
        raise ValueError(
            f"calibration must be one of {', '.join(map(repr, CALIBRATIONS))}, not {calibration!r}."
        )
    if not maxiter >= 1:
        raise ValueError(f"maxiter must be 1 or more, not {maxiter!r}.")
    reml = self._is_reml_by_default() if reml is None else bool(reml)
    report = (lambda point: print(f"log likelihood {point.value:.8f}")) if disp else None
    return Search(nagq, reml, calibration, as_parts(priors), maxiter, report)


def results_of(self: "Model", fit: Fit) -> Results:
    """A result whose model's `loglike` is the result's likelihood."""
    model, is_usual = self, not (fit.reml or fit.likelihood.is_integrated)
    if fit.is_automatic and fit.optimum.converged and not (is_usual or fit.reml or fit.penalty):
        is_usual = vars(self).setdefault("_default_nagq", fit.nagq) == fit.nagq
    if not is_usual:
        model = copy.copy(self)
        model._objective, model._near = fit.unpenalised, None
    if fit.likelihood.is_integrated and model._near is None:
        model._near = fit.optimum.point
    return self.results_class(model, fit)


def by_rule(self: "Model", fit: Fit, nagq: Nagq) -> Fit:
    """A fit of this model without priors, taken to the maximum under another rule of integration."""
    if fit.nagq == nagq or not fit.likelihood.is_integrated:
        return fit
    refined = refine(self, fit.full, Search(nagq, False, fit.calibration, (), MAXITER, None), nagq)
    return fit if not refined else refined[1].restricted if fit.reml else refined[1]


def default_nagq(self: "Model") -> Nagq:
    """The rule that a default fit of this model takes."""
    return self.fit_quietly(reml=False).fit.nagq if self.likelihood.is_integrated else LAPLACE

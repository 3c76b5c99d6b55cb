"""`Model.fit`: from the caller's options, through the model's own search, to a result."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tlsmixed.engine.problem import Point
from tlsmixed.engine.quadrature import rescuing_nodes
from tlsmixed.errors import warn
from tlsmixed.inference.calibration import CALIBRATIONS
from tlsmixed.inference.fit import Fit
from tlsmixed.models import evaluation
from tlsmixed.priors.penalty import as_parts
from tlsmixed.results.results import Results

if TYPE_CHECKING:
    from tlsmixed.models.model import Model

_RESCUE_STEPS = 70


class Search(NamedTuple):
    """The options of a fit, once they have been checked."""

    nagq: int
    reml: bool
    calibration: str
    priors: tuple
    maxiter: int
    report: Callable[[Point], None] | None


def fit(
    self: "Model",
    nagq: int = 1,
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
    nagq : int
        Quadrature nodes in each dimension; 1 is Laplace's approximation. More need one grouping factor
        with up to three effects. Should Laplace's have no maximum, quadrature is used, with a diagnostic.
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
    nagq: int = 1,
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
        model, fit = self._maximise(search, start)
        if not fit.optimum.converged and nagq == 1 and maxiter >= 200:
            model, fit = _rescue(self, search) or (model, fit)
        return results_of(model, fit.restricted if search.reml else fit)


def _rescue(self: "Model", search: Search) -> tuple["Model", Fit] | None:
    """A fit by quadrature. Laplace's approximation jumps where a group's effect has two modes."""
    for nodes in () if self.likelihood.is_linear else rescuing_nodes(self.likelihood.problem):
        model, fit = self._maximise(search._replace(nagq=nodes, maxiter=_RESCUE_STEPS), None)
        if fit.optimum.converged:
            return model, replace(fit, rescued=True)
    return None


def checked(
    self: "Model",
    nagq: int,
    reml: bool | None,
    calibration: str,
    priors: Any,
    maxiter: int = 1,
    disp: bool = False,
) -> Search:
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
    model = self
    if fit.reml or fit.nagq > 1:  # so that the result's model gives the result's likelihood
        model = copy.copy(self)
        model._objective = fit.unpenalised
    return self.results_class(model, fit)

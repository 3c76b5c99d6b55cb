"""What every model class shares: from a design to a fit."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.bayes.adapters import storable
from tlsmixed.bayes.joint_prior import JointPrior
from tlsmixed.bayes.penalty import penalty_of
from tlsmixed.bayes.sampler.sampling import SamplerOptions, sample_posterior
from tlsmixed.bayes.statements import Key
from tlsmixed.curves.curve import Curve
from tlsmixed.curves.links import Link
from tlsmixed.curves.parameter import Parameter
from tlsmixed.data.columns import read_column
from tlsmixed.data.table import Table
from tlsmixed.engine.newton import examine, maximise, propose
from tlsmixed.engine.objective import MarginalLikelihood
from tlsmixed.engine.problem import Objective, Point
from tlsmixed.errors import DataError, Diagnostic, FormulaError, warn
from tlsmixed.families import Family
from tlsmixed.fitting.effect_starts import singular_starts, variance_starts
from tlsmixed.fitting.fit import Fit, Peak
from tlsmixed.fitting.maxima import Steps
from tlsmixed.fitting.penalised import Penalised
from tlsmixed.formula import Design, Formula, Observed
from tlsmixed.likelihood import Likelihood, Start
from tlsmixed.models import evaluation, fit_options, saved_model
from tlsmixed.models.fit_options import Search
from tlsmixed.models.migrations import model_from_format_1
from tlsmixed.results.posterior import Posterior
from tlsmixed.results.results import Results
from tlsmixed.storage import Migrations, Stored
from tlsmixed.targets.quantities import Quantity

_SAFE_STEP = 0.2  # plausible steps


def callers_variables(context: Mapping[str, Any] | None = None) -> Mapping[str, Any]:
    """The given `context`, or else the variables of whoever called the function that calls this one."""
    if context is not None:
        return context
    frame: Any = inspect.currentframe()
    return ChainMap(frame.f_back.f_back.f_locals, frame.f_back.f_back.f_globals)


def spellings(parameters: Iterable[Parameter]) -> dict[str, str]:
    """Each parameter's natural name, by every name that a formula may give it."""
    return {name: parameter.name for parameter in parameters for name in (parameter.linked, parameter.name)}


class Model(Stored, ABC):
    """A formula, its data, a curve and a family. `fit` returns a separate result and changes nothing here.

    A model class reads its formula in ``from_formula``, and says where to start in `_start`.
    """

    _migrations: ClassVar[Migrations] = {2: model_from_format_1}
    results_class: type[Results] = Results
    posterior_class: type[Posterior] = Posterior
    likelihood_class: type[Likelihood] = Likelihood
    #: The arguments of `from_formula` that build this model again from its cleaned data.
    options: dict[str, Any]
    #: Whether some option was chosen by looking at the response's values.
    follows_response = False
    #: The response, if `with_response` has replaced the data's own.
    _replaced: Observed | None = None
    #: A fitted point, whose modes `loglike` starts from. A curve can have others.
    _near: Point | None = None

    def __init__(
        self,
        formula: Formula,
        design: Design,
        curve: Curve,
        link: Link,
        family: Family,
        fixed: Mapping[str, float] | None,
    ) -> None:
        self._formula, self.curve, self.link, self.family = formula, curve, link, family
        self.fixed = {name: float(value) for name, value in (fixed or {}).items()}
        own = [parameter.name for parameter in curve.parameters + family.parameters]
        for name in sorted(design.specified - set(own)):
            raise FormulaError(
                f"The formula has a part for {name!r}, which the {family.name} family does not have."
            )
        for what in ("trials", "cens"):
            if getattr(design.response, what) is not None and what not in family.accepts:
                raise FormulaError(f"The {family.name} family does not take {what}() in its response.")
        self._bind(design)

    def _bind(self, design: Design) -> None:
        """Check the response, and build the likelihood."""
        self.family.check(design)
        response, self._of_response = self.family.prepare(design.response)
        self.design = design if response is design.response else replace(design, response=response)
        self._first = self._start()
        self._build()

    def _build(self) -> None:
        absent = self.family.absent(self.design.response)
        held = {name: value for name, value in absent.items() if name not in self.design.specified}
        parts = (self.design, self.curve, self.link, self.family, self._first)
        self.likelihood = self.likelihood_class(*parts, held | self.fixed)
        for cached in ("_objective", "_default_nagq", "_near"):
            self.__dict__.pop(cached, None)

    def _built_with(self, **options: Any) -> Self:
        self.options = options
        return self

    @property
    @abstractmethod
    def title(self) -> str:
        """The heading of the summary."""

    @abstractmethod
    def _start(self) -> Start:
        """Starting values from the data. This is also the place to refuse data that cannot be fitted."""

    def other_starts(self, fit: Fit) -> Iterable[Start]:
        """Where else to start, if a first solution is doubtful."""
        yield from variance_starts(fit, self._first)
        yield from singular_starts(fit, self._first)
        for changes in self.family.other_starts(self.design.response, self._first.values):
            yield replace(self._first, values={**self._first.values, **changes})

    def concerns(self, fit: Fit) -> list[Diagnostic]:
        """The diagnostics that are particular to this model and its data."""
        return [*self.design.diagnostics, *self._of_response]

    def derived(self, likelihood: Likelihood) -> dict[str, Quantity]:
        """The quantities that targets may name, beyond the parameters."""
        return {}

    def description(self) -> dict[str, str]:
        """The model's settings, as the summary shows them."""
        return {"Family": self.family.name}

    @property
    def formula(self) -> str:
        """The formula, on one line."""
        return self._formula.text

    @property
    def endog_names(self) -> str:
        """The response's name."""
        return self.design.response.name

    @property
    def exog_names(self) -> list[str]:
        """The names of the coefficients, with which `params` begins."""
        return list(self.likelihood.coefficient_names)

    @property
    def endog(self) -> Floats:
        """The response of the rows that are used."""
        return self.design.response.value.copy()

    @property
    def nobs(self) -> int:
        """The rows that are used."""
        return self.design.nobs

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.formula} ({self.family.name}, {self.nobs:,} rows)>"

    def with_response(self, response: Any) -> Self:
        """The same model for another response: one value for each fitted row, on the scale of `endog`.

        It is read as a column of the data would be. A pandas object is matched to the rows by its index, and
        durations are converted to the model's unit of time.
        """
        index, name = self.design.index, "the new response"
        if getattr(response, "ndim", 1) == 2 and response.shape[1] == 1:
            response = (
                response.iloc[:, 0] if isinstance(response, pd.DataFrame) else np.asarray(response)[:, 0]
            )
        if isinstance(response, pd.Series) and not response.index.equals(index):
            if not (index.is_unique and response.index.is_unique and index.isin(response.index).all()):
                raise DataError(
                    "The new response's index does not match the fitted rows. Pass its .to_numpy()."
                )
            response = response.loc[index]
        if (shape := np.shape(response)) != (self.nobs,):
            raise DataError(f"The new response has the shape {shape}, but the model has {self.nobs} rows.")
        unit = None if self.family.counted else self.design.time_unit
        value = np.array(Table(index, {}).numbers(name, read_column(name, response), unit))
        self.design.reject(
            ~np.isfinite(value), "The new response is not finite", lambda row: f"{value[row]}", "Fill it in."
        )
        return self._with_observed(self.family.censor(self.design.response, value))

    def _with_observed(self, response: Observed) -> Self:
        other = copy.copy(self)
        other._replaced = response
        other._bind(replace(self.design, response=response))
        return other

    def _is_reml_by_default(self) -> bool:
        return False

    def _is_in_doubt(self) -> bool:
        """Whether every fit may have a second maximum, as when terms trade extra zeros against low means."""
        return any(not (p.spread or self.design.fixed[p.name].constant) for p in self.family.parameters)

    def _objectives(self, search: Search) -> tuple[MarginalLikelihood, Objective]:
        """The likelihood times any priors, and what is searched: that, or its closed restricted form."""
        likelihood, plain = self.likelihood, self.likelihood.objective(search.nagq)
        if search.priors:
            information = plain(likelihood.start).information
            penalised = Penalised(plain, penalty_of(search.priors, likelihood, self.derived, information))
            return penalised, penalised
        return plain, (search.reml and plain.restricted(likelihood.restriction())) or plain

    def _maximise(self, search: Search, start: Floats | None) -> tuple[Self, Fit]:
        """The best maximum found, and the model that it belongs to."""
        likelihood, (marginal, objective) = self.likelihood, self._objectives(search)
        maxiter, report, near = search.maxiter, search.report, search.near if start is None else ()
        first = near[0].x if near else likelihood.start if start is None else start
        if near and search.is_thorough:  # a climb under this rule has been there, so take its next step
            first = propose(likelihood.problem, near[0], near[0].information, _SAFE_STEP)[0]
        optimum = maximise(objective, first, near[0] if near else None, maxiter=maxiter, report=report)
        fit = Fit(likelihood, marginal, objective, optimum, search.calibration, search.nagq)
        fit = fit.from_starts(near[1:], Steps(maxiter, report)) if near[1:] else fit
        if start is not None and optimum.iterations < maxiter:  # it must not end lower than our own start
            fit = fit.from_starts([likelihood.start], Steps(maxiter, report))
        if search.is_thorough and (optimum.iterations < maxiter or maxiter >= 200):
            others = [likelihood.start_at(each) for each in self.other_starts(fit)]
            fit = fit.from_starts(others, Steps(maxiter, report))
            fit = fit.explored(bool(others) or self._is_in_doubt(), Steps(maxiter, report))
        if fit.llf == -np.inf:
            raise DataError(
                "The likelihood is zero or undefined at every start. Check the data, or give start_params."
            )
        return self, fit

    def _fit_at(self, search: Search, peaks: Sequence[Peak], near: Point | None) -> Fit:
        """The fit that an earlier search reported."""
        (marginal, objective), (best, *others) = self._objectives(search), peaks
        optimum = examine(objective, best.x, near, best.converged, best.iterations)
        rivals = tuple(point for peak in others if (point := objective(peak.x)).value > -np.inf)
        return Fit(self.likelihood, marginal, objective, optimum, search.calibration, search.nagq, rivals)

    @cached_property
    def _objective(self) -> Objective:
        return self.likelihood.objective(self._default_nagq)

    _default_nagq = cached_property(fit_options.default_nagq)

    _by_rule = fit_options.by_rule
    fit = fit_options.fit
    fit_quietly = fit_options.fit_quietly
    loglike = evaluation.loglike
    score = evaluation.score
    hessian = evaluation.hessian

    def sample(
        self,
        priors: Mapping[Key, Any] | None = None,
        draws: int = 1000,
        chains: int = 4,
        seed: Any = None,
        *,
        tune: int = 150,
        pilot: int = 100,
        target_accept: float | None = None,
        window: bool = False,
        n_jobs: int = 1,
        progress_bar: bool = False,
    ) -> Posterior:
        """Draw from the exact joint posterior of the parameters and the random effects.

        This needs the optional packages of ``pip install 'tlsmixed[bayes]'``.

        Parameters
        ----------
        priors : mapping, optional
            A distribution from `tlsmixed.priors` or `scipy.stats` for each target that it names, on that
            name's own scale. Everything else gets a weak default, which the summary shows.
        draws : int
            The draws that are kept of each chain.
        chains : int
            The number of chains.
        seed : int or Generator, optional
            The same seed gives the same draws, for any `n_jobs`.
        tune : int
            The steps with which each chain first adapts, and which are discarded.
        pilot : int
            The draws of each short chain that runs beforehand, to find the posterior's shape and the starts.
            With 0, Laplace's approximation gives both.
        target_accept : float, optional
            The acceptance rate to aim at. By default it is 0.8, or 0.95 if a pilot chain diverged.
        window : bool
            Whether to confine each sampled variance of a random effect to a window around its estimate. The
            posterior is then also sampled without the windows, to report the mass that they cut off.
        n_jobs : int
            The chains that run at once, on threads; -1 uses every core. It pays from about 1,000 rows.
        progress_bar : bool
            Whether to show the main chains' progress.

        Returns
        -------
        Posterior
            Each row of its `diagnostics` is also issued as a warning.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ 1 + (1 | colony)"
        >>> post = tm.tls(assay, data, "binomial", tref=60).sample({"z": tm.priors.Gamma(4, 1.5)}, seed=1)
        >>> post.summary(["CTmax", "z"])["mean"].round().tolist()
        [36.0, 4.0]
        """
        options = SamplerOptions(draws, chains, tune, pilot, target_accept, window, n_jobs, progress_bar)
        reference, rng = self.fit_quietly(), np.random.default_rng(seed)
        sampled = sample_posterior(JointPrior.of(priors, reference.catalogue), reference.fit.x, options, rng)
        stated, noise_seed = storable(priors or {}), int(rng.integers(2**63))
        posterior = self.posterior_class(
            reference, sampled.main, sampled.pilot, stated, sampled.cut_off, noise_seed
        )
        warn(posterior.concerns)
        return posterior

    _record = saved_model.of_model
    _results_at = saved_model.to_results

    @classmethod
    def _restore(cls, **record: Any) -> Any:
        return saved_model.to_model(cls, **record)

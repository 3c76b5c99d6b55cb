"""What every model class shares: from a design to a fit."""

import sys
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
from tlsmixed.bayes.penalty import as_parts, penalty_of
from tlsmixed.bayes.sampler.correlated_terms import check_sampled_size
from tlsmixed.bayes.sampler.sampling import SamplerOptions, sample_posterior
from tlsmixed.bayes.statements import Key
from tlsmixed.checks.counts import dispersion, zeros
from tlsmixed.checks.examination import Check, Examination, Finding, examine
from tlsmixed.checks.factors import random_factors
from tlsmixed.checks.fixed_terms import curvature, unequal_spread
from tlsmixed.curves.curve import Curve
from tlsmixed.curves.links import Link
from tlsmixed.curves.parameter import Parameter
from tlsmixed.engine.integration.rules import AUTOMATIC, check, first_rule
from tlsmixed.engine.linalg.solver_choice import CHEAPEST, EXACT, may_iterate
from tlsmixed.engine.newton import MAXITER, SAME_HEIGHT
from tlsmixed.engine.objective import Nagq
from tlsmixed.errors import Diagnostic, FormulaError, warn
from tlsmixed.families import Family, family_names
from tlsmixed.fitting.effect_starts import singular_starts, variance_starts
from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.maxima import Steps
from tlsmixed.fitting.penalised import Penalty
from tlsmixed.fitting.rule_choice import by_rule, maximise_accurately
from tlsmixed.fitting.search import Search
from tlsmixed.formula import Design, FixedDesign, Formula, Observed
from tlsmixed.formula.safe_expressions import Untrusted
from tlsmixed.intervals.calibration import CALIBRATIONS
from tlsmixed.likelihood import Likelihood, Start
from tlsmixed.likelihood.clusters import Clusters
from tlsmixed.models import saved_model
from tlsmixed.models.evaluation import Evaluation, given_start
from tlsmixed.models.given_response import read_response
from tlsmixed.models.guesses import caller_of, translates_guesses
from tlsmixed.models.migrations import model_from_format_1
from tlsmixed.results import for_statsmodels
from tlsmixed.results.posterior import Posterior
from tlsmixed.results.results import Results
from tlsmixed.results.robust import read_clusters
from tlsmixed.storage import Migrations, Record, Stored
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.quantities import Quantity


def callers_variables(context: Mapping[str, Any] | None = None) -> Mapping[str, Any]:
    """The given `context`, or else the variables of whoever called the function that calls this one."""
    if context is not None:
        return context
    caller = caller_of(sys._getframe(1))
    return ChainMap(caller.f_locals, caller.f_globals)


def spellings(parameters: Iterable[Parameter]) -> dict[str, str]:
    """Each parameter's natural name, by every name that a formula may give it."""
    return {name: parameter.name for parameter in parameters for name in (parameter.linked, parameter.name)}


class Model(Stored, ABC):
    """A formula, its data, a curve and a family. `fit` returns a separate result and changes nothing here.

    A model class reads its formula in ``from_formula``, and says where to start in `_start`. All classes have
    this constructor, so that `_rebuilt` can make a model that differs in some part.

    Parameters
    ----------
    formula, design, curve, link, family
        The parsed formula, the arrays that it makes of the data, and the parts of the likelihood.
    fixed : mapping or None
        Natural-scale values at which parameters are held.
    options : mapping
        The arguments of ``from_formula`` that build this model again from its cleaned data.
    response : Observed, optional
        A response that takes the place of the design's own.
    fitted : Fit, optional
        A fit of a model with the same parts. This one shares its likelihood, and `loglike` is its objective.
    solver : str
        As for `fit`.
    """

    _migrations: ClassVar[Migrations] = {2: model_from_format_1}
    results_class: type[Results] = Results
    posterior_class: type[Posterior] = Posterior

    def __init__(
        self,
        formula: Formula,
        design: Design,
        curve: Curve,
        link: Link,
        family: Family,
        fixed: Mapping[str, float] | None,
        options: Mapping[str, Any],
        response: Observed | None = None,
        fitted: Fit | None = None,
        solver: str = CHEAPEST,
    ) -> None:
        self._formula, self._as_read, self._replaced, self._fitted = formula, design, response, fitted
        self.curve, self.link, self.family, self.options = curve, link, family, dict(options)
        self.fixed = {name: float(value) for name, value in (fixed or {}).items()}
        self._solver = solver
        if fitted:
            self.design, self.likelihood = fitted.likelihood.design, fitted.likelihood
            return
        own = [parameter.name for parameter in curve.parameters + family.parameters]
        for name in sorted(design.specified - set(own)):
            raise FormulaError(
                f"The formula has a part for {name!r}, which the {family.name} family does not have."
            )
        for what in ("trials", "cens"):
            if getattr(design.response, what) is not None and what not in family.accepts:
                raise FormulaError(f"The {family.name} family does not take {what}() in its response.")
        self._bind(design if response is None else replace(design, response=response))

    def _bind(self, design: Design) -> None:
        """Check the response, and build the likelihood."""
        self.family.check(design)
        response = self._prepared[0]
        self.design = design = design if response is design.response else replace(design, response=response)
        absent = self.family.absent(response)
        held = {name: value for name, value in absent.items() if name not in design.specified} | self.fixed
        self.likelihood = Likelihood(
            design, self.curve, self.link, self.family, self._first, held, self._solver
        )

    def _rebuilt(self, **changes: Any) -> Self:
        """The model that the constructor makes with some arguments changed."""
        parts = {name: getattr(self, name) for name in ("curve", "link", "family", "fixed", "options")}
        parts |= {"formula": self._formula, "design": self._as_read, "response": self._replaced}
        parts["solver"] = self._solver
        return type(self)(**parts | changes)

    def _solved_by(self, solver: str) -> Self:
        """The same model with this solver, if that can make a difference."""
        if solver not in (CHEAPEST, EXACT):
            raise ValueError(f"solver must be {CHEAPEST!r} or {EXACT!r}, not {solver!r}.")
        problem = self.likelihood.problem
        is_same = solver == self._solver or not may_iterate(problem.terms, problem.levels)
        return self if is_same else self._rebuilt(solver=solver)

    @cached_property
    def _prepared(self) -> tuple[Observed, list[Diagnostic]]:
        """The response as the family fits it, and the diagnostics of any change to it."""
        return self.family.prepare(self._replaced or self._as_read.response)

    @property
    def _follows_response(self) -> bool:
        """Whether some option was chosen by looking at the response's values."""
        return self.family.cumulative_link is not None

    @property
    @abstractmethod
    def title(self) -> str:
        """The heading of the summary."""

    def _diagnose(self, fit: Fit) -> list[Diagnostic]:
        """The diagnostics that are particular to this model and its data."""
        return [*self.design.diagnostics, *self._prepared[1]]

    def _checks(self) -> list[Check]:
        """The tests of whether this model suits its data. A model class may add its own."""
        return [random_factors, dispersion, zeros, curvature, unequal_spread]

    def _families(self) -> Sequence[str]:
        """The families that a check may advise."""
        return family_names()

    def _findings(self, fit: Fit, thorough: bool, *more: Check) -> list[Finding]:
        return examine(Examination(fit, self._formula, self._families(), thorough), [*self._checks(), *more])

    def _derived(self, likelihood: Likelihood) -> dict[str, Quantity]:
        """The quantities that targets may name, beyond the parameters."""
        return {}

    def _catalogue(self) -> Catalogue:
        """The targets that need no fit."""
        return Catalogue(self.likelihood, self._derived(self.likelihood))

    def _description(self) -> dict[str, str]:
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
    def exog(self) -> Floats:
        """The fixed design of the rows that are used: a column for each of `exog_names`."""
        return for_statsmodels.exog(self.likelihood)

    @property
    def data(self) -> for_statsmodels.ModelData:
        """What statsmodels' `summary_col` reads: `param_names`, the index of a result's `params`."""
        return for_statsmodels.ModelData(list(self.likelihood.names))

    @property
    def nobs(self) -> int:
        """The rows that are used."""
        return self.design.nobs

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.formula} ({self.family.name}, {self.nobs:,} rows)>"

    def with_response(self, response: Any) -> Self:
        """The same model for another response: one value for each fitted row, on the scale of `endog`.

        Parameters
        ----------
        response : array-like
            It is read as a column of the data would be. A pandas object is matched to the rows by its index,
            and durations are converted to the model's unit of time.

        Returns
        -------
        Model
            A new model of the same class.
        """
        return self._with_observed(read_response(self.design, self.family, response))

    def _with_observed(self, response: Observed) -> Self:
        return self._rebuilt(response=response)

    def _with_fixed(self, parameter: str, fixed: FixedDesign) -> Self:
        """The same model with another fixed design for one parameter, which its formula does not show."""
        return self._rebuilt(design=replace(self._as_read, fixed=self._as_read.fixed | {parameter: fixed}))

    @translates_guesses
    def fit(
        self,
        nagq: Nagq = AUTOMATIC,
        reml: bool | None = None,
        calibration: str = "auto",
        priors: Any = None,
        start_params: Any = None,
        maxiter: int = MAXITER,
        disp: bool = False,
        *,
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
        solver: str = CHEAPEST,
    ) -> Results:
        """Maximise the marginal likelihood.

        Parameters
        ----------
        nagq : "auto", "quadrature", "ep" or int
            How the random effects are integrated out. The default takes the cheapest rule that gives the
            maximum of the true likelihood. 1 is Laplace's approximation, and a greater number is that many
            Gauss-Hermite nodes in each dimension, for one grouping factor. The others force error-controlled
            quadrature, for nested effects, or expectation propagation. See docs/integration.md.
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
            A vector like `params`, or some of its values by name. The model's own starts are tried too.
        maxiter : int
            The most Newton steps from any one start.
        disp : bool
            Whether to print each step's log likelihood.
        cov_type : {"nonrobust", "cluster"}
            With "cluster", errors, tests and intervals come from the scatter between independent clusters of
            rows, and so hold even if the random terms or the family's variance are wrong. The estimates do
            not change. See docs/robust.md.
        cov_kwds : mapping, optional
            ``{"groups": ...}`` gives the clusters, as a column's name or a label for each row. By default
            they are the levels of the outermost random factor.
        solver : {"auto", "exact"}
            By default, crossed factors with thousands of levels each get an iterative solver where that is
            much quicker. Its estimates are within 0.05 standard errors of the exact ones. See docs/glmm.md.

        Returns
        -------
        Results
            Each row of its `diagnostics` is also issued as a warning. Those include any clear failure of the
            model's checks: see `Results.check`.

        Examples
        --------
        Three groups, with a variance of 1 within them:

        >>> import tlsmixed as tm
        >>> data = {"y": [m + e for m in (-2, 0, 2) for e in (-1, 0, 1)], "g": [*"aaabbbccc"]}
        >>> model = tm.glmm("y ~ 1 + (1 | g)", data)
        >>> model.fit_quietly().params.iloc[1:].round(3).tolist()
        [1.915, 1.0]
        >>> round(model.fit(reml=False).llf, 2)
        -15.89
        """
        named: dict[str, Any] = {"cov_type": cov_type, "cov_kwds": cov_kwds, "solver": solver}
        results = self.fit_quietly(nagq, reml, calibration, priors, start_params, maxiter, disp, **named)
        warn(results.concerns)
        return results

    @translates_guesses
    def fit_quietly(
        self,
        nagq: Nagq = AUTOMATIC,
        reml: bool | None = None,
        calibration: str = "auto",
        priors: Any = None,
        start_params: Any = None,
        maxiter: int = MAXITER,
        disp: bool = False,
        *,
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
        solver: str = CHEAPEST,
    ) -> Results:
        """Maximise the marginal likelihood, without issuing warnings.

        Parameters
        ----------
        nagq, reml, calibration, priors, start_params, maxiter, disp, cov_type, cov_kwds, solver
            As for `fit`.

        Returns
        -------
        Results
            Its `diagnostics` are worked out only if they are read.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = {"y": [11, 12, 13] * 4, "g": [*"aaabbbcccddd"]}
        >>> res = tm.glmm("y ~ 1 + (1 | g)", data).fit_quietly()
        >>> res.diagnostics["code"].tolist()
        ['few_levels', 'variance_on_boundary']
        """
        if not maxiter >= 1:
            raise ValueError(f"maxiter must be 1 or more, not {maxiter!r}.")
        report = (lambda point: print(f"log likelihood {point.value:.8f}")) if disp else None
        search = self._search(nagq, reml, calibration, priors)._replace(steps=Steps(maxiter, report))
        model = self._solved_by(solver)
        start = None if start_params is None else given_start(model.likelihood, start_params)
        is_automatic, clusters = nagq == AUTOMATIC, read_clusters(model.likelihood, cov_type, cov_kwds)
        with np.errstate(all="ignore"):
            model, fit = (
                maximise_accurately(model, search, start) if is_automatic else search.run(model, start)
            )
            return model._results(replace(fit, is_automatic=is_automatic), search.reml, clusters)

    def _search(self, nagq: Nagq, reml: bool | None, calibration: str, priors: Any) -> Search:
        """The options of a fit, checked."""
        check(self.likelihood.problem, nagq)
        if calibration not in CALIBRATIONS:
            known = ", ".join(map(repr, CALIBRATIONS))
            raise ValueError(f"calibration must be one of {known}, not {calibration!r}.")
        reml = self._is_reml_by_default() if reml is None else bool(reml)
        return Search(first_rule(nagq), reml, calibration, as_parts(priors))

    def _is_reml_by_default(self) -> bool:
        return False

    def _results(self, fit: Fit, reml: bool, clusters: Clusters | None) -> Results:
        """A result whose model's `loglike` is the result's likelihood."""
        fit = fit.restricted if reml else fit
        fit = fit.clustered(clusters) if clusters else fit
        has_own_likelihood = fit.reml or fit.likelihood.is_integrated or self._fitted
        return self.results_class(self._rebuilt(fitted=fit) if has_own_likelihood else self, fit)

    def _by_rule(self, fit: Fit, nagq: Nagq) -> Fit:
        return by_rule(self, fit, nagq)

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
        check_sampled_size(self.likelihood)
        options = SamplerOptions(draws, chains, tune, pilot, target_accept, window, n_jobs, progress_bar)
        reference, rng = self.fit_quietly(), np.random.default_rng(seed)
        sampled = sample_posterior(JointPrior.of(priors, reference.catalogue), reference.fit, options, rng)
        stated, noise_seed = storable(priors or {}), int(rng.integers(2**63))
        posterior = self.posterior_class(
            reference, sampled.main, sampled.pilot, stated, sampled.cut_off, noise_seed
        )
        warn(posterior.concerns)
        return posterior

    # What the search asks of a model. See `fitting.search.Searchable`.

    @abstractmethod
    def _start(self) -> Start:
        """Starting values from the data. This is also the place to refuse data that cannot be fitted."""

    @cached_property
    def _first(self) -> Start:
        return self._start()

    def _first_starts(self) -> list[Floats]:
        """The coordinates from which every search climbs."""
        return [self.likelihood.start]

    def _other_starts(self, fit: Fit) -> Iterable[Start]:
        """Where else to start, if a first solution is doubtful."""
        yield from variance_starts(fit, self._first)
        yield from singular_starts(fit, self._first)
        for changes in self.family.other_starts(self.design.response, self._first.values):
            yield replace(self._first, values={**self._first.values, **changes})

    def _is_in_doubt(self) -> bool:
        """Whether every fit may have a second maximum, as when terms trade extra zeros against low means."""
        has_terms = (not (p.spread or self.design.fixed[p.name].constant) for p in self.family.parameters)
        return any(has_terms) or (self.family.has_distant_modes and bool(self.design.random))

    def _penalty(self, priors: tuple, information: Floats) -> Penalty:
        return penalty_of(priors, self.likelihood, self._derived, information)

    def _revised(self, fit: Fit) -> tuple[Self, Floats] | None:
        """The same model in coordinates that suit this fit better, if there are any, and the fit in those."""
        return None

    def _prefers(self, refit: Fit, fit: Fit) -> bool:
        """Whether the fit of a revised model is to replace this one's."""
        return refit.llf >= fit.llf + SAME_HEIGHT and refit.optimum.converged >= fit.optimum.converged

    def _canonical(self, x: Floats) -> Floats:
        """Of the points that describe the same model as `x`, the one to report."""
        return x

    # The likelihood as a function of `params`.

    @cached_property
    def _evaluation(self) -> Evaluation:
        likelihood = self.likelihood
        if fit := self._fitted:
            return Evaluation(
                likelihood, fit.unpenalised, fit.optimum.point if likelihood.is_integrated else None
            )
        if not likelihood.is_integrated:
            return Evaluation(likelihood, likelihood.objective())
        fit = self.fit_quietly(reml=False).fit  # which finds the rule, and may belong to a revised model
        near = fit.optimum.point if fit.likelihood is likelihood else None
        return Evaluation(likelihood, likelihood.objective(fit.nagq), near)

    def loglike(self, params: Any) -> float:
        """The log likelihood: the one that a default fit maximises, or for a result's model, the result's.

        Parameters
        ----------
        params : array-like
            A vector laid out and scaled like a result's `params`.

        Returns
        -------
        float
            It is -inf if some parameter is outside its range.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> model = tm.glmm("y ~ 1", {"y": [1, 2, 6]}, "poisson")
        >>> round(model.loglike([0.0]), 3)
        -10.272
        """
        return float(self._evaluation.point(params).value)

    def score(self, params: Any) -> Floats:
        """The exact gradient of `loglike`.

        Parameters
        ----------
        params : array-like
            A vector laid out and scaled like a result's `params`.

        Returns
        -------
        ndarray
            One derivative for each parameter.
        """
        return self._evaluation.score(params)

    def hessian(self, params: Any) -> Floats:
        """The Hessian of `loglike`, by central differences of `score`.

        Parameters
        ----------
        params : array-like
            A vector laid out and scaled like a result's `params`.

        Returns
        -------
        ndarray
            A square matrix, with NaN for a parameter that is on its limit.
        """
        return self._evaluation.hessian(params)

    # Files.

    def _record(self) -> Record:
        design, replaced = self.design, self._replaced
        return {
            "formula": self.formula,
            "options": self.options,
            "data": design.frame,
            "variables": dict(design.captured) | saved_model.known_covariances(design),
            "dropped": design.dropped,
            "diagnostics": list(design.diagnostics),
            "response": replaced and {name: getattr(replaced, name) for name in saved_model.RESPONSE_FIELDS},
            "clips_all": getattr(self.family, "clips_all", False),
        }

    @classmethod
    def _restore(cls, **record: Any) -> Any:
        return cls._from_record(**record)

    @classmethod
    def _from_record(
        cls: Any,
        formula: str,
        options: Record,
        data: pd.DataFrame,
        variables: Record,
        dropped: Mapping[str, int],
        diagnostics: Sequence[Diagnostic],
        response: Record | None,
        clips_all: bool = False,
    ) -> Any:
        model = cls.from_formula(formula, data, **options, context=Untrusted(variables))
        read, family = model._as_read, model.family
        replaced = response and replace(
            read.response, **{k: response[k] for k in saved_model.RESPONSE_FIELDS}
        )
        if clips_all:
            family = saved_model.family_of_format_1(family, replaced or read.response)
        is_clean = dropped == read.dropped and tuple(diagnostics) == read.diagnostics
        if is_clean and not replaced and family is model.family:
            return model
        design = replace(read, dropped=dict(dropped), diagnostics=tuple(diagnostics))
        return model._rebuilt(design=design, family=family, response=replaced)

    @np.errstate(all="ignore")
    def _results_at(
        self,
        options: Record,
        names: list[str],
        maxima: Sequence[Record],
        integration: Record,
        effects: list[Floats],
    ) -> Results:
        """A saved result, worked out again at its estimates."""
        options = dict(options)
        robust = {key: options.pop(key) for key in ("cov_type", "cov_kwds") if key in options}
        model = self._solved_by(options.pop("solver", EXACT))  # a file without the option had no other
        search = model._search(**options)._replace(nagq=integration["nagq"])
        peaks = saved_model.saved_peaks(model.likelihood, names, maxima)
        fit = search.restore(model, peaks, saved_model.saved_modes(model.likelihood, peaks[0].x, effects))
        fit = replace(fit, is_automatic=options["nagq"] == AUTOMATIC, integration_error=integration["error"])
        return model._results(fit, search.reml, read_clusters(model.likelihood, **robust))

"""The result of a fit."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.checks.autocorrelation import Autocorrelation
from tlsmixed.checks.examination import failures, findings_frame
from tlsmixed.display import as_text
from tlsmixed.engine.linalg.solver_choice import EXACT
from tlsmixed.errors import Diagnostic
from tlsmixed.fitting.fit import Fit
from tlsmixed.results import effects, explained, for_statsmodels, hypotheses, prediction, saved_results
from tlsmixed.results.anova import anova_table
from tlsmixed.results.diagnostics import fit_diagnostics
from tlsmixed.results.estimates import Estimates
from tlsmixed.results.fit_inference import FitInference, other_starts
from tlsmixed.results.fitted_model import FittedModel
from tlsmixed.results.influence import Influence, influence
from tlsmixed.results.inspection import Inspection, inspect_profile
from tlsmixed.results.interval_tables import targets_table
from tlsmixed.results.likelihood_ratio import ModelFit, nested_test, refuse_penalised
from tlsmixed.results.parameter_table import ParameterTable
from tlsmixed.results.resampling import Bootstrap
from tlsmixed.results.residuals import deviance_residuals, response_residuals, row_quantile_residuals
from tlsmixed.results.robust import robust_diagnostics, robust_options
from tlsmixed.storage import Migrations, Record, Saveable
from tlsmixed.targets.catalogue import Catalogue

if TYPE_CHECKING:
    from statsmodels.iolib.summary2 import Summary
    from statsmodels.stats.contrast import ContrastResults, WaldTestResults


@dataclass(frozen=True, eq=False, repr=False)
class Results(Estimates, Saveable, kind="results"):
    """A fit: all that `Estimates` offers, and statsmodels' members. It never changes, and hands out copies.

    Attributes
    ----------
    model : Model
        The model that was fitted.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> data = tm.datasets.load("colonies")  # simulated
    >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
    >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
    >>> res.params.round(2)
    CTmax.Intercept               36.14
    log_z.Intercept                1.40
    low.Intercept                 -3.16
    up.Intercept                   3.07
    log_k.Intercept                1.66
    sd(CTmax.Intercept|colony)     0.93
    phi                           31.69
    dtype: float64
    """

    model: FittedModel
    fit: Fit

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self.model, "fit": self.fit}

    _migrations: ClassVar[Migrations] = {2: saved_results.results_from_format_1}

    def _record(self) -> Record:
        shown = {"model": self.model, "params": self.params, "bse": self.bse, "llf": self.llf}
        return shown | saved_results.search_record(self.fit, self.fit_options)

    @classmethod
    def _restore(cls, **record: Any) -> Any:
        return saved_results.restored(**record)

    def _require_restorable(self, record: Record) -> None:
        if not saved_results.gives_same_fit(record, self.fit):
            super()._require_restorable(record)

    def __repr__(self) -> str:
        state = "" if self.converged else ", NOT converged"
        state += ", penalised" * self.penalised
        return (
            f"<{type(self).__name__}: {self.model.formula} ({self.nobs:,} rows, llf {self.llf:.3f}{state})>"
        )

    def _repr_html_(self) -> str:
        return as_text(self.summary().as_html())

    @property
    def _inference(self) -> FitInference:
        return FitInference(self.model, self.fit)

    @cached_property
    def catalogue(self) -> Catalogue:
        """Finds targets by their text."""
        likelihood = self.fit.likelihood
        return Catalogue(likelihood, self.model._derived(likelihood), explained.targets(self.fit))

    @cached_property
    @np.errstate(all="ignore")
    def concerns(self) -> tuple[Diagnostic, ...]:
        """The rows of `diagnostics`, with their warning classes."""
        of_fit = *fit_diagnostics(self.fit), *robust_diagnostics(self.fit)
        return (*of_fit, *self.model._diagnose(self.fit), *self._misfits)

    @cached_property
    def _misfits(self) -> list[Diagnostic]:
        return failures(self.model._findings(self.fit, False))

    def check(self, time: Any = None, group: Any = None) -> pd.DataFrame:
        """Test the model against wider ones, since intervals cover only if it is right.

        Nothing is refitted. `fit` runs the same checks, of large data on a sample of the rows, and makes a
        clear failure a row of `diagnostics`. docs/checks.md describes each.

        Parameters
        ----------
        time : str or array-like, optional
            The column that orders each series of rows, for the check of `autocorrelation`. The formula need
            not use it.
        group : str or array-like, optional
            The column that tells those series apart. By default it is the widest random factor in whose
            levels no time repeats. A model without random terms is one series.

        Returns
        -------
        DataFrame
            A row for each `check` that applies, with its `statistic` and `pvalue`. If that is small, the
            `action` mends the model: it is an option, or formula lines that replace those of the parameters
            that they name. There are no rows if the fit did not converge.

        Examples
        --------
        Simulated colonies that differ in z, which the formula does not allow for:

        >>> import tlsmixed as tm
        >>> data = tm.simulate_tls(n_groups=12, sd_ctmax=1, sd_log_z=0.1, phi=30, seed=1)
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ (1 | colony)"
        >>> table = tm.tls(assay, data, time_unit="minutes").fit_quietly().check()
        >>> table.loc[table["pvalue"] < 0.001, ["check", "action"]].to_numpy().tolist()
        [['omitted_effect', 'CTmax ~ 1 + (1 | p | colony); log_z ~ 1 + (1 | p | colony)']]
        """
        if time is None and group is not None:
            raise ValueError("group= tells series apart, so it needs time=, the column that orders them.")
        serial = [] if time is None else [Autocorrelation(self.model.design, time, group)]
        return findings_frame(self.model._findings(self.fit, True, *serial))

    # The parameters.

    @cached_property
    def _parameters(self) -> ParameterTable:
        return ParameterTable(self.fit)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.fit.likelihood.names)

    def _series(self, values: Floats) -> pd.Series:
        return pd.Series(values, self._index.view(), copy=True)

    @property
    def params(self) -> pd.Series:
        """The estimates.

        Returns
        -------
        Series
            Coefficients on the link scale, then SDs, correlations and dispersions on their natural scale.
        """
        return self._series(self._parameters.values)

    @property
    def fe_params(self) -> pd.Series:
        """The coefficients.

        Returns
        -------
        Series
            The first entries of `params`.
        """
        return self.params.iloc[: len(self.model.exog_names)]

    @property
    def bse(self) -> pd.Series:
        """The standard errors of `params`.

        Returns
        -------
        Series
            NaN for a parameter on its boundary, or one that the data do not determine.
        """
        return self._series(self._parameters.errors)

    @property
    def bse_fe(self) -> pd.Series:
        """The standard errors of `fe_params`.

        Returns
        -------
        Series
            The first entries of `bse`.
        """
        return self.bse.iloc[: len(self.model.exog_names)]

    @property
    def dfs(self) -> pd.Series:
        """The degrees of freedom of each coefficient's test.

        Returns
        -------
        Series
            Indexed as `params`, with NaN for variance parameters.
        """
        return self._series(self._parameters.df)

    @property
    def tvalues(self) -> pd.Series:
        """Each coefficient over its standard error.

        Returns
        -------
        Series
            Indexed as `params`, with NaN for variance parameters.
        """
        return self._series(self._parameters.tvalues)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values, from `tvalues` on `dfs` degrees of freedom.

        Returns
        -------
        Series
            Indexed as `params`, with NaN for variance parameters.
        """
        return self._series(self._parameters.pvalues)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`.

        Returns
        -------
        DataFrame
            A square table, whose diagonal is the square of `bse`.
        """
        return pd.DataFrame(self._parameters.covariance(), self._index.view(), self._index.view())

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Limits for `params`, as `summary` prints them.

        Fixed effects get Wald limits. Under the default calibration SDs, correlations and dispersions get
        those of their profiles, or of a closed form where that is as good or the profile would be slow.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.

        Returns
        -------
        DataFrame
            Indexed as `params`, with the lower limit in the column 0 and the upper in 1.

        Examples
        --------
        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> rng, block = np.random.default_rng(1), np.arange(30) // 3  # simulated: 3 diets in 10 blocks
        >>> y = np.tile([5, 6, 8], 10) + rng.normal(0, 2, 10)[block] + rng.normal(0, 1, 30)
        >>> data = {"y": y, "diet": list("abc") * 10, "block": block}
        >>> res = tm.glmm("y ~ diet + (1 | block)", data).fit()
        >>> res.conf_int().round(2)
                                0     1
        Intercept            4.10  6.23
        diet[T.b]            0.34  2.49
        diet[T.c]            2.15  4.30
        sd(Intercept|block)  0.44  2.17
        sigma                0.85  1.66
        """
        return pd.DataFrame(self._parameters.limits(self.catalogue, alpha), self._index.view())

    # The fit as a whole.

    @property
    def llf(self) -> float:
        """The log likelihood.

        Returns
        -------
        float
            With every constant and without any penalty. Under REML, the restricted one.
        """
        fit = self.fit
        with np.errstate(all="ignore"):
            return float(fit.unpenalised(fit.x, fit.optimum.point).value) if fit.penalty else fit.llf

    @property
    def penalised(self) -> bool:
        """Whether the fit had priors.

        Returns
        -------
        bool
            True after ``fit(priors=...)``.
        """
        return self.fit.penalty is not None

    @property
    def penalised_llf(self) -> float:
        """What was maximised.

        Returns
        -------
        float
            The log likelihood plus any priors' log densities, less their constants.
        """
        return self.fit.llf

    @property
    def priors(self) -> pd.DataFrame:
        """The priors of a penalised fit.

        Returns
        -------
        DataFrame
            Each target's `prior`, and that one's `share` of the information on it, from 0 to 1.
        """
        fit = self.fit
        rows = fit.penalty.shares(fit.x, fit.covariance) if fit.penalty else []
        return pd.DataFrame(rows, columns=["target", "prior", "share"]).set_index("target")

    @property
    def fit_options(self) -> dict[str, Any]:
        """The arguments of `Model.fit` that give this kind of fit.

        Returns
        -------
        dict
            With the keys `nagq`, `reml`, `calibration` and `priors`; for robust errors `cov_type` and
            `cov_kwds`; and `solver` if large crossed factors were kept to the exact one.
        """
        fit = self.fit
        priors = copy.deepcopy(fit.penalty.priors) if fit.penalty else None
        nagq = "auto" if fit.is_automatic else fit.nagq
        options = {"nagq": nagq, "reml": fit.reml, "calibration": fit.calibration, "priors": priors}
        return options | robust_options(fit) | ({"solver": EXACT} if fit.problem.solver == EXACT else {})

    @property
    def cov_type(self) -> str:
        """Where the standard errors come from.

        Returns
        -------
        str
            "nonrobust" for the model's own, or "cluster".
        """
        return "cluster" if self.fit.sandwich else "nonrobust"

    @property
    def df_modelwc(self) -> int:
        """The number of estimated parameters.

        Returns
        -------
        int
            Variances are counted, and held parameters are not.
        """
        return int(np.count_nonzero(self.fit.estimated))

    @property
    def aic(self) -> float:
        """Akaike's information criterion. A penalised fit has none.

        Returns
        -------
        float
            ``-2 llf + 2 df_modelwc``.
        """
        refuse_penalised(self.fit, "AIC")
        return -2 * self.llf + 2 * self.df_modelwc

    @property
    def bic(self) -> float:
        """Schwarz's information criterion. A penalised fit has none.

        Returns
        -------
        float
            ``-2 llf + log(n) df_modelwc``, where n counts each row by its frequency weight.
        """
        refuse_penalised(self.fit, "BIC")
        return -2 * self.llf + float(np.log(self.fit.n_observations)) * self.df_modelwc

    @property
    def nobs(self) -> int:
        """The number of rows.

        Returns
        -------
        int
            Those that were dropped are not counted.
        """
        return self.model.nobs

    @property
    def df_resid(self) -> float:
        """The residual degrees of freedom.

        Returns
        -------
        float
            Rows minus parameters, not counting a residual SD.
        """
        return self.fit.df_resid

    @property
    def scale(self) -> float:
        """The dispersion, as in statsmodels.

        Returns
        -------
        float
            A Gaussian model's residual variance, which without random terms is on `df_resid` degrees of
            freedom; one over a gamma's shape; and 1 for other families, or if the dispersion has a formula.
        """
        return for_statsmodels.scale(self.fit)

    @property
    def deviance(self) -> float:
        """The deviance of a GLM, as in statsmodels and R; in a mixed model, given the predicted effects.

        Returns
        -------
        float
            The sum of the squares of `resid_deviance`, times a Gaussian's variance or over a gamma's shape.
            For least squares it is the residual sum of squares. Compare mixed models by `llf`, not by this.
        """
        return for_statsmodels.deviance(self.fit)

    @property
    def _results(self) -> for_statsmodels.Coefficients:
        """statsmodels' MICE looks here for what to pool."""
        count = len(self.model.exog_names)
        return for_statsmodels.Coefficients(
            self.fe_params.to_numpy(), self._parameters.covariance()[:count, :count]
        )

    @property
    def converged(self) -> bool:
        """Whether the search ended at a verified maximum.

        Returns
        -------
        bool
            If it is false, do not use the estimates.
        """
        return bool(self.fit.optimum.converged)

    @property
    def reml(self) -> bool:
        """Whether variances come from the restricted likelihood.

        Returns
        -------
        bool
            False for maximum likelihood.
        """
        return self.fit.reml

    def summary(self, alpha: float = 0.05) -> "Summary":
        """Natural-scale parameters, coefficients, variances and diagnostics, as text, HTML or LaTeX.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.

        Returns
        -------
        statsmodels.iolib.summary2.Summary
            Print it, or use its `tables`, `as_html()` or `as_latex()`.

        Examples
        --------
        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> rng, block = np.random.default_rng(1), np.arange(30) // 3  # simulated: 3 diets in 10 blocks
        >>> y = np.tile([5, 6, 8], 10) + rng.normal(0, 2, 10)[block] + rng.normal(0, 1, 30)
        >>> data = {"y": y, "diet": list("abc") * 10, "block": block}
        >>> res = tm.glmm("y ~ diet + (1 | block)", data).fit()
        >>> res.summary().tables[1][["Coef.", "Std.Err.", "df"]]
                    Coef. Std.Err.    df
        Intercept  5.1652   0.5055  18.3
        diet[T.b]  1.4129   0.5120  18.0
        diet[T.c]  3.2274   0.5120  18.0
        """
        from tlsmixed.results.summary import summarise

        params = self.summary_frame(alpha).rename(columns={"statistic": "t"})
        criteria = {"Log-likelihood": f"{self.llf:.3f}"}
        if self.penalised:
            criteria["Penalised objective"] = f"{self.penalised_llf:.3f}"
        else:
            criteria |= {"AIC": f"{self.aic:.2f}", "BIC": f"{self.bic:.2f}"}
        priors = self.priors if self.penalised else None
        return summarise(self.model, self.fit, self.catalogue, params, priors, criteria, self.concerns, alpha)

    def _parameter_frame(self, alpha: float) -> pd.DataFrame:
        own, (lower, upper) = self._parameters, self._parameters.limits(self.catalogue, alpha).T
        tests = {"std_error": own.errors, "df": own.df, "statistic": own.tvalues, "pvalue": own.pvalues}
        return pd.DataFrame(
            {"estimate": own.values, **tests, "lower": lower, "upper": upper}, self._index.view()
        )

    def r_squared(self) -> pd.Series:
        """The share of variance that the fixed effects explain (`marginal`), or all effects (`conditional`).

        For a `glmm` these are Nakagawa and Schielzeth's (2013), on the link scale, with Johnson's (2014)
        extension to random slopes. For a curve they are shares of the variance of the response itself, or of
        the log of an event time, over the fitted rows and over groups. There the marginal share includes all
        that the curve's axes explain, so it reflects the design's range of doses as much as the treatments.

        Returns
        -------
        Series
            The shares `marginal` and `conditional`.

        Examples
        --------
        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> rng, block = np.random.default_rng(1), np.arange(30) // 3  # simulated: 3 diets in 10 blocks
        >>> y = np.tile([5, 6, 8], 10) + rng.normal(0, 2, 10)[block] + rng.normal(0, 1, 30)
        >>> data = {"y": y, "diet": list("abc") * 10, "block": block}
        >>> res = tm.glmm("y ~ diet + (1 | block)", data).fit()
        >>> res.r_squared().round(2).tolist()
        [0.41, 0.7]
        """
        return explained.r_squared(self.fit)

    # Random effects, fitted values and new responses.

    def ranef(self) -> pd.DataFrame:
        """The predicted random effects (BLUPs).

        Returns
        -------
        DataFrame
            One row for each `group`, `level` and `term`, with its `estimate`. `cond_sd` is its SD given the
            parameters, and `std_error` adds the parameters' uncertainty.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
        >>> res.ranef().head(2).round(2)
            group level             term  estimate  cond_sd  std_error
        0  colony   c01  CTmax.Intercept      0.34     0.10       0.26
        1  colony   c02  CTmax.Intercept      1.13     0.09       0.26
        """
        return effects.ranef(self.fit)

    @property
    def random_effects(self) -> dict[Any, pd.Series]:
        """The BLUPs, as statsmodels' MixedLM holds them.

        Returns
        -------
        dict of Series
            By level, or by (group, level) where there are several grouping factors.
        """
        return effects.random_effects(self.fit)

    @property
    def random_effects_cov(self) -> dict[Any, pd.DataFrame]:
        """The covariance of each level's effects given the data and the parameters, as in MixedLM.

        Returns
        -------
        dict of DataFrame
            With the keys of `random_effects`. Each diagonal is the square of `cond_sd` in `ranef`.
        """
        return for_statsmodels.random_effects_cov(self.fit)

    @property
    def cov_re(self) -> pd.DataFrame:
        """The covariance of one level's random effects.

        Returns
        -------
        DataFrame
            A square table, with a block for each random term.
        """
        return effects.cov_re(self.fit)

    @property
    def fittedvalues(self) -> pd.Series:
        """The expected response of each fitted row, with its BLUPs.

        Returns
        -------
        Series
            With the data's index. Counts out of trials are proportions.
        """
        return self.predict()

    @property
    def resid(self) -> pd.Series:
        """The residuals.

        Returns
        -------
        Series
            The response, on the scale of `fittedvalues`, minus those.
        """
        return response_residuals(self.fit, pearson=False)

    @property
    def resid_pearson(self) -> pd.Series:
        """Pearson's residuals.

        Returns
        -------
        Series
            `resid` over the response's SD given the random effects.
        """
        return response_residuals(self.fit, pearson=True)

    @property
    def resid_deviance(self) -> pd.Series:
        """Deviance residuals, given the random effects.

        Returns
        -------
        Series
            The signed root of twice the log likelihood that a row would gain with a mean of its own. The
            family's other parameters keep their estimates, so a Gaussian's are in units of sigma.
        """
        return deviance_residuals(self.fit)

    @property
    def resid_quantile(self) -> pd.Series:
        """Quantile residuals, given the random effects. In a right model of any family they are normal.

        Returns
        -------
        Series
            The standard normal quantile of each row's place in its fitted distribution. A count or a censored
            row spans a range of places, from which one is drawn, the same each time.
        """
        return row_quantile_residuals(self.fit)

    def simulate(self, nsim: int = 1, seed: Any = None, effects: str = "new") -> pd.DataFrame:
        """Draw responses at the fitted rows.

        Parameters
        ----------
        nsim : int
            The number of data sets.
        seed : int or Generator, optional
            The same seed gives the same responses.
        effects : {"new", "conditional"}
            Whether each data set draws new random effects, or keeps the BLUPs.

        Returns
        -------
        DataFrame
            One column for each data set, on the scale of the data.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
        >>> res.simulate(3, seed=1).shape
        (1575, 3)
        """
        return prediction.simulate(self.fit, nsim, seed, effects)

    def refit(self, new_response: Any) -> "Results":
        """Fit the same model, with the same options, to another response for the same rows.

        Parameters
        ----------
        new_response : array-like
            One value for each fitted row, such as a column of `simulate`. A Series is matched by its index.

        Returns
        -------
        Results
            The new fit.
        """
        return self.model.with_response(new_response).fit(**self.fit_options)

    def influence(self, group: Any = None, refits: int | None = None) -> Influence:
        """Leave out each row, or each level of a factor, and see how far the coefficients move.

        One Newton step estimates every change, and the largest are then found exactly, by refits.

        Parameters
        ----------
        group : str or array-like, optional
            A column's name, or a label for each row. By default each row is left out on its own.
        refits : int, optional
            How many of the most influential to refit without. By default all, if there are at most 30, and
            otherwise from 200 for small data down to 5 for large.

        Returns
        -------
        Influence
            With `cooks_distance`, `dfbetas`, `summary_frame()` and `plot()`.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
        >>> res.influence("colony").cooks_distance.nlargest(2).round(2).to_dict()
        {'c04': 0.13, 'c01': 0.11}
        """
        return influence(self.fit, partial(other_starts, self.model), self.bse_fe, group, refits)

    # Profiles and the bootstrap.

    def profile_targets(self, ready_only: bool = False) -> pd.DataFrame:
        """The targets that this model offers by name. Any arithmetic on them is a target too.

        Parameters
        ----------
        ready_only : bool
            Whether to leave out those that cannot be profiled, because they are held or not estimable.

        Returns
        -------
        DataFrame
            `parm` is the text to pass to `confint`. `target_type` is `direct` for a name in `params`.
            `link_estimate` is the estimate on the scale of its Wald interval, which `transformation` names.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
        >>> res.profile_targets()["parm"].head(3).tolist()
        ['CTmax', 'z', 'low']
        """
        return targets_table(self.fit, [t for t in self.catalogue.all_targets() if not t.levels], ready_only)

    def confint_inspect(self, parm: str, alpha: float = 0.05) -> Inspection:
        """Trace one target's whole profile, and set its interval beside the Wald interval.

        Parameters
        ----------
        parm : str
            One target, as in `confint`.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.

        Returns
        -------
        Inspection
            With `bounds`, `curve`, `diagnostics` and `plot()`.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
        >>> res.confint_inspect("z").bounds.round(2)
               profile   status  wald  disagrees
        lower     3.96  crossed  3.96      False
        upper     4.19  crossed  4.19      False
        """
        return inspect_profile(self.fit, self.catalogue.one(parm), alpha)

    def bootstrap(self, nboot: int = 1000, seed: Any = None, n_jobs: int = 1) -> Bootstrap:
        """Draw data sets from the fitted model, with new random effects, and refit each in the same way.

        Parameters
        ----------
        nboot : int
            The number of data sets.
        seed : int or Generator, optional
            One seed gives one answer, for any number of workers.
        n_jobs : int
            The number of joblib workers; -1 uses every core.

        Returns
        -------
        Bootstrap
            With `params`, `failures`, `draws(parm)` and `confint(parm, alpha)`.

        Raises
        ------
        DataError
            If a frequency weight is not a whole number, or the weights add up to over 5 million.

        Examples
        --------
        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> rng, block = np.random.default_rng(1), np.arange(30) // 3  # simulated: 3 diets in 10 blocks
        >>> y = np.tile([5, 6, 8], 10) + rng.normal(0, 2, 10)[block] + rng.normal(0, 1, 30)
        >>> data = {"y": y, "diet": list("abc") * 10, "block": block}
        >>> res = tm.glmm("y ~ diet + (1 | block)", data).fit()
        >>> boot = res.bootstrap(50, seed=1)
        >>> boot.draws("sd(Intercept|block)").shape
        (50, 1)
        """
        return Bootstrap(self, self._inference.refits(nboot, seed, n_jobs))

    # Tests.

    def t_test(self, r_matrix: Any, use_t: bool | None = None) -> "ContrastResults":
        """Test linear combinations of the coefficients one at a time, each on its own degrees of freedom.

        Parameters
        ----------
        r_matrix : str, array-like or tuple
            Text such as ``"Days = 10, Intercept = 250"``; a matrix R over `fe_params` or `params`, for R b =
            0; or a tuple (R, q), for R b = q. Variance parameters cannot be tested so: see `compare_lr_test`.
        use_t : bool, optional
            False takes p-values from the normal distribution. By default the fit's calibration decides.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
            `df_denom` has one value for each row, or is one number if they are all equal.

        Examples
        --------
        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> rng, block = np.random.default_rng(1), np.arange(30) // 3  # simulated: 3 diets in 10 blocks
        >>> y = np.tile([5, 6, 8], 10) + rng.normal(0, 2, 10)[block] + rng.normal(0, 1, 30)
        >>> data = {"y": y, "diet": list("abc") * 10, "block": block}
        >>> res = tm.glmm("y ~ diet + (1 | block)", data).fit()
        >>> res.t_test("diet[T.b] = 1").summary_frame()[["coef", "t"]].round(2)
            coef     t
        c0  1.41  0.81
        """
        return hypotheses.t_test(self.fit, r_matrix, use_t)

    def f_test(self, r_matrix: Any) -> "ContrastResults":
        """Test several linear combinations of the coefficients jointly, by an F test.

        Under the default calibration the denominator's degrees of freedom are
        Satterthwaite's, and do not depend on how the rows are written. Redundant rows are not counted.

        Parameters
        ----------
        r_matrix : str, array-like or tuple
            The hypothesis, as in `t_test`.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
            With `fvalue`, `pvalue`, `df_num` and `df_denom`.

        Examples
        --------
        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> rng, block = np.random.default_rng(1), np.arange(30) // 3  # simulated: 3 diets in 10 blocks
        >>> y = np.tile([5, 6, 8], 10) + rng.normal(0, 2, 10)[block] + rng.normal(0, 1, 30)
        >>> data = {"y": y, "diet": list("abc") * 10, "block": block}
        >>> res = tm.glmm("y ~ diet + (1 | block)", data).fit()
        >>> print(f"{res.f_test('diet[T.b] = 0, diet[T.c] = 0').fvalue:.1f}")
        20.0
        """
        return self.wald_test(r_matrix, use_f=True)

    def wald_test(self, r_matrix: Any, use_f: bool | None = None, scalar: bool = True) -> "ContrastResults":
        """Test several linear combinations of the coefficients jointly, by F or by chi-square.

        Parameters
        ----------
        r_matrix : str, array-like or tuple
            The hypothesis, as in `t_test`.
        use_f : bool, optional
            Whether this is `f_test`. By default it is, except under ``calibration="none"``.
        scalar : bool
            statsmodels' option. Only its present default, True, is accepted.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
            With `statistic` and `pvalue`.
        """
        return hypotheses.wald_test(self.fit, r_matrix, use_f, scalar)

    def anova(self, type: int = 2, test: str = "wald") -> pd.DataFrame:
        """Test each term of every parameter's formula. The tests do not depend on how factors are coded.

        Parameters
        ----------
        type : {2, 3}
            Type II tests a term after all others but the interactions that contain it. Type III keeps those
            too, and weighs their cells equally; a factor beside its interaction with a covariate is then
            tested where that covariate is zero.
        test : {"wald", "lr"}
            An F test from this fit, or a likelihood-ratio test, which fits smaller models. Prefer the second
            for sparse counts, and where a coefficient rests on a limit.

        Returns
        -------
        DataFrame
            Indexed by term, with `statistic` (F, or twice the gain in log likelihood), `df_num`, `df_denom`
            and `pvalue`. The p-values follow the fit's calibration.

        Examples
        --------
        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> rng, block = np.random.default_rng(1), np.arange(30) // 3  # simulated: 3 diets in 10 blocks
        >>> y = np.tile([5, 6, 8], 10) + rng.normal(0, 2, 10)[block] + rng.normal(0, 1, 30)
        >>> data = {"y": y, "diet": list("abc") * 10, "block": block}
        >>> res = tm.glmm("y ~ diet + (1 | block)", data).fit()
        >>> res.anova().round(1)
              statistic  df_num  df_denom  pvalue
        term
        diet       20.0       2      18.0     0.0
        """
        return anova_table(self.model, self.fit, type, test)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> "WaldTestResults":
        """Test that the coefficients of each term are all zero, in every parameter's formula.

        As in statsmodels, a main effect beside its interaction is tested at the other factor's reference
        level. `anova` tests it over all levels.

        Parameters
        ----------
        skip_single : bool
            Whether to leave out the terms that have one column.
        extra_constraints : list of (name, hypothesis), optional
            Further rows, each with a hypothesis as in `t_test`.
        combine_terms : list of str, optional
            For each text, one joint test of all the terms whose names hold it.
        scalar : bool
            As in `wald_test`.

        Returns
        -------
        statsmodels.stats.contrast.WaldTestResults
            Its `table` has a row for each term.

        Examples
        --------
        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> rng, block = np.random.default_rng(1), np.arange(30) // 3  # simulated: 3 diets in 10 blocks
        >>> y = np.tile([5, 6, 8], 10) + rng.normal(0, 2, 10)[block] + rng.normal(0, 1, 30)
        >>> data = {"y": y, "diet": list("abc") * 10, "block": block}
        >>> res = tm.glmm("y ~ diet + (1 | block)", data).fit()
        >>> res.wald_test_terms().table.loc["diet"].round(1).tolist()
        [20.0, 0.0, 2.0, 18.0]
        """
        return hypotheses.wald_test_terms(self.fit, skip_single, extra_constraints, combine_terms, scalar)

    def compare_lr_test(self, restricted: "Results") -> tuple[float, float, int]:
        """Test this model against a smaller one nested in it, by their likelihood ratio.

        REML fits are refitted by ML if their fixed effects differ, and fits by different rules of integration
        are brought to the more accurate. Where the smaller model holds a variance or
        another parameter on its limit, the p-value comes from a mixture of chi-squares. Where it only lacks
        fixed effects, the p-value follows this fit's calibration, as a profile interval does;
        ``calibration="none"`` gives the usual chi-square one.

        Parameters
        ----------
        restricted : Results
            The fit of the smaller model to the same rows.

        Returns
        -------
        lr_stat : float
            Twice the gain in log likelihood.
        p_value : float
            Its p-value.
        df_diff : int
            The difference in the number of parameters.

        Raises
        ------
        DataError
            If the rows or the responses differ.
        ValueError
            If the models are not nested, or either fit is penalised.

        Examples
        --------
        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> rng, block = np.random.default_rng(1), np.arange(30) // 3  # simulated: 3 diets in 10 blocks
        >>> y = np.tile([5, 6, 8], 10) + rng.normal(0, 2, 10)[block] + rng.normal(0, 1, 30)
        >>> data = {"y": y, "diet": list("abc") * 10, "block": block}
        >>> res = tm.glmm("y ~ diet + (1 | block)", data).fit()
        >>> statistic, pvalue, df = res.compare_lr_test(tm.glmm("y ~ 1 + (1 | block)", data).fit())
        >>> print(f"{statistic:.1f} on {df} df")
        23.4 on 2 df
        """
        return nested_test(model_fit(self), model_fit(restricted))


def model_fit(results: Results) -> ModelFit:
    """What a comparison of likelihoods needs of a result that a user gave."""
    if not isinstance(results, Results):
        raise TypeError(f"Only the results of fit() can be compared, not a {type(results).__name__}.")
    return ModelFit(results.model, results.fit)

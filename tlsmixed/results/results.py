"""The result of a fit."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.display import as_text
from tlsmixed.errors import Diagnostic, diagnostics_frame
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.calibration import calibrate, check_alpha
from tlsmixed.intervals.components import quick_interval
from tlsmixed.numerics import complex_step
from tlsmixed.plots import eye, fit_checks
from tlsmixed.results import (
    comparison,
    contrasts,
    effects,
    explained,
    hypotheses,
    inspection,
    interval_tables,
    means,
    prediction,
    prediction_intervals,
    resampling,
    saved_results,
)
from tlsmixed.results.diagnostics import fit_concerns
from tlsmixed.storage import Saveable
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.target import Target

if TYPE_CHECKING:
    from statsmodels.iolib.summary2 import Summary

    from tlsmixed.models.model import Model


class _Estimates(NamedTuple):
    """`params`, their slopes in the coordinates, and their calibrated standard errors."""

    values: Floats
    slopes: Floats
    errors: Floats
    df: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Results(Saveable, kind="results"):
    """Estimates and everything that follows from them. A result never changes, and hands out copies.

    Attributes
    ----------
    model : Model
        The model that was fitted.
    """

    model: "Model"
    fit: Fit
    _also_usual: ClassVar[tuple[str, ...]] = ()

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self.model, "fit": self.fit}

    def __repr__(self) -> str:
        state = "" if self.converged else ", NOT converged"
        state += ", penalised" * self.penalised
        return (
            f"<{type(self).__name__}: {self.model.formula} ({self.nobs:,} rows, llf {self.llf:.3f}{state})>"
        )

    def _repr_html_(self) -> str:
        return as_text(self.summary().as_html())

    @cached_property
    def catalogue(self) -> Catalogue:
        """Finds targets by their text."""
        return Catalogue(
            self.fit.likelihood, self.model.derived(self.fit.likelihood), explained.targets(self.fit)
        )

    def targets(self, parm: str | Iterable[str] | None = None) -> list[Target]:
        """The targets that `parm` names, as in `confint`."""
        catalogue = self.catalogue
        return catalogue.usual() + catalogue.find(self._also_usual) if parm is None else catalogue.find(parm)

    @cached_property
    @np.errstate(all="ignore")
    def concerns(self) -> tuple[Diagnostic, ...]:
        """The rows of `diagnostics`, with their warning classes."""
        return (*fit_concerns(self.fit), *self.model.concerns(self.fit))

    @cached_property
    @np.errstate(all="ignore")
    def _estimates(self) -> _Estimates:
        fit, likelihood = self.fit, self.fit.likelihood
        values, jacobian = likelihood.params(fit.x), complex_step.jacobian(likelihood.params, fit.x)
        variances, count = fit.variance(jacobian), len(likelihood.coefficient_names)
        on_limit = [
            name.startswith("cor(") and abs(v) == 1 for name, v in zip(likelihood.names, values, strict=True)
        ]
        usable = (variances > 0) & (variances < np.inf) & ~np.array(on_limit, dtype=bool)
        inflation, df = np.ones(len(values)), np.full(len(values), np.nan)
        inflation[:count], df[:count] = calibrate(fit, jacobian[:count])
        return _Estimates(
            values,
            jacobian,
            np.where(usable, np.sqrt(inflation * variances), np.nan),
            np.where(usable, df, np.nan),
        )

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.fit.likelihood.names)

    def _series(self, values: Floats) -> pd.Series:
        return pd.Series(values, self._index.view(), copy=True)

    @property
    def params(self) -> pd.Series:
        """Coefficients on the link scale, then SDs, correlations and dispersions on their natural scale."""
        return self._series(self._estimates.values)

    @property
    def fe_params(self) -> pd.Series:
        """The coefficients."""
        return self.params.iloc[: len(self.model.exog_names)]

    @property
    def bse(self) -> pd.Series:
        """Standard errors. NaN for a parameter on its boundary, or one that the data do not determine."""
        return self._series(self._estimates.errors)

    @property
    def bse_fe(self) -> pd.Series:
        """The standard errors of `fe_params`."""
        return self.bse.iloc[: len(self.model.exog_names)]

    @property
    def dfs(self) -> pd.Series:
        """The degrees of freedom of each coefficient's test."""
        return self._series(self._estimates.df)

    @property
    def tvalues(self) -> pd.Series:
        """Each coefficient over its standard error. Variance parameters have none."""
        values, _, errors, df = self._estimates
        return self._series(np.where(np.isnan(df), np.nan, values / errors))

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided, from `tvalues` on `dfs` degrees of freedom."""
        return self._series(2 * special.stdtr(self._estimates.df, -np.abs(self.tvalues.to_numpy())))

    @np.errstate(all="ignore")
    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`, whose diagonal is the square of `bse`."""
        _, jacobian, errors, _ = self._estimates
        inner = np.where(self.fit.optimum.free & np.isfinite(errors)[:, None], jacobian, 0.0)
        plain = inner @ self.fit.covariance @ inner.T
        scale = errors / np.sqrt(plain.diagonal())
        return pd.DataFrame(plain * scale * scale[:, None], self._index.view(), self._index.view())

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Limits for `params`, in the columns 0 and 1, as `summary` prints them.

        Fixed effects get Wald limits. Under the default calibration SDs, correlations and dispersions get
        those of their profiles, or of a closed form where that is as good or the profile would be slow.
        """
        check_alpha(alpha)
        values, _, errors, df = self._estimates
        limits = values[:, None] + np.outer(errors * special.stdtrit(df, alpha / 2), [1, -1])
        for j, name in enumerate(self._index):
            target = self.catalogue.named[name]
            if j >= len(self.model.exog_names) or target.kind == "dispersion":
                row = quick_interval(self.fit, target, alpha)
                is_usable = row.method != "wald" or np.isfinite(errors[j])
                limits[j] = (row.lower, row.upper) if is_usable else np.nan
        return pd.DataFrame(limits, self._index.view())

    @property
    @np.errstate(all="ignore")
    def llf(self) -> float:
        """The log likelihood, with every constant and without any penalty. Under REML, the restricted one."""
        fit = self.fit
        return float(fit.unpenalised(fit.x, fit.optimum.point).value) if fit.penalty else fit.llf

    @property
    def penalised(self) -> bool:
        """Whether the fit had priors."""
        return self.fit.penalty is not None

    @property
    def penalised_llf(self) -> float:
        """What was maximised: the log likelihood plus any priors' log densities, less their constants."""
        return self.fit.llf

    @property
    def priors(self) -> pd.DataFrame:
        """Each target's `prior`, and that one's `share` of the information on it, from 0 to 1."""
        fit = self.fit
        rows = fit.penalty.shares(fit.x, fit.covariance) if fit.penalty else []
        return pd.DataFrame(rows, columns=["target", "prior", "share"]).set_index("target")

    @property
    def fit_options(self) -> dict[str, Any]:
        """The arguments of `Model.fit` that give this kind of fit."""
        fit = self.fit
        priors = copy.deepcopy(fit.penalty.priors) if fit.penalty else None
        nagq = "auto" if fit.is_automatic else fit.nagq
        return {"nagq": nagq, "reml": fit.reml, "calibration": fit.calibration, "priors": priors}

    @property
    def df_modelwc(self) -> int:
        """The number of estimated parameters, variances included."""
        return int(np.count_nonzero(self.fit.estimated))

    @property
    def aic(self) -> float:
        """Akaike's criterion, counting every estimated parameter."""
        comparison.refuse_penalised(self.fit, "AIC")
        return -2 * self.llf + 2 * self.df_modelwc

    @property
    def bic(self) -> float:
        """Schwarz's criterion."""
        comparison.refuse_penalised(self.fit, "BIC")
        return -2 * self.llf + float(np.log(self.fit.n_observations)) * self.df_modelwc

    @property
    def nobs(self) -> int:
        """The rows that were used."""
        return self.model.nobs

    @property
    def df_resid(self) -> float:
        """Rows minus parameters, not counting a residual SD."""
        return self.fit.df_resid

    @property
    def converged(self) -> bool:
        """Whether the search ended at a verified maximum."""
        return bool(self.fit.optimum.converged)

    @property
    def reml(self) -> bool:
        """Whether variances come from the restricted likelihood."""
        return self.fit.reml

    @property
    def diagnostics(self) -> pd.DataFrame:
        """One row for each concern, with the columns `code`, `message` and `action`."""
        return diagnostics_frame(self.concerns)

    def summary(self, alpha: float = 0.05) -> "Summary":
        """Natural-scale parameters, coefficients, variances and diagnostics, as text, HTML or LaTeX."""
        from tlsmixed.results.summary import summarise

        check_alpha(alpha)
        return summarise(self, alpha)

    def ranef(self) -> pd.DataFrame:
        """The predicted random effects (BLUPs), one row for each group, level and term.

        `cond_sd` is their SD given the parameters, and `std_error` adds the parameters' uncertainty.
        """
        return effects.ranef(self.fit)

    @property
    def random_effects(self) -> dict[Any, pd.Series]:
        """The BLUPs by level, or by (group, level) where there are several grouping factors."""
        return effects.random_effects(self.fit)

    @property
    def cov_re(self) -> pd.DataFrame:
        """The covariance of one level's random effects."""
        return effects.cov_re(self.fit)

    @property
    def fittedvalues(self) -> pd.Series:
        """The expected response of each fitted row, with its BLUPs. Counts out of trials are proportions."""
        return self.predict()

    @property
    def resid(self) -> pd.Series:
        """The response, on the scale of `fittedvalues`, minus those."""
        return prediction.residuals(self.fit, pearson=False)

    @property
    def resid_pearson(self) -> pd.Series:
        """`resid` over the response's SD given the random effects."""
        return prediction.residuals(self.fit, pearson=True)

    def predict(
        self,
        exog: Any = None,
        which: str = "mean",
        effects: str | None = None,
        allow_new_levels: bool = False,
    ) -> Any:
        """Predict the fitted rows or new ones. Incomplete rows give NaN in place.

        Parameters
        ----------
        exog : DataFrame or dict, optional
        which : {"mean", "parameters"}
            The expected response as a Series, or the curve's natural-scale parameters as a DataFrame.
        effects : {None, "conditional", "typical", "marginal"}
            Add each group's BLUPs, set the random effects to zero, or average over groups. The default is
            the first, or the second if `exog` lacks the grouping columns.
        allow_new_levels : bool
            Whether an unseen group counts as a typical one, instead of raising.
        """
        return prediction.predict(self.fit, exog, which, effects, allow_new_levels)

    def simulate(self, nsim: int = 1, seed: Any = None, effects: str = "new") -> pd.DataFrame:
        """Draw responses at the fitted rows, one column a simulation, on the scale of the data.

        Each simulation draws new random effects, or with ``effects="conditional"`` keeps the BLUPs.
        """
        return prediction.simulate(self.fit, nsim, seed, effects)

    def refit(self, new_response: Any) -> "Results":
        """Fit the same model, with the same options, to another response for the same rows."""
        return self.model.with_response(new_response).fit(**self.fit_options)

    _record = saved_results.of_results
    _restore = staticmethod(saved_results.to_results)  # type: ignore[assignment]

    confint = interval_tables.confint
    profile_targets = interval_tables.profile_targets
    confint_inspect = inspection.confint_inspect
    bootstrap = resampling.bootstrap

    t_test = hypotheses.t_test
    f_test = hypotheses.f_test
    wald_test = hypotheses.wald_test
    wald_test_terms = hypotheses.wald_test_terms
    compare_lr_test = comparison.compare_lr_test
    contrasts = contrasts.contrasts

    get_prediction = prediction_intervals.get_prediction
    means = means.means
    r_squared = explained.r_squared

    plot_confidence_eye = eye.plot_confidence_eye
    plot_ranef = fit_checks.plot_ranef
    plot_residuals = fit_checks.plot_residuals

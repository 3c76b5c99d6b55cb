"""What a fit and a posterior both answer."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from tlsmixed.errors import Diagnostic, diagnostics_frame
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.plots.eye import draw_eye
from tlsmixed.plots.fit_checks import draw_effects, draw_residuals
from tlsmixed.plots.smooth_plot import draw_smooths
from tlsmixed.results.contrasts import Compared, contrast_table
from tlsmixed.results.fitted_model import FittedModel
from tlsmixed.results.inference import Inference
from tlsmixed.results.interval_tables import as_frame, means_table
from tlsmixed.results.predicted_rows import PredictedRows
from tlsmixed.results.prediction import predict, predict_with_intervals
from tlsmixed.results.residuals import quantile_residuals
from tlsmixed.results.smooths import smooth_panels
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.marginal_means import marginal_cells
from tlsmixed.targets.reference_grid import Cell, as_names
from tlsmixed.targets.target import Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Estimates(ABC):
    """The tables, predictions and figures that a fit (`Results`) and a `Posterior` share.

    A fit gives its maximum-likelihood estimates and confidence intervals. A posterior gives each target's
    median and central credible interval, and the posterior mean of a prediction. It takes the same
    arguments, so that one script serves both, but those that choose how a fit's intervals and tests are found
    (`method`, `fallback`, `nboot`, `seed`, `n_jobs` and `adjust`) have no effect on it.

    Attributes
    ----------
    model : Model
        The model that was fitted or sampled.
    """

    #: Derived quantities that `confint` reports by default, after the parameters.
    _also_reported: ClassVar[tuple[str, ...]] = ()

    if TYPE_CHECKING:  # a field of a fit, and a property of a posterior

        @property
        def model(self) -> FittedModel: ...

    @property
    @abstractmethod
    def _inference(self) -> Inference:
        """How the estimates and their intervals are found."""

    @property
    @abstractmethod
    def catalogue(self) -> Catalogue:
        """Finds targets by their text."""

    @property
    @abstractmethod
    def concerns(self) -> tuple[Diagnostic, ...]:
        """The rows of `diagnostics`, with their warning classes."""

    @property
    def _units(self) -> tuple[str | None, str | None]:
        """The units of temperature and time in which figures label thermal targets."""
        return None, None

    @property
    def diagnostics(self) -> pd.DataFrame:
        """What to know before trusting these estimates.

        Returns
        -------
        DataFrame
            One row for each concern, with the columns `code`, `message` and `action`.
        """
        return diagnostics_frame(self.concerns)

    def targets(self, parm: str | Iterable[str] | None = None) -> list[Target]:
        """The targets that some texts stand for.

        Parameters
        ----------
        parm : str or list of str, optional
            Any targets, as in `confint`.

        Returns
        -------
        list of Target
            Each has a `label`, which names its row in a table.
        """
        catalogue = self.catalogue
        return (
            catalogue.default_targets() + catalogue.find(self._also_reported)
            if parm is None
            else catalogue.find(parm, levels=True)
        )

    def confint(
        self,
        parm: str | Iterable[str] | None = None,
        alpha: float = 0.05,
        method: str = "profile",
        fallback: bool = False,
        nboot: int = 1000,
        seed: Any = None,
        n_jobs: int = 1,
    ) -> pd.DataFrame:
        """Confidence intervals for any targets, or a posterior's credible intervals.

        Parameters
        ----------
        parm : str or list of str, optional
            Targets such as ``"z"``, ``"CTmax[sex=F] - CTmax[sex=M]"`` or a name in `params`. By default, the
            natural-scale parameters and the variance components, or a linear model's `params`. A performance
            curve adds ``Topt``.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        method : {"profile", "wald", "bootstrap"}
            How a fit's intervals are found.
        fallback : bool
            Whether to replace unbounded or failed rows by the bootstrap. A finite bootstrap interval does not
            show that a target is identified.
        nboot : int
            The number of data sets that the bootstrap draws.
        seed : int or Generator, optional
            The bootstrap's seed.
        n_jobs : int
            The number of the bootstrap's workers; -1 uses every core.

        Returns
        -------
        DataFrame
            Indexed by target, with the columns `estimate`, `lower`, `upper`, `method`, `df`, `lower_status`
            and `upper_status`. A status is `crossed`, `boundary`, `unbounded`, `failed`, `fixed` or
            `unavailable`. A posterior's `method` is `credible`, and a target that some draws cannot attain is
            NaN.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
        >>> res.confint(["CTmax", "z"])[["estimate", "lower", "upper"]].round(2)
                estimate  lower  upper
        target
        CTmax      36.14  35.61  36.68
        z           4.07   3.96   4.19
        """
        targets = Estimates.targets(self, parm)  # a posterior's own default is the longer list of its summary
        return as_frame(
            targets, self._inference.intervals(targets, alpha, method, fallback, nboot, seed, n_jobs)
        )

    def means(
        self,
        by: str | Iterable[str] | None = None,
        at: Mapping[str, Any] | None = None,
        parm: str | None = None,
        scale: str = "response",
        alpha: float = 0.05,
        method: str | None = None,
        *,
        effects: str = "typical",
        weights: str = "equal",
        **bootstrap: Any,
    ) -> pd.DataFrame:
        """Estimated marginal means: one for each combination of the levels of `by`.

        By default they are a typical group's: predictors are averaged on their link scales, with equal
        weights over the other factors. Numeric covariates are at their means. A mean that needs an empty cell
        is NaN, with a warning.

        Parameters
        ----------
        by : str or list of str, optional
            The covariates whose levels get a row each. By default there is one row.
        at : dict, optional
            A value or a list of values for any covariate, such as ``{"age": [2, 6]}``. Those of a covariate
            in `by` get a row each, and the others are averaged over.
        parm : str, optional
            A parameter to average, such as ``"CTmax"``, in place of the response.
        scale : {"response", "link"}
            The expected response or the parameter's natural value; or the linear predictor. Wald intervals
            are formed on the link scale in both cases. A response such as ``np.log(y)`` or ``np.sqrt(y)`` is
            carried back to the units of y, unless this is "link".
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        method : {"wald", "profile", "bootstrap"}, optional
            By default as in `summary`: Wald's, but a dispersion's intervals follow its profile.
        effects : {"typical", "marginal"}
            A group whose random effects are zero; or the whole population, in which the response itself is
            averaged over groups and over the other factors. They differ only under a link or a curve.
        weights : {"equal", "proportional"}
            Whether the levels that are averaged over count equally, or as often as the data have them.
        **bootstrap
            `fallback`, `nboot`, `seed` and `n_jobs`, as in `confint`.

        Returns
        -------
        DataFrame
            Indexed by the levels of `by`, with `confint`'s columns and `std_error`: the delta method's, or
            the posterior SD. For a curve's response, such as survival, the table's heading
            (``columns.name``) gives the temperature, duration or other axes at which it was taken.

        Examples
        --------
        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> rng, block = np.random.default_rng(1), np.arange(30) // 3  # simulated: 3 diets in 10 blocks
        >>> y = np.tile([5, 6, 8], 10) + rng.normal(0, 2, 10)[block] + rng.normal(0, 1, 30)
        >>> data = {"y": y, "diet": list("abc") * 10, "block": block}
        >>> res = tm.glmm("y ~ diet + (1 | block)", data).fit()
        >>> res.means("diet")[["estimate", "std_error", "lower", "upper"]].round(2)
              estimate  std_error  lower  upper
        diet
        a         5.17       0.51   4.10   6.23
        b         6.58       0.51   5.52   7.64
        c         8.39       0.51   7.33   9.45
        """
        cells = marginal_cells(self.catalogue, parm, None, as_names(by), at, scale, effects, weights)
        return means_table(self._inference, cells, as_names(by), alpha, method, **bootstrap)

    def slopes(
        self,
        covariate: str,
        by: str | Iterable[str] | None = None,
        at: Mapping[str, Any] | None = None,
        parm: str | None = None,
        scale: str | None = None,
        alpha: float = 0.05,
        method: str = "wald",
        *,
        effects: str = "typical",
        weights: str = "equal",
        **bootstrap: Any,
    ) -> pd.DataFrame:
        """The slope of each marginal mean in a numeric covariate. `contrasts` compares them.

        Parameters
        ----------
        covariate : str
            A numeric column. The slope is for each of its units, even if the formula transforms it.
        by : str or list of str, optional
            The covariates whose levels get a row each. By default there is one row.
        at : dict, optional
            Values of covariates, as in `means`. A slope that varies is otherwise taken at their means.
        parm : str, optional
            A parameter, such as ``"CTmax"``, whose slope is wanted in place of the response's.
        scale : {"link", "response"}, optional
            By default that of the coefficients, "link"; but "response" for a curve or a population's mean.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        method : {"wald", "profile", "bootstrap"}
            How a fit's intervals are found.
        effects : {"typical", "marginal"}
            As in `means`.
        weights : {"equal", "proportional"}
            As in `means`.
        **bootstrap
            `fallback`, `nboot`, `seed` and `n_jobs`, as in `confint`.

        Returns
        -------
        DataFrame
            Indexed by the levels of `by`, with the columns of `means`.

        Examples
        --------
        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> age, noise = np.tile(np.arange(10), 2), np.random.default_rng(1).normal(size=20)  # simulated
        >>> data = {"y": np.repeat([1, 2], 10) * age + noise, "age": age, "sex": np.repeat(["F", "M"], 10)}
        >>> res = tm.glmm("y ~ age * sex", data).fit()
        >>> res.slopes("age", by="sex")["estimate"].round(1).tolist()
        [1.0, 2.0]
        """
        if not isinstance(covariate, str):
            raise TypeError(f"slopes takes the name of one numeric covariate, not {covariate!r}.")
        cells = marginal_cells(self.catalogue, parm, covariate, as_names(by), at, scale, effects, weights)
        return means_table(self._inference, cells, as_names(by), alpha, method, **bootstrap)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The coefficients, SDs, correlations and dispersions of `summary`, as numbers.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.

        Returns
        -------
        DataFrame
            Indexed as a fit's `params`, with `estimate`, `std_error`, `df`, `statistic`, `pvalue`, `lower`
            and `upper`. A posterior gives medians and SDs, and lacks the three columns of the test.

        Examples
        --------
        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> rng, block = np.random.default_rng(1), np.arange(30) // 3  # simulated: 3 diets in 10 blocks
        >>> y = np.tile([5, 6, 8], 10) + rng.normal(0, 2, 10)[block] + rng.normal(0, 1, 30)
        >>> data = {"y": y, "diet": list("abc") * 10, "block": block}
        >>> res = tm.glmm("y ~ diet + (1 | block)", data).fit()
        >>> res.summary_frame().loc["diet[T.b]"].round(2).tolist()
        [1.41, 0.51, 18.0, 2.76, 0.01, 0.34, 2.49]
        """
        return self._parameter_frame(alpha)

    def _parameter_frame(self, alpha: float) -> pd.DataFrame:
        cells = [Cell({}, self.catalogue.named[name]) for name in self.catalogue.likelihood.names]
        table = means_table(self._inference, cells, [], alpha, None)
        return table[["estimate", "std_error", "lower", "upper"]].rename_axis(None)

    def contrasts(
        self,
        parm: str | None = None,
        by: str | Iterable[str] | None = None,
        adjust: str | None = "holm",
        *,
        within: str | Iterable[str] | None = None,
        at: Mapping[str, Any] | None = None,
        reference: Any = None,
        ratio: bool | str = False,
        slope: str | None = None,
        scale: str | None = None,
        effects: str = "typical",
        weights: str = "equal",
        alpha: float = 0.05,
        method: str = "wald",
        **bootstrap: Any,
    ) -> pd.DataFrame:
        """Differences between every two levels of `by`, with intervals and adjusted p-values.

        Parameters
        ----------
        parm : str, optional
            A parameter or a derived quantity, such as ``"CTmax"`` or ``"LT[temp=38]"``. It is compared within
            each observed combination of the other factors that it depends on. By default, or as ``"mean"``,
            the marginal means of `means` are compared, which average over the other factors. A factor alone,
            as in ``contrasts("diet")``, is taken as `by`, and a numeric covariate beside `by` as `slope`.
            For `tls`, a factor alone needs the exposure in `at`.
        by : str or list of str
            The factor, or factors whose combinations are compared.
        adjust : {"holm", "tukey", "dunnett", "bonferroni", "sidak", "fdr_bh", "fdr_by", "none"}
            The adjustment over all the rows of the table, or of each level of `within`. Dunnett's compares
            each level with the `reference`, by default the first. Holm's and the false discovery rates adjust
            only the p-values. The others also widen the intervals, so that all of them cover at once.
        within : str or list of str, optional
            Covariates at each of whose levels the comparisons are made and adjusted apart, as by ``by=`` in
            emmeans.
        at : dict, optional
            Values of covariates, as in `means`. Numeric ones are otherwise at their means.
        reference : object or tuple, optional
            A level of `by`, or a tuple of levels, with which alone every other is compared.
        ratio : bool or "odds"
            Whether to give ratios of a positive quantity, or odds ratios of a probability, for differences.
        slope : str, optional
            A numeric covariate, to compare the `slopes` in it of the response or of the parameter `parm`.
        scale : {"response", "link"}, optional
            As in `means` or in `slopes`, with their defaults.
        effects : {"typical", "marginal"}
            As in `means`.
        weights : {"equal", "proportional"}
            As in `means`.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        method : {"wald", "profile", "bootstrap"}
            How a fit's intervals are found.
        **bootstrap
            `fallback`, `nboot`, `seed` and `n_jobs`, as in `confint`.

        Returns
        -------
        DataFrame
            `confint`'s columns, then `statistic`, `pvalue` and `pvalue_adjusted`. Under every `method` the
            test is Wald's on the quantity's link scale, so it agrees with the coefficients' own tests. A
            posterior has `prob_greater` in their place: the probability that the first level's value is the
            greater.

        Examples
        --------
        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> rng, block = np.random.default_rng(1), np.arange(30) // 3  # simulated: 3 diets in 10 blocks
        >>> y = np.tile([5, 6, 8], 10) + rng.normal(0, 2, 10)[block] + rng.normal(0, 1, 30)
        >>> data = {"y": y, "diet": list("abc") * 10, "block": block}
        >>> res = tm.glmm("y ~ diet + (1 | block)", data).fit()
        >>> res.contrasts(by="diet")[["estimate", "lower", "upper", "pvalue_adjusted"]].round(3)
                                     estimate  lower  upper  pvalue_adjusted
        target
        mean[diet=a] - mean[diet=b]    -1.413 -2.488 -0.337            0.013
        mean[diet=a] - mean[diet=c]    -3.227 -4.303 -2.152            0.000
        mean[diet=b] - mean[diet=c]    -1.814 -2.890 -0.739            0.005
        """
        compared, adjust = Compared.read(self.catalogue, parm, slope, by, within, at), adjust or "none"
        pairs = compared.pairs(self.catalogue, at, reference, adjust == "dunnett", scale, effects, weights)
        return contrast_table(
            self._inference, compared, pairs, adjust, ratio, alpha, method=method, **bootstrap
        )

    def predict(
        self,
        exog: Any = None,
        which: str = "mean",
        effects: str | Iterable[str] | None = None,
        allow_new_levels: bool = False,
    ) -> Any:
        """Predict the fitted rows or new ones. A posterior gives the mean over its draws.

        Parameters
        ----------
        exog : DataFrame or dict, optional
            The rows to predict; by default the fitted ones. Incomplete rows give NaN in place.
        which : {"mean", "linear", "parameters", "probabilities"}
            The expected response, a `glmm`'s linear predictor, the curve's natural-scale parameters, or the
            probability of each category of an ordinal response.
        effects : {None, "conditional", "typical", "marginal"} or list of str
            Add each group's own effects, set the random effects to zero, or average over groups. The default
            is the first, or the second if `exog` lacks the grouping columns. A list of grouping factors,
            such as ``["Block"]``, adds their effects alone, and needs only their columns.
        allow_new_levels : bool
            Whether an unseen group counts as a typical one, instead of raising.

        Returns
        -------
        Series or DataFrame
            The response, or a column for each parameter or category, with the index of the rows.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
        >>> res.predict({"temp": [34, 36], "duration": 60}).round(2).tolist()
        [0.92, 0.54]
        """
        return predict(self._inference, exog, which, effects, allow_new_levels)

    def get_prediction(
        self, exog: Any = None, effects: str | Iterable[str] | None = None, allow_new_levels: bool = False
    ) -> PredictedRows:
        """Predict the fitted rows or new ones, with intervals for the mean and for a new response.

        Parameters
        ----------
        exog : DataFrame or dict, optional
            By default the fitted rows. For counts out of trials, a new response is the proportion among the
            row's trials. A row without them is one individual, and one without a weight has the weight 1.
        effects : {None, "conditional", "typical", "marginal", "new"} or list of str
            Whose mean is wanted: each row's own group's, with the uncertainty of its effects; that of a group
            whose effects are zero; the average over groups; or that of a group not yet seen. The default is
            the first, or the second if `exog` lacks the grouping columns. A list of grouping factors takes
            their own effects, and sets the others to zero.
        allow_new_levels : bool
            Whether an unseen level counts as a new group, instead of raising.

        Returns
        -------
        Prediction or PosteriorPrediction
            Its ``summary_frame(alpha)`` holds the estimates and both intervals.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
        >>> prediction = res.get_prediction({"temp": [36], "duration": [60], "total": [20]})
        >>> prediction.summary_frame().iloc[0].round(2)
        mean             0.54
        mean_se          0.08
        mean_ci_lower    0.38
        mean_ci_upper    0.70
        obs_ci_lower     0.25
        obs_ci_upper     0.85
        Name: 0, dtype: float64
        """
        return predict_with_intervals(self._inference, exog, effects, allow_new_levels)

    def plot_confidence_eye(
        self,
        parm: str | Iterable[str] | None = None,
        alpha: float = 0.05,
        method: str = "profile",
        ax: Any = None,
        **options: Any,
    ) -> "Figure":
        """Draw each interval as a pale lens, with a hollow point at the estimate.

        An interval that does not close has the point alone, and a note. The lens's outline only joins the
        estimate to the limits: it is not a density. Targets on different scales get separate panels.

        Parameters
        ----------
        parm : str or list of str, optional
            Any targets, as in `confint`.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        method : {"profile", "wald", "bootstrap"}
            How a fit's intervals are found.
        ax : Axes or sequence of Axes, optional
            Where to draw: one for each panel, or one to divide. By default, in a new figure.
        **options
            Passed to `confint`: `fallback`, `nboot`, `seed` and `n_jobs`.

        Returns
        -------
        Figure
            The Matplotlib figure that holds the drawing.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
        >>> figure = res.plot_confidence_eye(["CTmax", "z"])
        """
        return draw_eye(self.confint(parm, alpha, method, **options), alpha, *self._units, ax)

    def plot_ranef(
        self, group: str | None = None, term: str | None = None, alpha: float = 0.05, ax: Any = None
    ) -> "Figure":
        """Draw the random effects in rank order, with their intervals.

        A fit shows its BLUPs, with normal intervals from the `std_error` of `ranef`; a posterior, its
        medians. Each grouping factor and term has a panel. Up to 40 levels are named; more are drawn against
        their rank.

        Parameters
        ----------
        group, term : str, optional
            Keep one grouping factor or one term, as `ranef` spells it.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        ax : Axes or sequence of Axes, optional
            Where to draw: one for each panel, or one to divide. By default, in a new figure.

        Returns
        -------
        Figure
            The Matplotlib figure that holds the drawing.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
        >>> figure = res.plot_ranef()
        """
        check_alpha(alpha)
        table = self._inference.effect_intervals(alpha)
        if table.empty:
            raise ValueError("The model has no random effects to draw. Add a term such as (1 | colony).")
        for column, wanted in (("group", group), ("term", term)):
            known = list(table[column].unique())
            if wanted not in (None, *known):
                raise ValueError(f"{column} must be one of {', '.join(map(repr, known))}, not {wanted!r}.")
            table = table if wanted is None else table[table[column] == wanted]
        caption = f"{self._inference.effect_name}, {100 * (1 - alpha):g}% interval"
        return draw_effects(table, caption, self._units[0], ax)

    def plot_smooth(self, scale: str = "response", alpha: float = 0.05, ax: Any = None) -> "Figure":
        """Draw each smooth with its pointwise band, in a panel of its own.

        A curve holds the `means` of the smooth's parameter in a typical group: other numeric covariates are
        at their means, and other factors are averaged over. The band includes the uncertainty of its height.

        Parameters
        ----------
        scale : {"response", "link"}
            Whether to draw the response or parameter itself, or its linear predictor.
        alpha : float
            One minus the level of the bands: 0.05 gives 95%.
        ax : Axes or sequence of Axes, optional
            Where to draw: one for each smooth, or one to divide. By default, in a new figure.

        Returns
        -------
        Figure
            The Matplotlib figure that holds the drawing.

        Examples
        --------
        >>> import numpy as np
        >>> import tlsmixed as tm
        >>> x = np.linspace(0, 6, 80)
        >>> data = {"x": x, "y": np.random.default_rng(1).normal(np.sin(x), 0.3)}  # simulated
        >>> figure = tm.glmm("y ~ s(x)", data).fit().plot_smooth()
        """
        return draw_smooths(smooth_panels(self._inference, self.catalogue, scale, alpha), alpha, ax)

    def plot_residuals(self, kind: str = "both", seed: Any = None, ax: Any = None) -> "Figure":
        """Draw randomised quantile residuals, which are standard normal for any family if the model is right.

        They are conditional on a fit's BLUPs, or on one draw of a posterior, which `seed` picks. A count or a
        censored row is drawn at random within the probability that it spans.

        Parameters
        ----------
        kind : {"both", "qq", "fitted"}
            A normal QQ plot with a pointwise 95% band; or residuals against fitted values, with their
            quartiles in bins, which should follow the dotted lines.
        seed : int or Generator, optional
            A pattern that is real stays for other seeds.
        ax : Axes or sequence of Axes, optional
            Where to draw: one for each panel, or one to divide. By default, in a new figure.

        Returns
        -------
        Figure
            The Matplotlib figure that holds the drawing.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> res = tm.tls(assay + "; CTmax ~ (1 | colony)", data, time_unit="minutes").fit()
        >>> figure = res.plot_residuals(seed=1)
        """
        if kind not in ("both", "qq", "fitted"):
            raise ValueError(f"kind must be 'both', 'qq' or 'fitted', not {kind!r}.")
        return draw_residuals(*quantile_residuals(self._inference, seed), kind, ax)

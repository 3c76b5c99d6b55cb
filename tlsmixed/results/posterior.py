"""The result of sampling."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from tlsmixed.bayes.joint_prior import JointPrior
from tlsmixed.bayes.sampler import convergence
from tlsmixed.bayes.sampler.chains import optional
from tlsmixed.bayes.sampler.draws import Draws
from tlsmixed.bayes.statements import Key
from tlsmixed.display import Card, Displayed
from tlsmixed.errors import (
    DataWarning,
    DesignWarning,
    Diagnostic,
    IdentificationWarning,
    listing,
    warn,
)
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.results.estimates import Estimates
from tlsmixed.results.fitted_model import FittedModel
from tlsmixed.results.pointwise import pointwise_log_likelihood
from tlsmixed.results.posterior_inference import STATISTICS, PosteriorInference, draws_at, summarise_draws
from tlsmixed.results.results import Results
from tlsmixed.storage import Record, Saveable
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.target import Target

# The share of the posterior that windows may cut off without a warning.
_MOST_CUT_OFF = 0.05
_MOST_POINTWISE = 50_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Estimates, Displayed, Saveable, kind="posterior"):
    """Draws from a posterior, and all that `Estimates` offers, with credible intervals.

    Attributes
    ----------
    reference : Results
        The fit of the same model without priors.
    cut_off : dict
        With ``window=True``, the share of the unconfined posterior outside each SD's window, and "any".

    Examples
    --------
    >>> import tlsmixed as tm
    >>> data = tm.datasets.load("colonies")  # simulated
    >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
    >>> post = tm.tls(assay, data.query("colony == 'c01'"), "binomial", tref=60).sample(seed=1)
    >>> post.confint("CTmax")[["estimate", "method"]].round(1)
            estimate    method
    target
    CTmax       36.5  credible
    """

    reference: Results
    main: Draws
    _pilot: Draws | None
    _stated: Mapping[Key, Any]
    cut_off: Mapping[str, float]
    noise_seed: int
    #: The default priors in words, from a file. Those of the release that reads it may differ.
    _defaults: Mapping[str, str] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def _record(self) -> Record:
        likelihood = self.reference.fit.likelihood
        main, pilot = (stage and stage.record(likelihood) for stage in (self.main, self._pilot))
        stages = {"main": main, "pilot": pilot, "priors": self._stated, "priors_used": self.priors}
        return {"reference": self.reference, **stages, "cut_off": self.cut_off, "noise_seed": self.noise_seed}

    @classmethod
    def _restore(cls, **record: Any) -> Self:
        reference, rest = record["reference"], (record[name] for name in ("priors", "cut_off", "noise_seed"))
        stages = (
            record[name] and Draws.of(reference.fit.likelihood, **record[name]) for name in ("main", "pilot")
        )
        used = record["priors_used"]
        defaults = used["prior"][used["source"] == "default"].to_dict()
        return reference.model.posterior_class(reference, *stages, *rest, defaults)

    def _card(self) -> Card:
        chains, draws = self.main.x.shape[:2]
        return Card(
            f"Posterior: {self.model.formula} ({chains} chains of {draws:,} draws, {self.method})",
            self.summary().round({"r_hat": 3, "ess_bulk": 0, "ess_tail": 0}),
            ["lower and upper are 95% credible limits.", *(f"{c.message} {c.action}" for c in self.concerns)],
        )

    @property
    def model(self) -> FittedModel:
        """The model that was sampled.

        Returns
        -------
        Model
            That of `reference`.
        """
        return self.reference.model

    @property
    def catalogue(self) -> Catalogue:
        """Finds targets by their text."""
        return self.reference.catalogue

    @cached_property
    def _inference(self) -> PosteriorInference:
        pooled = self.main.pooled()
        return PosteriorInference(self.reference.fit.likelihood, pooled.x, pooled.effects, self.noise_seed)

    @property
    def method(self) -> str:
        """How the draws were made.

        Returns
        -------
        str
            "nuts", or "exact" for independent draws from a normal posterior.
        """
        return "nuts" if self.main.statistics else "exact"

    def targets(self, parm: str | Iterable[str] | None = None) -> list[Target]:
        """The targets that some texts stand for; by default the rows of `summary()`.

        Parameters
        ----------
        parm : str or list of str, optional
            Any targets, as in `confint`.

        Returns
        -------
        list of Target
            Each has a `label`, which names its row in a table.
        """
        return self.catalogue.summary_targets() if parm is None else self.catalogue.find(parm, levels=True)

    def _frame(self, stage: Draws, targets: Sequence[Target]) -> pd.DataFrame:
        index = pd.MultiIndex.from_product(map(range, stage.x.shape[:2]), names=["chain", "draw"])
        pooled = stage.pooled()
        return pd.DataFrame({each.label: draws_at(each, pooled.x, pooled.effects) for each in targets}, index)

    @property
    def draws(self) -> pd.DataFrame:
        """The draws of the parameters.

        Returns
        -------
        DataFrame
            One row for each chain and draw, and a column for each row of `summary()`.
        """
        return self.draws_of(None)

    def draws_of(self, parm: str | Iterable[str] | None) -> pd.DataFrame:
        """The draws of any targets.

        Parameters
        ----------
        parm : str or list of str, optional
            Any targets, as in `confint`.

        Returns
        -------
        DataFrame
            One row for each chain and draw, and a column for each target.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> post = tm.tls(assay, data.query("colony == 'c01'"), "binomial", tref=60).sample(seed=1)
        >>> print((post.draws_of("z")["z"] > 1).mean())  # the probability that z exceeds 1
        1.0
        """
        return self._frame(self.main, self.targets(parm))

    @property
    def pilot(self) -> pd.DataFrame:
        """The draws of the discarded pilot chains.

        Returns
        -------
        DataFrame
            As `draws`. It has no rows if none ran.
        """
        return self.draws.iloc[:0] if self._pilot is None else self._frame(self._pilot, self.targets())

    @property
    def priors(self) -> pd.DataFrame:
        """Every prior that was used.

        Returns
        -------
        DataFrame
            Indexed by target, with its `prior` and that one's `source`: "stated" or "default".
        """
        return self._prior.table()

    @cached_property
    def _prior(self) -> JointPrior:
        prior = JointPrior.of(self._stated, self.reference.catalogue)
        return (prior.with_windows(self.reference.fit.x) if self.cut_off else prior).with_descriptions(
            self._defaults
        )

    @cached_property
    def _mixing(self) -> dict[str, tuple[float, float, float]]:
        return {
            target.label: convergence.mixing(draws_at(target, self.main.x, self.main.effects))
            for target in self.targets()
        }

    def summary(self, parm: str | Iterable[str] | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Summarise any targets; by default the natural-scale parameters and all of `params`.

        Parameters
        ----------
        parm : str or list of str, optional
            Any targets, as in `confint`.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.

        Returns
        -------
        DataFrame
            Indexed by target. `lower` and `upper` are the central ``1 - alpha`` credible limits. `r_hat`
            should be at most 1.01, and `ess_bulk` and `ess_tail` at least 400. `prior` tells the priors that
            a parameter has, defaults included, and is empty for a derived quantity.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> data = tm.datasets.load("colonies")  # simulated
        >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
        >>> post = tm.tls(assay, data.query("colony == 'c01'"), "binomial", tref=60).sample(seed=1)
        >>> post.summary("CTmax")[["mean", "median"]].round(1)
                mean  median
        target
        CTmax   36.5    36.5
        """
        check_alpha(alpha)
        targets, rows, doubts = self.targets(parm), [], []
        for target in targets:
            values = self._inference.values(target).reshape(self.main.x.shape[:2])
            measures = self._mixing.get(target.label) or convergence.mixing(values)
            rows.append([*summarise_draws(values.ravel(), alpha), *measures])
            if share := np.isnan(values).mean():
                doubts.append(f"{target.label} ({target.refusal or f'in {100 * share:.3g}% of the draws'})")
        if doubts:
            message = f"There is no value for {listing(doubts)}."
            action = "Such a row is NaN, because the other draws alone would mislead. draws_of() has them."
            warn([Diagnostic("not_attainable", message, action, IdentificationWarning)])
        index = pd.Index([target.label for target in targets], name="target")
        frame = pd.DataFrame(rows, index, [*STATISTICS, "r_hat", "ess_bulk", "ess_tail"], dtype=float)
        return frame.assign(prior=self._prior.describe(targets))

    def ranef(self, alpha: float = 0.05) -> pd.DataFrame:
        """Summarise the random effects.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.

        Returns
        -------
        DataFrame
            One row for each `group`, `level` and `term`, with the first five columns of `summary`.
        """
        check_alpha(alpha)
        return self._inference.effect_summary(alpha)

    def to_arviz(self, log_likelihood: bool | None = None) -> Any:
        """`draws`, the random effects and the sampler's statistics, as ArviZ holds them.

        There and in netCDF files a "/" parts the names of groups, so in a name it becomes "%2F".

        Parameters
        ----------
        log_likelihood : bool, optional
            Whether to include each row's log likelihood at each draw, given that draw's random effects, which
            ``az.loo`` and ``az.compare`` need. By default it is, up to 50 million values. Rows with
            correlated residuals have none of their own.

        Returns
        -------
        DataTree or InferenceData
            The groups `posterior`, `sample_stats`, `log_likelihood` and `observed_data`, in the installed
            ArviZ's class.
        """

        def escaped(name: str) -> str:
            return name.replace("%2F", "%252F").replace("/", "%2F")

        variables = {
            escaped(target.label): draws_at(target, self.main.x, self.main.effects)
            for target in self.targets()
        }
        coords, dims = {}, {}
        for block, values in zip(self.reference.fit.likelihood.blocks, self.main.effects, strict=True):
            axis = escaped(f"{block.group}_level")
            coords[axis] = block.design.levels.to_numpy()
            for e, effect in enumerate(block.effects):
                name = escaped(f"{effect}|{block.group}")
                variables[name], dims[name] = values[..., e].copy(), [axis]
        statistics = {name: values.copy() for name, values in self.main.statistics.items()}
        arviz = optional("arviz")
        groups = {"posterior": variables} | ({"sample_stats": statistics} if statistics else {})
        likelihood, pooled = self.reference.fit.likelihood, self.main.pooled()
        response = likelihood.design.response
        # ArviZ would give a variable with a parameter's name that one's axes.
        name = escaped(response.name) + "_observed" * (escaped(response.name) in {*variables, *coords, "row"})
        groups["observed_data"], dims[name] = {name: response.value.copy()}, ["row"]
        if log_likelihood is None and likelihood.design.correlation:
            log_likelihood = False
        if log_likelihood or (
            log_likelihood is None and len(pooled.x) * len(response.value) <= _MOST_POINTWISE
        ):
            values = pointwise_log_likelihood(likelihood, pooled.x, pooled.effects)
            groups["log_likelihood"] = {name: values.reshape(*self.main.x.shape[:2], -1)}
        elif log_likelihood is None:
            message = (
                "The log likelihood of each row at each draw is left out, since it would take over 400 MB."
            )
            warn([Diagnostic("pointwise", message, "Pass log_likelihood=True to have it, or False.")])
        if arviz.__version__.startswith("0."):  # the last that Python 3.11 has
            return arviz.from_dict(**groups, coords=coords, dims=dims)
        return arviz.from_dict(groups, coords=coords, dims=dims)

    @cached_property
    def concerns(self) -> tuple[Diagnostic, ...]:
        """The rows of `diagnostics`, with their warning classes."""
        measures = dict(self._mixing)
        for block, values in zip(self.reference.fit.likelihood.blocks, self.main.effects, strict=True):
            flat = values.reshape(*values.shape[:2], -1)
            for position in convergence.suspects(flat):
                level, e = divmod(position, len(block.effects))
                name = f"{block.effects[e]}|{block.group}[{block.design.levels[level]}]"
                measures[name] = convergence.mixing(flat[..., position])
        of_model = self.model._diagnose(self.reference.fit)
        return (
            *convergence.chain_diagnostics(measures, self.main.statistics),
            *self._prior_diagnostics(),
            *(each for each in of_model if issubclass(each.category, DataWarning | DesignWarning)),
            *self.reference._misfits,
        )

    def _prior_diagnostics(self) -> Iterator[Diagnostic]:
        if self._prior.from_data:
            message = "Some priors come from a fit. If that was of these data, they are used twice."
            yield Diagnostic(
                "data_used_twice", message, "The intervals are then too narrow. Say so with them."
            )
        if self.cut_off.get("any", 0) > _MOST_CUT_OFF:
            message = f"The windows cut off {self.cut_off['any']:.0%} of the posterior."
            yield Diagnostic("window_cuts_mass", message, "The intervals are too narrow. Use window=False.")
        if not self.reference.fit.is_determined:
            message = (
                "The data alone do not determine every parameter, so some intervals come from the priors."
            )
            action = "See which with tm.side_by_side(posterior.reference, posterior), and state those priors."
            yield Diagnostic("prior_decides", message, action, IdentificationWarning)

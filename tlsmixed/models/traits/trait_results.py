"""The fits and posteriors of a model of several traits, with their tidy tables."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.arrays import Floats
from tlsmixed.errors import BoundaryWarning, Diagnostic, listing
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.interval import Interval, trivial_interval
from tlsmixed.models.traits.trait_targets import TraitTargets
from tlsmixed.plots.trait_plots import draw_correlations, draw_loadings
from tlsmixed.results import explained
from tlsmixed.results.estimates import Estimates
from tlsmixed.results.interval_tables import as_frame
from tlsmixed.results.posterior import Posterior
from tlsmixed.results.results import Results
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.tiers import Reported, Tier

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NEEDS = {
    "repeatability": "a latent(), indep() or dep() term whose levels have several rows of a trait",
    "correlations": "a latent() or dep() term",
    "communality": "a latent() term",
    "loadings": "a latent() term",
    "phylo_signal": "a term on gr(species, cov=A), and one on species, such as indep(0 + trait | species)",
    "lv_effects": "a term such as latent(0 + trait | site, lv='x')",
}
_ROTATION = "it depends on the rotation and sign of the latent axes"


class TraitEstimates(Estimates):
    """The tables and figures of a fit or a posterior with `latent`, `indep` or `dep` terms."""

    @property
    @abstractmethod
    def _targets(self) -> TraitTargets:
        """The tiers, and the targets that each reports."""

    def repeatability(
        self, group: str | None = None, alpha: float = 0.05, method: str = "profile", **options: Any
    ) -> pd.DataFrame:
        """Each tier's share of each trait's variance, that of all tiers and the residual or the link.

        Parameters
        ----------
        group : str, optional
            The grouping factor of one tier. By default, every tier.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        method : {"profile", "wald", "bootstrap"}
            How a fit's intervals are found.
        **options
            `nboot`, `seed` and `n_jobs`, for ``method="bootstrap"``.

        Returns
        -------
        DataFrame
            Indexed by target, with `group` and `trait`, and then the columns of `confint`.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> formula = "value ~ 0 + trait + latent(0 + trait | site) + indep(0 + trait | site_species)"
        >>> res = tm.glmm(formula, tm.simulate_traits(seed=2)).fit()
        >>> res.repeatability("site")[["estimate", "lower", "upper"]].round(2)
                                       estimate  lower  upper
        target
        repeatability(trait[t1]|site)      0.70   0.59   0.80
        repeatability(trait[t2]|site)      0.59   0.46   0.71
        repeatability(trait[t3]|site)      0.46   0.31   0.60
        """
        return self._table("repeatability", group, alpha, method, options)

    def correlations(
        self, group: str | None = None, alpha: float = 0.05, method: str = "profile", **options: Any
    ) -> pd.DataFrame:
        """The correlation of each pair of traits, within each tier.

        Parameters
        ----------
        group : str, optional
            The grouping factor of one tier. By default, every tier.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        method : {"profile", "wald", "bootstrap", "fisher-z"}
            How a fit's intervals are found. The last, for fits alone, is a heuristic that treats the tier's
            effects as observed, so it is too narrow.
        **options
            `nboot`, `seed` and `n_jobs`, for ``method="bootstrap"``.

        Returns
        -------
        DataFrame
            Indexed by target, with `group`, `trait_1` and `trait_2`, and then the columns of `confint`.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> formula = "value ~ 0 + trait + latent(0 + trait | site) + indep(0 + trait | site_species)"
        >>> res = tm.glmm(formula, tm.simulate_traits(seed=2)).fit()
        >>> res.correlations("site")[["estimate", "lower", "upper"]].round(2)
                                       estimate  lower  upper
        target
        cor(trait[t1],trait[t2]|site)      0.64   0.39   0.81
        cor(trait[t1],trait[t3]|site)     -0.79  -0.93  -0.56
        cor(trait[t2],trait[t3]|site)     -0.59  -0.80  -0.32
        """
        return self._table("correlations", group, alpha, method, options)

    def communality(
        self, group: str | None = None, alpha: float = 0.05, method: str = "profile", **options: Any
    ) -> pd.DataFrame:
        """The latent variables' share of each trait's variance in their tier, plus that of any link.

        Parameters
        ----------
        group : str, optional
            The grouping factor of one tier. By default, every tier.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        method : {"profile", "wald", "bootstrap"}
            How a fit's intervals are found.
        **options
            `nboot`, `seed` and `n_jobs`, for ``method="bootstrap"``.

        Returns
        -------
        DataFrame
            Indexed by target, with `group` and `trait`, and then the columns of `confint`.
        """
        return self._table("communality", group, alpha, method, options)

    def phylo_signal(
        self, group: str | None = None, alpha: float = 0.05, method: str = "profile", **options: Any
    ) -> pd.DataFrame:
        """The share of each trait's variance among species that the known covariance accounts for.

        Parameters
        ----------
        group : str, optional
            The grouping factor of one tier. By default, every tier.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        method : {"profile", "wald", "bootstrap"}
            How a fit's intervals are found.
        **options
            `nboot`, `seed` and `n_jobs`, for ``method="bootstrap"``.

        Returns
        -------
        DataFrame
            Indexed by target, with `group` and `trait`, and then the columns of `confint`.
        """
        return self._table("phylo_signal", group, alpha, method, options)

    def lv_effects(
        self, group: str | None = None, alpha: float = 0.05, method: str = "profile", **options: Any
    ) -> pd.DataFrame:
        """Each trait's slope in each `lv=` predictor, on the link scale. It does not depend on rotation.

        Parameters
        ----------
        group : str, optional
            The grouping factor of one tier. By default, every tier.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        method : {"profile", "wald", "bootstrap"}
            How a fit's intervals are found.
        **options
            `nboot`, `seed` and `n_jobs`, for ``method="bootstrap"``.

        Returns
        -------
        DataFrame
            Indexed by target, with `group`, `trait` and `predictor`, and then the columns of `confint`.
        """
        return self._table("lv_effects", group, alpha, method, options)

    def loadings(self, group: str | None = None) -> pd.DataFrame:
        """One tier's loadings, or their posterior means.

        Parameters
        ----------
        group : str, optional
            The tier's grouping factor, if several have `latent` terms.

        Returns
        -------
        DataFrame
            Traits by latent variables. It is lower triangular; any rotation fits as well.

        Examples
        --------
        >>> import tlsmixed as tm
        >>> formula = "value ~ 0 + trait + latent(0 + trait | site) + indep(0 + trait | site_species)"
        >>> res = tm.glmm(formula, tm.simulate_traits(seed=2)).fit()
        >>> res.loadings()[1].round(2).tolist()
        [0.97, 0.66, -0.55]
        """
        return self._loadings(self._one_tier("loadings", group), standardised=False)

    def plot_loadings(self, group: str | None = None, ax: Any = None) -> "Figure":
        """Draw each trait's loading on each latent variable of one tier, over that trait's total SD there.

        On that scale traits in different units compare. The picture depends on the rotation of the axes.

        Parameters
        ----------
        group : str, optional
            The tier's grouping factor, if several have `latent` terms.
        ax : Axes or sequence of Axes, optional
            Where to draw: one for each panel, or one to divide. By default, in a new figure.

        Returns
        -------
        Figure
            The Matplotlib figure that holds the drawing.
        """
        rows = self._one_tier("loadings", group)
        return draw_loadings(self._loadings(rows, standardised=True), rows[0].tier.group, ax)

    def plot_correlations(
        self,
        group: str | None = None,
        alpha: float = 0.05,
        method: str = "profile",
        ax: Any = None,
        **options: Any,
    ) -> "Figure":
        """Draw `correlations` with their intervals, in one panel for each tier.

        An open point has an endpoint that the method could not give.

        Parameters
        ----------
        group : str, optional
            The grouping factor of one tier. By default, every tier.
        alpha : float
            One minus the level of the intervals: 0.05 gives 95%.
        method : {"profile", "wald", "bootstrap", "fisher-z"}
            As in `correlations`.
        ax : Axes or sequence of Axes, optional
            Where to draw: one for each panel, or one to divide. By default, in a new figure.
        **options
            `nboot`, `seed` and `n_jobs`, for ``method="bootstrap"``.

        Returns
        -------
        Figure
            The Matplotlib figure that holds the drawing.
        """
        return draw_correlations(self.correlations(group, alpha, method, **options), alpha, ax)

    def _rows(self, table: str, group: str | None) -> list[Reported]:
        rows = [each for each in self._targets.reported if each.table == table]
        if not rows:
            raise ValueError(f"This model has no {table}. That needs {_NEEDS[table]}.")
        groups = dict.fromkeys(each.tier.group for each in rows)
        if group is None:
            return rows
        if not (chosen := [each for each in rows if each.tier.group in (group, f"gr({group})")]):
            raise ValueError(
                f"For {table}, group must be one of {', '.join(map(repr, groups))}, not {group!r}."
            )
        return [each for each in chosen if each.tier.group == group] or chosen

    def _one_tier(self, table: str, group: str | None) -> list[Reported]:
        rows = self._rows(table, group)
        if len(groups := dict.fromkeys(each.tier.group for each in rows)) > 1:
            raise ValueError(
                f"Several tiers have {table}. Pass group= one of {', '.join(map(repr, groups))}."
            )
        return rows

    def _table(self, table: str, group: str | None, alpha: float, method: str, options: Any) -> pd.DataFrame:
        if unknown := options.keys() - ({"nboot", "seed", "n_jobs"} if method == "bootstrap" else set()):
            raise TypeError(f"method={method!r} does not take {', '.join(sorted(unknown))}.")
        rows = self._rows(table, group)
        frame = self._intervals(rows, alpha, method, options)
        keys = pd.DataFrame([{"group": each.tier.group} | each.keys for each in rows], frame.index)
        return pd.concat([keys, frame], axis=1)

    def _intervals(self, rows: Sequence[Reported], alpha: float, method: str, options: Any) -> pd.DataFrame:
        targets = [each.target for each in rows]
        return as_frame(targets, self._inference.intervals(targets, alpha, method, **options))

    def _loadings(self, rows: Sequence[Reported], standardised: bool) -> pd.DataFrame:
        tier, labels = rows[0].tier, self._targets.labels
        axes = pd.RangeIndex(1, tier.design.rank + 1, name="axis")

        def matrix(x: Floats, _: object) -> Floats:
            values = np.zeros((len(x), len(labels), len(axes)))
            for target, _, _, keys in rows:
                values[:, labels.index(keys["trait"]), keys["axis"] - 1] = target.value(x)
            if not standardised:
                return values
            sds = np.column_stack([sd.value(x) for sd in tier.sds])
            return values / np.where(sds > 0, sds, 1.0)[..., None]

        return pd.DataFrame(self._inference.expected(matrix), pd.Index(labels, name="trait"), axes)


class TraitResults(TraitEstimates, Results):
    """A fit of several traits: a `Results` with the methods of `TraitEstimates`."""

    @cached_property
    def _targets(self) -> TraitTargets:
        return TraitTargets(self.fit)

    @cached_property
    def catalogue(self) -> Catalogue:
        """Finds targets by their text, those of the tiers included."""
        reported = [each.target for each in self._targets.reported]
        return Catalogue(self.fit.likelihood, {}, reported + self._targets.heritabilities)

    @cached_property
    def concerns(self) -> tuple[Diagnostic, ...]:
        """The rows of `diagnostics`, with the limits that each tier has reached."""
        return (*super().concerns, *(each for tier in self._targets.tiers for each in self._limits(tier)))

    def _limits(self, tier: Tier) -> Iterator[Diagnostic]:
        design, x, traits = tier.design, self.fit.x, self._targets.traits
        if design.unique and (design.rank or tier.strata):
            what = "unique_sd" if design.rank else "sd"
            names = (tier.name(what, t) for t in traits if tier.unique(t, x) == 0)
            if zeros := [name for name in names if name not in self.fit.likelihood.fixed]:
                action = "The fit is valid: other terms explain that variance. Its profile starts at 0."
                yield Diagnostic(
                    "variance_on_boundary",
                    f"The estimate of {listing(zeros)} is zero.",
                    action,
                    BoundaryWarning,
                )
        if tier.is_latent and (empty := (~self.loadings(tier.group).any()).sum()):
            message = f"{empty} of the {design.rank} latent variables of {tier.group!r} have no loadings."
            yield Diagnostic(
                "empty_latent", message, "The fit is valid, but a lower d gives the same.", BoundaryWarning
            )

    def profile_targets(self, ready_only: bool = False) -> pd.DataFrame:
        table = super().profile_targets(ready_only)
        turns, notes = table["target_class"] == "loading", table["profile_note"]
        return table.assign(profile_note=notes.mask(turns, (f"{_ROTATION}; " + notes).str.rstrip("; ")))

    def r_squared(self) -> pd.DataFrame:
        """Each trait's share of variance that the fixed effects explain, or all effects.

        Returns
        -------
        DataFrame
            One row for each trait, with the columns `marginal` and `conditional`.
        """
        shares = [explained.shares(self.fit, *each.parts()) for each in self._targets.partitions]
        return pd.DataFrame(shares, pd.Index(self._targets.labels, name="trait"))

    def _intervals(self, rows: Sequence[Reported], alpha: float, method: str, options: Any) -> pd.DataFrame:
        if rows[0].table == "correlations" and method in ("fisher-z", "fisher_z"):
            return as_frame([each.target for each in rows], self._fisher_z(rows, alpha)).assign(
                note="heuristic"
            )
        return super()._intervals(rows, alpha, method, options)

    @np.errstate(all="ignore")
    def _fisher_z(self, rows: Sequence[Reported], alpha: float) -> list[Interval]:
        check_alpha(alpha)
        found = []
        for target, _, tier, _ in rows:
            if tier.design.n_levels <= 3 or tier.design.known is not None:
                raise ValueError(
                    f"Fisher's z needs four or more independent levels, which {tier.group!r} does not have. "
                    "Use method='profile'."
                )
            estimate = float(target.value(self.fit.x))
            reach = special.ndtri(1 - alpha / 2) / np.sqrt(tier.design.n_levels - 3)
            lower, upper = np.tanh(np.arctanh(estimate) + np.array([-reach, reach]))
            row = Interval(estimate, lower, upper, "fisher-z", np.inf, "crossed", "crossed")
            if abs(estimate) == 1 or any(sd.value(self.fit.x) == 0 for sd in target.divides_by):
                note = "the fit rests on a limit, where Fisher's z means nothing. Use method='profile'"
                row = Interval(
                    estimate, np.nan, np.nan, "fisher-z", np.nan, "unavailable", "unavailable", note
                )
            found.append(trivial_interval(self.fit, target, "fisher-z") or row)
        return found


class TraitPosterior(TraitEstimates, Posterior):
    """A posterior of several traits: a `Posterior` with the methods of `TraitEstimates`."""

    reference: TraitResults

    @property
    def _targets(self) -> TraitTargets:
        return self.reference._targets

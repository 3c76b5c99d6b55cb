"""The result of a model of several traits, with its tidy tables."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tlsmixed.errors import BoundaryWarning, Diagnostic, listing
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.intervals.interval import Interval, settled
from tlsmixed.models.traits.trait_targets import TraitTargets
from tlsmixed.plots import trait_plots
from tlsmixed.results import explained, interval_tables
from tlsmixed.results.results import Results
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.tiers import Reported, Tier

_NEEDS = {
    "repeatability": "a latent(), indep() or dep() term whose levels have several rows of a trait",
    "correlations": "a latent() or dep() term",
    "communality": "a latent() term",
    "loadings": "a latent() term",
    "phylo_signal": "a term on gr(species, cov=A), and one on species, such as indep(0 + trait | species)",
    "lv_effects": "a term such as latent(0 + trait | site, lv='x')",
}
_ROTATION = "it depends on the rotation and sign of the latent axes"


class TraitResults(Results):
    """A result with `latent`, `indep` or `dep` terms.

    Its tables share their arguments. `group` picks one tier. `method` is ``"profile"``, ``"wald"`` or
    ``"bootstrap"``, and `options` (`nboot`, `seed`, `n_jobs`) go to the last. A table is indexed by target,
    and has the columns of `confint` after those that name the tier and the traits.
    """

    @cached_property
    def _targets(self) -> TraitTargets:
        return TraitTargets(self.fit)

    @cached_property
    def catalogue(self) -> Catalogue:
        """Finds targets by their text, those of the tiers included."""
        return Catalogue(self.fit.likelihood, {}, (each.target for each in self._targets.reported))

    @cached_property
    def concerns(self) -> tuple[Diagnostic, ...]:
        """The rows of `diagnostics`, with the limits that each tier has reached."""
        return (*super().concerns, *(each for tier in self._targets.tiers for each in self._limits(tier)))

    def _limits(self, tier: Tier) -> Iterator[Diagnostic]:
        design, x, traits = tier.design, self.fit.x, self._targets.traits
        if design.unique and (design.rank or tier.strata):
            what = "unique_sd" if design.rank else "sd"
            if zeros := [tier.name(what, t) for t in traits if tier.unique(t, x) == 0]:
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

    profile_targets.__doc__ = Results.profile_targets.__doc__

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

    def _table(self, table: str, group: str | None, alpha: float, method: str, options: Any) -> pd.DataFrame:
        if unknown := options.keys() - ({"nboot", "seed", "n_jobs"} if method == "bootstrap" else set()):
            raise TypeError(f"method={method!r} does not take {', '.join(sorted(unknown))}.")
        rows = self._rows(table, group)
        targets = [each.target for each in rows]
        if table == "correlations" and method in ("fisher-z", "fisher_z"):
            frame = interval_tables.as_frame(targets, self._fisher_z(rows, alpha)).assign(note="heuristic")
        else:
            frame = interval_tables.as_frame(
                targets, interval_tables.compute(self, targets, alpha, method, **options)
            )
        keys = pd.DataFrame([{"group": each.tier.group} | each.keys for each in rows], frame.index)
        return pd.concat([keys, frame], axis=1)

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
            if abs(estimate) == 1 or any(sd.value(self.fit.x) == 0 for sd in target.lost_with):
                note = "the fit rests on a limit, where Fisher's z means nothing. Use method='profile'"
                row = Interval(
                    estimate, np.nan, np.nan, "fisher-z", np.nan, "unavailable", "unavailable", note
                )
            found.append(settled(self.fit, target, "fisher-z") or row)
        return found

    def repeatability(
        self, group: str | None = None, alpha: float = 0.05, method: str = "profile", **options: Any
    ) -> pd.DataFrame:
        """Each tier's share of each trait's variance, that of all tiers and the residual or the link."""
        return self._table("repeatability", group, alpha, method, options)

    def correlations(
        self, group: str | None = None, alpha: float = 0.05, method: str = "profile", **options: Any
    ) -> pd.DataFrame:
        """The correlation of each pair of traits, within each tier.

        ``method="fisher-z"`` is a heuristic that treats the tier's effects as observed, so it is too narrow.
        """
        return self._table("correlations", group, alpha, method, options)

    def communality(
        self, group: str | None = None, alpha: float = 0.05, method: str = "profile", **options: Any
    ) -> pd.DataFrame:
        """The latent variables' share of each trait's variance in their tier, plus that of any link."""
        return self._table("communality", group, alpha, method, options)

    def phylo_signal(
        self, group: str | None = None, alpha: float = 0.05, method: str = "profile", **options: Any
    ) -> pd.DataFrame:
        """The share of each trait's variance among species that the known covariance accounts for."""
        return self._table("phylo_signal", group, alpha, method, options)

    def lv_effects(
        self, group: str | None = None, alpha: float = 0.05, method: str = "profile", **options: Any
    ) -> pd.DataFrame:
        """Each trait's slope in each `lv=` predictor, on the link scale. It does not depend on rotation."""
        return self._table("lv_effects", group, alpha, method, options)

    def _one_tier(self, table: str, group: str | None) -> list[Reported]:
        rows = self._rows(table, group)
        if len(groups := dict.fromkeys(each.tier.group for each in rows)) > 1:
            raise ValueError(
                f"Several tiers have {table}. Pass group= one of {', '.join(map(repr, groups))}."
            )
        return rows

    def loadings(self, group: str | None = None) -> pd.DataFrame:
        """One tier's L, as traits by latent variables. It is lower triangular; any rotation fits as well."""
        rows, labels = self._one_tier("loadings", group), self._targets.labels
        axes = pd.RangeIndex(1, rows[0].tier.design.rank + 1, name="axis")
        matrix = np.zeros((len(labels), len(axes)))
        for target, _, _, keys in rows:
            matrix[labels.index(keys["trait"]), keys["axis"] - 1] = target.value(self.fit.x)
        return pd.DataFrame(matrix, pd.Index(labels, name="trait"), axes)

    def r_squared(self) -> pd.DataFrame:
        """Each trait's share of variance that the fixed effects explain (`marginal`), or all effects."""
        shares = [explained.shares(self.fit, *each.parts()) for each in self._targets.partitions]
        return pd.DataFrame(shares, pd.Index(self._targets.labels, name="trait"))

    plot_loadings = trait_plots.plot_loadings
    plot_correlations = trait_plots.plot_correlations

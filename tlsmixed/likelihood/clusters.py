"""Sets of rows that a user names, and what each adds to the score and the information."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.cluster_shares import cluster_shares
from tlsmixed.engine.covariance_factor import average_to_expected
from tlsmixed.engine.objective import Nagq
from tlsmixed.engine.row_subsets import fixed_predictors, row_derivatives
from tlsmixed.errors import DataError
from tlsmixed.formula import Design, RandomDesign
from tlsmixed.likelihood.likelihood import Likelihood
from tlsmixed.limits import MAX_CLUSTER_ENTRIES
from tlsmixed.numerics.ordering import group_order

#: From so many clusters, one pass over them all repays the kernel that a linear model otherwise does without.
_MANY_CLUSTERS = 500


class Clusters(NamedTuple):
    """Each row's position among `levels`, whose name is that of the factor."""

    codes: Integers
    levels: pd.Index

    @classmethod
    def named(cls, design: Design, given: Any, what: str) -> "Clusters":
        """Those of a random factor such as ``"site:plot"``, or of anything that `Design.column` reads."""
        if isinstance(given, str) and (term := next((t for t in _terms(design) if t.group == given), None)):
            return cls(np.asarray(term.codes, np.intp), pd.Index(term.levels).set_names([given]))
        if isinstance(given, str) and (term := next((t for t in _terms(design) if t.within == given), None)):
            return cls(term.points.points.series[term.codes], term.points.series_levels)
        factor = design.column(given, what).factor
        name = given if isinstance(given, str) else getattr(given, "name", None)
        return cls(factor.codes.astype(np.intp), pd.Index(factor.levels, name=str(name or what)))

    @property
    def name(self) -> str:
        return str(self.levels.name)

    def members(self) -> list[Integers]:
        """The rows of each."""
        order, starts = group_order(self.codes, len(self.levels))
        return np.split(order, starts[1:-1])


def _terms(design: Design) -> list[RandomDesign]:
    return [each for each in (*design.random, design.residual, design.correlation) if each]


def _outer_factor(term: RandomDesign) -> tuple[int, str]:
    """The number of levels and the name of the factor whose levels a term makes independent."""
    return (term.points.points.series[-1] + 1, term.within) if term.within else (term.n_observed, term.group)


def independent_clusters(likelihood: Likelihood, groups: Any) -> Clusters:
    """The clusters of a robust covariance, which share no random effect. None means the outermost factor."""
    design = likelihood.design
    if design.smooths:
        raise DataError(
            "Robust errors need independent clusters, but a smooth joins them all. Use cr(x, df=4)."
        )
    if groups is None:
        if not (terms := _terms(design)):
            raise ValueError(
                "The model has no random factor to take the clusters from. Name them, as in "
                "cov_kwds={'groups': 'colony'}."
            )
        groups = min(map(_outer_factor, terms))[1]
    clusters = Clusters.named(design, groups, "groups")
    count, size = len(clusters.levels), len(likelihood.start)
    if count < 2:
        raise DataError(f"Robust errors compare clusters, but '{clusters.name}' has only one level.")
    if count * size**2 > MAX_CLUSTER_ENTRIES:
        raise DataError(
            f"Robust errors need clusters times parameters squared of at most {MAX_CLUSTER_ENTRIES:,}, but "
            f"there are {count:,} and {size:,}. Use larger clusters, or a random term for a large factor."
        )
    for term in filter(None, (*design.random, design.correlation)):
        if reason := _dependence(term, clusters):
            raise DataError(
                f"Robust errors need independent clusters, but {reason}. Choose clusters that hold whole "
                f"levels of every random factor, or take the term on '{term.group}' out of the formula."
            )
    return clusters


def _dependence(term: RandomDesign, clusters: Clusters) -> str | None:
    """How a random term joins different clusters, if it does."""
    homes = np.full(term.n_levels, -1)
    homes[term.codes] = clusters.codes
    if len(split := np.flatnonzero(homes[term.codes] != clusters.codes)):
        level = term.levels[term.codes[split[:1]]].tolist()[0]
        return f"the level {level!r} of '{term.group}' has rows in several levels of '{clusters.name}'"
    if term.known is not None:  # a matrix is block diagonal if it commutes with a scaling of its blocks
        rng, seen = np.random.default_rng(0), homes >= 0
        vector, factors = rng.normal(size=len(homes)) * seen, rng.normal(size=len(clusters.levels))[homes]
        before, after = term.known.times(factors * vector), factors * term.known.times(vector)
        if np.abs(before - after)[seen].max() > 1e-8 * np.abs(before).max():
            return f"levels of '{term.group}' in different levels of '{clusters.name}' are correlated"
    return None


def cluster_derivatives(
    likelihood: Likelihood, clusters: Clusters, x: Floats, nagq: Nagq
) -> tuple[Floats, Floats]:
    """The gradient and the information of each independent cluster's own log likelihood.

    The information may lack its entries for the random terms.
    """
    if not (likelihood.blocks or likelihood.strata or likelihood.design.correlation):
        return _summed_rows(likelihood, clusters, x)
    is_special = likelihood.strata or likelihood.design.correlation or likelihood.scored
    if not is_special and (not likelihood.is_linear or len(clusters.levels) >= _MANY_CLUSTERS):
        found = cluster_shares(likelihood.marginal.with_rule(nagq), x, clusters.codes)
        if found and np.isfinite(found[0]).all():
            scores, of_rows, absorbed = found
            information, k = of_rows - absorbed, likelihood.problem.n_fixed - 1
            if likelihood.is_linear:  # log sigma gets the closed form's information, which is not so noisy
                scale = average_to_expected(scores[:, k], of_rows[:, k, k] / 2)
                information[:, k, k] = (information + of_rows)[:, k, k] * scale**2
            return scores, information
    points = (likelihood.objective(nagq, rows)(x)[2:4] for rows in clusters.members())
    scores, information = map(np.array, zip(*points, strict=True))
    if len(failed := np.flatnonzero(~np.isfinite(scores).all(axis=1))):
        raise DataError(
            f"The likelihood of the level {clusters.levels[failed].tolist()[0]!r} of '{clusters.name}' "
            "cannot be worked out on its own. Check the diagnostics of a fit without cov_type."
        )
    return scores, information


def _summed_rows(likelihood: Likelihood, clusters: Clusters, x: Floats) -> tuple[Floats, Floats]:
    from scipy.sparse import csr_array

    problem, rows = likelihood.problem, np.arange(len(clusters.codes))
    design, owners = problem.design, problem.owners
    scores, curvatures = row_derivatives(problem, likelihood.data, fixed_predictors(problem, x))
    summed = csr_array((np.ones(len(rows)), (clusters.codes, rows)))
    information = [
        summed @ (design * curvatures[k, owners] * own).T for k, own in zip(owners, design, strict=True)
    ]
    return summed @ (design * scores[owners]).T, np.stack(information, axis=1)

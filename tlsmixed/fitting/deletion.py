"""How the estimates change when some rows are left out: by one Newton step, or by a refit.

The step is in the coefficients and the random effects together, with the covariance parameters held. Let D
hold the derivatives of the rows' predictors in those, S their covariance, and r and W the rows' scores and
curvatures. The estimates then fall by ``S D' (I - W D S D')^-1 r``. That is exact for least squares, and
for a linear mixed model with known variances, whether its terms are nested or crossed.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.engine.conditional import Conditional
from tlsmixed.engine.integration.rules import LAPLACE
from tlsmixed.engine.row_subsets import fixed_predictors, owned_design, row_derivatives
from tlsmixed.engine.scores import ScoredProblem
from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.penalised import Penalised
from tlsmixed.fitting.refit import Refitter, Starts
from tlsmixed.numerics.ordering import group_order
from tlsmixed.numerics.whitening import covariance_root

_RIDGE = 1e-8  # keeps the step finite for rows that alone determine a coefficient
_MOST_VALUES = 2_000_000
_MOST_PAIRS = 5_000_000  # of effects, whose covariances are held at one time
#: The effects that one unit may touch. Beyond this, its step costs as much as a refit.
_MOST_TOUCHED = 3_000


class Deletions:
    """Refits of a fit without some of its rows."""

    def __init__(self, fit: Fit, starts: Starts) -> None:
        # A refit is restricted only where that has a closed form, so it is set beside a fit of its own kind.
        self.fit = fit if not fit.reml or fit.marginal.restricted(0.0) else fit.full
        self._refitter = Refitter(self.fit, starts)

    def without(self, left_out: Integers) -> Fit:
        """The maximum for all other rows."""
        fit = self.fit
        marginal = fit.likelihood.objective(
            fit.nagq, np.delete(np.arange(fit.likelihood.design.nobs), left_out)
        )
        return self._refitter(Penalised(marginal, fit.penalty) if fit.penalty else marginal)


class NewtonSteps:
    """The steps for all units at once. `units` gives each row's, numbered from zero."""

    def __init__(self, fit: Fit, units: Integers) -> None:
        self._fit, problem = fit, fit.likelihood.problem
        self._order, self._starts = group_order(units, int(units.max()) + 1)
        self._effects: Any = _at_modes(fit) if problem.terms else None
        # Each effect of each term: its predictor, and each row's weight and place among all effects.
        terms = list(zip(problem.terms, fit.conditional.places if problem.terms else (), strict=True))
        self._predictors = [k for term, _ in terms for k in term.predictors]
        self._z = np.reshape([z for term, _ in terms for z in term.z], (-1, len(units)))
        places = [own for term, places in terms for own in places[problem.codes[term.grouping]].T]
        self._places = np.array(places, np.intp).reshape(self._z.shape)
        # The effects that each unit touches, and each row's places among those of its unit.
        total = self._places.max(initial=0) + 1
        keys, local = np.unique(units * total + self._places, return_inverse=True)
        self._touched, self._firsts = (
            keys % total,
            np.searchsorted(keys // total, np.arange(len(self._starts))),
        )
        self._local = local.reshape(self._z.shape) - self._firsts[units]

    @property
    def are_usable(self) -> bool:
        """Whether the rows vary independently given the effects, and no step is as slow as a refit."""
        fit, sigma = self._fit, self._fit.likelihood.predictors.get("sigma")
        is_exact = sigma and sigma.names and sigma.direct and not fit.x[sigma.span].all()
        return (
            bool(self._effects or not self._predictors)
            and not (fit.likelihood.design.correlation or is_exact)
            and np.diff(self._firsts).max() <= _MOST_TOUCHED
        )

    def changes(self) -> Floats:
        """The estimate with each unit less that without it, as an array of units by coordinates."""
        fit, problem, x = self._fit, self._fit.likelihood.problem, self._fit.x
        lift = np.eye(len(x))
        if isinstance(problem, ScoredProblem):
            (x, lift), problem = problem.lift(x), problem.wider()
        predictors = fixed_predictors(problem, x)
        for k, z, places in zip(self._predictors, self._z, self._places, strict=True):
            predictors[k] += z * self._effects.mean[places]
        scores, curvatures = map(np.nan_to_num, row_derivatives(problem, fit.likelihood.data, predictors))
        root = _root_given_variances(fit)
        lifted = lift[: problem.n_fixed] @ root
        response = self._effects.response.T @ root if problem.terms else root
        changes = np.zeros((len(self._starts) - 1, len(root)))
        for units, rows, covariance in self._batches(root.shape[1], len(predictors)):
            # In coefficients whose covariance is the identity, and the effects' own parts, which are apart.
            of_coefficients = owned_design(problem, rows) @ lifted
            of_effects = np.zeros((*of_coefficients.shape[:-1], covariance.shape[-1]))
            unit, row = np.ogrid[: len(units), : rows.shape[1]]
            for k, z, places, local in zip(self._predictors, self._z, self._places, self._local, strict=True):
                of_coefficients[:, :, k] += z[rows, None] * response[places[rows]]
                of_effects[unit, row, k, local[rows]] = z[rows]
            flat = (len(units), rows.shape[1] * len(predictors))
            with_others = (of_effects.reshape(*flat, -1) @ covariance).reshape(of_effects.shape)
            design = np.concatenate([of_coefficients, of_effects], axis=-1)
            spread = np.concatenate([of_coefficients, with_others], axis=-1)
            weighted = np.moveaxis(curvatures[:, :, rows], (0, 1), (2, 3)) @ spread
            own = np.moveaxis(scores[:, rows], 0, -1).reshape(len(units), -1, 1)
            changes[units] = (
                _step(design.reshape(*flat, -1), weighted.reshape(*flat, -1), own)[:, : root.shape[1]]
                @ root.T
            )
        return changes

    def _batches(self, coefficients: int, predictors: int) -> Iterator[tuple[Integers, Integers, Floats]]:
        """Units of one shape: their numbers, their rows, and the covariance of the effects they touch."""
        sizes, widths = np.diff(self._starts), np.diff(self._firsts)
        order = np.lexsort([sizes, widths])
        for part in np.split(
            order, 1 + np.flatnonzero(np.diff(np.cumsum(widths[order] ** 2) // _MOST_PAIRS))
        ):
            alike = np.split(part, 1 + np.flatnonzero(np.diff(sizes[part]) | np.diff(widths[part])))
            for units, covariance in zip(alike, self._covariances(alike), strict=True):
                size, width = sizes[units[0]], widths[units[0]]
                rows = self._order[self._starts[units, None] + np.arange(size)]
                step = 1 + _MOST_VALUES // (size * predictors * (coefficients + width + 1))
                for k in range(0, len(units), step):
                    yield units[k : k + step], rows[k : k + step], covariance[k : k + step]

    def _covariances(self, alike: list[Integers]) -> list[Floats]:
        """For each list of units, the covariances of their effects. One call solves for all of them."""
        widths = np.diff(self._firsts)
        touched = [self._touched[self._firsts[units, None] + np.arange(widths[units[0]])] for units in alike]
        first = np.concatenate([each.repeat(each.shape[1], axis=1).ravel() for each in touched])
        second = np.concatenate([np.tile(each, each.shape[1]).ravel() for each in touched])
        pairs = self._effects.covariance(first, second) if len(first) else np.zeros(0)
        ends = np.cumsum([each.size * each.shape[1] for each in touched])
        parts = zip(np.split(pairs, ends[:-1]), touched, strict=True)
        return [own.reshape(*each.shape, each.shape[1]) for own, each in parts]


def _at_modes(fit: Fit) -> Conditional | None:
    """The effects as Laplace's approximation has them; None if it has no value at the estimate.

    A better rule's covariance does not go with the rows' curvature at any one point. With it,
    ``I - W D S D'`` can be singular for an ordinary unit.
    """
    if not fit.marginal.serves_small_groups:
        return fit.conditional
    laplace = fit.marginal.with_rule(LAPLACE)
    if (point := laplace(fit.x, fit.optimum.point)).value == -np.inf:
        return None
    return Conditional(fit.problem, fit.x, laplace.modes(point), laplace.levels)


def _step(design: Floats, weighted: Floats, scores: Floats) -> Floats:
    """``D' (I - P D')^-1 r``, or the same as ``(I - D' P)^-1 D' r`` if that system is the smaller."""
    rows, columns = design.shape[1:]
    identity: Floats = (1 + _RIDGE) * np.eye(min(rows, columns))
    if rows < columns:
        step = design.mT @ np.linalg.solve(identity - weighted @ design.mT, scores)
    else:
        step = np.linalg.solve(identity - design.mT @ weighted, design.mT @ scores)
    return np.asarray(step[..., 0], float)


def _root_given_variances(fit: Fit) -> Floats:
    """A root of the covariance of the coefficients, given those parameters that have no formula."""
    likelihood, covariance = fit.likelihood, np.nan_to_num(fit.covariance)
    moves = likelihood.problem.is_mean.copy()
    for name, predictor in likelihood.predictors.items():
        moves[predictor.span] |= name not in likelihood.dispersions and predictor is not likelihood.strata
    covariance -= covariance[:, ~moves] @ np.linalg.pinv(covariance[~moves][:, ~moves]) @ covariance[~moves]
    return covariance_root(covariance * moves * moves[:, None])

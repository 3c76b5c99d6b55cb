"""Dose and survival along a trace, averaged over random groups."""

from collections.abc import Iterator

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.covariance.correlations import semidefinite_root
from tlsmixed.fitting.fit import Fit
from tlsmixed.intervals.band import StandardErrors, standard_errors
from tlsmixed.models.tls.injury.group_injury import GroupInjury
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets.named_levels import ANY_GROUP
from tlsmixed.targets.rows import over_groups, response_scale

_LEAST_WEIGHT = 1e-9  # of a node over groups
_MOST_DIMENSIONS = 3


class AverageInjury:
    """The mean over the effects of every random term, for groups at the same covariates as `typical`."""

    def __init__(self, typical: GroupInjury) -> None:
        likelihood, at = typical.likelihood, {**typical.at, ANY_GROUP: True}
        self._group = GroupInjury(likelihood, at, typical.knots, typical.exposure)
        self._blocks = likelihood.blocks
        # Several terms on one parameter act only through their sum, so few directions need integrating.
        _, sizes, basis = np.linalg.svd(self._group.effect_weights, full_matrices=False)
        self._basis = basis[sizes > 1e-10 * sizes[0]]
        if len(self._basis) > _MOST_DIMENSIONS:
            raise ValueError(
                f"effects='marginal' averages over at most {_MOST_DIMENSIONS} separate random effects, and "
                f"this curve has {len(self._basis)}. Name the groups in at=, and average their survival."
            )

    def _nodes(self, x: Numeric) -> Iterator[tuple[Numeric, float]]:
        """The coordinates followed by one group's effects, and that group's weight."""
        parts = np.split(self._basis, np.cumsum([len(block.effects) for block in self._blocks])[:-1], axis=1)
        covariance = sum(
            part
            @ block.matrix(x)
            @ part.T
            * (block.design.known.mean_variance if block.design.known else 1.0)
            for part, block in zip(parts, self._blocks, strict=True)
        )
        names, root = [str(k) for k in range(len(self._basis))], semidefinite_root(covariance)
        for node, weight in over_groups(names, np.eye(len(names))):
            if weight > _LEAST_WEIGHT:
                yield np.concatenate([x, root @ np.array(list(node.values())) @ self._basis], axis=-1), weight

    def outcomes(self, x: Numeric) -> Numeric:
        """The mean dose and the mean survival, along a new first axis."""
        total, weights = 0.0, 0.0
        for point, weight in self._nodes(x):
            total, weights = total + weight * np.array(self._group.outcomes(point)), weights + weight
        return total / weights

    @np.errstate(all="ignore")
    def with_band(self, fit: Fit, alpha: float) -> tuple[Floats, bool]:
        """The dose, the survival and its limits, and whether the data determine those."""
        moving, scale = np.eye(len(fit.x))[fit.optimum.free], response_scale(fit.likelihood)
        dose, survival = self.outcomes(fit.x)
        slopes = complex_step.jacobian(
            lambda move: self.outcomes(fit.x + move @ moving)[1], np.zeros(len(moving))
        )
        error, df = standard_errors(fit, slopes @ moving)
        linked = StandardErrors(error * complex_step.derivative(scale.forward, survival), df)
        limits = np.where(error == 0, survival, linked.limits(scale.forward(survival), alpha, scale.inverse))
        return np.array([dose, survival, *np.maximum(limits, 0)]), not np.isinf(error).any()

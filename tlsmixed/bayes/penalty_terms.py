"""The terms of a penalty, each with its gradient and curvature.

A prior's support ends in a barrier, ``-softplus(d)^2 / 2`` at d small steps beyond it. That is smooth, so the
ordinary search finds an estimate that rests against it: inside the support, within 0.001 standard errors of
its end.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special
from scipy.linalg import lapack

from tlsmixed.arrays import Flags, Floats
from tlsmixed.bayes.distributions import Fixed, Laplace, Normal
from tlsmixed.bayes.statements import Statement
from tlsmixed.engine.problem import Point
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics import complex_step

# A barrier's step, and its distance from the end of the support, in rough standard errors.
_BARRIER_STEP = 3e-5
# A point and its two neighbours, for central differences.
_AROUND = np.array([0.0, -1.0, 1.0])
# The damped Newton steps with which a point is taken to the end of a support, and the halvings of each.
_MOST_STEPS, _HALVINGS = 40, 20


def _check(statement: Statement) -> None:
    """Refuse a density that has no smooth maximum."""
    density, target = statement.density, statement.target
    about = f"A fit cannot take {density.distribution!r} on {target.label!r}"
    if isinstance(density.distribution, Fixed):
        raise ValueError(f"{about}. To hold a parameter, give the model fixed=.")
    if isinstance(density.distribution, Laplace):
        raise ValueError(f"{about}: no interval is valid at its kink. Use StudentT, or sample().")
    ends = np.intersect1d(density.distribution.support, target.link.limits)
    reachable = ends[np.isfinite(ends) & (target.kind in ("variance", "correlation"))]
    if (density.log_density(reachable) == np.inf).any():
        raise ValueError(
            f"{about}: its density is infinite at a limit, so there is no maximum. Use a prior with a finite "
            "density, or sample()."
        )


@dataclass(frozen=True)
class PenaltyTerm:
    """One statement, as a function of its target's working value.

    Attributes
    ----------
    moves, line
        The coordinates that the target reads; and its intercept and gradient in them, if it is linear.
    error
        A rough standard error of the working value.
    floor
        What is added to a variance, so that derivatives are finite at zero.
    barriers, barrier_step
        Where the barriers stand on the natural scale, and the size of their step.
    observed
        A working value and its precision, which in a bootstrap replicate stand for the density.
    """

    statement: Statement
    moves: Flags
    line: tuple[float, Floats] | None
    error: float
    floor: float
    barriers: tuple[float, float]
    barrier_step: float
    observed: tuple[float, float] | None = None

    @classmethod
    def of(cls, statement: Statement, likelihood: Likelihood, information: Floats) -> Self:
        """`information` is the likelihood's at its start, and sets the scale of the barriers."""
        _check(statement)
        target, start, problem = statement.target, likelihood.start, likelihood.problem
        estimated = problem.lower < problem.upper
        value, gradient = complex_step.value_and_gradient(target.working, start)
        probes = np.outer([0.01, 30, -30], estimated * np.cos(np.arange(1, len(start) + 1)))
        is_linear = np.allclose(target.working(start + probes) - value, probes @ gradient, rtol=1e-9, atol=0)
        nearby = complex_step.gradient(target.working, start + np.abs(probes[0]))
        moves = estimated & ((gradient != 0) | (nearby != 0))

        free = gradient * estimated
        error = float(free @ free / np.sqrt(abs(free @ information @ free) + free @ free))
        error = error if 0 < error < np.inf else 0.1
        (lower, upper), (least, most) = statement.density.distribution.support, target.link.limits
        natural_error = error * abs(float(complex_step.derivative(target.natural, value)))
        step = _BARRIER_STEP * min(natural_error, upper - lower)
        barriers = (lower + step if lower > least else -np.inf, upper - step if upper < most else np.inf)
        floor = 1e-10 * abs(value) * (target.natural(np.float64(0)) in target.link.limits)
        line = (float(value - gradient @ start), gradient) if is_linear else None
        return cls(statement, moves, line, error, floor, barriers, step)

    @property
    def is_quadratic(self) -> bool:
        """Whether this is a normal prior on a linear function of the coordinates."""
        is_linear = self.line is not None and self.statement.target.natural(np.float64(-3)) == -3
        return is_linear and isinstance(self.statement.density.distribution, Normal)

    def working(self, x: Floats) -> tuple[float, Floats]:
        """The working value, and its gradient in the coordinates."""
        if self.line:
            return self.line[0] + float(self.line[1] @ x) + self.floor, self.line[1]
        value, gradient = complex_step.value_and_gradient(self.statement.target.working, x)
        return value + self.floor, gradient

    def prior(self, working: float) -> Floats:
        """The log density, its derivative, and minus its second derivative where that is positive.

        Beyond a barrier the log density goes on along its tangent.
        """
        if self.observed:
            gap, precision = working - self.observed[0], self.observed[1]
            return precision * np.array([-(gap**2) / 2, -gap, 1])
        step = 1e-5 * (min(self.error, working) if self.floor else self.error)
        natural, rate = complex_step.value_and_derivative(
            self.statement.target.natural, working + step * _AROUND
        )
        inside = np.clip(natural, *self.barriers)
        values, (here, behind, ahead) = complex_step.value_and_derivative(
            self.statement.density.log_density, inside, rate
        )
        if beyond := natural[0] - inside[0]:
            return np.array([values[0] + beyond * here / rate[0], here, 0.0])
        return np.array([values[0], here, np.fmax((behind - ahead) / (2 * step), 0)])

    def barrier(self, working: float) -> Floats:
        """The same three numbers for the nearer barrier."""
        if self.barriers == (-np.inf, np.inf):
            return np.zeros(3)
        natural, rate = complex_step.value_and_derivative(self.statement.target.natural, working)
        below, above = self.barriers[0] - natural, natural - self.barriers[1]
        steps = max(below, above) / self.barrier_step
        depth, logistic = np.logaddexp(0, steps), special.expit(steps)
        rate = np.sign(above - below) * rate / self.barrier_step
        curvature = logistic * (logistic + depth * (1 - logistic))
        return np.array([-(depth**2) / 2, -depth * logistic * rate, curvature * rate**2])

    def redrawn(self, x: Floats, rng: np.random.Generator) -> Self:
        """The prior as one more observation, as precise as its curvature says, drawn around `x`."""
        working = self.working(x)[0]
        precision = self.prior(working)[2]
        return replace(self, observed=(working + rng.normal() / np.sqrt(precision or 1.0), precision))

    def at_ends(self, x: Floats) -> list[Floats]:
        """For each barrier, a point at that end of the support, reached along the target's gradient."""
        target, points = self.statement.target, []
        for barrier, end in zip(self.barriers, self.statement.density.distribution.support, strict=True):
            point, goal = x, target.link.forward(np.float64(end))
            for _ in range(_MOST_STEPS if np.isfinite(barrier) else 0):
                value, gradient = complex_step.value_and_gradient(target.linked, point)
                free = gradient * self.moves
                steps = np.outer(0.5 ** np.arange(_HALVINGS), free * (goal - value) / (free @ free))
                point = point + steps[np.isfinite(target.linked(point + steps)).argmax()]
                if abs(goal - value) < 1e-9 * (1 + abs(goal)):
                    break
            points.append(point if np.isfinite(barrier) else np.full(len(x), np.nan))
        return points


class Jeffreys:
    """``log det(X' W X) / 2``, for a binomial or Poisson model's coefficients without any random effects."""

    def __init__(self, likelihood: Likelihood) -> None:
        self._likelihood, problem = likelihood, likelihood.problem
        self.moves = problem.is_mean & (problem.lower < problem.upper)
        self._design = problem.design[self.moves[: problem.n_fixed]]
        self._coding = likelihood.predictors[likelihood.curve.parameters[0].name].log_jacobian

    def _weights(self, eta: Floats) -> Floats:
        likelihood = self._likelihood
        mean, derivative = complex_step.value_and_derivative(likelihood.link.inverse, eta)
        variance = likelihood.family.variance(mean, {"trials": likelihood.design.response.trials})
        return np.where(variance > 0, likelihood.frequencies * derivative**2 / variance, 0.0)

    def __call__(self, x: Floats) -> Point:
        problem, design, step = self._likelihood.problem, self._design, 1e-4
        here, behind, ahead = self._weights(x[: problem.n_fixed] @ problem.design + step * _AROUND[:, None])
        root, failed = lapack.dpotrf((design * here) @ design.T, lower=True)
        if failed:
            return Point.rejected(x)
        in_weights = (lapack.dtrtrs(root, design, lower=True)[0] ** 2).sum(axis=0) / 2  # leverage / (2 W)
        first, second = (ahead - behind) / (2 * step), (ahead + behind - 2 * here) / step**2
        # The curvature with the leverages held, which is exact in a saturated model.
        curvature = in_weights * np.maximum(first**2 / (here + 1e-300) - second, 0)
        gradient, information = np.zeros(len(x)), np.zeros((len(x), len(x)))
        gradient[self.moves] = design @ (in_weights * first)
        information[np.ix_(self.moves, self.moves)] = (design * curvature) @ design.T
        return Point(x, np.log(root.diagonal()).sum() - self._coding, gradient, information)

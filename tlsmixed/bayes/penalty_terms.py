"""The terms of a penalty, each with its slope and curvature.

A prior's support ends in a wall, ``-softplus(d)^2 / 2`` at d small steps beyond it. That is smooth, so the
ordinary search finds an estimate that rests against it: inside the support, within 0.001 standard errors of
its end.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special
from scipy.linalg import lapack

from tlsmixed.arrays import Flags, Floats
from tlsmixed.bayes.priors.distributions import Fixed, Laplace, Normal
from tlsmixed.bayes.priors.joint_prior import Statement
from tlsmixed.engine.problem import Point
from tlsmixed.likelihood import Likelihood
from tlsmixed.numerics import complex_step

_GIVE = 3e-5  # a wall's step, and its distance from the end, in rough standard errors
_IMAGINARY = 1e-100
_AROUND = np.array([0.0, -1.0, 1.0])


def _check(statement: Statement) -> None:
    """Refuse a density that has no smooth maximum."""
    distribution, target = statement.distribution, statement.target
    about = f"A fit cannot take {distribution!r} on {target.label!r}"
    if isinstance(distribution, Fixed):
        raise ValueError(f"{about}. To hold a parameter, give the model fixed=.")
    if target.kind == "loading":
        raise ValueError(f"{about}: the sign of a loading is only a convention. Put it on an SD instead.")
    if isinstance(distribution, Laplace):
        raise ValueError(f"{about}: no interval is valid at its kink. Use StudentT, or sample().")
    ends = np.intersect1d(distribution.support, target.link.limits)
    reachable = ends[np.isfinite(ends) & (target.kind in ("variance", "correlation"))]
    if (distribution.log_kernel(reachable) == np.inf).any():
        raise ValueError(
            f"{about}: its density is infinite at a limit, so there is no maximum. Use a prior with a finite "
            "density, or sample()."
        )


@dataclass(frozen=True)
class Factor:
    """One statement, as a function of its target's working value.

    Attributes
    ----------
    moves, line
        The coordinates that the target reads; and its intercept and slopes in them, if it is linear.
    error
        A rough standard error of the working value.
    floor
        What is added to a variance, so that slopes are finite at zero.
    walls, give
        Where the walls stand on the natural scale, and the size of their step.
    observed
        A working value and its precision, which in a bootstrap replicate stand for the density.
    """

    statement: Statement
    moves: Flags
    line: tuple[float, Floats] | None
    error: float
    floor: float
    walls: tuple[float, float]
    give: float
    observed: tuple[float, float] | None = None

    @classmethod
    def of(cls, statement: Statement, likelihood: Likelihood, information: Floats) -> Self:
        """`information` is the likelihood's at its start, and sets the scale of the walls."""
        _check(statement)
        target, start, problem = statement.target, likelihood.start, likelihood.problem
        estimated = problem.lower < problem.upper
        value, slope = complex_step.value_and_gradient(target.working, start)
        probes = np.outer([0.01, 30, -30], estimated * np.cos(np.arange(1, len(start) + 1)))
        is_linear = np.allclose(target.working(start + probes) - value, probes @ slope, rtol=1e-9, atol=0)
        moves = estimated & (
            (slope != 0) | (complex_step.gradient(target.working, start + np.abs(probes[0])) != 0)
        )

        along = slope * estimated
        error = float(along @ along / np.sqrt(abs(along @ information @ along) + along @ along))
        error = error if 0 < error < np.inf else 0.1
        (lower, upper), (least, most) = statement.distribution.support, target.link.limits
        steepness = abs(target.natural(value + 1j * _IMAGINARY).imag) / _IMAGINARY
        size = min(error * steepness, upper - lower)
        walls = (
            lower + _GIVE * size if lower > least else -np.inf,
            upper - _GIVE * size if upper < most else np.inf,
        )
        floor = 1e-10 * abs(value) * (target.natural(np.float64(0)) in target.link.limits)
        line = (float(value - slope @ start), slope) if is_linear else None
        return cls(statement, moves, line, error, floor, walls, _GIVE * size)

    @property
    def is_quadratic(self) -> bool:
        straight = self.line is not None and self.statement.target.natural(np.float64(-3)) == -3
        return straight and isinstance(self.statement.distribution, Normal)

    def working(self, x: Floats) -> tuple[float, Floats]:
        """The working value, and its slopes in the coordinates."""
        if self.line:
            return self.line[0] + float(self.line[1] @ x) + self.floor, self.line[1]
        value, slope = complex_step.value_and_gradient(self.statement.target.working, x)
        return value + self.floor, slope

    def density(self, working: float) -> Floats:
        """The log density, its slope, and the positive part of its downward curvature.

        Beyond a wall it goes on along its tangent.
        """
        if self.observed:
            gap, precision = working - self.observed[0], self.observed[1]
            return precision * np.array([-(gap**2) / 2, -gap, 1])
        step = 1e-5 * (min(self.error, working) if self.floor else self.error)
        natural = self.statement.target.natural(working + step * _AROUND + 1j * _IMAGINARY)
        beyond = natural.real - np.clip(natural.real, *self.walls)
        kernel = self.statement.weight * self.statement.distribution.log_kernel(natural - beyond)
        slope, behind, ahead = kernel.imag / _IMAGINARY
        if beyond[0]:
            return np.array([kernel[0].real + beyond[0] * kernel[0].imag / natural[0].imag, slope, 0.0])
        return np.array([kernel[0].real, slope, np.fmax((behind - ahead) / (2 * step), 0)])

    def wall(self, working: float) -> Floats:
        """The same three for the nearer wall."""
        if self.walls == (-np.inf, np.inf):
            return np.zeros(3)
        natural = self.statement.target.natural(working + 1j * _IMAGINARY)
        below, above = self.walls[0] - natural.real, natural.real - self.walls[1]
        beyond = max(below, above) / self.give
        depth, rate = np.logaddexp(0, beyond), special.expit(beyond)
        steepness = np.sign(above - below) * natural.imag / _IMAGINARY / self.give
        bend = rate * (rate + depth * (1 - rate))
        return np.array([-(depth**2) / 2, -depth * rate * steepness, bend * steepness**2])

    def redrawn(self, x: Floats, rng: np.random.Generator) -> Self:
        """The prior as one more observation, as precise as its curvature says, drawn around `x`."""
        working = self.working(x)[0]
        precision = self.density(working)[2]
        return replace(self, observed=(working + rng.normal() / np.sqrt(precision or 1.0), precision))

    def at_ends(self, x: Floats) -> list[Floats]:
        """For each wall, a point at the end of the support there, straight along the target's slope."""
        target, points = self.statement.target, []
        for wall, end in zip(self.walls, self.statement.distribution.support, strict=True):
            point, goal = x, target.link.forward(np.float64(end))
            for _ in range(40 * bool(np.isfinite(wall))):
                value, slope = complex_step.value_and_gradient(target.linked, point)
                along = slope * self.moves
                steps = np.outer(0.5 ** np.arange(20), along * (goal - value) / (along @ along))
                point = point + steps[np.isfinite(target.linked(point + steps)).argmax()]
                if abs(goal - value) < 1e-9 * (1 + abs(goal)):
                    break
            points.append(point if np.isfinite(wall) else np.full(len(x), np.nan))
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
        mean = likelihood.link.inverse(eta + 1j * _IMAGINARY)
        variance = likelihood.family.variance(mean.real, {"trials": likelihood.design.response.trials})
        return np.where(variance > 0, likelihood.frequencies * (mean.imag / _IMAGINARY) ** 2 / variance, 0.0)

    def __call__(self, x: Floats) -> Point:
        problem, design, step = self._likelihood.problem, self._design, 1e-4
        here, behind, ahead = self._weights(x[: problem.n_fixed] @ problem.design + step * _AROUND[:, None])
        root, failed = lapack.dpotrf((design * here) @ design.T, lower=True)
        if failed:
            return Point.rejected(x)
        reach = (lapack.dtrtrs(root, design, lower=True)[0] ** 2).sum(axis=0) / 2  # half a leverage over W
        slope, bend = (ahead - behind) / (2 * step), (ahead + behind - 2 * here) / step**2
        # The curvature with the leverages held, which is exact in a saturated model.
        curvature = reach * np.maximum(slope**2 / (here + 1e-300) - bend, 0)
        gradient, information = np.zeros(len(x)), np.zeros((len(x), len(x)))
        gradient[self.moves] = design @ (reach * slope)
        information[np.ix_(self.moves, self.moves)] = (design * curvature) @ design.T
        return Point(x, np.log(root.diagonal()).sum() - self._coding, gradient, information)

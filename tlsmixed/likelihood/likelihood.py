"""A model's likelihood: its engine problem, its objectives and the names of its parameters."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tlsmixed.arrays import Floats
from tlsmixed.curves.curve import Curve
from tlsmixed.curves.linear import Linear
from tlsmixed.curves.links import Link
from tlsmixed.curves.numeric import Term
from tlsmixed.engine import quadrature
from tlsmixed.engine.covariance import Covariance
from tlsmixed.engine.density import Density
from tlsmixed.engine.linear import LinearGaussian
from tlsmixed.engine.marginal import Marginal
from tlsmixed.engine.problem import Data, Problem
from tlsmixed.errors import FormulaError
from tlsmixed.families import Family
from tlsmixed.formula import Design, Observed
from tlsmixed.likelihood.blocks import Block, correlation
from tlsmixed.likelihood.predictors import ONE_ROW, Held, Predictor, estimated


@dataclass(frozen=True)
class Start:
    """What a model reads off its data before fitting, by each parameter's natural name.

    Attributes
    ----------
    values
        Natural-scale starting values: one for all rows, or one for each.
    units
        A large but plausible change in each linear predictor, where that is not 1.
    variance
        The starting variance of each random effect, in those units.
    """

    values: Mapping[str, Floats | float]
    units: Mapping[str, float] = field(default_factory=dict)
    variance: float = 0.1


class Likelihood:
    """The bridge between a design and the engine. `fixed` holds parameters or SDs at natural-scale values.

    The design's parameters go by their natural names. `x` always means the engine's coordinates, and `params`
    the same point as users see it.
    """

    def __init__(
        self,
        design: Design,
        curve: Curve,
        link: Link,
        family: Family,
        start: Start,
        fixed: Mapping[str, float],
    ) -> None:
        self.design, self.curve, self.link, self.family, self.fixed = design, curve, link, family, dict(fixed)
        self.parameters = {parameter.name: parameter for parameter in curve.parameters + family.parameters}
        self._mixed = {name for block in design.random for name in block.parameters}
        units = dict.fromkeys(self.parameters, 1.0) | dict(start.units)
        self.blocks = self._blocks(units)
        self._check_fixed()
        self.predictors: dict[str, Predictor] = {}
        first = 0
        for name, parameter in self.parameters.items():
            own, mixed = design.fixed[name], name in self._mixed
            self.predictors[name] = predictor = (
                Held(parameter, own, first, fixed[name], mixed)
                if name in fixed
                else estimated(parameter, own, first, units[name], mixed)
            )
            first += len(predictor.lower)
        self._covariates = curve.columns(design.covariates)
        columns = family.columns(design.response)
        self.data = self.data_of(design.response, columns)
        self.problem = self._problem(tuple(columns))
        self.start = self.start_at(start)

    def is_bare(self, parameter: str) -> bool:
        """Whether this is a linear model's mean, which has no name of its own."""
        return isinstance(self.curve, Linear) and parameter == self.curve.parameters[0].name

    def label(self, parameter: str, column: str) -> str:
        """The name of a coefficient or an effect."""
        return column if self.is_bare(parameter) else f"{self.parameters[parameter].linked}.{column}"

    def _blocks(self, units: Mapping[str, float]) -> list[Block]:
        blocks: list[Block] = []
        for design in self.design.random:
            effects = [self.label(*pair) for pair in zip(design.parameters, design.effects, strict=True)]
            twins = [
                other for other in self.design.random if other.group == design.group and other is not design
            ]
            shadowed = design.known is not None and any(other.known is None for other in twins)
            blocks.append(
                Block(design, effects, f"gr({design.group})" if shadowed else design.group, units, self.fixed)
            )
        return blocks

    def _check_fixed(self) -> None:
        sds = [name for block in self.blocks for name in block.sd_names]
        for name, value in self.fixed.items():
            if name in sds:
                valid = 0 <= value < np.inf
            elif parameter := self.parameters.get(name):
                if not self.design.fixed[name].constant:
                    raise FormulaError(f"{name!r} is held by fixed=, so its formula cannot have fixed terms.")
                lower, upper = parameter.link.limits
                with np.errstate(all="ignore"):
                    finite = np.isfinite(parameter.working(np.float64(value)))
                anywhere = (
                    parameter.closed
                    and name not in self._mixed
                    and (upper - lower < np.inf or lower <= value <= upper)
                )
                valid = finite and (anywhere or lower < value < upper)
            else:
                known = [*self.parameters, *sds]
                close = "".join(
                    f" Did you mean {each!r}?" for each in difflib.get_close_matches(name, known, 1)
                )
                raise ValueError(
                    f"fixed= names {name!r}, but this model can hold only {', '.join(known)}.{close}"
                )
            if not valid:
                raise ValueError(f"{name!r} cannot be held at {value}: that is outside its range.")

    def _problem(self, columns: tuple[str, ...]) -> Problem:
        numbers = {name: k for k, name in enumerate(self.parameters)}
        groupings = {block.design.group: block.design for block in self.blocks}
        terms = tuple(block.term(list(groupings).index(block.design.group), numbers) for block in self.blocks)
        covariance, predictors = Covariance(terms), self.predictors.values()
        lower, upper = covariance.lower.copy(), np.full(covariance.size, np.inf)
        for block, first in zip(self.blocks, covariance.entry_starts, strict=False):
            for j, value in block.held_entries().items():
                lower[first + j] = upper[first + j] = value
        random = tuple(sorted(numbers[name] for name in self._mixed))
        density = Density(
            self.curve, self.link, self.family, (*self._covariates, *columns), len(self._covariates), random
        )
        return Problem(
            density,
            density.settings(tuple(predictor.direct for predictor in predictors)),
            np.concatenate([predictor.columns for predictor in predictors]),
            np.array([k for k, predictor in enumerate(predictors) for _ in predictor.lower], dtype=np.intp),
            tuple(np.array(design.codes, dtype=np.intp) for design in groupings.values()),
            tuple(design.n_levels for design in groupings.values()),
            terms,
            covariance,
            np.concatenate([*(predictor.lower for predictor in predictors), lower]),
            np.concatenate([*(predictor.upper for predictor in predictors), upper]),
        )

    def data_of(self, response: Observed, columns: Mapping[str, Floats] | None = None) -> Data:
        """A response, as the kernels read it."""
        frequencies = self.frequencies
        constant = self.family.log_constant(response)
        total = frequencies @ constant if isinstance(constant, np.ndarray) else frequencies.sum() * constant
        own = columns or self.family.columns(response)
        return Data(
            np.array([*self._covariates.values(), *own.values(), frequencies], dtype=float), float(total)
        )

    @cached_property
    def frequencies(self) -> Floats:
        """How many observations each row stands for."""
        weights = self.design.response.weights
        return np.ones(self.design.nobs) if weights is None or self.family.precision_weights else weights

    def start_at(self, start: Start) -> Floats:
        x, covariance = self.problem.lower.copy(), self.problem.covariance
        for name, predictor in self.predictors.items():
            if predictor.names:
                x[predictor.span] = predictor.start(self.parameters[name].link.forward(start.values[name]))
        roots = np.where(covariance.squared, start.variance, np.sqrt(start.variance) * covariance.on_diagonal)
        x[self.problem.n_fixed :] = roots
        return np.minimum(np.maximum(x, self.problem.lower), self.problem.upper)

    @cached_property
    def is_linear(self) -> bool:
        """Whether this is a Gaussian linear model with one estimated sigma, which needs only cross-products."""
        kind = isinstance(self.curve, Linear) and (self.family.name, self.link.name) == (
            "gaussian",
            "identity",
        )
        return kind and self.is_scalar("sigma") and "sigma" not in self.fixed

    def restriction(self) -> float:
        """The constant of the restricted likelihood, which is stated in the user's coefficients."""
        fixed = [each for each in self.predictors.values() if each.names and not each.parameter.spread]
        return sum(each.log_jacobian + len(each.names) * np.log(2 * np.pi) / 2 for each in fixed)

    def objective(self, nagq: int = 1) -> Marginal | LinearGaussian:
        """The marginal likelihood, with `nagq` quadrature nodes in each dimension."""
        self._check_quadrature(nagq)
        if self.is_linear:  # every rule is exact
            return LinearGaussian(self.problem, self.data, self.start)
        return Marginal(self.problem, self.data, nagq)

    def _check_quadrature(self, nagq: int) -> None:
        if not isinstance(nagq, int | np.integer) or not 1 <= nagq <= quadrature.MAX_NODES:
            raise ValueError(f"nagq must be a whole number from 1 to {quadrature.MAX_NODES}, not {nagq!r}.")
        size = sum(term.width for term in self.problem.terms)
        if nagq == 1:
            return
        if not size:
            raise ValueError("nagq applies to random effects, and this model has none. Leave it at 1.")
        if len(self.problem.levels) > 1 or any(block.design.known is not None for block in self.blocks):
            raise ValueError("Quadrature needs one grouping factor, with independent levels. Use nagq=1.")
        if size > quadrature.MAX_DIMENSIONS:
            raise ValueError(
                f"Quadrature takes up to {quadrature.MAX_DIMENSIONS} effects a group, not {size}. Use nagq=1."
            )
        if nagq**size > quadrature.MAX_GRID:
            most = int(quadrature.MAX_GRID ** (1 / size))
            raise ValueError(f"With {size} effects a group, nagq can be at most {most}, not {nagq}.")

    def is_scalar(self, name: str) -> bool:
        """Whether a parameter has one value for all rows."""
        return self.design.fixed[name].constant and name not in self._mixed

    @cached_property
    def dispersions(self) -> list[str]:
        """The family's parameters that `params` shows on their natural scale."""
        own = [parameter for parameter in self.family.parameters if parameter.name not in self.fixed]
        return [each.name for each in own if each.linked != each.name and self.is_scalar(each.name)]

    @cached_property
    def coefficient_names(self) -> list[str]:
        shown = [(name, each) for name, each in self.predictors.items() if name not in self.dispersions]
        return [self.label(name, column) for name, each in shown for column in each.names]

    @cached_property
    def names(self) -> list[str]:
        """The index of `params`."""
        names = list(self.coefficient_names)
        for block in self.blocks:
            names += [name for e, name in enumerate(block.sd_names) if e not in block.held] + block.cor_names
        names += self.dispersions
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise FormulaError(
                f"Two parameters would be named {twice!r}. Rename that column, or wrap it in I()."
            )
        return names

    def block_matrix(self, term: int, x: Term) -> Term:
        """The covariance of one block's effects."""
        return self.blocks[term].matrix(self.problem.covariance, term, x[..., self.problem.n_fixed :])

    @np.errstate(all="ignore")
    def params(self, x: Term) -> Term:
        """The parameters as users see them. `x` may have leading axes, and may be complex."""
        shown = [
            each for name, each in self.predictors.items() if each.names and name not in self.dispersions
        ]
        parts = [x[..., :0], *(predictor.coefficients(x) for predictor in shown)]
        for term, block in enumerate(self.blocks):
            matrix = self.block_matrix(term, x)
            parts += [
                np.sqrt(matrix[..., e, e, None]) for e in range(len(block.effects)) if e not in block.held
            ]
            parts += [correlation(matrix, a, b)[..., None] for a, b in block.pairs]
        for name in self.dispersions:
            predictor = self.predictors[name]
            parts.append(predictor.parameter.natural(predictor.working(x, ONE_ROW)))
        return np.concatenate(parts, axis=-1)

    @np.errstate(all="ignore")
    def coordinates(self, params: Floats) -> Floats:
        """The inverse of `params`, for one real vector. Values outside their ranges give NaN."""
        x, given = self.problem.lower.copy(), dict(zip(self.names, params, strict=True))
        for name, predictor in self.predictors.items():
            if name in self.dispersions:
                x[predictor.span] = predictor.coordinates(
                    predictor.parameter.link.forward(np.array([given[name]]))
                )
            elif predictor.names:
                x[predictor.span] = predictor.coordinates(
                    np.array([given[self.label(name, c)] for c in predictor.names])
                )
        covariance, theta = self.problem.covariance, x[self.problem.n_fixed :]
        for term, block in enumerate(self.blocks):
            sds, matrix = (
                np.array([(given | self.fixed)[name] for name in block.sd_names]),
                np.eye(len(block.effects)),
            )
            for (a, b), name in zip(block.pairs, block.cor_names, strict=True):
                matrix[a, b] = matrix[b, a] = given[name]
            valid = np.isfinite(matrix).all() and sds.min() >= 0 and np.linalg.eigvalsh(matrix)[0] > -1e-9
            theta[covariance.span(term)] = (
                block.theta(covariance, term, matrix * sds * sds[:, None]) if valid else np.nan
            )
        return x

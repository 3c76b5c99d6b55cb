"""A model's likelihood: its engine problem, its objectives and the names of its parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np

from tlsmixed.arrays import Floats, Integers
from tlsmixed.covariance.correlated_points import PointCorrelation
from tlsmixed.covariance.declarations import Factors, TermEffects
from tlsmixed.covariance.latent import Latent
from tlsmixed.covariance.structure import CovarianceStructure
from tlsmixed.curves.curve import Curve
from tlsmixed.curves.linear import Linear
from tlsmixed.curves.links import Link
from tlsmixed.engine.ceilings import Ceilings
from tlsmixed.engine.covariance_factor import CovarianceFactor
from tlsmixed.engine.edges import Edges
from tlsmixed.engine.gaussian.closed_form import LinearGaussian
from tlsmixed.engine.gaussian.correlated_rows import CorrelatedRows
from tlsmixed.engine.gaussian.strata import Stratified
from tlsmixed.engine.integration.rules import LAPLACE
from tlsmixed.engine.kernels.row_density import Density
from tlsmixed.engine.linalg.solver_choice import CHEAPEST
from tlsmixed.engine.marginal import Marginal
from tlsmixed.engine.objective import MarginalLikelihood, Nagq
from tlsmixed.engine.problem import Data, Problem
from tlsmixed.engine.row_subsets import of_rows
from tlsmixed.engine.row_weights import weigh_rows
from tlsmixed.engine.scores import Scored, ScoredProblem
from tlsmixed.errors import FormulaError
from tlsmixed.families import Family
from tlsmixed.formula import Design, Observed, RandomDesign
from tlsmixed.formula.trait_design import ScoredDesign
from tlsmixed.likelihood.blocks import Block
from tlsmixed.likelihood.cutpoints import Cutpoint
from tlsmixed.likelihood.held import check_held
from tlsmixed.likelihood.per_cell import per_cell
from tlsmixed.likelihood.predictors import ONE_ROW, Held, Linked, Predictor, estimated
from tlsmixed.likelihood.trait_blocks import ScoredMean, Strata, residual_sds
from tlsmixed.numerics.functions import Numeric
from tlsmixed.numerics.sparse_columns import stacked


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
    trait_units, tiers
        With several traits: the mean's unit for each, and the starting covariance of each structured term.
    ceilings
        Natural values beyond which a parameter is as good as infinite.
    thetas
        The coordinates of any term whose structure has chosen its own start.
    """

    values: Mapping[str, Floats | float]
    units: Mapping[str, float] = field(default_factory=dict)
    variance: float = 0.1
    trait_units: Floats = field(default_factory=lambda: np.empty(0))
    tiers: Mapping[RandomDesign, Factors] = field(default_factory=dict)
    ceilings: Mapping[str, float] = field(default_factory=dict)
    thetas: Mapping[RandomDesign, Floats] = field(default_factory=dict)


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
        solver: str = CHEAPEST,
    ) -> None:
        self.design, self.curve, self.link, self.family, self.fixed = design, curve, link, family, dict(fixed)
        self.parameters = {parameter.name: parameter for parameter in curve.parameters + family.parameters}
        #: The parameters that have random effects.
        self.mixed = {name for block in design.random for name in block.parameters}
        units = dict.fromkeys(self.parameters, 1.0) | family.units(design.response) | dict(start.units)
        self._structures = {term: self._structure(term, units, start.trait_units) for term in design.random}
        holdable = [each for structure in self._structures.values() for each in structure.holdable]
        names = [each.name for each in holdable + residual_sds(design.residual)]
        check_held(self.fixed, design, self.parameters, self.mixed, names)
        self.predictors: dict[str, Predictor] = {}
        first = 0
        for name in self.parameters:
            self.predictors[name] = predictor = self._predictor(name, first, units[name], start.trait_units)
            first += len(predictor.lower)
        self.blocks: list[Block] = []
        for term, structure in self._structures.items():
            self.blocks.append(Block(term, structure, first))
            first += len(structure.coordinates)
        #: The residual SDs of several traits, and a mean with lv= predictors, where the model has them.
        self.strata = next((each for each in self.predictors.values() if isinstance(each, Strata)), None)
        self.scored = next((each for each in self.predictors.values() if isinstance(each, ScoredMean)), None)
        self._covariates = curve.columns(design.covariates)
        columns = family.columns(design.response)
        self.data = self.data_of(design.response, columns)
        self.problem = self._problem(tuple(columns), solver)
        if self.blocks and start.ceilings:
            self.problem = replace(self.problem, ceilings=self._ceilings(start.ceilings))
        if self.scored:
            self.problem = self._with_scores(self.scored)
        self.start = self.start_at(start)

    def is_bare(self, parameter: str) -> bool:
        """Whether this is a linear model's mean, which has no name of its own."""
        return isinstance(self.curve, Linear) and parameter == self.curve.parameters[0].name

    def label(self, parameter: str, column: str) -> str:
        """The name of a coefficient or an effect."""
        return column if self.is_bare(parameter) else f"{self.parameters[parameter].linked}.{column}"

    def _structure(
        self, term: RandomDesign, units: Mapping[str, float], trait_units: Floats
    ) -> CovarianceStructure:
        """A term's structure. Beside a plain term on its group g, one with `cov=` goes by gr(g)."""
        plain = (each for each in (*self.design.random, self.design.residual) if each and each.known is None)
        is_shadowed = term.term.cov is not None and any(each.group == term.group for each in plain)
        own = trait_units if term.by_trait else np.array([units[name] for name in term.parameters])
        effects = TermEffects(
            tuple(self.label(*pair) for pair in zip(term.parameters, term.effects, strict=True)),
            f"gr({term.group})" if is_shadowed else term.group,
            term.parameters,
            term.matrix,
            own if term.known is None else own / np.sqrt(term.known.mean_variance),
            dict(term.term.options),
            self.fixed,
            term.known,
            term.by_trait,
            term is self.design.residual,
            term.within,
        )
        return term.term.structure.of(effects)

    def _predictor(self, name: str, first: int, unit: Floats | float, trait_units: Floats) -> Predictor:
        design, parameter = self.design, self.parameters[name]
        own, mixed = design.fixed[name], name in self.mixed
        if name == "sigma" and design.residual:
            return Strata(parameter, own, first, design.residual, trait_units, self.fixed)
        if name in self.fixed:
            return Held(parameter, own, first, self.fixed[name], mixed)
        if design.traits and self.is_bare(name):
            unit = trait_units[design.traits.codes]
        if isinstance(own, ScoredDesign):
            return ScoredMean(
                Linked(parameter, own, first, unit), own, cast(Latent, self._structures[own.tier])
            )
        mean = next(iter(self.predictors.values()), None)
        if mean and mean.design.centre is not None:
            return Cutpoint(Linked(parameter, own, first, unit), mean, mean.design.centre)
        predictor = estimated(parameter, own, first, unit, mixed)
        return per_cell(predictor) if name in self.curve.cellwise else predictor

    def _with_scores(self, mean: ScoredMean) -> ScoredProblem:
        problem = self.problem
        (span,) = (block.span for block in self.blocks if block.structure is mean.latent)
        mean.loadings = np.arange(span.start + mean.latent.n_unique, span.stop)
        return ScoredProblem(
            **vars(problem),
            scores=mean.scores,
            loadings=mean.loadings,
            slopes=mean.slopes,
            tensor=mean.tensor,
        )

    def _problem(self, columns: tuple[str, ...], solver: str) -> Problem:
        numbers = {name: k for k, name in enumerate(self.parameters)}
        groupings = {block.design.grouping: block.design for block in self.blocks}
        terms = tuple(
            block.arrays(list(groupings).index(block.design.grouping), numbers) for block in self.blocks
        )
        covariance = CovarianceFactor([block.structure for block in self.blocks])
        predictors = self.predictors.values()
        random = tuple(sorted(numbers[name] for name in self.mixed))
        density = Density(
            self.curve, self.link, self.family, (*self._covariates, *columns), len(self._covariates), random
        )
        matrix = stacked([each.columns for each in predictors])
        owners = np.array([k for k, each in enumerate(predictors) for _ in each.lower], dtype=np.intp)
        return Problem(
            density,
            density.settings(tuple(predictor.direct for predictor in predictors)),
            matrix,
            owners,
            tuple(np.require(design.codes, np.intp, ["C", "W"]) for design in groupings.values()),
            tuple(design.n_levels for design in groupings.values()),
            terms,
            covariance,
            np.concatenate([*(predictor.lower for predictor in predictors), covariance.lower]),
            np.concatenate([*(predictor.upper for predictor in predictors), covariance.upper]),
            solver=solver,
            edges=None
            if self.scored
            else Edges.of(
                density, matrix, owners, self._covariates, tuple(each.direct for each in predictors)
            ),
        )

    def _ceilings(self, values: Mapping[str, float]) -> Ceilings | None:
        """Those of the parameters that have one estimated value for all rows."""
        names = [name for name in values if name not in self.fixed and self.is_scalar(name)]
        heights = [
            self.predictors[name].start(self.parameters[name].link.forward(values[name])) for name in names
        ]
        at = np.array([self.predictors[name].span.start for name in names], dtype=np.intp)
        return Ceilings(at, np.concatenate(heights)) if names else None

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
        x = self.problem.lower.copy()
        for name, predictor in self.predictors.items():
            if predictor.names:
                x[predictor.span] = predictor.start(self.parameters[name].link.forward(start.values[name]))
        for block in self.blocks:
            if block.design in start.thetas:
                x[block.span] = start.thetas[block.design]
            elif block.design in start.tiers:
                x[block.span] = block.structure.start_at(start.tiers[block.design])
            else:
                x[block.span] = block.structure.start(start.variance)
        if self.strata and self.strata.term in start.tiers:
            x[self.strata.span] = start.tiers[self.strata.term].unique / self.strata.units**2
        if mean := self.scored:
            x[mean.scores] = mean.best_scores(start.values[mean.parameter.name], x)
        return np.minimum(np.maximum(x, self.problem.lower), self.problem.upper)

    @property
    def is_normal(self) -> bool:
        """Whether the response is normal about a linear predictor."""
        return isinstance(self.curve, Linear) and (self.family.name, self.link.name) == (
            "gaussian",
            "identity",
        )

    @cached_property
    def is_linear(self) -> bool:
        """Whether this is a Gaussian linear model whose residuals a closed form describes."""
        return self.is_normal and (
            bool(self.strata or self.design.correlation)
            or (self.is_scalar("sigma") and "sigma" not in self.fixed)
        )

    def restriction(self) -> float:
        """The constant of the restricted likelihood, which is stated in the user's coefficients."""
        fixed = [each for each in self.predictors.values() if each.names and not each.parameter.spread]
        count = sum(np.count_nonzero(self.problem.is_mean[each.span]) for each in fixed)
        return sum(each.log_jacobian for each in fixed) + count * np.log(2 * np.pi) / 2

    @property
    def is_integrated(self) -> bool:
        """Whether there are random effects that no closed form integrates out."""
        return bool(self.blocks) and not self.is_linear

    @cached_property
    def marginal(self) -> Marginal:
        """Laplace's approximation, whose shards every rule shares."""
        problem = self.problem
        marginal = Marginal(problem.wider() if isinstance(problem, ScoredProblem) else problem, self.data)
        for joint in marginal.joints:
            weigh_rows(joint, self.start)
        return marginal

    def objective(self, nagq: Nagq = LAPLACE, rows: Integers | None = None) -> MarginalLikelihood:
        """The marginal likelihood, by the rule that `nagq` names unless it has a closed form.

        That of only some `rows` lacks its constant.
        """
        problem, data, start = self.problem, self.data, self.start
        if rows is not None:
            problem, data = of_rows(problem, rows), Data(data.columns.take(rows, axis=1), 0.0)
        inner = problem
        marginal: MarginalLikelihood
        if isinstance(problem, ScoredProblem):
            inner, start = problem.wider(), problem.lift(start)[0]
        if not self.is_linear:
            marginal = self.marginal.with_rule(nagq) if rows is None else Marginal(inner, data, nagq)
        elif term := self.design.correlation:
            codes, direct = (
                term.codes[slice(None) if rows is None else rows],
                [p.direct for p in self.predictors.values()],
            )
            known = cast(PointCorrelation, term.known).part(np.sort(codes))
            marginal = CorrelatedRows.of(inner, data, start, codes, known, direct)
        elif self.strata and (traits := self.design.traits):
            codes = traits.codes if rows is None else traits.codes[rows]
            marginal = Stratified.of(inner, data, start, codes, self.strata.units)
        elif (sigma := self.parameters["sigma"]).closed:
            one_stratum = np.zeros(inner.design.shape[1], np.intp)
            marginal = Stratified.of(inner, data, start, one_stratum, np.sqrt([sigma.step]))
        else:
            marginal = LinearGaussian.of(inner, data, start)
        return Scored(problem, marginal) if isinstance(problem, ScoredProblem) else marginal

    def is_scalar(self, name: str) -> bool:
        """Whether a parameter has one value for all rows."""
        return self.design.fixed[name].constant and name not in self.mixed

    @cached_property
    def dispersions(self) -> list[str]:
        """The family's parameters that `params` shows on their natural scale."""
        own = [parameter for parameter in self.family.parameters if parameter.name not in self.fixed]
        natural = (each.name for each in own if each.linked != each.name or each.is_plain)
        return list(filter(self.is_scalar, natural))

    @cached_property
    def _shown(self) -> dict[str, Predictor]:
        """The predictors whose coefficients are in `params`."""
        estimated = {
            name: each for name, each in self.predictors.items() if each.names and each is not self.strata
        }
        return {name: each for name, each in estimated.items() if name not in self.dispersions}

    @cached_property
    def coefficient_names(self) -> list[str]:
        return [self.label(name, column) for name, each in self._shown.items() for column in each.names]

    @cached_property
    def names(self) -> list[str]:
        """The index of `params`."""
        names = self.coefficient_names + [name for block in self.blocks for name in block.structure.names]
        names += (self.strata.sd_names if self.strata else []) + self.dispersions
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise FormulaError(
                f"Two parameters would be named {twice!r}. Rename that column, or wrap it in I()."
            )
        return names

    @np.errstate(all="ignore")
    def params(self, x: Numeric) -> Numeric:
        """The parameters as users see them. `x` may have leading axes, and may be complex."""
        parts = [x[..., :0], *(predictor.named(x) for predictor in self._shown.values())]
        parts += [block.structure.params(x[..., block.span]) for block in self.blocks]
        if self.strata:
            parts.append(self.strata.params(x))
        for name in self.dispersions:
            predictor = self.predictors[name]
            parts.append(predictor.parameter.natural(predictor.working(x, ONE_ROW)))
        return np.concatenate(parts, axis=-1)

    @np.errstate(all="ignore")
    def coordinates(self, params: Floats) -> Floats:
        """The inverse of `params`, for one real vector. Values outside their ranges give NaN."""
        x, given = self.problem.lower.copy(), self.fixed | dict(zip(self.names, params, strict=True))
        for block in self.blocks:
            x[block.span] = block.coordinates(given)
        for name, predictor in self.predictors.items():
            if name in self.dispersions:
                values = predictor.parameter.link.forward(np.array([given[name]]))
            elif not predictor.names:
                continue
            elif isinstance(predictor, Strata):
                values = np.log([given[each.name] for each in predictor.sds])
            else:
                values = np.array([given[self.label(name, column)] for column in predictor.names])
            if isinstance(predictor, ScoredMean):
                values = np.append(values, x[predictor.loadings])
            if isinstance(predictor, Cutpoint):
                values = values - predictor.shift(x)
            x[predictor.span] = predictor.coordinates(values)
        return x

"""Estimated marginal means and their slopes, as targets over a reference grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from tlsmixed.arrays import Flags, Floats
from tlsmixed.curves.linear import Linear
from tlsmixed.curves.links import IDENTITY, Link
from tlsmixed.curves.survival import Survival
from tlsmixed.errors import FormulaError, listing
from tlsmixed.families import Family
from tlsmixed.formula import FixedRows, NewRows, RandomDesign
from tlsmixed.likelihood import Likelihood
from tlsmixed.likelihood.predictors import Linked
from tlsmixed.numerics.functions import Numeric
from tlsmixed.targets import rows as at_rows
from tlsmixed.targets.back_transform import BackTransform, back_transform
from tlsmixed.targets.catalogue import Catalogue
from tlsmixed.targets.gradients import chained, linear_predictors
from tlsmixed.targets.quantities import NOT_ESTIMABLE
from tlsmixed.targets.reference_grid import Cell, ReferenceGrid, cell_label, estimable_part
from tlsmixed.targets.row_averages import RowAverages
from tlsmixed.targets.target import GroupLevel, Target, of_values

_STEP = 1e-5  # of a central difference, as a share of the covariate's spread
_RESIDUAL_NODES = 31


@dataclass(frozen=True)
class MarginalMeans:
    """The mean of the response, or of the parameter `parm`, over a reference grid.

    A typical group's predictors are averaged on their link scales. Under ``effects="marginal"`` the average
    is of the quantity itself, over the grid and over groups.
    """

    catalogue: Catalogue
    parm: str | None
    scale: str
    effects: str = "typical"
    weights: str = "equal"

    def __post_init__(self) -> None:
        likelihood, parm = self._likelihood, self.parm
        if self.scale not in ("response", "link"):
            raise ValueError(f"scale must be 'response' or 'link', not {self.scale!r}.")
        if self.effects not in ("typical", "marginal"):
            raise ValueError(f"effects must be 'typical' or 'marginal', not {self.effects!r}.")
        if parm is not None and parm not in likelihood.parameters:
            known = ", ".join(name for name in likelihood.parameters if not likelihood.is_bare(name))
            raise FormulaError(f"Means are of the response, or of one parameter ({known}), not of {parm!r}.")
        if parm is None and likelihood.design.regimes is not None:
            raise ValueError(
                "Traces have no average to take a mean at. Name a parameter, as in parm='CTmax', or use "
                "get_prediction for one trace."
            )
        if self.scale == "link" and not _has_link_scale(likelihood, parm):
            raise ValueError(
                "A curve's mean has no link scale. Name a parameter with parm=, or leave out scale=."
            )

    def cells(self, by: Sequence[str], at: Mapping[str, Any] | None) -> list[Cell]:
        """The mean at each combination of `by`."""
        grid = self._grid(by, at)
        return self._labelled(self.parm or "mean", grid, self._targets(grid))

    def slopes(self, covariate: str, by: Sequence[str], at: Mapping[str, Any] | None) -> list[Cell]:
        """The derivative of each mean in a numeric covariate, by a central difference."""
        grid = self._grid(by, at)
        observed = self._observed(covariate, grid)
        lower, upper = _windows(np.array(grid.choices[covariate], dtype=float), observed, covariate in by)
        ends = [grid.moved(covariate, values.tolist()) for values in (lower, upper)]
        of_value = dict(zip(grid.choices[covariate], upper - lower, strict=True))
        widths = np.array([of_value.get(cell.get(covariate), upper[0] - lower[0]) for cell in grid.cells])
        if self.scale == "link" and not (self._smooths or self._is_latent):
            targets = self._linear_slopes(ends, widths, _spread(observed))
        else:
            targets = [
                of_values("", (below, above), lambda a, b, width=width: (b - a) / width)
                for below, above, width in zip(*map(self._targets, ends), widths, strict=True)
            ]
        name = f"slope({covariate})" if self.parm is None else f"slope({self._scaled_name}, {covariate})"
        return self._labelled(name, grid, targets)

    def _linear_slopes(self, ends: Sequence[ReferenceGrid], widths: Floats, spread: float) -> list[Target]:
        """From the change in the design's rows, which may be estimable where neither row is."""
        predictor = self._likelihood.predictors[self._parameters[0]]
        below, above = (end.averaged(predictor.design) for end in ends)
        rise = above._replace(coded=(above.matrix - below.matrix) * (spread / widths[:, None]))
        matrix, _, estimable = estimable_part(predictor.design, rise)
        offset = (
            None if above.offset is None or below.offset is None else (above.offset - below.offset) / widths
        )
        slopes = linear_predictors(predictor, FixedRows(matrix / spread, offset, estimable))
        return _refusing([Target("", slope) for slope in slopes], estimable)

    @property
    def _likelihood(self) -> Likelihood:
        return self.catalogue.likelihood

    @property
    def _scaled_name(self) -> str:
        parameter = self._likelihood.parameters[str(self.parm)]
        return parameter.linked if self.scale == "link" else parameter.name

    @cached_property
    def _back(self) -> BackTransform | None:
        return None if self.parm or self.scale == "link" else back_transform(self._likelihood.design)

    @property
    def _is_of_population(self) -> bool:
        """Whether the average differs from that of the predictors."""
        is_linear = self.scale == "link" or (self._is_of_one_predictor and self._link == IDENTITY)
        return self.effects == "marginal" and not is_linear

    @property
    def _expects_mean(self) -> bool:
        """Whether the expected response is the family's mean, so that its parameters play no part."""
        return type(self._likelihood.family).expectation is Family.expectation

    @property
    def _is_of_one_predictor(self) -> bool:
        is_linear = isinstance(self._likelihood.curve, Linear)
        return bool(self.parm) or (is_linear and (self.scale == "link" or self._expects_mean))

    @property
    def _link(self) -> Link:
        """The scale of the Wald intervals."""
        likelihood = self._likelihood
        if self.parm:
            return likelihood.parameters[self.parm].link
        own = likelihood.link if self._is_of_one_predictor else at_rows.response_scale(likelihood)
        return replace(self._back, inner=own) if self._back else own

    @property
    def _parameters(self) -> list[str]:
        """The parameters that are read."""
        if self.parm:
            return [self.parm]
        if self._is_latent:
            return list(self._likelihood.parameters)
        if self.scale == "link" or (self._expects_mean and not (self._back and self._is_of_population)):
            return [parameter.name for parameter in self._likelihood.curve.parameters]
        return list(self._likelihood.parameters)

    def _grid(self, by: Sequence[str], at: Mapping[str, Any] | None) -> ReferenceGrid:
        design, names = self._likelihood.design, self._parameters
        variables = [each.name for each in self.catalogue.settings.variables(names)]
        if self._is_of_population:
            blocks = (block for block in design.random if not set(names).isdisjoint(block.parameters))
            variables += [name for block in blocks for name in block.variables]
        axes = {} if self.parm else design.covariate_names
        return ReferenceGrid.of(
            self.catalogue, self.parm or "The mean", variables, axes, by, at, self.weights
        )

    def _observed(self, covariate: str, grid: ReferenceGrid) -> Floats:
        """The fitted values of a covariate that can have a slope."""
        design = self._likelihood.design
        numeric = {k: each.values for k, each in design.variables.items() if each.levels is None}
        numeric |= {name: design.covariates[role] for role, name in design.covariate_names.items()}
        known = [name for name in grid.choices if name in numeric]
        if covariate not in known:
            hint = f"Choose from {listing(known)}." if known else "It has none."
            hint += " Compare a factor's levels with contrasts." * (covariate in list(grid.choices))
            raise FormulaError(f"{self.parm or 'The mean'} has no numeric covariate {covariate!r}. {hint}")
        return numeric[covariate]

    def _labelled(self, name: str, grid: ReferenceGrid, targets: Sequence[Target]) -> list[Cell]:
        heading = self._heading(name, grid)
        return [
            Cell(levels, replace(target, label=cell_label(self.catalogue, name, levels)), heading)
            for levels, target in zip(grid.cells, targets, strict=True)
        ]

    def _heading(self, name: str, grid: ReferenceGrid) -> str | None:
        """The response, and the values of the curve's axes that no row shows."""
        design = self._likelihood.design
        axes = [axis for axis in design.covariate_names.values() if not (self.parm or axis in grid.cells[0])]
        what = "survival" if isinstance(self._likelihood.curve, Survival) else design.response.name
        where = ", ".join(f"{axis}={grid.choices[axis][0]:.4g}" for axis in axes)
        return f"{'mean' if name == 'mean' else 'slope of'} {what} at {where}" if axes else None

    def _targets(self, grid: ReferenceGrid) -> list[Target]:
        """A target for each cell, as yet without its label."""
        rows, weights = grid.rows(self._parameters, self._is_of_population)
        estimable = np.asarray(at_rows.estimable(rows).reshape(len(grid.cells), -1).all(axis=1))
        if self._smooths:
            return _refusing(self._with_smooths(grid, rows, weights), estimable)
        if self._is_latent:
            latent = RowAverages(self._likelihood, self._linked, rows, weights)
            return _refusing([Target("", latent[k]) for k in range(len(estimable))], estimable)
        link = self._link
        if self._is_of_one_predictor and not self._is_of_population:
            return _refusing(self._of_one_predictor(rows), estimable)
        function = self._over_groups if self._is_of_population else self._value
        averages = RowAverages(self._likelihood, function, rows, weights)
        if isinstance(link, BackTransform) and not self._is_of_population:
            linked = (chained(link.inner.forward, averages[k]) for k in range(len(estimable)))
            return _refusing([Target("", each, link.inverse, link) for each in linked], estimable)
        return _refusing([Target("", averages[k], link=link) for k in range(len(estimable))], estimable)

    @cached_property
    def _smooths(self) -> dict[int, RandomDesign]:
        """The smooths of the parameters that are read."""
        design = self._likelihood.design
        return {
            t: design.random[t] for t in design.smooths if design.random[t].parameters[0] in self._parameters
        }

    @property
    def _is_latent(self) -> bool:
        """Whether it is an ordinal model's linear predictor, which is measured from its mean cutpoint."""
        return self.scale == "link" and not self.parm and bool(self._likelihood.family.cumulative_link)

    def _with_smooths(self, grid: ReferenceGrid, rows: NewRows, weights: Floats) -> list[Target]:
        """Targets that take the effects of any smooths after the coordinates."""
        levels = tuple(GroupLevel(term, 0, len(each.effects)) for term, each in self._smooths.items())
        columns = [grid.smooth_columns(each, self._is_of_population) for each in self._smooths.values()]
        function = self._over_groups if self._is_of_population else self._value
        link, natural = self._link, dict[str, Any]()
        if self.scale == "link":
            function, link = self._linked, IDENTITY
        elif isinstance(link, BackTransform) and not self._is_of_population:
            natural = {"natural": replace(link, inner=IDENTITY).inverse}

        def average(cell: int, x: Numeric) -> Numeric:
            added, first = dict[str, Numeric](), len(self._likelihood.start)
            for smooth, matrix in zip(self._smooths.values(), columns, strict=True):
                effects = x[..., first : (first := first + len(smooth.effects))]
                added |= at_rows.summed(added, {smooth.parameters[0]: effects @ matrix[cell].T})
            run = at_rows.take(rows, slice(cell * len(weights), (cell + 1) * len(weights)))
            return function(x, run, added) @ weights

        return [
            Target("", partial(average, k), link=link, levels=levels, **natural)
            for k in range(len(grid.cells))
        ]

    def _linked(self, x: Numeric, rows: NewRows, effects: at_rows.Effects) -> Numeric:
        """The linear predictor, at each row."""
        predictors = self._likelihood.predictors
        own, *cuts = (predictors[k].linked(x, rows.fixed[k]) + effects.get(k, 0.0) for k in self._parameters)
        return own - sum(cuts) / max(len(cuts), 1)

    def _of_one_predictor(self, rows: NewRows) -> list[Target]:
        predictor, link = self._likelihood.predictors[self._parameters[0]], self._link
        parameter, fixed = predictor.parameter, rows.fixed[self._parameters[0]]
        kind = "dispersion" if parameter.spread else "derived"
        if self.scale == "link":
            return [Target("", each, kind=kind) for each in linear_predictors(predictor, fixed)]
        targets = [Target("", each, link.inverse, link, kind) for each in linear_predictors(predictor, fixed)]
        for k in range(len(targets) if predictor.direct else 0):
            if predictor.is_direct_at(row := at_rows.take(rows, slice(k, k + 1)).fixed[parameter.name]):

                def working(x: Numeric, row: FixedRows = row) -> Numeric:
                    return predictor.working(x, row)[..., 0]

                targets[k] = Target("", working, parameter.natural, link, kind)
        return targets

    def _value(self, x: Numeric, rows: NewRows, effects: at_rows.Effects) -> Numeric:
        """The parameter or the expected response, at each row."""
        if self.parm is None:
            return at_rows.expectation(self._likelihood, x, rows, effects)
        predictor = self._likelihood.predictors[self.parm]
        working = predictor.working(x, rows.fixed[self.parm], effects.get(self.parm, 0.0))
        return predictor.parameter.natural(working)

    def _untransformed(self, x: Numeric, rows: NewRows, effects: at_rows.Effects) -> Numeric:
        """The expected response in its own units, which depends on the residual variance too."""
        likelihood, back = self._likelihood, self._back
        if back is None or likelihood.family.name != "gaussian" or likelihood.design.residual:
            raise ValueError(
                f"The population mean behind {likelihood.design.response.name} needs a gaussian family "
                "with a sigma. Leave out effects= for a typical group's, or use scale='link'."
            )
        mean, values = at_rows.distribution(likelihood, x, rows, effects)
        spread = np.sqrt(likelihood.family.variance(mean, values))
        return back.inverse(mean[..., None] + spread[..., None] * self._nodes[0]) @ self._nodes[1]

    @cached_property
    def _nodes(self) -> tuple[Floats, Floats]:
        nodes, weights = np.polynomial.hermite_e.hermegauss(_RESIDUAL_NODES)
        return nodes, weights / weights.sum()

    def _over_groups(self, x: Numeric, rows: NewRows, added: at_rows.Effects) -> Numeric:
        likelihood, value = self._likelihood, self._untransformed if self._back else self._value
        names, covariance = at_rows.effect_covariance(likelihood, x, rows)
        read = [k for k, name in enumerate(names) if name in self._parameters]
        if not read:
            return value(x, rows, added)
        rows, added = _as_effects(likelihood, x, rows, added)
        nodes = at_rows.over_groups([names[k] for k in read], covariance[..., read, :][..., read])
        return sum(weight * value(x, rows, at_rows.summed(added, effects)) for effects, weight in nodes)


def _as_effects(
    likelihood: Likelihood, x: Numeric, rows: NewRows, added: at_rows.Effects
) -> tuple[NewRows, at_rows.Effects]:
    """Move the linear predictors from the rows to their effects, so that no node works them out again."""
    fixed, effects = dict(rows.fixed), dict(added)
    for name, predictor in likelihood.predictors.items():
        if isinstance(predictor, Linked) and predictor.names:
            effects[name] = predictor.linked(x, fixed[name]) + added.get(name, 0.0)
            fixed[name] = FixedRows(np.zeros((1, len(predictor.names))), None, fixed[name].estimable)
    return replace(rows, fixed=fixed), effects


def marginal_cells(
    catalogue: Catalogue,
    parm: str | None,
    slope: str | None,
    by: Sequence[str],
    at: Mapping[str, Any] | None,
    scale: str | None,
    effects: str,
    weights: str,
) -> list[Cell]:
    """Means, or their slopes in a covariate. A typical group's slopes are by default on any link scale."""
    is_linked = slope is not None and effects == "typical" and _has_link_scale(catalogue.likelihood, parm)
    means = MarginalMeans(catalogue, parm, scale or ("link" if is_linked else "response"), effects, weights)
    return means.cells(by, at) if slope is None else means.slopes(slope, by, at)


def _has_link_scale(likelihood: Likelihood, parm: str | None) -> bool:
    """Whether a parameter, or else the mean, has a linear predictor of its own."""
    return parm is not None or isinstance(likelihood.curve, Linear)


def _refusing(targets: Sequence[Target], estimable: Flags) -> list[Target]:
    pairs = zip(targets, estimable, strict=True)
    return [
        target if is_estimable else replace(target, refusal=NOT_ESTIMABLE) for target, is_estimable in pairs
    ]


def _spread(values: Floats) -> float:
    return float(np.ptp(values) or np.abs(values).max() or 1.0)


def _windows(values: Floats, observed: Floats, apart: bool) -> tuple[Floats, Floats]:
    """The ends of short windows around some values. They are equally wide unless the values are kept `apart`.

    A window stays within the data if its value does, since a spline has none beyond. For a covariate that is
    never negative it is short beside the value too, as a logarithm needs.
    """
    least, most, spread = observed.min(), observed.max(), _spread(observed)
    widths = _STEP * np.where((values > 0) & (least >= 0), np.minimum(values, spread), spread)
    widths = widths if apart else widths.min()
    inside = np.clip(values - widths / 2, least, most - widths * (1 + _STEP))
    lower = np.where((least <= values) & (values <= most), inside, values - widths / 2)
    return lower, lower + widths

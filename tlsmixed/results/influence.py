"""How much each row, or each level of a factor, moves the estimates."""

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Flags, Floats, Integers
from tlsmixed.display import Card, Displayed
from tlsmixed.errors import DataError
from tlsmixed.fitting.deletion import Deletions, NewtonSteps
from tlsmixed.fitting.fit import Fit
from tlsmixed.fitting.refit import Starts
from tlsmixed.intervals.calibration import calibrate
from tlsmixed.likelihood.clusters import Clusters
from tlsmixed.numerics import complex_step
from tlsmixed.numerics.whitening import covariance_root
from tlsmixed.plots.influence_plot import draw_influence

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# By default as many units are refitted as make up this many rows, within these counts.
_REFIT_ROWS, _FEWEST_REFITS, _MOST_REFITS = 500_000, 5, 200
_MOST_REFIT_ROWS = 100_000_000  # where no step can stand in for a refit
_ALWAYS_REFITTED = 30  # so few units are large, and one step would serve them badly


@dataclass(frozen=True, eq=False, repr=False)
class Influence(Displayed):
    """What `Results.influence` returns: the change in the estimates without each row, or each level.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> data = {"x": [1, 2, 3, 4, 9], "y": [1.1, 1.9, 3.2, 3.9, 4.0]}
    >>> tm.glmm("y ~ x", data).fit().influence().cooks_distance.round(1).tolist()
    [0.5, 0.0, 0.1, 0.2, 12.7]
    """

    _unit: str
    _cooks: pd.Series
    _changes: pd.DataFrame
    _refitted: Flags

    @property
    def cooks_distance(self) -> pd.Series:
        """Cook's distance: the mean squared change of the fixed effects, in the model's standard errors.

        Returns
        -------
        Series
            One value for each row or level. It is NaN if the other rows do not determine the fixed effects.
        """
        return self._cooks.copy()

    @property
    def dfbetas(self) -> pd.DataFrame:
        """Each coefficient's estimate with a row or level, less that without it, over its `bse`.

        Returns
        -------
        DataFrame
            A column for each of `fe_params`. A value is NaN if the other rows do not determine it.
        """
        return self._changes.copy()

    def summary_frame(self) -> pd.DataFrame:
        """All the measures in one table.

        Returns
        -------
        DataFrame
            `cooks_d`, then ``dfb_`` and each coefficient's name, as in statsmodels. `refitted` says whether
            they come from a refit, or from one Newton step.
        """
        return pd.concat([self._cooks, self._changes.add_prefix("dfb_")], axis=1).assign(
            refitted=self._refitted
        )

    def plot(self, ax: Any = None) -> "Figure":
        """Draw the largest Cook's distances, and every coefficient's changes with the top three marked.

        Parameters
        ----------
        ax : Axes or sequence of Axes, optional
            Where to draw: one for each panel, or one to divide. By default, in a new figure.

        Returns
        -------
        Figure
            The Matplotlib figure that holds the drawing.
        """
        return draw_influence(self._cooks, self._changes, self._unit, ax)

    def _card(self) -> Card:
        table = self.summary_frame().sort_values("cooks_d", ascending=False, na_position="first").head(10)
        title = f"Influence of each {self._unit}: the top {len(table)} of {len(self._cooks):,}"
        return Card(title, table, ["dfb_ is the estimate with it less that without it, in standard errors."])


@np.errstate(all="ignore")
def influence(fit: Fit, starts: Starts, errors: pd.Series, group: Any, refits: int | None) -> Influence:
    """Screen all units by one step, and refit without the most influential. `errors` is `bse_fe`."""
    likelihood, design = fit.likelihood, fit.likelihood.design
    if not fit.optimum.converged:
        raise ValueError("The fit did not converge, so a change from its estimates means nothing.")
    if refits is not None and not (isinstance(refits, Integral) and refits >= 0):
        raise ValueError(f"refits must be a whole number from 0 up, not {refits!r}.")
    units = (
        Clusters(np.arange(design.nobs), design.index)
        if group is None
        else Clusters.named(design, group, "group")
    )
    if (count := len(units.levels)) < 2:
        raise DataError("There is only one level, so leaving it out leaves no data.")
    if refits is None:
        affordable = np.clip(
            _REFIT_ROWS / design.nobs / max(fit.marginal.row_cost, 1), _FEWEST_REFITS, _MOST_REFITS
        )
        refits = count if count <= _ALWAYS_REFITTED else int(affordable)

    is_mean = likelihood.problem.is_mean
    whitening = np.linalg.pinv(covariance_root(fit.covariance * is_mean * is_mean[:, None]))
    moves = np.zeros((count, len(fit.x)))
    if refits < count and (steps := NewtonSteps(fit, units.codes)).are_usable:
        moves = steps.changes()
    elif refits < count and count * design.nobs > _MOST_REFIT_ROWS:
        raise DataError(
            f"This model needs a refit without each of the {count:,}, which would be slow. Leave out larger "
            f"groups, or ask for all those refits with refits={count}."
        )
    else:
        refits = count
    jacobian = complex_step.jacobian(likelihood.params, fit.x)[: len(errors)]
    changes = moves @ np.nan_to_num(jacobian * fit.optimum.free).T
    chosen = np.argsort(-((moves @ whitening.T) ** 2).sum(axis=1), kind="stable")[:refits]
    deletions = Deletions(fit, starts)
    for k in chosen.tolist():
        moves[k], changes[k] = _refitted(deletions, np.flatnonzero(units.codes == k), jacobian)

    inflation = calibrate(fit, np.eye(len(fit.x))[is_mean & fit.optimum.free]).inflation.mean()
    cooks = ((moves @ whitening.T) ** 2).sum(axis=1) / len(whitening) / inflation
    return Influence(
        "row" if group is None else units.name,
        pd.Series(cooks, units.levels, name="cooks_d"),
        pd.DataFrame(changes / errors.to_numpy(), units.levels, errors.index),
        np.isin(np.arange(count), chosen),
    )


def _refitted(deletions: Deletions, rows: Integers, jacobian: Floats) -> tuple[Floats, Floats]:
    """The changes in the coordinates and in the coefficients. They are NaN for what is lost with the rows."""
    fit, refit = deletions.fit, deletions.without(rows)
    changes = (fit.likelihood.params(fit.x) - fit.likelihood.params(refit.x))[: len(jacobian)]
    if not refit.optimum.converged:
        return fit.x * np.nan, changes * np.nan
    is_lost = np.isinf(refit.variance(jacobian)) & ~np.isinf(fit.variance(jacobian))
    return fit.x * np.nan if is_lost.any() else fit.x - refit.x, np.where(is_lost, np.nan, changes)

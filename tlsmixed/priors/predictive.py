"""What priors imply before the responses are seen: draws of any target, and of the whole curve."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tlsmixed.arrays import Floats
from tlsmixed.bayes.joint_prior import JointPrior
from tlsmixed.bayes.statements import Key
from tlsmixed.bayes.unconstrained import UnconstrainedPrior
from tlsmixed.formula import Design
from tlsmixed.intervals.calibration import check_alpha
from tlsmixed.models.model import Model
from tlsmixed.parallel import check_count
from tlsmixed.plots.prior_plots import draw_curves
from tlsmixed.targets import rows
from tlsmixed.targets.catalogue import Catalogue

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BAND_DRAWS = 2_000
_POINTS = 200


def _coordinates(
    model: Model, priors: Mapping[Key, Any] | None, count: int, seed: Any
) -> tuple[Catalogue, Floats]:
    if not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"draws must be a whole number from 1 up, not {count!r}.")
    catalogue = model._catalogue()
    joint = JointPrior.of(priors, catalogue)
    prior = UnconstrainedPrior(joint.factors)
    y = np.array([prior.at(q)[0] for q in prior.draw(count, np.random.default_rng(seed))])
    return catalogue, joint.scale.to_engine(y)


def draw(
    model: Model,
    priors: Mapping[Key, Any] | None = None,
    parm: str | Iterable[str] | None = None,
    draws: int = 1000,
    seed: Any = None,
) -> pd.DataFrame:
    """Draw targets from the priors that `model.sample(priors)` would use, defaults included.

    Parameters
    ----------
    model : Model
        The model. Its responses only set the centres and scales of default priors.
    priors : mapping, optional
        A distribution for each target that it names, as in `Model.sample`.
    parm : str or list of str, optional
        Any targets. By default they are the natural-scale parameters and all of `params`.
    draws : int
        How many to draw.
    seed : int or Generator, optional
        The same seed gives the same draws.

    Returns
    -------
    DataFrame
        A row for each draw, and a column for each target.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> data = tm.datasets.load("colonies")  # simulated
    >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
    >>> model = tm.tls(assay, data, "binomial", tref=60)
    >>> draws = tm.priors.draw(model, {"z": tm.priors.Uniform(2, 6)}, "z", seed=1)
    >>> draws["z"].quantile([0, 0.5, 1]).round().tolist()
    [2.0, 4.0, 6.0]
    """
    catalogue, x = _coordinates(model, priors, draws, seed)
    targets = catalogue.for_priors(parm)
    return pd.DataFrame({target.label: target.value(x) for target in targets})


def plot_curves(
    model: Model,
    priors: Mapping[Key, Any] | None = None,
    along: str | None = None,
    at: Mapping[str, Any] | None = None,
    *,
    limits: tuple[float, float] | None = None,
    lines: int = 60,
    alpha: float = 0.05,
    seed: Any = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Plot the mean curves that the priors allow for a typical group, with their median and central band.

    Parameters
    ----------
    model : Model
        The model. Its responses only set the centres and scales of default priors.
    priors : mapping, optional
        A distribution for each target that it names, as in `Model.sample`.
    along : str, optional
        The numeric column on the horizontal axis. By default it is the temperature, or else the first one.
    at : mapping, optional
        Other columns' values. By default numbers are at their medians, and factors at their commonest cell.
    limits : pair of float, optional
        The range of the horizontal axis. By default it is that of the data.
    lines : int
        How many curves to show. The band comes from 2,000.
    alpha : float
        The share of the curves that the band leaves outside at each point.
    seed : int or Generator, optional
        The same seed gives the same draws.
    ax : Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> data = tm.datasets.load("colonies")  # simulated
    >>> assay = "survived | trials(total) ~ time(duration) + temp(temp)"
    >>> model = tm.tls(assay, data, "binomial", tref=60)
    >>> figure = tm.priors.plot_curves(model, {"CTmax": tm.priors.Normal(36, 2)}, at={"duration": 60}, seed=1)
    """
    check_alpha(alpha)
    grid, along = _grid(model.design, along, at or {}, limits)
    new = model.design.new_rows(grid, groups=False)
    check_count("lines", lines)
    x = _coordinates(model, priors, max(_BAND_DRAWS, lines), seed)[1]
    with np.errstate(all="ignore"):
        curves = rows.expectation(model.likelihood, x, new, {})
    labels = (along, f"Expected {model.endog_names}" + ("" if new.trials is None else ", as a share"))
    return draw_curves(grid[along].to_numpy(), curves, labels, alpha, lines, ax)


def _grid(
    design: Design, along: str | None, at: Mapping[str, Any], limits: tuple[float, float] | None
) -> tuple[pd.DataFrame, str]:
    # Numbers as the model read them: a column may hold them as text, categories or timedeltas.
    numbers = {
        name: variable.values for name, variable in design.variables.items() if variable.levels is None
    }
    numbers |= {name: design.covariates[role] for role, name in design.covariate_names.items()}
    frame = design.frame.assign(**{name: values for name, values in numbers.items() if name in design.frame})
    factors = [name for name, variable in design.variables.items() if variable.levels is not None]
    measured = [name for name in frame if name not in factors and frame[name].dtype.kind in "iufm"]
    axes = sorted(design.covariate_names.items(), key=lambda pair: pair[0] != "temp")
    usable = [name for name in dict.fromkeys([*dict(axes).values(), *design.variables]) if name in measured]
    if not usable or along not in (None, *usable):
        raise ValueError(
            f"along= takes a numeric covariate of the model, which has: {', '.join(usable) or 'none'}."
        )
    along = along or usable[0]
    for name in (name for name in at if name not in frame or name == along):
        raise ValueError(f"at= cannot set {name!r}. It takes the model's columns other than {along!r}.")
    cells = design.cells(factors)[1] if factors else np.zeros(1, np.intp)
    grid = frame.iloc[np.full(_POINTS, np.argmax(cells == np.bincount(cells).argmax()))]
    lower, upper = limits or (frame[along].min(), frame[along].max())
    middles = {name: frame[name].quantile(0.5, interpolation="lower") for name in measured}
    return grid.assign(**{**middles, **at, along: np.linspace(lower, upper, _POINTS)}), along

"""Bundled example data. All of them are simulated."""

from importlib import resources

import pandas as pd

__all__ = ["load", "names"]


def names() -> list[str]:
    """List the bundled data sets.

    Returns
    -------
    list of str
        The names that `load` takes, in alphabetical order.
    """
    files = resources.files(__name__).iterdir()
    return sorted(file.name.removesuffix(".csv") for file in files if file.name.endswith(".csv"))


def load(name: str) -> pd.DataFrame:
    """Read a bundled data set.

    Parameters
    ----------
    name : {"colonies"}
        ``"colonies"`` is a simulated heat assay of 15 colonies, with durations in minutes. It was drawn by
        ``simulate_tls(n_groups=15, sd_ctmax=1.5, phi=30, seed=1)``, so CTmax is 36 at 60 minutes and z is 4.

    Returns
    -------
    DataFrame
        A new copy of the data.

    Raises
    ------
    ValueError
        If there is no data set of that name.

    Examples
    --------
    >>> import tlsmixed as tm
    >>> tm.datasets.load("colonies").head(3)
      colony  temp  duration  total  survived
    0    c01    30        30     20        19
    1    c01    30        30     20        20
    2    c01    30        30     20        19
    """
    if name not in names():
        raise ValueError(f"There is no data set {name!r}. Choose one of: {', '.join(names())}.")
    with resources.files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)

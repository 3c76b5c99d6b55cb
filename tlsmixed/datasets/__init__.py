"""Bundled example data. All of them are simulated."""

from importlib import resources

import pandas as pd

__all__ = ["load", "names"]


def names() -> list[str]:
    """The names that `load` takes."""
    files = resources.files(__name__).iterdir()
    return sorted(file.name.removesuffix(".csv") for file in files if file.name.endswith(".csv"))


def load(name: str) -> pd.DataFrame:
    """Read a bundled data set.

    ``"colonies"`` is a simulated heat assay of 15 colonies, with durations in minutes. It was drawn by
    ``simulate_tls(n_groups=15, sd_ctmax=1.5, phi=30, seed=1)``, so CTmax is 36 at 60 minutes and z is 4.
    """
    if name not in names():
        raise ValueError(f"There is no data set {name!r}. Choose one of: {', '.join(names())}.")
    with resources.files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)

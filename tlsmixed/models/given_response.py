"""A response that the caller gives for the rows of a model."""

from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.data.columns import read_column
from tlsmixed.data.table import Table
from tlsmixed.errors import DataError
from tlsmixed.families import Family
from tlsmixed.families.censored.moving_times import MovingTime
from tlsmixed.formula import Design, Observed

_NAME = "the new response"


def read_response(design: Design, family: Family, response: Any) -> Observed:
    """One value for each of the design's rows, read as a column of the data would be."""
    index = design.index
    if getattr(response, "ndim", 1) == 2 and response.shape[1] == 1:
        response = response.iloc[:, 0] if isinstance(response, pd.DataFrame) else np.asarray(response)[:, 0]
    if isinstance(response, pd.Series) and not response.index.equals(index):
        if not (index.is_unique and response.index.is_unique and index.isin(response.index).all()):
            raise DataError("The new response's index does not match the fitted rows. Pass its .to_numpy().")
        response = response.loc[index]
    if (shape := np.shape(response)) != (design.nobs,):
        raise DataError(f"The new response has the shape {shape}, but the model has {design.nobs} rows.")
    unit = None if family.counted else design.time_unit
    value = np.array(Table(index, {}).numbers(_NAME, read_column(_NAME, response), unit))
    outlasting = (value == np.inf) & isinstance(family, MovingTime)
    design.reject(
        ~np.isfinite(value) & ~outlasting,
        "The new response is not finite",
        lambda row: f"{value[row]}",
        "Fill it in.",
    )
    return family.censor(design.response, value)

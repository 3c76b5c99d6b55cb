"""A result in a file."""

from typing import Any

import numpy as np
import pandas as pd

from tlsmixed.bayes.priors.adapters import storable
from tlsmixed.errors import StorageError
from tlsmixed.fitting.fit import Fit, Peak
from tlsmixed.results.fitted_model import FittedModel
from tlsmixed.storage import Record, migration

_PEAK = Peak._fields[1:]


def search_record(fit: Fit, options: Record) -> Record:
    """What puts a fit back at its maximum without a search."""
    searched = fit.unrestricted or fit
    params = searched.likelihood.params
    return {
        "options": options | {"priors": options["priors"] and [storable(part) for part in options["priors"]]},
        "maxima": [
            {"params": params(x), **dict(zip(_PEAK, rest, strict=True))} for x, *rest in searched.peaks()
        ],
        "integration": {"nagq": searched.nagq, "error": searched.integration_error},
        "effects": searched.blups,
    }


@migration("results", to=2)
def _rule_was_the_option(record: Record) -> Record:
    kept = {key: value for key, value in record.items() if key != "rescued"}
    return kept | {"integration": {"nagq": record["options"]["nagq"], "error": 0.0}}


def restored(model: FittedModel, params: pd.Series, bse: pd.Series, llf: float, **search: Any) -> Any:
    """The result, worked out again at its estimates. `bse` is in the file only for other programs."""
    results = model._results_at(names=list(params.index), **search)
    if not np.isclose(results.llf, llf, rtol=1e-9, atol=1e-3):
        raise StorageError(f"its estimates give the log likelihood {results.llf:.4f}, not its own {llf:.4f}.")
    return results
